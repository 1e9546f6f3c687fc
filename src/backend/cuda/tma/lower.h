#pragma once
#include "backend/cuda/tma/tensor_maps.h"

namespace tl::backend::cuda {

/// Turns the copies that are marked for TMA, or that go to another block, and the atomic updates of tiles
/// into instructions.
///
///   copy(tile, C[r :+ 64, c :+ 64], tma)      =>   if warp == 0 and elect():
///                                                    tma_store(C_map, &tile, c, r); commit; wait<0>
///
/// Needs: core operations, and the layouts of shared tiles.
/// Gives: no such copy; one that TMA turns out unable to do is a parallel loop. `maps` has the tensor maps,
/// and `async` the tiles.
[[nodiscard]] ir::Kernel lower_tma_copies(const ir::Kernel& kernel, const Storage& storage, TensorMaps& maps,
                                          AsyncTiles& async, const Context& context);

}  // namespace tl::backend::cuda
