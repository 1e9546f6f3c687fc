#pragma once
#include "gpu/chip.h"

namespace tl::gpu {

/// A loop or reduction that will follow a layout, and how often it runs.
struct Follower {
  ir::Stmt stmt;
  int64_t size = 0;  ///< Its iterations. Lists of followers have the largest first.
  int64_t repeats = 1;
};

/// The layout for a loop that nothing constrains, chosen for the sake of all that will follow it. Wide
/// accesses and whole cache lines want many threads along a row, and reducing the rows wants few.
///
///   copy(A[64 x 64 halves], x); reduce(x, sums, axis=1)   =>   8 threads to a row, each with 8 neighbours
[[nodiscard]] Fragment default_layout(const ir::Parallel& seed, const std::vector<Follower>& followers,
                                      ThreadRange team, const Chip& chip);

/// The layout in which threads read the source of a reduction, unless they hold it already.
[[nodiscard]] Fragment default_layout(const ir::Reduce& reduce, ThreadRange team);

}  // namespace tl::gpu
