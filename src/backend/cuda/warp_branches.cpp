#include "backend/cuda/warp_branches.h"

namespace tl::backend::cuda {
namespace {

using ir::Expr;
using ir::Op;

Expr by_warp(const Expr& test, int warps, const Context& context) {
  if (test->op == Op::And || test->op == Op::Or || test->op == Op::Not)
    return ir::map_args(test, [&](const Expr& part) { return by_warp(part, warps, context); });
  // Unsigned arithmetic may wrap, which the analyzer does not follow.
  const auto is_unfit = [&](const Expr& e) {
    return !(e->dtype.is_index() || e->dtype.is_bool()) || (e->op == Op::Var && !e.is(context.thread));
  };
  if (!ir::is_pure(test) || !ir::uses(test, context.thread) || ir::contains(test, is_unfit)) return test;
  for (int64_t warp = 0; warp < warps; ++warp) {
    arith::Analyzer known;
    known.bind(context.thread, arith::Interval{warp * 32, warp * 32 + 31});
    if (known.simplify(test)->op != Op::Int) return test;
  }
  return context.known.simplify(ir::substitute(test, {{context.thread, context.warp * 32}}));
}

}  // namespace

ir::Block branch_by_warp(const ir::Kernel& kernel, const Context& context) {
  if (!context.has_handshakes || kernel.thread_count() % 32 != 0) return kernel.body;
  return ir::rewrite(kernel.body, [&](const ir::Stmt& stmt) -> ir::Block {
    const auto* branch = stmt.as<ir::If>();
    if (!branch || !ir::issues({stmt}, ir::kHandshake | ir::kGemm | ir::kAsyncRead | ir::kAsyncWrite))
      return {stmt};
    ir::If uniform = *branch;
    uniform.condition = by_warp(branch->condition, kernel.thread_count() / 32, context);
    if (uniform.condition.is(branch->condition)) return {stmt};
    // The printer still needs to know which threads are here.
    const auto assume = [&](ir::Block& side, const Expr& holds) {
      if (!side.empty() && ir::is_pure(holds)) side.insert(side.begin(), {ir::Assume{holds}, stmt->span});
    };
    assume(uniform.then, branch->condition);
    assume(uniform.otherwise, ir::negation(branch->condition));
    return {{uniform, stmt->span}};
  });
}

}  // namespace tl::backend::cuda
