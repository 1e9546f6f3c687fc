#include "backend/cuda/leaders.h"
#include "passes/threads/roles.h"

namespace tl::backend::cuda {

ir::Stmt by_leaders(ir::Block body, const ir::Stmt& stmt, const analysis::Divergence& divergence,
                    const Context& context, int every) {
  ir::Expr chosen = passes::leaders(stmt, divergence, context.thread, every);
  // The assembler knows that one thread is elected, and can then pass operands in uniform registers.
  const analysis::Reach& reach = divergence.reach(stmt);
  const auto team = reach.together ? analysis::as_range(reach.threads) : std::nullopt;
  if (context.options.elect_leaders && team && team->is_whole_warps(32) &&
      chosen == ir::eq(context.thread, team->first)) {
    chosen = ir::call(kElect, {});
    if (team->count > 32) chosen = ir::both(ir::eq(context.warp, team->first / 32), chosen);
  }
  return {ir::If{chosen, std::move(body)}, stmt->span};
}

}  // namespace tl::backend::cuda
