#pragma once
#include <unordered_map>

#include "sim/ptx/load/syntax.h"
#include "sim/ptx/program.h"

namespace tl::sim::ptx {

/// The bits that a literal has as a value of `type`.
[[nodiscard]] uint64_t literal_bits(const syntax::Operand& literal, Type type, int line);

/// The `.global` and `.const` variables with their initial values.
[[nodiscard]] std::vector<ModuleVariable> module_variables(const syntax::Module& module);

/// Gives names their registers, addresses and code positions while a kernel is loaded.
class Symbols {
 public:
  /// A register or, with another space, a slot that holds a variable's address in that space.
  struct Value {
    Space space = Space::Register;
    Slot slot = kNoSlot;
  };
  using LabelId = uint32_t;

  Symbols(const syntax::Module& module, Program& program);

  /// A function's scope hides its callers' names.
  void open_scope(bool is_function);
  void close_scope();
  void declare(const syntax::Variable& variable);
  void declare_kernel_parameter(const syntax::Variable& variable);
  void declare(const syntax::Label& label);
  void bind(std::string_view name, Value value);

  [[nodiscard]] Value value(std::string_view name, int line);
  [[nodiscard]] LabelId label(std::string_view name, int line) const;
  [[nodiscard]] std::vector<LabelId> branch_targets(std::string_view name, int line) const;

  LabelId new_label();
  /// Makes the label stand for the next instruction.
  void place(LabelId label);
  Slot new_register(int bits);
  [[nodiscard]] int bits(Slot slot) const { return program_.slot_bits[slot]; }
  /// A register of 128 bits is two slots.
  [[nodiscard]] Slot upper_half(Slot slot, int line) const;
  Slot constant(uint64_t bits);
  /// A register that instructions use without naming it, such as the carry flag.
  Slot implicit_register(std::string_view name, int bits);

  /// Turns labels into positions and places dynamic shared memory.
  void finish();

 private:
  struct Scope {
    bool is_function = false;
    uint32_t local_bytes_outside = 0;
    std::unordered_map<std::string_view, Value> values;
    std::unordered_map<std::string_view, const syntax::Variable*> variables;  ///< Placed on first use.
    std::unordered_map<std::string_view, const syntax::Variable*> numbered;
    std::unordered_map<std::string_view, std::pair<LabelId, const syntax::Label*>> labels;
  };

  std::optional<Value> find(const Scope& scope, std::string_view name);
  Value place(const syntax::Variable& variable, uint64_t number);
  Slot place_shared(const syntax::Variable& variable);
  [[nodiscard]] std::pair<LabelId, const syntax::Label*> find_label(std::string_view name, int line) const;

  Program& program_;
  std::vector<Scope> scopes_;
  /// No function is active twice in a thread, so all its inlined copies share registers.
  std::map<std::pair<const syntax::Variable*, uint64_t>, Slot> placed_;
  std::unordered_map<Slot, Slot> upper_halves_;
  std::unordered_map<uint64_t, Slot> constants_;
  std::unordered_map<std::string_view, Slot> implicit_;
  std::vector<uint32_t> label_positions_;
  uint32_t local_bytes_ = 0;
  uint32_t shared_end_;
  std::vector<Slot> dynamic_shared_{kNoSlot};  ///< Its start: plain, then as each of the program's tiles.
};

}  // namespace tl::sim::ptx
