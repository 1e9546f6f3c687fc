#pragma once
#include "backend/cuda/mma/tiling.h"

namespace tl::backend::cuda {

/// A block-scaled `mma` takes a word of four scales for each row of A and column of B. Of every four lanes it
/// reads two for A and one for B, and an attribute says which. So one register serves this many instructions.
[[nodiscard]] constexpr int tiles_per_scale_word(Factor which) { return which == Factor::A ? 2 : 4; }

/// Appends code to `out` that loads those registers of an operand for one step along K, and gives the array.
/// Lane 4g + t has the scales of row `g + 8 (t % 2)` of A's tile `t / 2`, and of column g of B's tile t.
[[nodiscard]] ir::Buffer load_scales(const ir::Gemm& gemm, const WarpTiling& tiling, Factor which,
                                     const ir::Expr& step, const gpu::Site& site, ir::Block& out);

}  // namespace tl::backend::cuda
