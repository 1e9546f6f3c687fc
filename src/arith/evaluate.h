#pragma once
#include <map>

#include "ir/expr.h"

namespace tl::arith {

/// One value for each point of some set.
using Column = std::vector<int32_t>;

/// Evaluates an integer or bool expression at many points at once. Every column in `values` has
/// `points` entries. Gives nothing if the expression has another variable, reads memory, or is
/// undefined or beyond int32 at some point.
[[nodiscard]] std::optional<Column> evaluate(const ir::Expr& e, const std::map<ir::Expr, Column>& values,
                                             size_t points);

/// The columns of `vars` over all points of a box, in row-major order.
[[nodiscard]] std::map<ir::Expr, Column> enumerate(const ir::Exprs& vars,
                                                   const std::vector<int64_t>& extents);

}  // namespace tl::arith
