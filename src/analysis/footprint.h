#pragma once
#include "analysis/threads.h"
#include "arith/analyzer.h"

namespace tl::analysis {

/// The elements of one buffer that some threads touch through one access in the code.
struct Footprint {
  /// A variable that takes several values while the access is repeated; `extent` is 0 if they are unknown.
  struct Repeat {
    ir::Expr var;
    int64_t extent;
  };

  ir::Buffer buffer;
  ir::Access access = ir::Access::Read;
  bool atomic = false;
  ir::Expr element;  ///< Row-major number; null for "any".
  ir::Exprs guards;  ///< Conditions under which it happens.
  std::vector<Repeat> repeats;
  ThreadSet threads;
  Span span;
};

/// What changes from one iteration of a loop to the next: its counter, and the values that it names.
[[nodiscard]] std::vector<Footprint::Repeat> repeats_of(const ir::Stmt& loop);

enum class Overlap : uint8_t {
  None,
  Possible,
  Certain,  ///< If each access happens at all.
};

/// Whether two *different* threads touch one element of a storage, through `a` and through `b`.
///
/// Parts of the indices that are the same in all threads cancel. What depends only on `thread` and on
/// repeats of known extent is enumerated, modulo whatever divides the rest: so `S[k * 128 + t]` never
/// meets itself in another thread, whatever `k` is.
[[nodiscard]] Overlap overlap_across_threads(const Footprint& a, const Footprint& b, const ir::Expr& thread,
                                             const Divergence& divergence, const arith::Analyzer& known);

}  // namespace tl::analysis
