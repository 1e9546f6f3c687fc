#pragma once
#include "ir/stmt.h"
#include "target/target.h"

namespace tl::backend::cuda {

/// Runs two iterations of an innermost loop at a time, where they can share packed instructions: arithmetic
/// on 16-bit floats and on float32, and conversions of narrow floats. Every value stays the same, except that
/// other float32 products may be fused with their sums than NVRTC would have chosen.
///
///   for i in unroll(8):            for i in unroll(4):
///     y[i] = x[i] * g[i]     =>      both = mul_f16x2(pair(x[2 * i], x[2 * i + 1]), pair(g[2 * i], ...))
///                                    y[2 * i] = lane_f16(both, 0);  y[2 * i + 1] = lane_f16(both, 1)
///
/// What depends on the first iteration, as a running sum does, still comes after it.
///
/// Needs: per-thread code with its guards. Gives: calls that later passes cannot see through.
[[nodiscard]] ir::Block pair_iterations(const ir::Block& body, const target::Target& target);

}  // namespace tl::backend::cuda
