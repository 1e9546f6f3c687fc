#pragma once
#include "gpu/memory/async_tiles.h"

namespace tl::gpu {

/// Leaves each of the program's `T.async_copy`s in flight, as one group of asynchronous copies. Wherever
/// its destination may be used before the program has waited for that group, this adds the wait. It does the
/// same for a loop with `ir::AsyncCopies::InFlight`, whose group the program commits.
///
///   async_copy(A, a); async_copy(B, b)          start(A, a); commit; start(B, b); commit
///   wait(1); use(a)                       =>    wait(1); use(a)
///   use(b)                                      wait(0); barrier; use(b)
///
/// Needs: copies that are still `ir::Copy`s. Gives: each such copy inside `Lowered::prefetch` with its tile
/// in `async`, or else a fact that says why it is complete when its statement ends.
[[nodiscard]] ir::Block start_async_copies(const ir::Kernel& kernel, AsyncTiles& async,
                                           const Context& context);

}  // namespace tl::gpu
