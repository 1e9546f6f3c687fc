#pragma once
#include "analysis/threads.h"
#include "arith/analyzer.h"
#include "ir/traverse.h"

namespace tl::backend::cpu {

/// Which statements of a kernel each thread must run for itself, and which need all of them to have
/// got as far. Needs effects separated.
class Roles : public analysis::Divergence {
 public:
  explicit Roles(const ir::Kernel& kernel);

  /// For a statement without control flow: whether it runs in each thread, rather than once for all.
  [[nodiscard]] bool is_per_thread(const ir::Stmt& stmt) const;
  /// Whether a tile operation that runs once uses a value or a local that differs between threads.
  [[nodiscard]] bool depends_on_thread(const ir::Stmt& stmt) const;
  /// Whether the result could change if one thread ran all of the statement before the next began.
  [[nodiscard]] bool needs_lockstep(const ir::Stmt& stmt) const;
  /// Whether all threads that enter a `For` or `While` go through the same iterations.
  [[nodiscard]] bool is_uniform_loop(const ir::Stmt& loop) const;
  /// Whether the body of a loop can be left by such a jump in some of its threads only.
  [[nodiscard]] bool jumps_apart(const ir::Block& body, ir::Jump::Kind kind) const;
  /// Whether the statement has a barrier that waits for threads which do not come to that same line.
  [[nodiscard]] bool waits_across_branches(const ir::Stmt& stmt) const;

 private:
  [[nodiscard]] bool has_varying_operand(const ir::Stmt& stmt) const;
  [[nodiscard]] bool touches_varying_local(const ir::Stmt& stmt) const;
  /// Whether one thread's store to a tile may be overwritten by another's, in a later iteration of a loop.
  [[nodiscard]] bool overwrites_other_threads(const ir::Stmt& stmt) const;

  ir::Expr thread_;
  ir::Substitution linear_;  ///< The thread indices, with the first standing for the thread's number.
  arith::Analyzer known_;
};

/// The warp exchange that the statement consists of, or null.
[[nodiscard]] const ir::ExprNode* warp_operation(const ir::Stmt& stmt);

/// What the block does to memory that the threads of a block share with no one else.
[[nodiscard]] ir::Effects tile_effects(const ir::Block& block);
/// Whether the order of the two matters.
[[nodiscard]] bool conflict(const ir::Effects& a, const ir::Effects& b);

}  // namespace tl::backend::cpu
