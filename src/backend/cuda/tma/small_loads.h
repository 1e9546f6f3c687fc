#pragma once
#include "backend/cuda/context.h"

/// One load that is left to the consumers costs them a barrier in each iteration, however small it is. These
/// passes put the loads of a pipelined loop in forms that the producer can take.
namespace tl::backend::cuda {

/// Makes copies of the parallel loops that only fill a shared tile from a box of a tensor.
///
///   for i, j in parallel(64, 4): tile[i, j] = A[r + i, c + j]   =>   copy(A[r :+ 64, c :+ 4], tile)
///
/// Gives: the same kernel but for such loops directly in a pipelined loop with a GEMM.
[[nodiscard]] ir::Block recognise_copies(const ir::Kernel& kernel, const Context& context);

/// A row of a box has at least 16 bytes. So a tile with shorter rows gets all of the 16 aligned bytes around
/// each, which lie in the same sector anyway, and its readers skip those that they did not ask for.
///
///   copy(E[r :+ 64, 4 * k :+ 4], e); use(e[i, j])   =>   copy(E[r :+ 64, k / 2 * 8 :+ 8], e); use(e[i, k % 2
///   * 4 + j])
///
/// Gives: nothing if no tile would gain.
[[nodiscard]] std::optional<ir::Block> widen_narrow_tiles(const ir::Kernel& kernel, const Context& context);

}  // namespace tl::backend::cuda
