#pragma once
#include "ir/stmt.h"

namespace tl::backend::cuda {

/// The store by which a parallel loop sets every element of a shared tile, if that is all it does.
[[nodiscard]] const ir::Store* whole_tile_store(const ir::Stmt& stmt);

/// Moves the allocation of a shared tile into a loop that overwrites it before each use, if nothing else
/// uses it. The tile is then dead between iterations, and other tiles of the loop can share its memory.
[[nodiscard]] ir::Block sink_shared_allocations(const ir::Block& block);

}  // namespace tl::backend::cuda
