#pragma once
#include "ir/expr.h"

/// Conversions of the 8-bit floats, written with integer operations. `ir::cast` gives these, so to a back
/// end an 8-bit float is only a byte to move and reinterpret. Each repeats its operand.
namespace tl::ir {

/// As float32, exactly.
[[nodiscard]] Expr widen_float8(const Expr& value);
/// Rounds to nearest, ties to even. As on NVIDIA's GPUs, anything too large gives the largest finite value.
[[nodiscard]] Expr narrow_to_float8(const Expr& value, DType dtype);
/// The uint8 that stores a constant.
[[nodiscard]] Expr float8_bits(const Expr& constant);

}  // namespace tl::ir
