#pragma once
#include "gpu/context.h"

namespace tl::backend::ascend {

struct Context;

/// Puts a barrier between any two statements of a `T.SimtVF` through which its threads could meet in UB.
///
///   if tx < 64:                   if tx < 64: x[tx] = a
///     x[tx] = a           =>      barrier
///     b = x[63 - tx]              if tx < 64: b = x[63 - tx]
///
/// Needs: the scope as per-thread code, for a chip that has named barriers to spare.
/// Gives: only barriers that all the threads reach. It may allocate shared tiles.
[[nodiscard]] ir::Block with_barriers(ir::Kernel scope, const gpu::Context& threads, const Context& context);

}  // namespace tl::backend::ascend
