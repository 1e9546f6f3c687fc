#pragma once
#include "gpu/context.h"

namespace tl::gpu {

/// One test that the whole of a tile operation lies inside its tensors, and inside the bounds that the
/// program checks around its accesses. Where it holds, no access needs a test of its own.
///
///   for r in unroll(16):                                =>   0 <= first and first + 127 < rows
///     tile[...] = A[first + r * 8 + thread / 16, ...]
///
/// Gives: constant true if there are too few tests to save, or if the code is not worth having twice.
[[nodiscard]] ir::Expr interior_condition(const ir::Block& operation, const arith::Analyzer& known,
                                          const Context& context);

}  // namespace tl::gpu
