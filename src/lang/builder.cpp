#include "lang/builder.h"

#include <algorithm>
#include <utility>

#include "arith/hashes.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/values/scalar.h"
#include "lang/values/vectors.h"

namespace tl::lang {
namespace {

constexpr size_t kMaxNesting = 100;
constexpr size_t kMaxStatements = 200'000;

void name_if_unnamed(std::string& name, std::string_view fallback) {
  if (name.empty()) name = fallback;
}

}  // namespace

Builder::Builder(std::function<Span()> locate) : locate_(std::move(locate)) {}
Builder::~Builder() = default;

bool Builder::in_parallel() const {
  return std::ranges::any_of(scopes_, [](const Scope& scope) { return scope.kind == ScopeKind::Parallel; });
}

bool Builder::in_branch() const { return std::ranges::count(scopes_, ScopeKind::Branch, &Scope::kind) > 0; }

Builder::Scope* Builder::find_scope(ScopeId id) {
  const auto found = std::ranges::find(scopes_, id, &Scope::id);
  return found == scopes_.end() ? nullptr : &*found;
}

Builder::Scope& Builder::innermost(ScopeId expected) {
  ensure(in_function(), "no scope is open");
  if (scopes_.back().id != expected && scopes_.back().continued_from != expected) {
    error("unfinished-block", scopes_.back().span, "an exception left this block before it was fully traced")
        .help("a `try` cannot recover from an error inside run-time control flow")
        .raise();
  }
  return scopes_.back();
}

Builder::ScopeId Builder::open(ScopeKind kind, const ir::Exprs& vars, Closer closer) {
  if (scopes_.size() > kMaxNesting) {
    mistake("nesting-too-deep", "run-time branches and loops are nested more than ", kMaxNesting, " deep")
        .raise();
  }
  scopes_.push_back({.id = ++newest_scope_, .kind = kind, .span = here(), .closer = std::move(closer)});
  for (const ir::Expr& var : vars) variables_[var->integer] = {.scope = newest_scope_, .is_counter = true};
  return newest_scope_;
}

ir::Block Builder::take_body() {
  ir::Block body = std::move(scopes_.back().body);
  const ScopeId ended = scopes_.back().id;
  const bool always_runs = scopes_.back().kind == ScopeKind::Plain && in_kernel();
  scopes_.pop_back();
  if (always_runs) {
    // As in Python, what a `with` defines outlives it.
    const auto keep = [&](ScopeId& scope) { scope = scope == ended ? scopes_.back().id : scope; };
    for (auto& [id, definition] : variables_) keep(definition.scope);
    for (auto& [buffer, scope] : buffers_) keep(scope);
    for (Activation& activation : activations_) {
      for (auto& [name, binding] : activation.names) keep(binding.scope);
    }
  }
  // `x = A[i]` may only have named the origin of a tile, in which case nothing is to be read.
  std::erase_if(body, [&](const ir::Stmt& stmt) {
    const auto* let = stmt.as<ir::Let>();
    return let && !always_runs && !let->value->has_effects && !variables_[let->var->integer].used;
  });
  for (const ir::Stmt& stmt : body) {
    if (const auto* let = stmt.as<ir::Let>()) name_if_unnamed(let->var->name, "value");
    if (const auto* alloc = stmt.as<ir::Alloc>()) name_if_unnamed(alloc->buffer->name, "buffer");
  }
  return body;
}

void Builder::end(ScopeId scope) {
  if (scope == 0) return;
  Scope& ending = innermost(scope);
  for (const ir::Expr& element : std::exchange(ending.picked_earlier, {})) refuse_if_overwritten(element);
  const Closer closer = std::move(ending.closer);
  const Span span = ending.span;
  const bool wrap = ending.continues && ending.kind == ScopeKind::Parallel;
  std::optional<ir::Block> first_arm = std::move(ending.first_arm);
  const ir::Expr condition = ending.condition;
  ir::Block body = take_body();
  // A jump cannot leave a parallel loop's body, so `continue` gets a loop of its own to end.
  if (wrap) body = {ir::Stmt(ir::For{ir::var("once"), ir::index(1), std::move(body)}, span)};
  if (closer) {
    body = closer(std::move(body), span);
  } else if (first_arm) {
    body = {ir::Stmt(ir::If{ir::negation(condition), *std::move(first_arm), std::move(body)}, span)};
  } else {
    body = {ir::Stmt(ir::If{condition, std::move(body), {}}, span)};
  }
  if (in_kernel()) ir::append(scopes_.back().body, body);
}

void Builder::use(const ir::Buffer& buffer) {
  const ir::Buffer& storage = buffer.storage();
  name_if_unnamed(buffer->name, buffer->viewed ? storage->name : "");
  if (buffer->viewed || buffer->address) {
    for (const ir::Expr& extent : buffer->shape) use(extent);
    for (const ir::Expr& stride : buffer->strides) use(stride);
  }
  if (storage->address) return use(storage->address);
  const auto found = buffers_.find(storage);
  if (found == buffers_.end()) {
    mistake("foreign-buffer", quoted(storage),
            " is not a parameter of this function and was not allocated in it")
        .note(storage->span, "it was made here")
        .raise();
  }
  if (!find_scope(found->second)) {
    mistake("out-of-scope", quoted(storage), " is used after the block that allocated it has ended")
        .note(storage->span, "allocated here")
        .raise();
  }
}

ir::Expr Builder::expect_no_store(const ir::Expr& element) {
  if (in_kernel()) reads_[&*element] = {element, statement_count_, newest_scope_};
  return within_limits(element);
}

void Builder::refuse_if_overwritten(const ir::Expr& element) {
  const auto read = reads_.find(&*element);
  if (read == reads_.end()) return;
  const auto check = [&](const auto& writes, const auto& key) {
    const auto write = writes.find(key);
    if (write == writes.end() || write->second.time <= read->second.time) return;
    mistake("stale-element", is_variable(element->buffer) ? "the value of " : "an element of ",
            quoted(element->buffer), " was picked before a store to it, but is read only here")
        .note(write->second.span, "the store")
        .help("assign it to a name, in a kernel or a `T.macro`, to keep its old value")
        .raise();
  };
  check(element_writes_, element);
  check(buffer_writes_, element->buffer);
  // A store that is traced later in a loop comes before this read in the next round.
  const auto loop = std::ranges::find_if(scopes_, [&](const Scope& scope) {
    return scope.kind >= ScopeKind::Loop && scope.id > read->second.newest_scope;
  });
  if (loop != scopes_.end()) loop->picked_earlier.push_back(element);
}

void Builder::use(const ir::Expr& e) {
  for (const ir::Expr& arg : e->args) use(arg);
  if (e->buffer) {
    if (e->buffer->scope == ir::Scope::Reducer) {
      mistake("reducer-unfinished", quoted(e->buffer), " is read before `T.finalize_reducer`").raise();
    }
    use(e->buffer);
    refuse_if_overwritten(e);
  }
  if (e->op == ir::Op::Atomic || e->op == ir::Op::Call) {
    const size_t found = std::erase_if(unused_calls_, [&](const auto& call) { return call.first.is(e); });
    if (found == 0 && e->op == ir::Op::Atomic) {
      mistake("repeated-effect", "this would repeat an atomic operation on ", quoted(e->buffer),
              " that was written once")
          .help("assign its result to a name first, in a kernel or a `T.macro`")
          .raise();
    }
  }
  if (e->op != ir::Op::Var) return;
  const auto found = variables_.find(e->integer);
  if (found == variables_.end()) {
    mistake("unbound-symbol", "no argument gives `", e->name, "` a value")
        .help("use it in the shape or strides of a parameter, or make it a scalar parameter")
        .raise();
  }
  if (!find_scope(found->second.scope)) {
    mistake("out-of-scope", e->name.empty() ? "a value" : concat('`', e->name, '`'),
            " is used after the block that computed it has ended")
        .help("to carry a value out of a branch or loop, store it in a `T.alloc_var`")
        .raise();
  }
  found->second.used = true;
}

void Builder::emit(const ir::Stmt& stmt) {
  if (!in_kernel()) {
    mistake("outside-kernel", "memory can be read and written only inside `with T.Kernel(...)`").raise();
  }
  if (++statement_count_ > kMaxStatements) {
    mistake("program-too-large", "this function has more than ", kMaxStatements, " statements once traced")
        .help("loop with `T.serial`, which is not unrolled")
        .raise();
  }
  ir::for_each_expr(stmt, [&](const ir::Expr& e) { use(e); });
  ir::for_each_access(stmt, [&](const ir::Buffer& buffer, ir::Access access) {
    use(buffer);
    if (ir::writes(access) && ir::is_tile_operation(stmt))
      buffer_writes_[buffer] = {stmt->span, statement_count_};
  });
  if (const auto* store = stmt.as<ir::Store>()) {
    element_writes_[ir::load(store->buffer, store->indices)] = {stmt->span, statement_count_};
  }
  const auto* evaluate = stmt.as<ir::Evaluate>();
  if (evaluate && evaluate->value->op == ir::Op::Call && evaluate->value->dtype != ir::kVoid) {
    // Programs name a type even for a C function that gives nothing, so an unused result is not converted.
    ir::ExprNode call = *evaluate->value;
    call.dtype = ir::kVoid;
    scopes_.back().body.emplace_back(ir::Evaluate{ir::make(std::move(call))}, stmt->span);
    return;
  }
  scopes_.back().body.push_back(stmt);
}

void Builder::bound_counter(const ir::Expr& counter, const ir::Expr& extent) {
  facts_.bind(counter, facts_.bounds(arith::without_hashes(extent, facts_)).max);
}

ir::Expr Builder::let(const ir::Expr& e) {
  if (e->dtype == ir::kVoid) require_computable(e->dtype);
  if (is_vector(e)) return make_vector(pin(lanes_of(e)));
  ir::Expr value = e;
  const bool is_element = e->op == ir::Op::Load && !is_variable(e->buffer);
  if (is_element) {
    refuse_if_overwritten(e);
    value = ir::load(e->buffer, pin(e->args));
  }
  ir::Expr var = ir::var("", e->dtype);
  emit(ir::Let{var, value});
  variables_[var->integer] = {.scope = scopes_.back().id, .element = is_element ? value : ir::Expr()};
  return var;
}

ir::Expr Builder::once(const ir::Expr& e) { return e->has_effects ? let(e) : e; }

Value Builder::once(const Value& value) {
  return to_expr(value)->has_effects ? Value(let(to_expr(value))) : value;
}

ir::Expr Builder::pin(const ir::Expr& e) { return ir::is_pure(e) ? e : let(e); }

ir::Exprs Builder::pin(const ir::Exprs& list) {
  ir::Exprs pinned;
  for (const ir::Expr& e : list) pinned.push_back(pin(e));
  return pinned;
}

ir::Expr Builder::expect_use(const ir::Expr& call) {
  if (in_kernel()) unused_calls_.emplace_back(call, here());
  return within_limits(call);
}

ir::Expr Builder::element_of(const Value& value) const {
  if (!is_scalar(value)) return {};
  ir::Expr e = to_expr(value);
  if (e->op == ir::Op::Load) return e;
  const auto found = e->op == ir::Op::Var ? variables_.find(e->integer) : variables_.end();
  return found == variables_.end() ? ir::Expr() : found->second.element;
}

bool Builder::uses_counter(const ir::Expr& e) const {
  return in_kernel() && ir::contains(e, [&](const ir::Expr& part) {
           const auto found = part->op == ir::Op::Var ? variables_.find(part->integer) : variables_.end();
           return found != variables_.end() && found->second.is_counter &&
                  !std::ranges::count(kernel_->block_index, part);
         });
}

ir::Buffer Builder::allocate_in(Scope& scope, ir::BufferNode declaration) {
  declaration.span = here();
  ir::Buffer buffer(std::move(declaration));
  scope.body.emplace_back(ir::Alloc{buffer}, buffer->span);
  buffers_[buffer] = scope.id;
  return buffer;
}

ir::Buffer Builder::allocate(ir::BufferNode declaration, Lifetime lifetime) {
  ensure(in_kernel(), "a tile is allocated outside a kernel");
  const auto outermost = std::ranges::find(scopes_, ScopeKind::Kernel, &Scope::kind);
  return allocate_in(lifetime == Lifetime::Kernel ? *outermost : scopes_.back(), std::move(declaration));
}

ir::Buffer Builder::allocate_beside(ir::BufferNode declaration, const ir::Buffer& other) {
  use(other);
  return allocate_in(*find_scope(buffers_.at(other)), std::move(declaration));
}

}  // namespace tl::lang
