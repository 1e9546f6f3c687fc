#include "lang/op.h"

#include <algorithm>

#include "arith/hashes.h"
#include "lang/ops/families.h"
#include "lang/ops/warp_schedule.h"
#include "lang/values/scalar.h"

namespace tl::lang {
namespace {

struct Signature {
  std::vector<std::string_view> names;
  std::vector<std::optional<Value>> defaults;
  size_t positional = 0;       ///< How many parameters come before any `*`.
  bool collects_rest = false;  ///< The parameter after those is `*name`.
};

Value parse_default(std::string_view text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return text == "True";
  if (text.starts_with('\'')) return std::string(text.substr(1, text.size() - 2));
  return static_cast<int64_t>(std::stoll(std::string(text), nullptr, 0));
}

Signature parse_signature(std::string_view text) {
  Signature signature;
  bool keyword_only = false;
  while (!text.empty()) {
    const size_t comma = text.find(", ");
    std::string_view parameter = text.substr(0, comma);
    text = comma == std::string_view::npos ? "" : text.substr(comma + 2);
    if (parameter.starts_with('*')) {
      keyword_only = true;
      parameter.remove_prefix(1);
      signature.collects_rest = !parameter.empty();
      if (parameter.empty()) continue;
    }
    const size_t equals = parameter.find('=');
    signature.names.push_back(parameter.substr(0, equals));
    signature.defaults.emplace_back();
    if (equals != std::string_view::npos)
      signature.defaults.back() = parse_default(parameter.substr(equals + 1));
    signature.positional += !keyword_only;
  }
  return signature;
}

struct Registry {
  std::vector<Op> ops;
  std::vector<Signature> signatures;
  std::unordered_map<std::string_view, const Op*> by_name;

  Registry() {
    for (const auto& [title, add] : ops::kFamilies) {
      const size_t first = ops.size();
      add(ops);
      for (Op& op : std::span(ops).subspan(first)) op.family = title;
    }
    for (const Op& op : ops) {
      signatures.push_back(parse_signature(op.parameters));
      ensure(by_name.emplace(op.name, &op).second, "two operations share a name");
    }
  }
};

const Registry& registry() {
  static const Registry instance;
  return instance;
}

std::string callee_of(const Op& op) {
  const std::string_view name = op.name.substr(op.name.starts_with("ascend.") ? op.name.find('.') + 1 : 0);
  return concat(name.starts_with('.') ? "`" : "`T.", name, '`');
}

[[noreturn]] void refuse_call(const Op& op, const std::string& problem) {
  mistake("bad-call", callee_of(op), ' ', problem)
      .help(concat("its parameters are (", op.parameters, ')'))
      .raise();
}

void check_place(const Builder& b, const Op& op) {
  if (op.place == Op::Place::Function && !b.in_function()) {
    mistake("outside-function", callee_of(op), " must be inside a `@T.prim_func` or `@tilelang.jit` function")
        .raise();
  }
  if (op.place >= Op::Place::Kernel && !b.in_kernel()) {
    mistake("outside-kernel", callee_of(op), " must be inside `with T.Kernel(...)`").raise();
  }
  if (op.place == Op::Place::Tile && b.in_parallel()) {
    mistake("inside-parallel", callee_of(op),
            " involves all threads together, so it cannot be inside `T.Parallel`")
        .help("move it out of the loop, or loop with `T.serial`")
        .raise();
  }
}

/// The keys of `annotations=` that change a result in TileLang. Any other is a hint, or the program's own
/// note.
constexpr std::string_view kBindingKeys[] = {"barrier",
                                             "cluster_mask",
                                             "data_select",
                                             "double",
                                             "dst_block",
                                             "dual_dst_ctl",
                                             "emit_arrive",
                                             "l0_pitch",
                                             "leader_scope_threads",
                                             "memory_order",
                                             "nan_propagate",
                                             "pad_value",
                                             "rbits",
                                             "round",
                                             "sat",
                                             "sf_a_granularity_k",
                                             "sf_b_granularity_k",
                                             "sf_layout",
                                             "sub_blockid",
                                             "tl.local_var_init",
                                             "transpose",
                                             "use_2cta"};

/// Whether one letter is wrong, missing or added, or two are exchanged.
bool is_slip_for(std::string_view typed, std::string_view key) {
  constexpr size_t kShortestToTell = 8;
  if (typed == key || key.size() < kShortestToTell) return false;
  const size_t alike = std::ranges::mismatch(typed, key).in1 - typed.begin();
  typed.remove_prefix(alike);
  key.remove_prefix(alike);
  while (!typed.empty() && key.ends_with(typed.back())) {
    typed.remove_suffix(1);
    key.remove_suffix(1);
  }
  return std::max(typed.size(), key.size()) == 1 || (key.size() == 2 && typed == concat(key[1], key[0]));
}

/// Lets each binding key stand for the parameter of its name, so that none is ignored.
void apply_annotations(const Op& op, const Signature& signature, List& values) {
  const auto slot_of = [&](std::string_view name) {
    const size_t slot = std::ranges::find(signature.names, name) - signature.names.begin();
    return slot < values.size() ? &values[slot] : nullptr;
  };
  const Dict* annotations = slot_of("annotations") ? slot_of("annotations")->as<Dict>() : nullptr;
  for (size_t entry = 0; annotations && entry < annotations->keys.size(); ++entry) {
    const auto* key = annotations->keys[entry].as<std::string>();
    if (!key) continue;
    for (const std::string_view known : kBindingKeys) {
      if (is_slip_for(*key, known))
        mistake("bad-argument", callee_of(op), " has no annotation `", *key, '`')
            .help(concat("write `", known, '`'))
            .raise();
    }
    // Their operations look for these two themselves.
    if (std::ranges::count(kBindingKeys, *key) == 0 || *key == "emit_arrive" || *key == "nan_propagate")
      continue;
    Value* parameter = slot_of(*key);
    if (!parameter && *key == "barrier") parameter = slot_of("remote_barrier");
    if (!parameter) {
      mistake("unsupported", "the annotation `", *key, "` would change the result, and ", callee_of(op),
              " does not take it")
          .help("use an operation that has it as a parameter")
          .raise();
    }
    *parameter = annotations->values[entry];
  }
}

}  // namespace

std::span<const Op> all_ops() { return registry().ops; }

const Op* find_op(std::string_view name) {
  const auto found = registry().by_name.find(name);
  return found == registry().by_name.end() ? nullptr : found->second;
}

const Op* find_method(std::string_view name) { return find_op(concat('.', name)); }

Value call(Builder& b, const Op& op, const List& positional, const Keywords& keywords) {
  const Signature& signature = registry().signatures.at(&op - registry().ops.data());
  std::vector<std::optional<Value>> given(signature.names.size());
  const size_t fixed = std::min(positional.size(), signature.positional);
  std::copy_n(positional.begin(), fixed, given.begin());
  if (signature.collects_rest) {
    given[signature.positional] = List(positional.begin() + fixed, positional.end());
  } else if (positional.size() > fixed) {
    refuse_call(op, concat("takes at most ", fixed, " positional arguments, but got ", positional.size()));
  }
  for (const auto& [name, value] : keywords) {
    const auto found = std::ranges::find(signature.names, name);
    if (found == signature.names.end()) {
      if (name == "span") continue;  // Upstream takes a source place on most functions; ours is automatic.
      refuse_call(op, concat("has no parameter `", name, '`'));
    }
    std::optional<Value>& slot = given[found - signature.names.begin()];
    if (slot) refuse_call(op, concat("got `", name, "` twice"));
    slot = value;
  }
  List values;
  for (size_t slot = 0; slot < given.size(); ++slot) {
    const std::optional<Value>& value = given[slot] ? given[slot] : signature.defaults[slot];
    if (!value) refuse_call(op, concat("needs the argument `", signature.names[slot], '`'));
    values.push_back(*value);
  }
  apply_annotations(op, signature, values);
  check_place(b, op);
  return ops::build_named(b, op, Args(op, signature.names, std::move(values)));
}

Args Args::with(std::string_view name, Value value) const {
  Args changed = *this;
  changed.values_.at(std::ranges::find(names_, name) - names_.begin()) = std::move(value);
  return changed;
}

const Value& Args::operator[](std::string_view name) const {
  static const Value kAbsent;
  const auto found = std::ranges::find(names_, name);
  return found == names_.end() ? kAbsent : values_[found - names_.begin()];
}

std::string Args::callee() const { return callee_of(op_); }
std::string Args::role(std::string_view name) const { return concat('`', name, "` of ", callee()); }

void Args::refuse(std::string_view name, std::string_view expected) const {
  mistake("bad-argument", role(name), " must be ", expected, ", but is ", describe((*this)[name])).raise();
}

const Value& Args::scalar(std::string_view name) const {
  if (!is_scalar((*this)[name])) refuse(name, "a number or a scalar expression");
  return (*this)[name];
}

ir::Expr Args::index(std::string_view name) const { return to_index((*this)[name], role(name)); }

int64_t Args::integer(std::string_view name, int64_t low, int64_t high) const {
  const auto number = as_integer((*this)[name]);
  if (!number) refuse(name, "an integer that is known at compile time");
  if (*number < low || *number > high) refuse(name, concat("from ", low, " to ", high));
  return *number;
}

bool Args::flag(std::string_view name) const {
  const auto known = known_truth((*this)[name]);
  if (!known || (*this)[name].as<ir::Buffer>()) refuse(name, "true or false at compile time");
  return *known;
}

const std::string& Args::text(std::string_view name) const {
  if (!(*this)[name].as<std::string>()) refuse(name, "a string");
  return *(*this)[name].as<std::string>();
}

int Args::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const auto* given = (*this)[name].as<std::string>();
  const auto* found = given ? std::ranges::find(choices, *given) : choices.end();
  if (found == choices.end()) refuse(name, concat("one of \"", join(choices, "\", \""), '"'));
  return found - choices.begin();
}

ir::DType Args::dtype(std::string_view name) const {
  const auto dtype = as_dtype((*this)[name]);
  if (!dtype) refuse(name, "a dtype that Tilewright knows");
  return dtype->kind == ir::DType::Kind::TFloat ? ir::DType{ir::DType::Kind::Float, 32, dtype->lanes}
                                                : *dtype;
}

const ir::Buffer& Args::buffer(std::string_view name) const {
  if (!(*this)[name].as<ir::Buffer>()) refuse(name, "a whole buffer");
  return *(*this)[name].as<ir::Buffer>();
}

ir::Exprs Args::indices(std::string_view name) const {
  ir::Exprs list;
  const std::string entry = concat("each entry in ", role(name));
  for (const Value& item : items_of((*this)[name])) {
    ir::Expr e = to_index(item, entry);
    if (!e->args.empty() && !e->has_effects) e = arith::simplify_around_hashes(e, {});
    list.push_back(e->op == ir::Op::Int ? to_expr(e->integer) : e);
  }
  return list;
}

ir::Exprs Args::shape(std::string_view name) const {
  ir::Exprs extents = indices(name);
  if (std::ranges::any_of(extents, [](const ir::Expr& e) { return ir::as_int(e).value_or(0) < 0; })) {
    mistake("negative-extent", role(name), " has a negative extent: ", shape_text(extents)).raise();
  }
  return extents;
}

Dict Args::dict(std::string_view name) const {
  if (!has(name)) return {};
  if (!(*this)[name].as<Dict>()) refuse(name, "a dict");
  return *(*this)[name].as<Dict>();
}

Value Args::hint(std::string_view name, std::string_view key) const {
  if (has(name)) return (*this)[name];
  const Dict annotations = dict("annotations");
  for (size_t entry = 0; entry < annotations.keys.size(); ++entry) {
    if (same(annotations.keys[entry], std::string(key))) return annotations.values[entry];
  }
  return {};
}

}  // namespace tl::lang
