#include "ir/tiny_types.h"

#include <algorithm>
#include <cmath>

#include "ir/build.h"

namespace tl::ir {
namespace {

using Kind = DType::Kind;

struct Format {
  Kind kind;
  int exponent_bits;
  int digits;  ///< After the point.
  int bias;
  int largest;  ///< The code of the largest finite value.
  int nan;      ///< What NaN becomes. A format that has none gives its largest value, as NVIDIA's GPUs do.

  [[nodiscard]] int sign() const { return 1 << (exponent_bits + digits); }
  [[nodiscard]] int min_exponent() const { return 1 - bias; }
  [[nodiscard]] bool has_negative_zero() const { return nan != sign(); }
  [[nodiscard]] double largest_value() const {
    return std::ldexp((1 << digits) + largest % (1 << digits), (largest >> digits) - bias - digits);
  }
};

constexpr Format kFormats[] = {
    {Kind::Float8E3M4, 3, 4, 3, 0x6f, 0x7f},         {Kind::Float8E4M3, 4, 3, 7, 0x7e, 0x7f},
    {Kind::Float8E4M3FN, 4, 3, 7, 0x7e, 0x7f},       {Kind::Float8E4M3FNUZ, 4, 3, 8, 0x7f, 0x80},
    {Kind::Float8E4M3B11FNUZ, 4, 3, 11, 0x7f, 0x80}, {Kind::Float8E5M2, 5, 2, 15, 0x7b, 0x7f},
    {Kind::Float8E5M2FNUZ, 5, 2, 16, 0x7f, 0x80},    {Kind::Float6E2M3FN, 2, 3, 1, 0x1f, 0x1f},
    {Kind::Float6E3M2FN, 3, 2, 3, 0x1f, 0x1f},       {Kind::Float4E2M1FN, 2, 1, 1, 0x7, 0x7},
    {Kind::Float4E2M1Unpacked, 2, 1, 1, 0x7, 0x7},
};

const Format& format_of(DType dtype) { return *std::ranges::find(kFormats, dtype.kind, &Format::kind); }

/// float8_e8m0fnu has neither sign nor digits: it is 2 to the power of its code less 127, or NaN.
constexpr int kScaleBias = 127;
constexpr int kScaleNan = 0xff;

Expr shifted(const Expr& bits, int left) {
  return binary(left < 0 ? Op::Shr : Op::Shl, bits, std::abs(left));
}
Expr masked(const Expr& bits, int64_t mask) { return binary(Op::BitAnd, bits, mask); }
Expr single(double value) { return float_const(value, kFloat32); }

Expr from_half(const Expr& bits) { return cast(reinterpret(cast(bits, kUInt16), kFloat16), kFloat32); }

Expr decode_float(const Expr& code, const Format& format) {
  const Expr byte = cast(reinterpret(code, kInt8), kInt32);
  if (format.kind == Kind::Float8E5M2) return from_half(byte * 256);
  // With zeros above its exponent, it is a float16 that is too small by a power of two.
  const Expr size = masked(byte, format.sign() - 1);
  const Expr half =
      format.sign() == 0x80
          ? masked(byte * (1 << (10 - format.digits)), 0x8000 + (0x7f << (10 - format.digits)))
          : size * (1 << (10 - format.digits)) + masked(byte, format.sign()) * (0x8000 / format.sign());
  Expr value = from_half(half) * single(std::ldexp(1, 15 - format.bias));
  // The highest exponent is a number here, but not in a float16.
  if (format.kind == Kind::Float8E5M2FNUZ) value = select(ge(size, 0x7c), from_half(half - 0x400), value);
  if (!format.has_negative_zero()) return select(eq(byte, -0x80), single(NAN), value);
  if (format.nan == format.largest) return value;
  if (format.largest + 1 < format.nan)
    value = select(eq(size, format.largest + 1), value * single(INFINITY), value);
  return select(ge(size, std::min(format.largest + 2, format.nan)), single(NAN), value);
}

Expr encode_float(const Expr& x, const Format& format) {
  const bool is_double = x->dtype == kFloat64;
  const DType word = is_double ? kUInt64 : kUInt32;
  const int wide_digits = is_double ? 52 : 23;
  const int lowest = (is_double ? 1023 : 127) + format.min_exponent();

  const Expr size = min(math(Math::Abs, {x}), float_const(format.largest_value(), x->dtype));
  const Expr exponent = max(shifted(reinterpret(size, word), -wide_digits), lowest);
  // Adding a power of two whose last digit is worth one step rounds, and leaves the number of steps there.
  const Expr power = reinterpret(shifted(exponent + (wide_digits - format.digits), wide_digits), x->dtype);
  const Expr steps = masked(reinterpret(size + power, word), 0xff);
  const Expr magnitude = shifted(exponent - lowest, format.digits) + steps;
  const int sign_shift = format.exponent_bits + format.digits + 1 - word.bits;
  Expr code = masked(shifted(reinterpret(x, word), sign_shift), format.sign()) + magnitude;
  if (!format.has_negative_zero()) code = select(eq(magnitude, 0), number(0, word), code);
  return cast(select(math(Math::IsNan, {x}), number(format.nan, word), code), kUInt8);
}

Expr decode_scale(const Expr& code) {
  const Expr power = reinterpret(max(shifted(cast(code, kUInt32), 23), 1 << 22), kFloat32);
  return select(eq(code, kScaleNan), single(NAN), power);
}

Expr encode_scale(const Expr& x) {
  const bool is_double = x->dtype == kFloat64;
  const DType word = is_double ? kUInt64 : kUInt32;
  const int digits = is_double ? 52 : 23;
  const Expr size = min(math(Math::Abs, {x}), float_const(0x1p127, x->dtype));
  const Expr above = shifted(reinterpret(size, word) + ((int64_t{1} << digits) - 1), -digits);
  const Expr code = select(le(size, float_const(0x1p-127, x->dtype)), number(0, word),
                           above - (is_double ? 1023 - kScaleBias : 0));
  return cast(select(math(Math::IsNan, {x}), number(kScaleNan, word), code), kUInt8);
}

}  // namespace

DType computed_in(DType tiny) { return tiny.is_float() ? kFloat32 : DType{tiny.kind, 8}; }

Expr decode(const Expr& code, DType dtype) {
  if (dtype.is_unsigned()) return code;
  // NVRTC 12.8 can take `(code ^ 8) - 8` from 16 bits whose upper byte is the next code.
  if (dtype.is_signed()) return cast(shifted(shifted(cast(code, kInt32), 28), -28), kInt8);
  return dtype.kind == Kind::Float8E8M0FNU ? decode_scale(code) : decode_float(code, format_of(dtype));
}

Expr encode(const Expr& value, DType dtype) {
  if (dtype.is_integer()) return masked(cast(value, kUInt8), 15);
  return dtype.kind == Kind::Float8E8M0FNU ? encode_scale(value) : encode_float(value, format_of(dtype));
}

Expr code_of_constant(const Expr& constant) {
  if (constant->op == Op::Int) return int_const(constant->integer & 15, kUInt8);
  const double value = constant->real;
  if (constant->dtype.kind == Kind::Float8E8M0FNU)
    return int_const(std::isnan(value) ? kScaleNan : std::ilogb(value) + kScaleBias, kUInt8);
  const Format& format = format_of(constant->dtype);
  if (std::isnan(value)) return int_const(format.nan, kUInt8);
  const int exponent = std::max(std::ilogb(value), format.min_exponent());
  const auto steps = static_cast<int>(std::ldexp(std::abs(value), format.digits - exponent));
  const int sign = std::signbit(value) ? format.sign() : 0;
  return int_const(sign + ((exponent - format.min_exponent()) << format.digits) + steps, kUInt8);
}

Expr spell_out_float8_cast(const Expr& e) {
  if (e->op != Op::Cast) return {};
  const Expr& value = e->args[0];
  if (e->dtype.is_float8()) return reinterpret(encode(value, e->dtype), e->dtype);
  return value->dtype.is_float8() ? decode(reinterpret(value, kUInt8), value->dtype) : Expr();
}

double round_to_tiny(DType dtype, double value) {
  if (dtype.kind == Kind::Float8E8M0FNU) {
    if (std::isnan(value)) return value;
    const double size = std::clamp(std::abs(value), 0x1p-127, 0x1p127);
    const double below = std::ldexp(1, std::ilogb(size));
    return below == size ? size : 2 * below;
  }
  const Format& format = format_of(dtype);
  const double largest = format.largest_value();
  if (std::isnan(value)) return format.nan == format.largest ? largest : value;
  value = std::clamp(value, -largest, largest);
  const int unit = std::max(std::ilogb(value), format.min_exponent()) - format.digits;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
  return rounded == 0 && !format.has_negative_zero() ? 0 : rounded;
}

}  // namespace tl::ir
