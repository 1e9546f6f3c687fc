// What `x = value` does, and when `x` may be read.
#include "arith/hashes.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/builder.h"
#include "lang/values/indexing.h"
#include "lang/values/scalar.h"
#include "lang/values/vectors.h"

namespace tl::lang {
namespace {

/// Small index arithmetic is not given a variable, so that later stages see what an index is made of.
constexpr uint32_t kLargestAlias = 48;
constexpr size_t kMaxMacroDepth = 100;

bool is_alias(const ir::Expr& e) {
  if (!ir::is_pure(e)) return false;
  return e->args.empty() || e->op == ir::Op::Address ||
         ((e->dtype.is_index() || e->dtype.is_bool()) && e->size <= kLargestAlias);
}

ir::Expr pin_condition(Builder& b, const ir::Expr& choice) {
  // A later condition is evaluated only on some paths, so it cannot be fixed ahead of them.
  if (!ir::is_pure(choice->args[1]) || !ir::is_pure(choice->args[2])) return b.let(choice);
  return ir::select(b.pin(choice->args[0]), choice->args[1], choice->args[2]);
}

void give_name(const Value& value, const std::string& name) {
  if (const auto* buffer = value.as<ir::Buffer>(); buffer && (*buffer)->name.empty()) (*buffer)->name = name;
  if (const auto* part = value.as<ir::Region>()) {
    give_name(part->buffer, name);
    give_name(part->buffer.storage(), name);
  }
  if (const auto* expr = value.as<ir::Expr>(); expr && (*expr)->op == ir::Op::Var && (*expr)->name.empty()) {
    (*expr)->name = name;
  }
}

}  // namespace

Builder::ScopeId Builder::current_path() const {
  const auto found = std::find_if(scopes_.rbegin(), scopes_.rend(),
                                  [](const Scope& scope) { return scope.kind >= ScopeKind::Branch; });
  return found == scopes_.rend() ? 0 : found->id;
}

Value Builder::value_to_bind(const Value& value) {
  const auto* expr = value.as<ir::Expr>();
  if (!expr) return value;
  const ir::Expr& e = *expr;
  if (is_vector(e))
    return make_vector(
        ir::map_all(lanes_of(e), [&](const ir::Expr& lane) { return is_alias(lane) ? lane : pin(lane); }));
  if (e->op == ir::Op::Int && e->dtype == ir::kInt32) return e->integer;
  if (chooses_literal(e) && in_kernel()) return pin_condition(*this, e);
  return is_alias(e) || (ir::is_pure(e) && !in_kernel()) ? value : Value(let(e));
}

std::optional<Value> Builder::snapshot(const Value& value) {
  const auto* expr = value.as<ir::Expr>();
  if (!expr || ir::is_pure(*expr)) return std::nullopt;
  return let(*expr);
}

ir::Expr Builder::path_condition() const {
  ir::Expr all = ir::bool_const(true);
  for (const Scope& scope : scopes_) {
    if (scope.condition && ir::is_pure(scope.condition)) all = ir::both(all, scope.condition);
  }
  return all;
}

void Builder::note_reading(Binding& binding) const {
  const ScopeId path = current_path();
  if (path > binding.newest_at_binding && !binding.readings.contains(path))
    binding.readings[path] = {binding.newest_at_binding, path_condition()};
}

bool Builder::may_hold_later(const ir::Expr& reached, const Scope& loop) const {
  arith::Analyzer known = facts_;
  known.assume(arith::without_hashes(path_condition(), facts_));
  // In another round, all that the loop defines has another value. Of those, only its counter's is known.
  ir::Substitution later;
  ir::walk(reached, [&](const ir::Expr& e) {
    const auto found = e->op == ir::Op::Var ? variables_.find(e->integer) : variables_.end();
    if (found == variables_.end() || found->second.scope < loop.id || later.contains(e)) return;
    const ir::Expr other = later[e] = ir::var("", e->dtype);
    if (found->second.is_counter && found->second.scope == loop.id && loop.kind == ScopeKind::Loop) {
      known.bind(other, arith::Interval{0, INT32_MAX});
      later[e] = e + other + 1;
    }
  });
  return !known.proves(ir::negation(ir::substitute(arith::without_hashes(reached, facts_), later)));
}

/// A loop's body is traced once, so it cannot hand a new value of a name to its next iteration.
void Builder::refuse_carried_value(const std::string& name, const Binding& old) const {
  for (const Scope& scope : scopes_) {
    const auto would_see_it = [&](const auto& entry) {
      const auto& [path, reading] = entry;
      return scope.id > reading.newest_at_binding && scope.id <= path &&
             may_hold_later(reading.reached, scope);
    };
    if (scope.kind < ScopeKind::Loop || std::ranges::none_of(old.readings, would_see_it)) continue;
    mistake("loop-carried-name", '`', name, "` is read in a run-time loop and then ", old.last_event(),
            ", but the next iteration would not see the new value")
        .note(old.span, concat("every iteration would read the `", name, "` bound here"))
        .help(concat("make it a variable, `", name, " = T.alloc_var(dtype, init)`, or use another name"))
        .raise();
  }
}

std::optional<Value> Builder::assign(const std::string& name, const Value& value, Target target) {
  ensure(!activations_.empty(), "an assignment outside a function");
  auto owner = activations_.rbegin();
  if (target == Target::Nonlocal) {
    owner = std::find_if(owner, activations_.rend(), [&](const auto& a) { return a.names.contains(name); });
    if (owner == activations_.rend()) owner = activations_.rbegin();
  }
  const auto found = owner->names.find(name);
  const Binding* old = found == owner->names.end() ? nullptr : &found->second;
  const bool is_new_variable = value.as<ir::Buffer>() && is_variable(*value.as<ir::Buffer>());

  const bool may_store = (target == Target::Local || target == Target::Nonlocal) && !is_new_variable;
  if (may_store && old && old->place && find_scope(old->scope) && is_scalar(value)) {
    store(*this, old->place, value);
    return old->value;
  }

  Binding binding{
      .scope = scopes_.back().id, .span = here(), .newest_at_binding = newest_scope_, .path = current_path()};
  if (target == Target::Reference && !value.as<ir::Region>()) {
    const ir::Expr element = is_scalar(value) ? to_expr(value) : ir::Expr();
    if (!element || element->op != ir::Op::Load) {
      mistake("not-a-reference", "the `T.Ref` parameter `", name,
              "` needs a `T.alloc_var` or an element of a buffer, but got ", describe(value))
          .raise();
    }
    binding.place = ir::load(element->buffer, pin(element->args));
  } else if (is_new_variable) {
    binding.place = to_expr(value);
  }
  binding.value = binding.place ? Value(binding.place) : value_to_bind(value);
  give_name(is_new_variable ? value : binding.value, name);
  if (const auto* index = value.as<ir::Expr>(); index && target == Target::Fresh) {
    ir::walk(*index, [&](const ir::Expr& part) { give_name(part, name); });
  }

  const bool differs = binding.place || (value.as<ir::Expr>() && !same(binding.value, value));
  Value bound = binding.value;
  if (old && (old->depends_on_path || !same(old->value, binding.value))) {
    // No iteration could have meant to read a number where the first one read a buffer.
    const bool is_reuse = old->value.as<ir::Buffer>() && is_scalar(binding.value);
    if (target != Target::Fresh && !is_reuse) {
      if (!same(old->value, binding.value)) refuse_carried_value(name, *old);
      if (binding.path != 0) binding.readings = old->readings;
    }
    binding.depends_on_path = binding.path != 0 && (old->depends_on_path || old->path != binding.path);
  }
  const bool repeats = old && !old->depends_on_path && same(old->value, bound) && find_scope(old->scope);
  if (!repeats) owner->names[name] = std::move(binding);
  if (differs) return bound;
  return std::nullopt;
}

void Builder::change(const Value& container, bool uses_old) {
  if (!constants_) return;
  const ScopeId path = current_path();
  for (Activation& activation : activations_) {
    for (auto& [name, binding] : activation.names) {
      if (!same(binding.value, container)) continue;
      binding.changed_in_place = true;
      if (uses_old) note_reading(binding);
      refuse_carried_value(name, binding);
      binding.depends_on_path = path != 0 && (binding.depends_on_path || binding.path != path);
      binding.path = path;
      binding.span = here();
      binding.newest_at_binding = newest_scope_;
    }
  }
}

std::optional<Value> Builder::read(const std::string& name, const Value& value) {
  // While constants are still symbols, branches on them only seem to be taken at run time.
  if (activations_.empty() || !constants_) return std::nullopt;
  const auto found = activations_.back().names.find(name);
  if (found == activations_.back().names.end()) return std::nullopt;
  Binding& binding = found->second;
  note_reading(binding);
  if (binding.place && same(binding.value, value))
    return expect_no_store(ir::load(binding.place->buffer, binding.place->args));
  // Any other value is the same on every path; whether its parts still exist is checked where it is used.
  if (!binding.depends_on_path || find_scope(binding.path)) return std::nullopt;
  mistake("out-of-scope", '`', name, "` was ", binding.last_event(),
          " inside a run-time branch or loop, so it has no one value here")
      .note(binding.span, "last bound here")
      .help(concat("make it a variable before the branch or loop: `", name, " = T.alloc_var(dtype, init)`"))
      .raise();
}

void Builder::begin_macro() {
  if (activations_.size() > kMaxMacroDepth) {
    mistake("nesting-too-deep", "macros are expanded more than ", kMaxMacroDepth, " deep")
        .help("a recursive macro must stop on a compile-time condition")
        .raise();
  }
  activations_.push_back({.depth = scopes_.size()});
}

void Builder::end_macro() { activations_.pop_back(); }

}  // namespace tl::lang
