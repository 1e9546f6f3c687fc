#pragma once
#include "ir/expr.h"

/// The meaning of operations on known values. Each gives nothing where the result is undefined
/// (division by zero) or the operation does not apply.
namespace tl::ir {

/// A binary operation on two integers or bools of `dtype`. A comparison gives 0 or 1.
[[nodiscard]] std::optional<int64_t> fold_integers(Op op, DType dtype, int64_t a, int64_t b);
/// The caller rounds the result to the operands' type.
[[nodiscard]] std::optional<double> fold_floats(Op op, double a, double b);
/// A function of floats, in double precision and rounded to nearest. A predicate gives 0 or 1.
[[nodiscard]] double fold_math(Math function, double x, double y, double z);
/// A float as an integer, as a GPU converts it: toward zero, and saturating at 32 or 64 bits, of which a
/// narrower type takes the low ones. NaN gives 0, or the top bit alone if either type has 64.
[[nodiscard]] int64_t truncate(double real, DType from, DType to);
[[nodiscard]] Expr fold_cast(const Expr& value, DType dtype);

}  // namespace tl::ir
