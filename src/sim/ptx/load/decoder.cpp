#include "sim/ptx/load/decoder.h"

#include "sim/ptx/isa/families.h"
#include "sim/ptx/isa/lanewise.h"
#include "sim/ptx/machine/undefined.h"

namespace tl::sim::ptx {
namespace {

using syntax::Operand;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const size_t length = std::min(text.find(separator), text.size());
    if (length != 0) words.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return words;
}

}  // namespace

Decoder::Decoder(const syntax::Operation& operation, std::string_view name, Symbols& symbols)
    : symbols(symbols),
      operation_(operation),
      modifiers_(split(std::string_view(operation.opcode).substr(name.size()), '.')) {
  instruction.track = undefined::mix;
  if (operation.guard) {
    instruction.guard = symbols.value(operation.guard->name, line()).slot;
    instruction.guard_negated = operation.guard->negated;
  }
}

bool Decoder::take(std::string_view modifier) { return take_one({modifier}).has_value(); }

std::optional<int> Decoder::take_one(Words modifiers) {
  const auto found = std::ranges::find_first_of(modifiers_, modifiers);
  if (found == modifiers_.end()) return std::nullopt;
  const auto index = static_cast<int>(std::ranges::find(modifiers, *found) - modifiers.begin());
  modifiers_.erase(found);
  return index;
}

int Decoder::require_one(Words modifiers) {
  const std::optional<int> index = take_one(modifiers);
  if (!index) unsupported("it needs .", join(modifiers, " or ."));
  return *index;
}

std::string_view Decoder::require_prefix(std::string_view prefix) {
  const auto found = std::ranges::find_if(modifiers_, [&](auto word) { return word.starts_with(prefix); });
  if (found == modifiers_.end()) unsupported("it needs a modifier that starts with .", prefix);
  const std::string_view rest = found->substr(prefix.size());
  modifiers_.erase(found);
  return rest;
}

void Decoder::ignore(Words prefixes) {
  for (const std::string_view prefix : prefixes) {
    std::erase_if(modifiers_, [&](std::string_view modifier) { return modifier.starts_with(prefix); });
  }
}

Type Decoder::type(std::string_view allowed) {
  const auto found =
      std::ranges::find_if(modifiers_, [](auto word) { return Type::named(word).has_value(); });
  if (found == modifiers_.end() || std::ranges::count(split(allowed, ' '), *found) == 0) {
    unsupported("it needs a type out of: ", allowed);
  }
  const Type type = *Type::named(*found);
  modifiers_.erase(found);
  return type;
}

Space Decoder::space() {
  using enum Space;
  constexpr std::array kSpaces{Global, Constant, Parameter, Parameter, Parameter,
                               Shared, Shared,   Cluster,   Local};
  const auto index = take_one({"global", "const", "param", "param::entry", "param::func", "shared",
                               "shared::cta", "shared::cluster", "local"});
  return index ? kSpaces[*index] : Generic;
}

const Operand* Decoder::peek(size_t ahead) const {
  const size_t index = operands_taken_ + ahead;
  return index < operation_.operands.size() ? &operation_.operands[index] : nullptr;
}

size_t Decoder::vector_size(size_t ahead) const {
  const Operand* operand = peek(ahead);
  return operand != nullptr && operand->kind == Operand::Kind::Vector ? operand->items.size() : 0;
}

bool Decoder::next_is_predicate() {
  const Operand* operand = peek();
  return operand != nullptr && operand->kind == Operand::Kind::Name &&
         symbols.bits(symbols.value(operand->name, line()).slot) == 1;
}

const Operand& Decoder::next() {
  if (peek() == nullptr) malformed("needs more than ", operands_taken_, " operands");
  return operation_.operands[operands_taken_++];
}

Slot Decoder::prepare(Handler run, std::vector<Slot> inputs, int bits) {
  const Slot result = symbols.new_register(bits);
  preparation_.push_back(
      {.run = run, .track = undefined::mix, .implicit = true, .out = {result}, .in = std::move(inputs)});
  return result;
}

Slot Decoder::read(const Operand& operand, Type type) {
  if (operand.kind == Operand::Kind::Vector) return read(braces(operand, 1)[0], type);
  if (operand.kind != Operand::Kind::Name) return symbols.constant(literal_bits(operand, type, line()));
  if (const Handler clock = isa::clock_register(operand.name)) return prepare(clock, {}, 64);

  const Slot slot = symbols.value(operand.name, line()).slot;
  if (operand.negated) return prepare(isa::lanewise<bool>([](bool value) { return !value; }), {slot}, 1);
  if (operand.value == 0) return slot;
  return prepare(isa::lanewise<uint64_t, uint64_t>(std::plus<>()), {slot, symbols.constant(operand.value)},
                 64);
}

Slot Decoder::written(const Operand& operand) {
  if (operand.kind == Operand::Kind::Vector) return written(braces(operand, 1)[0]);
  if (operand.kind != Operand::Kind::Name || operand.negated || operand.value != 0) {
    malformed("needs a register for its result");
  }
  if (operand.name == "_") return kSinkSlot;
  const Symbols::Value value = symbols.value(operand.name, line());
  if (value.space != Space::Register || isa::special_register(operand.name) != nullptr) {
    malformed("cannot assign to `", operand.name, "`");
  }
  return value.slot;
}

const std::vector<Operand>& Decoder::braces(const Operand& operand, size_t count) const {
  if (operand.kind != Operand::Kind::Vector || operand.items.size() != count) {
    malformed("needs ", count, count == 1 ? " value" : " values in braces", " as operand ", operands_taken_);
  }
  return operand.items;
}

void Decoder::output() { instruction.out.push_back(written(next())); }

void Decoder::output_pair() {
  const Operand& operand = next();
  const bool both = operand.kind == Operand::Kind::Pair;
  instruction.out.push_back(written(both ? operand.items[0] : operand));
  instruction.out.push_back(both ? written(operand.items[1]) : kSinkSlot);
}

void Decoder::outputs(size_t count) {
  if (count == 1) return output();
  for (const Operand& item : braces(next(), count)) instruction.out.push_back(written(item));
}

void Decoder::input(Type type) { instruction.in.push_back(read(next(), type)); }

void Decoder::inputs(Type type, size_t count) {
  if (count == 1) return input(type);
  for (const Operand& item : braces(next(), count)) instruction.in.push_back(read(item, type));
}

void Decoder::wide_input() {
  input(kU64);
  instruction.in.push_back(symbols.upper_half(instruction.in.back(), line()));
}

void Decoder::wide_output() {
  output();
  instruction.out.push_back(symbols.upper_half(instruction.out.back(), line()));
}

void Decoder::decisive_input(Type type) {
  instruction.decisive |= 1U << instruction.in.size();
  input(type);
}

void Decoder::members() {
  decisive_input(kU32);
  instruction.flow = Flow::Collective;
  instruction.members = instruction.in.back();
}

uint64_t Decoder::immediate() {
  const Operand& operand = next();
  if (operand.kind != Operand::Kind::Integer) malformed("needs a constant as operand ", operands_taken_);
  return operand.value;
}

void Decoder::groups_left() { instruction.groups_left = std::min<uint64_t>(immediate(), UINT32_MAX); }

std::string_view Decoder::name() {
  const Operand& operand = next();
  if (operand.kind != Operand::Kind::Name) malformed("needs a name as operand ", operands_taken_);
  return operand.name;
}

bool Decoder::next_is_address() const { return peek() != nullptr && peek()->kind == Operand::Kind::Address; }

Decoder::Address Decoder::address(Space space) { return base_address(next(), 1, space); }

Decoder::Address Decoder::tensor_address(size_t coordinates) {
  const Operand& operand = next();
  const Address address = base_address(operand, 2, Space::Generic);
  for (const Operand& coordinate : braces(operand.items[1], coordinates)) {
    instruction.decisive |= 1U << instruction.in.size();
    instruction.in.push_back(read(coordinate, kU32));
  }
  return address;
}

Decoder::Address Decoder::base_address(const Operand& operand, size_t items, Space space) {
  if (operand.kind != Operand::Kind::Address || operand.items.size() != items ||
      (operand.items[0].kind != Operand::Kind::Name && operand.items[0].kind != Operand::Kind::Integer)) {
    malformed("needs an address in brackets as operand ", operands_taken_);
  }
  const Operand& base = operand.items[0];
  const Symbols::Value value = base.kind == Operand::Kind::Name ? symbols.value(base.name, line())
                                                                : Symbols::Value{.slot = symbols.constant(0)};
  instruction.has_effect = true;
  instruction.decisive |= 1U << instruction.in.size();
  instruction.in.push_back(value.slot);
  return {value.space == Space::Register ? space : value.space, static_cast<int64_t>(base.value)};
}

void Decoder::compute(Handler run, std::initializer_list<Type> input_types) {
  instruction.run = run;
  output();
  for (const Type type : input_types) input(type);
}

void Decoder::moves(uint32_t inputs) {
  instruction.track = undefined::move;
  instruction.moved = inputs;
}

std::vector<Instruction> Decoder::finish() {
  if (!modifiers_.empty()) unsupported("the modifier .", modifiers_.front(), " is not known here");
  if (peek() != nullptr) malformed("takes ", operands_taken_, " operands, not ", operation_.operands.size());
  preparation_.push_back(std::move(instruction));
  return std::move(preparation_);
}

}  // namespace tl::sim::ptx
