// What `if`, `for`, `while`, `with` and the short-circuit operators do.
#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/builder.h"
#include "lang/values/scalar.h"

namespace tl::lang {
namespace {

/// Whether running `body` can end the loop whose body it is.
bool leaves_loop(const ir::Block& body, bool nested = false) {
  return std::ranges::any_of(body, [&](const ir::Stmt& stmt) {
    if (const auto* jump = stmt.as<ir::Jump>()) {
      return jump->kind == ir::Jump::Kind::Return || (jump->kind == ir::Jump::Kind::Break && !nested);
    }
    bool leaves = false;
    ir::for_each_block(
        stmt, [&](const ir::Block& inner) { leaves |= leaves_loop(inner, nested || !stmt.as<ir::If>()); });
    return leaves;
  });
}

void refuse_else(bool has_else) {
  if (has_else) mistake("loop-else", "a run-time loop cannot have an `else`").raise();
}

}  // namespace

Builder::ScopeId Builder::open_branch(const ir::Expr& condition) {
  if (in_kernel()) {
    use(condition);
  } else {
    require_host_value(condition, "a condition outside `T.Kernel`");
  }
  const ScopeId scope = open(ScopeKind::Branch, {}, nullptr);
  scopes_.back().condition = condition;
  return scope;
}

Builder::Branch Builder::begin_if(const Value& condition) {
  if (const auto known = known_truth(condition)) return {.taken = *known};
  return {.scope = open_branch(to_condition(condition)), .taken = true};
}

bool Builder::begin_else(Branch branch) {
  if (branch.scope == 0) return !branch.taken;
  Scope second{.id = ++newest_scope_,
               .kind = ScopeKind::Branch,
               .span = innermost(branch.scope).span,
               .condition = ir::negation(scopes_.back().condition),
               .continued_from = branch.scope};
  second.first_arm = take_body();
  scopes_.push_back(std::move(second));
  return true;
}

Builder::Loop Builder::begin_for(const Value& iterable, bool has_else) {
  Loop loop{.outer = scopes_.back().id};
  const auto* construct = iterable.as<Construct>();
  if (!construct) return loop;
  if (construct->statement != Construct::Statement::For) {
    mistake("not-a-loop", describe(iterable), " belongs in a `with` statement, not in a `for`").raise();
  }
  if (!in_kernel()) {
    if (!construct->unroll) {
      mistake("outside-kernel", "outside `T.Kernel`, only a serial loop with constant bounds is possible")
          .raise();
    }
    loop.indices = construct->unroll();
    return loop;
  }
  refuse_else(has_else);
  loop.indices = List(1, construct->open(*this));
  loop.scope = scopes_.back().id;
  return loop;
}

Builder::Loop Builder::begin_while(const Thunk& condition, bool has_else) {
  refuse_else(has_else);
  if (!in_kernel()) mistake("outside-kernel", "a `while` loop must be inside `T.Kernel`").raise();
  Loop loop{.outer = scopes_.back().id, .indices = List()};
  loop.scope = open(ScopeKind::Loop, {}, [](ir::Block body, Span) { return body; });
  const Value value = condition();
  const auto known = known_truth(value);
  if (known == false) return loop;

  ir::Expr test = known ? ir::bool_const(true) : to_condition(value);
  if (scopes_.back().body.empty()) {
    use(test);
  } else {
    // The condition has statements of its own, which must run before each iteration.
    emit(ir::If{ir::negation(test), {ir::Stmt(ir::Jump{ir::Jump::Kind::Break}, here())}, {}});
    test = ir::bool_const(true);
  }
  scopes_.back().closer = [test](ir::Block body, Span span) {
    if (ir::is_constant(test) && !leaves_loop(body)) {
      error("endless-loop", span, "this loop never ends: its condition is always true and it has no `break`")
          .help("a counter must be a `T.alloc_var`")
          .raise();
    }
    return ir::Block{ir::Stmt(ir::While{test, std::move(body)}, span)};
  };
  loop.indices->emplace_back();
  return loop;
}

bool Builder::jump(const Loop& loop, ir::Jump::Kind kind) {
  const bool breaks = kind == ir::Jump::Kind::Break;
  const auto is_inside = [&](const Scope& scope) {
    return scope.id > loop.outer && scope.kind >= ScopeKind::Branch;
  };
  if (loop.scope == 0) {
    if (std::ranges::none_of(scopes_, is_inside)) return true;
    mistake("unrolled-jump", "this loop is unrolled while tracing, so `", breaks ? "break" : "continue",
            "` cannot depend on a run-time condition")
        .help("loop with `T.serial` or `range`")
        .raise();
  }
  Scope* const target = find_scope(loop.scope);
  ensure(target != nullptr, "a jump outside its loop");
  if (breaks && target->kind != ScopeKind::Loop) {
    mistake("unordered-break", "`break` needs a loop with one index that runs in order")
        .help("use `T.serial`")
        .raise();
  }
  target->continues |= !breaks;
  emit(ir::Jump{kind});
  return false;
}

void Builder::open_while(const ir::Expr& condition, Span span) {
  // Some operations, such as `T.any_of`, have left statements of their own.
  const auto is_of_condition = [&](const ir::Stmt& stmt) {
    const Span& at = stmt->span;
    return at.file == span.file && span.line <= at.line && at.line <= std::max(span.line, span.end_line) &&
           !stmt.as<ir::While>();
  };
  ir::Block& before = scopes_.back().body;
  const auto first = std::find_if_not(before.rbegin(), before.rend(), is_of_condition).base();
  const ir::Block steps(first, before.end());
  before.erase(first, before.end());
  // New loads, since the old ones count as picked before the loop.
  const auto reread = [](const ir::Expr& e) {
    return e->op == ir::Op::Load ? ir::load(e->buffer, e->args) : e;
  };
  const auto compute = [&] {
    ir::append(scopes_.back().body, steps);
    return Value(ir::rewrite(condition, reread));
  };
  (void)begin_while(compute, false);
}

bool Builder::jump_from_innermost(ir::Jump::Kind kind) {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (scope->kind >= ScopeKind::Loop) return !jump({.scope = scope->id}, kind);
  }
  return false;
}

std::pair<Builder::ScopeId, Value> Builder::begin_with(const Construct& construct) {
  // TileLang lets a `with` open a parallel loop. No `break` can be meant for one, so that is safe.
  if (construct.statement != Construct::Statement::With && !(construct.name == "Parallel" && in_kernel())) {
    mistake("not-a-context", "`T.", construct.name, "(...)` belongs in a `for` statement, not in a `with`")
        .raise();
  }
  if (!in_function()) {
    mistake("outside-function", "`T.", construct.name,
            "` must be inside a `@T.prim_func` or `@tilelang.jit` function")
        .raise();
  }
  Value bound = construct.open(*this);
  return {scopes_.back().id, std::move(bound)};
}

void Builder::evaluate(const Value& value) {
  if (const auto* construct = value.as<Construct>()) {
    mistake("unused-construct", describe(value), " does nothing outside a `",
            construct->statement == Construct::Statement::For ? "for" : "with", "` statement")
        .raise();
  }
  const auto* expr = value.as<ir::Expr>();
  if (expr && (*expr)->has_effects) emit(ir::Evaluate{*expr});
}

bool Builder::check(const Value& condition, const std::function<std::string()>& message) {
  if (const auto known = known_truth(condition)) return *known;
  const ir::Expr holds = to_condition(condition);
  if (in_kernel()) {
    emit(ir::Assert{holds, message()});
  } else if (constants_) {
    require_host_value(holds, "an assertion outside `T.Kernel`");
    traced_.function.checks.emplace_back(
        ir::Assert{ir::either(ir::negation(host_condition()), holds), message()}, here());
  }
  return true;
}

void Builder::before_return() const {
  for (size_t depth = activations_.back().depth; depth < scopes_.size(); ++depth) {
    if (scopes_[depth].kind < ScopeKind::Branch) continue;
    mistake("run-time-return", "`return` cannot be under run-time control flow")
        .note(scopes_[depth].span, "this is decided when the kernel runs")
        .help("use `T.thread_return()` to stop a thread, or `T.if_then_else` to choose a value")
        .raise();
  }
}

ir::Block Builder::trace_operand(const Thunk& operand, const std::function<void(const Value&)>& consume) {
  const ScopeId scope = open(ScopeKind::Branch, {}, nullptr);
  const Value value = operand();
  (void)innermost(scope);
  consume(value);
  return take_body();
}

Value Builder::short_circuit(ir::Op op, const Value& left, const Thunk& right) {
  const bool is_and = op == ir::Op::And;
  // As in Python, the result is the operand that decides. What is not a number counts for its truth alone.
  const auto is_number = [](const Value& value) {
    return is_scalar(value) && to_expr(value)->dtype != ir::kPointer;
  };
  const bool gives_left = !is_and && is_number(left) && !to_expr(left)->dtype.is_bool();
  const Value first = gives_left ? once(left) : left;
  const Thunk decided = [&] { return gives_left ? first : Value(!is_and); };
  const Thunk other = [&] {
    Value value = right();
    if (is_number(value)) return value;
    const auto known = known_truth(value);
    return known ? Value(*known) : Value(to_condition(value));
  };
  Value result = is_and ? conditional(first, other, decided) : conditional(first, decided, other);
  const ir::Expr chosen = to_expr(result);
  return chosen->dtype.is_bool() ? Value(to_condition(chosen)) : result;
}

Value Builder::conditional(const Value& condition, const Thunk& if_true, const Thunk& if_false) {
  if (!in_kernel()) return choose(condition, if_true(), if_false());
  const ir::Expr test = to_condition(condition);
  std::array<Value, 2> values;
  std::array<ir::Block, 2> arms;
  for (const int arm : {0, 1}) {
    arms[arm] = trace_operand(arm == 0 ? if_true : if_false, [&](const Value& value) {
      values[arm] = value;
      if (!scopes_.back().body.empty() && !value.is_none()) use(to_expr(value));
    });
  }
  const bool gives_value = !values[0].is_none() || !values[1].is_none();
  if (arms[0].empty() && arms[1].empty()) return gives_value ? choose(test, values[0], values[1]) : Value();

  // An arm has statements, from a macro, so the choice becomes an `if` that sets a variable.
  ir::Expr result;
  if (gives_value) {
    const ir::DType dtype = choose(test, values[0], values[1])->dtype;
    const ir::Buffer chosen = allocate({.name = "chosen", .dtype = dtype, .scope = ir::Scope::Local});
    for (const int arm : {0, 1}) {
      if (arms[arm].empty()) use(to_expr(values[arm]));
      arms[arm].emplace_back(ir::Store{chosen, {}, convert(values[arm], dtype)}, here());
    }
    result = ir::load(chosen, {});
  }
  emit(ir::If{test, std::move(arms[0]), std::move(arms[1])});
  return result ? Value(let(result)) : Value();
}

}  // namespace tl::lang
