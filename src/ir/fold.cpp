#include "ir/fold.h"

#include <algorithm>
#include <cmath>

#include "ir/build.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tl::ir {
namespace {

std::optional<int64_t> divide(Op op, DType dtype, int64_t a, int64_t b) {
  if (b == 0) return std::nullopt;
  const bool quotient = op == Op::FloorDiv || op == Op::TruncDiv;
  const auto ua = static_cast<uint64_t>(a);
  const auto ub = static_cast<uint64_t>(b);
  if (!dtype.is_signed()) return static_cast<int64_t>(quotient ? ua / ub : ua % ub);
  if (b == -1) return static_cast<int64_t>(quotient ? 0 - ua : 0);
  if (op == Op::FloorDiv || op == Op::FloorMod) return quotient ? floor_div(a, b) : floor_mod(a, b);
  return quotient ? a / b : a % b;
}

std::optional<int64_t> fold_unwrapped(Op op, DType dtype, int64_t a, int64_t b) {
  const auto ua = static_cast<uint64_t>(a);
  const auto ub = static_cast<uint64_t>(b);
  const bool less = dtype.is_signed() ? a < b : ua < ub;
  switch (op) {
    case Op::Add:
      return static_cast<int64_t>(ua + ub);
    case Op::Sub:
      return static_cast<int64_t>(ua - ub);
    case Op::Mul:
      return static_cast<int64_t>(ua * ub);
    case Op::FloorDiv:
    case Op::FloorMod:
    case Op::TruncDiv:
    case Op::TruncMod:
      return divide(op, dtype, a, b);
    case Op::Min:
      return less ? a : b;
    case Op::Max:
      return less ? b : a;
    case Op::And:
    case Op::BitAnd:
      return a & b;
    case Op::Or:
    case Op::BitOr:
      return a | b;
    case Op::BitXor:
      return a ^ b;
    case Op::Shl:
    case Op::Shr:
      if (ub >= dtype.bits) return op == Op::Shr && dtype.is_signed() && a < 0 ? -1 : 0;
      if (op == Op::Shl) return static_cast<int64_t>(ua << ub);
      return dtype.is_signed() ? a >> b : static_cast<int64_t>(ua >> ub);
    case Op::Eq:
      return a == b;
    case Op::Ne:
      return a != b;
    case Op::Lt:
      return less;
    case Op::Le:
      return less || a == b;
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<int64_t> fold_integers(Op op, DType dtype, int64_t a, int64_t b) {
  const auto value = fold_unwrapped(op, dtype, a, b);
  return value ? std::optional(wrap_to(dtype, *value)) : std::nullopt;
}

std::optional<double> fold_floats(Op op, double a, double b) {
  switch (op) {
    case Op::Add:
      return a + b;
    case Op::Sub:
      return a - b;
    case Op::Mul:
      return a * b;
    case Op::Div:
      return a / b;
    case Op::Min:
      return std::fmin(a, b);
    case Op::Max:
      return std::fmax(a, b);
    case Op::Eq:
      return a == b;
    case Op::Ne:
      return a != b;
    case Op::Lt:
      return a < b;
    case Op::Le:
      return a <= b;
    default:
      return std::nullopt;
  }
}

int64_t truncate(double real, DType from, DType to) {
  const int bits = std::max<int>(to.bits, 32);
  const uint64_t sign = uint64_t{1} << (bits - 1);
  const double end = std::ldexp(1, bits - to.is_signed());
  uint64_t whole = 0;
  if (std::isnan(real)) {
    whole = bits == 64 || from == kFloat64 ? sign : 0;
  } else if (real >= end) {
    whole = to.is_signed() ? sign - 1 : UINT64_MAX;
  } else if (real >= 0) {
    whole = static_cast<uint64_t>(real);
  } else if (to.is_signed()) {
    whole = static_cast<int64_t>(std::max(real, -end));
  }
  return wrap_to(to, static_cast<int64_t>(whole));
}

Expr fold_cast(const Expr& value, DType dtype) {
  if (!is_computable(dtype) || !is_computable(value->dtype)) return {};
  if (value->op == Op::Int) {
    if (!dtype.is_float()) return int_const(value->integer, dtype);
    // Past 2^53, going through a double would round twice.
    constexpr int64_t kExact = int64_t{1} << 53;
    const int64_t lowest = value->dtype == kUInt64 ? 0 : -kExact;
    if (value->integer >= lowest && value->integer <= kExact) return number(value->integer, dtype);
  } else if (value->op == Op::Float) {
    if (dtype.is_float()) return float_const(value->real, dtype);
    if (dtype.is_bool()) return bool_const(value->real != 0);
    return int_const(truncate(value->real, value->dtype, dtype), dtype);
  }
  return {};
}

double fold_math(Math function, double x, double y, double z) {
  using Function = double (*)(double);
  constexpr std::pair<Math, Function> kOfOne[] = {
      {Math::Abs, std::fabs},      {Math::Exp, std::exp},
      {Math::Sqrt, std::sqrt},     {Math::Log, std::log},
      {Math::Exp2, std::exp2},     {Math::Log2, std::log2},
      {Math::Tanh, std::tanh},     {Math::Acos, std::acos},
      {Math::Acosh, std::acosh},   {Math::Asin, std::asin},
      {Math::Asinh, std::asinh},   {Math::Atan, std::atan},
      {Math::Atanh, std::atanh},   {Math::Ceil, std::ceil},
      {Math::Cos, std::cos},       {Math::Cosh, std::cosh},
      {Math::Erf, std::erf},       {Math::Floor, std::floor},
      {Math::Log10, std::log10},   {Math::Log1p, std::log1p},
      {Math::Round, std::round},   {Math::Sin, std::sin},
      {Math::Sinh, std::sinh},     {Math::Tan, std::tan},
      {Math::Trunc, std::trunc},   {Math::FastCos, std::cos},
      {Math::FastExp, std::exp},   {Math::FastLog, std::log},
      {Math::FastSin, std::sin},   {Math::FastTan, std::tan},
      {Math::FastLog2, std::log2}, {Math::FastLog10, std::log10},
      {Math::IeeeSqrt, std::sqrt}, {Math::Nearbyint, std::nearbyint}};
  const auto* simple = std::ranges::find(kOfOne, function, &std::pair<Math, Function>::first);
  if (simple != std::end(kOfOne)) return simple->second(x);
  switch (function) {
    case Math::Atan2:
      return std::atan2(x, y);
    case Math::Copysign:
      return std::copysign(x, y);
    case Math::Fmod:
      return std::fmod(x, y);
    case Math::Hypot:
      return std::hypot(x, y);
    case Math::Ldexp:
      return std::ldexp(x, static_cast<int>(y));
    case Math::Pow:
      return std::pow(x, y);
    case Math::Exp10:
    case Math::FastExp10:
      return std::pow(10.0, x);
    case Math::Fma:
    case Math::IeeeFma:
      return std::fma(x, y, z);
    case Math::Rsqrt:
    case Math::IeeeRsqrt:
      return 1 / std::sqrt(x);
    case Math::FastRcp:
      return 1 / x;
    case Math::IeeeAdd:
      return x + y;
    case Math::IeeeSub:
      return x - y;
    case Math::IeeeMul:
      return x * y;
    case Math::IeeeDiv:
      return x / y;
    case Math::IsNan:
      return std::isnan(x);
    case Math::IsInf:
      return std::isinf(x);
    case Math::IsFinite:
      return std::isfinite(x);
    default:
      internal_error("not a function of floats");
  }
}

}  // namespace tl::ir
