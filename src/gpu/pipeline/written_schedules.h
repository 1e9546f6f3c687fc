#pragma once
#include "gpu/context.h"

namespace tl::gpu {

/// Runs the statements of a pipelined loop in the `order=` and `stage=` that the program gave them. A load
/// goes just before the first use of its tile, from where the pipeliner starts it early.
///
///   for k in pipelined(n, order=[0, 2, 1], stage=[0, 1, 2]):       for round in pipelined(n + 1):
///     load(k)                                                =>      if 0 < round: second(round - 1)
///     first(k)                                                       if round < n: load(round); first(round)
///     second(k)
///
/// A tile that is overwritten before a later stage has read it gets versions. A schedule that would change a
/// result is not followed, and a fact says why.
///
/// Needs: statements at the places in the source where they were traced.
[[nodiscard]] ir::Kernel follow_written_schedules(ir::Kernel kernel, const Context& context);

}  // namespace tl::gpu
