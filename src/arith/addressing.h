#pragma once
#include "arith/analyzer.h"

namespace tl::arith {

/// Where `buffer[indices]` lies, in elements from the buffer's start, simplified. It is int32 if the
/// buffer is known to be small enough, else int64; for stray indices its value means nothing.
[[nodiscard]] ir::Expr element_offset(const ir::Buffer& buffer, const ir::Exprs& indices,
                                      const Analyzer& known);

/// Whether `indices` lie inside the buffer's shape, without the parts that can be proved.
[[nodiscard]] ir::Expr in_bounds(const ir::Buffer& buffer, const ir::Exprs& indices, const Analyzer& known);

/// `index` with its sums and products computed in int64.
[[nodiscard]] ir::Expr widen(const ir::Expr& index);

}  // namespace tl::arith
