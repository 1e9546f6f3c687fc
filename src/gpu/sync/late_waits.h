#pragma once
#include "gpu/context.h"

namespace tl::gpu {

/// Moves the wait for a tile's asynchronous copies down to the first statement that could tell. Neighbouring
/// copies are then in flight together, and arithmetic and other loads run under them.
///
///   cp_async(a); wait_all                cp_async(a)
///   cp_async(b); wait_all           =>   cp_async(b)
///   c = 0; barrier                       c = 0; wait_all; barrier
///
/// Needs: the barriers planned, since a thread tells the others of its copies at the next one.
[[nodiscard]] ir::Block await_copies_late(const ir::Kernel& kernel, const Context& context);

}  // namespace tl::gpu
