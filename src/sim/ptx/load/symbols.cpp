#include "sim/ptx/load/symbols.h"

#include <charconv>

#include "sim/ptx/isa/families.h"
#include "support/integer.h"

namespace tl::sim::ptx {
namespace {

using syntax::Operand;
using syntax::Variable;

constexpr uint32_t kSharedAlignment = 1024;  // What swizzled layouts assume of dynamic shared memory.
constexpr uint32_t kSharedGap = 128;         // Left between variables, for overruns to land in.
constexpr uint64_t kMostLocalBytes = 512 << 10, kMostStaticSharedBytes = 256 << 10,
                   kMostParameterBytes = 32 << 10;
constexpr uint64_t kMostVariableBytes = 1 << 30;

bool lives_in_module(const Variable& variable) {
  return (variable.space == Space::Global || variable.space == Space::Constant) && !variable.external;
}

std::unordered_map<std::string_view, uint64_t> variable_addresses(const syntax::Module& module) {
  std::unordered_map<std::string_view, uint64_t> addresses;
  for (const Variable& variable : module.variables) {
    if (!lives_in_module(variable)) continue;
    const uint64_t address = window::base(window::kFirstVariable + addresses.size());
    if (!addresses.emplace(variable.name, address).second) {
      malformed(variable.line, "`", variable.name, "` is defined twice");
    }
  }
  return addresses;
}

/// Puts the variable at or after `end`, which moves past it.
Segment append(const Variable& variable, uint32_t& end, uint64_t limit, std::string_view memory) {
  const uint64_t offset = round_up(end, static_cast<int64_t>(variable.alignment));
  if (offset + variable.bytes() > limit) {
    unsupported(variable.line, "`", variable.name, "` does not fit in ", limit, " bytes of ", memory);
  }
  end = offset + variable.bytes();
  return {std::string(variable.name), static_cast<uint32_t>(offset), static_cast<uint32_t>(variable.bytes()),
          static_cast<uint32_t>(variable.type.bytes())};
}

std::optional<Tile> tile_named(std::string_view symbol) {
  Tile tile;
  for (const auto& [word, number] :
       {std::pair(std::string_view("tl_tile_at_"), &tile.offset), {"_of_", &tile.bytes}}) {
    if (!symbol.starts_with(word)) return std::nullopt;
    const char* end =
        std::from_chars(symbol.data() + word.size(), symbol.data() + symbol.size(), *number).ptr;
    symbol.remove_prefix(end - symbol.data());
  }
  return tile;
}

}  // namespace

uint64_t literal_bits(const Operand& literal, Type type, int line) {
  using enum Operand::Kind;
  if (literal.kind == Integer) {
    if (type.kind == Type::Kind::Predicate) return literal.value != 0;
    return literal.value;
  }
  if (literal.kind != Single && literal.kind != Double) malformed(line, "expected a register or a constant");
  if (!type.is_float() && type.bits() == 32) type = *Type::named("f32");
  if (!type.is_float() || type.bits() == (literal.kind == Single ? 32 : 64)) return literal.value;
  return type.bits_of(literal.kind == Single ? decode(literal.value, kSingle)
                                             : std::bit_cast<double>(literal.value));
}

std::vector<ModuleVariable> module_variables(const syntax::Module& module) {
  const auto addresses = variable_addresses(module);
  std::vector<ModuleVariable> variables;
  uint64_t total_bytes = 0;
  for (const Variable& variable : module.variables) {
    if (!lives_in_module(variable)) continue;
    total_bytes += variable.bytes();
    if (total_bytes > kMostVariableBytes) unsupported(variable.line, "the module's variables exceed 1 GiB");

    const uint32_t width = variable.type.bytes();
    std::vector<std::byte> bytes(variable.bytes());
    for (size_t i = 0; i < variable.initial.size(); ++i) {
      const Operand& value = variable.initial[i];
      const bool is_address = value.kind == Operand::Kind::Name;
      if (is_address && !addresses.contains(value.name)) {
        unsupported(variable.line, "`", value.name, "` has no address to put in `", variable.name, "`");
      }
      const uint64_t bits = is_address ? addresses.at(value.name) + value.value
                                       : literal_bits(value, variable.type, variable.line);
      std::memcpy(&bytes[i * width], &bits, width);
    }
    variables.push_back(
        {std::string(variable.name), std::move(bytes), width, variable.space == Space::Global});
  }
  return variables;
}

Symbols::Symbols(const syntax::Module& module, Program& program)
    : program_(program), shared_end_(kSharedAlignment) {
  program_.slot_bits.assign(kFirstFreeSlot, 64);
  open_scope(false);
  const auto addresses = variable_addresses(module);
  for (const Variable& variable : module.variables) {
    if (lives_in_module(variable)) {
      bind(variable.name, {variable.space, constant(addresses.at(variable.name))});
    } else {
      scopes_.back().variables[variable.name] = &variable;
    }
  }
}

void Symbols::open_scope(bool is_function) { scopes_.push_back({is_function, local_bytes_}); }

void Symbols::close_scope() {
  local_bytes_ = scopes_.back().local_bytes_outside;
  scopes_.pop_back();
}

void Symbols::declare(const Variable& variable) {
  if (variable.space == Space::Local || variable.space == Space::Parameter) {
    const Segment segment = append(variable, local_bytes_, kMostLocalBytes, "local memory");
    program_.local_bytes = std::max(program_.local_bytes, local_bytes_);
    bind(variable.name, {Space::Local, constant(segment.offset)});
  } else {
    (variable.numbered ? scopes_.back().numbered : scopes_.back().variables)[variable.name] = &variable;
  }
}

void Symbols::declare_kernel_parameter(const Variable& variable) {
  std::vector<Segment>& parameters = program_.parameters;
  uint32_t end = parameters.empty() ? 0 : parameters.back().offset + parameters.back().bytes;
  parameters.push_back(append(variable, end, kMostParameterBytes, "parameters"));
  bind(variable.name,
       {Space::Parameter, constant(window::base(window::kParameters) + parameters.back().offset)});
}

void Symbols::declare(const syntax::Label& label) {
  if (!scopes_.back().labels.try_emplace(label.name, new_label(), &label).second) {
    malformed(label.line, "the label `", label.name, "` is defined twice");
  }
}

void Symbols::bind(std::string_view name, Value value) { scopes_.back().values[name] = value; }

Symbols::Value Symbols::value(std::string_view name, int line) {
  for (size_t depth = scopes_.size() - 1; depth > 0; --depth) {
    if (const std::optional<Value> found = find(scopes_[depth], name)) return *found;
    if (scopes_[depth].is_function) break;
  }
  if (const std::optional<Value> found = find(scopes_.front(), name)) return *found;

  const SpecialRegister special = isa::special_register(name);
  if (special == nullptr) malformed(line, "`", name, "` is not a declared register or variable");
  if (!implicit_.contains(name)) program_.specials.emplace_back(implicit_register(name, 64), special);
  return {.slot = implicit_.at(name)};
}

std::optional<Symbols::Value> Symbols::find(const Scope& scope, std::string_view name) {
  if (const auto found = scope.values.find(name); found != scope.values.end()) return found->second;
  if (const auto found = scope.variables.find(name); found != scope.variables.end())
    return place(*found->second, 0);
  for (size_t stem = name.find_last_not_of("0123456789") + 1; stem < name.size(); ++stem) {
    const auto found = scope.numbered.find(name.substr(0, stem));
    uint64_t number = ~uint64_t{0};
    std::from_chars(name.data() + stem, name.data() + name.size(), number);
    if (found != scope.numbered.end() && number < *found->second->numbered)
      return place(*found->second, number);
  }
  return std::nullopt;
}

Symbols::Value Symbols::place(const Variable& variable, uint64_t number) {
  if (variable.space != Space::Register && variable.space != Space::Shared) {
    unsupported(variable.line, "`", variable.name, "` must be defined at the top level of this module");
  }
  Slot& slot = placed_[{&variable, number}];
  if (slot == kNoSlot) {
    const int bits = variable.type.bits();
    slot = variable.space == Space::Shared ? place_shared(variable) : new_register(std::min(bits, 64));
    if (variable.space == Space::Register && bits == 128) upper_halves_[slot] = new_register(64);
  }
  return {variable.space, slot};
}

Slot Symbols::upper_half(Slot slot, int line) const {
  const auto found = upper_halves_.find(slot);
  if (found == upper_halves_.end()) malformed(line, "expected a register of 128 bits");
  return found->second;
}

Slot Symbols::place_shared(const Variable& variable) {
  if (variable.external) {
    if (const std::optional<Tile> tile = tile_named(variable.name);
        tile && program_.tiles.size() < Tile::kMost) {
      program_.tiles.push_back(*tile);
      return dynamic_shared_.emplace_back(new_register(64));
    }
    if (dynamic_shared_[0] == kNoSlot) dynamic_shared_[0] = new_register(64);
    return dynamic_shared_[0];
  }
  program_.shared_variables.push_back(append(variable, shared_end_, kMostStaticSharedBytes, "shared memory"));
  shared_end_ = round_up(shared_end_ + kSharedGap, kSharedGap);
  return program_.shared_addresses.emplace_back(new_register(64), program_.shared_variables.back().offset)
      .first;
}

std::pair<Symbols::LabelId, const syntax::Label*> Symbols::find_label(std::string_view name, int line) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->labels.find(name); found != scope->labels.end()) return found->second;
    if (scope->is_function) break;
  }
  malformed(line, "there is no label `", name, "`");
}

Symbols::LabelId Symbols::label(std::string_view name, int line) const {
  return find_label(name, line).first;
}

std::vector<Symbols::LabelId> Symbols::branch_targets(std::string_view name, int line) const {
  std::vector<LabelId> targets;
  for (const std::string_view target : find_label(name, line).second->branch_targets) {
    targets.push_back(label(target, line));
  }
  if (targets.empty()) malformed(line, "`", name, "` is not a `.branchtargets` list");
  return targets;
}

Symbols::LabelId Symbols::new_label() {
  label_positions_.push_back(0);
  return label_positions_.size() - 1;
}

void Symbols::place(LabelId label) { label_positions_[label] = program_.code.size(); }

Slot Symbols::new_register(int bits) {
  program_.slot_bits.push_back(bits);
  return program_.slot_bits.size() - 1;
}

Slot Symbols::constant(uint64_t bits) {
  Slot& slot = constants_[bits];
  if (slot == kNoSlot) program_.constants.emplace_back(slot = new_register(64), bits);
  return slot;
}

Slot Symbols::implicit_register(std::string_view name, int bits) {
  Slot& slot = implicit_[name];
  if (slot == kNoSlot) slot = new_register(bits);
  return slot;
}

void Symbols::finish() {
  for (Instruction& instruction : program_.code) {
    for (uint32_t& target : instruction.targets) target = label_positions_[target];
  }
  program_.dynamic_shared_offset = round_up(shared_end_, kSharedAlignment);
  for (size_t tile = 0; tile < dynamic_shared_.size(); ++tile) {
    if (dynamic_shared_[tile] == kNoSlot) continue;
    program_.shared_addresses.emplace_back(dynamic_shared_[tile],
                                           program_.dynamic_shared_offset + tile * program_.tile_step());
  }
}

}  // namespace tl::sim::ptx
