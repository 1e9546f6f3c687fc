#pragma once
#include "backend/cuda/tma/tensor_maps.h"

namespace tl::backend::cuda {

/// Makes parameters of the tensor maps that the program builds for its own C code.
///
///   map = tensor_map(&A, ...); f(map, &tile)   =>   uses_tensor(&A); f(A_map, &tile)
///
/// Needs: the kernel before any tile has a layout.
/// Gives: `maps` has them, and `async` has the tiles that C code is given, since it may use them with TMA
/// or `wgmma`.
[[nodiscard]] ir::Block prepare_foreign_calls(ir::Kernel kernel, TensorMaps& maps, AsyncTiles& async,
                                              const Context& context);

/// False only if the function is defined in the kernel's prelude, and all of that is plain arithmetic as far
/// as its words show: it has no barrier, asks nothing about the block, and includes only CUDA's own types.
[[nodiscard]] bool may_count_threads(std::string_view source, const ir::Expr& call);

}  // namespace tl::backend::cuda
