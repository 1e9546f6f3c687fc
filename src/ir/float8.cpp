#include "ir/float8.h"

#include <cmath>

#include "ir/build.h"

namespace tl::ir {
namespace {

constexpr int kSign = 0x80;
constexpr int kNan = 0x7f;

struct Format {
  int digits;  ///< After the point.
  int min_exponent;
};

Format format_of(DType dtype) {
  return dtype.kind == DType::Kind::Float8E5M2 ? Format{2, -14} : Format{3, -6};
}

Expr shifted(const Expr& bits, int left) {
  return binary(left < 0 ? Op::Shr : Op::Shl, bits, std::abs(left));
}
Expr masked(const Expr& bits, int64_t mask) { return binary(Op::BitAnd, bits, mask); }

}  // namespace

Expr widen_float8(const Expr& value) {
  const auto from_half = [](const Expr& bits) {
    return cast(reinterpret(cast(bits, kUInt16), kFloat16), kFloat32);
  };
  const Expr byte = cast(reinterpret(value, kInt8), kInt32);
  if (value->dtype.kind == DType::Kind::Float8E5M2) return from_half(byte * 256);
  // With a zero above its exponent, it is a float16 that is 256 times too small.
  return select(eq(masked(byte, kNan), kNan), float_const(NAN, kFloat32),
                from_half(masked(byte * 128, 0xbfff)) * 256);
}

Expr narrow_to_float8(const Expr& value, DType dtype) {
  const bool is_double = value->dtype == kFloat64;
  const Expr x = is_double ? value : cast(value, kFloat32);
  const DType word = is_double ? kUInt64 : kUInt32;
  const int wide_digits = is_double ? 52 : 23;
  const int bias = is_double ? 1023 : 127;
  const auto [digits, min_exponent] = format_of(dtype);

  const Expr size = min(math(Math::Abs, {x}), float_const(round_to(dtype, INFINITY), x->dtype));
  const Expr exponent = max(shifted(reinterpret(size, word), -wide_digits), bias + min_exponent);
  // Adding a power of two whose last digit is worth one step rounds, and leaves the number of steps there.
  const Expr power = reinterpret(shifted(exponent + (wide_digits - digits), wide_digits), x->dtype);
  const Expr steps = masked(reinterpret(size + power, word), 0xff);
  const Expr magnitude = shifted(exponent - (bias + min_exponent), digits) + steps;
  const Expr sign = masked(shifted(reinterpret(x, word), 8 - word.bits), kSign);
  return reinterpret(cast(select(math(Math::IsNan, {x}), number(kNan, word), sign + magnitude), kUInt8),
                     dtype);
}

Expr float8_bits(const Expr& constant) {
  if (std::isnan(constant->real)) return int_const(kNan, kUInt8);
  const auto [digits, min_exponent] = format_of(constant->dtype);
  const int exponent = std::max(std::ilogb(constant->real), min_exponent);
  const auto steps = static_cast<int>(std::ldexp(std::abs(constant->real), digits - exponent));
  return int_const((std::signbit(constant->real) ? kSign : 0) + ((exponent - min_exponent) << digits) + steps,
                   kUInt8);
}

}  // namespace tl::ir
