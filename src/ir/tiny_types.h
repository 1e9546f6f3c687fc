#pragma once
#include "ir/expr.h"

/// Floats of up to 8 bits and 4-bit integers, which are only stored, moved and converted. The *code* of
/// such a value is a uint8 that has its bits lowest and zeros above them.
namespace tl::ir {

/// The type in which one of them is computed with: float32, int8 or uint8.
[[nodiscard]] DType computed_in(DType tiny);

/// The exact value of a code, in `computed_in(dtype)`. It repeats its operand, as `encode` does.
[[nodiscard]] Expr decode(const Expr& code, DType dtype);
/// The code of a value of type `computed_in(dtype)` or float64, rounded as `round_to` or `wrap_to` does.
[[nodiscard]] Expr encode(const Expr& value, DType dtype);
[[nodiscard]] Expr code_of_constant(const Expr& constant);

/// A `Cast` from or to an 8-bit float, written with integer operations. Null for any other expression.
[[nodiscard]] Expr spell_out_float8_cast(const Expr& e);

/// `round_to` for these floats.
[[nodiscard]] double round_to_tiny(DType dtype, double value);

}  // namespace tl::ir
