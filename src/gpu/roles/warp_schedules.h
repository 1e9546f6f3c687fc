#pragma once
#include "ir/function.h"

namespace tl::gpu {

/// What a warp schedule needs to know of a chip that has mbarriers and a copy engine.
struct WarpLimits {
  int lanes;
  int group_warps;  ///< So many warps must agree on how many registers they have.
  int registers;    ///< Of a block.
};

/// Rewrites each kernel that has a `T.WSSchedule` into the one that a programmer would write by hand for it:
/// a branch for each role, with rings of tiles and mbarriers between them.
///
///   for k in pipelined(n):       =>   if thread < 32:
///     copy(A[k], a)  # "load"           for k in range(n): wait(empty[s]); start_copy(A[k], a[s], full[s])
///     gemm(a, b, c)  # "math"         if thread >= 128:
///                                       for k in range(n): wait(full[s]); gemm(a[s], b, c); arrive(empty[s])
///
/// With `derive`, a kernel that has none may get the one of `derived.h`.
///
/// Needs: a function as it was traced. It throws a `CompileError` that says why if it cannot follow a
/// schedule. Gives: nothing if there is no schedule.
[[nodiscard]] std::optional<ir::Function> follow_warp_schedules(const ir::Function& function,
                                                                const WarpLimits& limits, bool derive);

}  // namespace tl::gpu
