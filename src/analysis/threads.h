#pragma once
#include <bitset>
#include <set>

#include "ir/function.h"
#include "support/thread_range.h"

namespace tl::analysis {

/// Threads of a block, by their linear number: x varies fastest.
using ThreadSet = std::bitset<2048>;

using tl::ThreadRange;

[[nodiscard]] ThreadSet as_set(ThreadRange range);
/// Nothing if the set is empty or has a gap.
[[nodiscard]] std::optional<ThreadRange> as_range(const ThreadSet& threads);

/// If `loop` spins until it has taken a lock, the later statement that gives it back; else `end`.
[[nodiscard]] ir::Block::const_iterator release_of(ir::Block::const_iterator loop,
                                                   ir::Block::const_iterator end);

/// Which threads reach a statement.
struct Reach {
  ThreadSet threads;
  /// Whether all of `threads` arrive together. If not, which of them do depends on data.
  bool together = true;
  Span parted_at;  ///< The condition or loop that first made it false.
  /// Unless `together`: those that may be missing. The others certainly arrive.
  ThreadSet doubtful = ~ThreadSet();
};

/// Finds what can differ between the threads of a block, and which threads reach each statement.
///
/// A value is *uniform* if all threads that compute it together get the same one. Loads from shared,
/// global and fragment memory at uniform indices are uniform; those from a local are uniform if every
/// store to it is uniform and is made by all the threads that use it.
class Divergence {
 public:
  /// A GPU's barriers do not wait for threads that have ended, so planning them may ignore returns.
  enum class Returns : uint8_t { Followed, Ignored };

  explicit Divergence(const ir::Kernel& kernel, Returns returns = Returns::Followed);

  [[nodiscard]] bool is_uniform(const ir::Expr& e) const;
  /// Whether a local buffer holds the same values in every thread.
  [[nodiscard]] bool is_uniform(const ir::Buffer& local) const;
  /// Who reaches a statement of the kernel that was analysed.
  [[nodiscard]] const Reach& reach(const ir::Stmt& stmt) const;
  /// Whether it is a named barrier that threads from other branches come to as well.
  [[nodiscard]] bool meets_other_roles(const ir::Stmt& stmt) const;
  /// The threads for which a condition on thread indices alone holds.
  [[nodiscard]] std::optional<ThreadSet> threads_where(const ir::Expr& condition) const;

 private:
  struct Flow;

  void visit(const ir::Block& block, Flow& flow);
  void visit_branch(const ir::If& branch, Span span, Flow& flow);
  void visit_loop(const ir::Stmt& loop, bool uniform, Flow& flow);
  void note_local_writes(const ir::Stmt& stmt, const Reach& reach);
  [[nodiscard]] Reach narrowed(Reach reach, const ir::Expr& condition, Span span) const;
  [[nodiscard]] bool is_uniform_among(const ir::Expr& e, const ThreadSet& threads) const;

  Returns returns_;
  std::array<int, 3> extents_;
  std::array<ir::Expr, 3> thread_index_;
  std::set<ir::Expr> varying_vars_;
  std::set<ir::Buffer> varying_locals_;
  std::map<ir::Buffer, ThreadSet> users_;  ///< Of each local.
  bool users_grew_ = false;
  std::map<const ir::StmtNode*, Reach> reach_;
  ir::Block analysed_;  ///< Keeps the keys of `reach_` alive.
};

}  // namespace tl::analysis
