#pragma once
#include "backend/cuda/lowering.h"
#include "backend/cuda/mma.h"

namespace tl::backend::cuda {

/// A product by `wgmma` into the registers `c`. A comes from `a_words`, which has an array of registers for
/// each step along K, or if that is empty straight from its tile.
[[nodiscard]] ir::Block multiply_by_warp_groups(const ir::Gemm& gemm, const WarpTiling& tiling,
                                                const std::vector<ir::Buffer>& a_words, const ir::Buffer& c,
                                                ThreadRange team, Lowering& lowering, Span span);

/// Keeps the compiler from moving uses of an array of registers past this point.
[[nodiscard]] ir::Stmt pin(const ir::Buffer& registers, Span span);

}  // namespace tl::backend::cuda
