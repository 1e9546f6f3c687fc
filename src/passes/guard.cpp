#include "passes/guard.h"

#include "analysis/knowledge.h"
#include "arith/addressing.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::passes {
namespace {

using ir::Block;
using ir::Expr;
using ir::Op;

class StatementGuard {
 public:
  StatementGuard(const ir::Kernel& kernel, const arith::Analyzer& known, Span span)
      : kernel_(kernel), known_(known), span_(span) {}

  /// The statement with its own accesses guarded, after any values that had to be computed first.
  Block guard(const ir::Stmt& original) {
    ir::Stmt stmt = ir::map_exprs(original, [&](const Expr& root) {
      return ir::rewrite(root, [&](const Expr& e) { return guard_access(e); });
    });
    const auto* store = stmt.as<ir::Store>();
    const auto* evaluate = stmt.as<ir::Evaluate>();
    if (store && store->buffer->scope == ir::Scope::Global) {
      const ir::Exprs indices = ir::map_all(store->indices, [&](const Expr& e) { return once(e); });
      stmt = only_if(arith::in_bounds(store->buffer, indices, known_),
                     {ir::Store{store->buffer, indices, once(store->value)}, span_});
    } else if (evaluate && evaluate->value->op == Op::Select && !evaluate->value->args[2]->has_effects) {
      stmt = only_if(evaluate->value->args[0], {ir::Evaluate{evaluate->value->args[1]}, span_});
    }
    before_.push_back(stmt);
    return before_;
  }

 private:
  ir::Stmt only_if(const Expr& condition, const ir::Stmt& stmt) const {
    if (ir::is_int(condition, 1)) return stmt;
    return {ir::If{condition, {stmt}}, span_};
  }

  /// A guard repeats an index and may skip a value, which their effects must survive.
  Expr once(const Expr& e) {
    if (!e->has_effects) return e;
    Expr name = ir::var("value", e->dtype);
    before_.emplace_back(ir::Let{name, e}, span_);
    return name;
  }

  Expr guard_access(const Expr& e) {
    if (!e->buffer || e->op == Op::Address || e->buffer->scope != ir::Scope::Global) return e;
    const Expr access = ir::map_args(e, [&](const Expr& arg) { return once(arg); });
    const Expr otherwise =
        e->dtype == ir::kVoid ? ir::make({.dtype = ir::kVoid}) : kernel_.safe_value(e->buffer);
    return ir::select(arith::in_bounds(e->buffer, access->indices(), known_), access, otherwise);
  }

  const ir::Kernel& kernel_;
  const arith::Analyzer& known_;
  Span span_;
  Block before_;
};

Block guard_block(const Block& block, const ir::Kernel& kernel, const arith::Analyzer& outside) {
  return analysis::rewrite_knowing(block, outside, [&](const ir::Stmt& stmt, const arith::Analyzer& known) {
    const ir::Stmt inner = analysis::map_blocks_knowing(
        stmt, known,
        [&](const Block& body, const arith::Analyzer& inside) { return guard_block(body, kernel, inside); });
    return StatementGuard(kernel, known, stmt->span).guard(inner);
  });
}

}  // namespace

Block guard_global_accesses(const ir::Kernel& kernel, const arith::Analyzer& known) {
  return guard_block(kernel.body, kernel, known);
}

}  // namespace tl::passes
