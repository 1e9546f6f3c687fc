#pragma once
#include <initializer_list>

#include "sim/ptx/load/symbols.h"

namespace tl::sim::ptx {

/// What a family uses to turn one operation into an `Instruction`. It takes the modifiers that it
/// implements and the operands in order; anything left over makes the operation unsupported, so
/// nothing is ignored by accident.
class Decoder {
 public:
  using Words = std::initializer_list<std::string_view>;

  struct Address {
    Space space = Space::Generic;
    int64_t offset = 0;
  };

  /// `name` is the part of the opcode that chose the family; the rest are modifiers.
  Decoder(const syntax::Operation& operation, std::string_view name, Symbols& symbols);

  bool take(std::string_view modifier);
  /// The index in `modifiers` of the one that was there.
  std::optional<int> take_one(Words modifiers);
  int require_one(Words modifiers);
  /// Takes a modifier that starts with `prefix`, and gives the rest of it.
  std::string_view require_prefix(std::string_view prefix);
  /// Drops the modifiers that start with any of these, which must not affect results.
  void ignore(Words prefixes);
  /// Takes the first modifier that names a type, which must be in the space-separated `allowed`.
  Type type(std::string_view allowed);
  Space space();

  /// The operand that comes next, or that many after it; null past the last.
  [[nodiscard]] const syntax::Operand* peek(size_t ahead = 0) const;
  /// How many registers the operand `ahead` of the next one has in braces; 0 without braces.
  [[nodiscard]] size_t vector_size(size_t ahead = 0) const;
  [[nodiscard]] bool next_is_predicate();
  void output();
  /// `a` or `a|b`; always adds two outputs.
  void output_pair();
  void outputs(size_t count);
  void input(Type type);
  void inputs(Type type, size_t count);
  /// A register of 128 bits, as two inputs or outputs.
  void wide_input();
  void wide_output();
  /// An input that may not be undefined.
  void decisive_input(Type type);
  /// The next operand as the threads that take part in a collective.
  void members();
  uint64_t immediate();
  /// The next operand as the number of groups that a wait leaves in flight.
  void groups_left();
  std::string_view name();
  void skip_operand() { next(); }
  /// Adds the base as an input. A variable's own space replaces `space`.
  Address address(Space space);
  /// `[address, {coordinates}]`, with the coordinates as further inputs.
  Address tensor_address(size_t coordinates);
  [[nodiscard]] bool next_is_address() const;

  /// A new register, which `run` computes just before the instruction.
  Slot prepare(Handler run, std::vector<Slot> inputs, int bits);
  /// One output, then an input of each type.
  void compute(Handler run, std::initializer_list<Type> input_types);
  /// Declares that `run` only moves the bits of these inputs, as the other inputs direct.
  void moves(uint32_t inputs);

  template <class... Parts>
  [[noreturn]] void unsupported(const Parts&... why) const {
    ptx::unsupported(operation_.line, "`", operation_.opcode, "` is not simulated: ", why...);
  }
  template <class... Parts>
  [[noreturn]] void malformed(const Parts&... why) const {
    ptx::malformed(operation_.line, "`", operation_.opcode, "` ", why...);
  }
  [[nodiscard]] int line() const { return operation_.line; }

  /// The instruction, after those that prepare its operands.
  std::vector<Instruction> finish();

  Instruction instruction;
  Symbols& symbols;
  std::optional<Symbols::LabelId> return_label;  ///< Set inside an inlined function.

 private:
  const syntax::Operand& next();
  Slot read(const syntax::Operand& operand, Type type);
  Address base_address(const syntax::Operand& operand, size_t items, Space space);
  Slot written(const syntax::Operand& operand);
  const std::vector<syntax::Operand>& braces(const syntax::Operand& operand, size_t count) const;

  const syntax::Operation& operation_;
  std::vector<std::string_view> modifiers_;
  size_t operands_taken_ = 0;
  std::vector<Instruction> preparation_;
};

}  // namespace tl::sim::ptx
