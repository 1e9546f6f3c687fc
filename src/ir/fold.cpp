#include "ir/fold.h"

#include <cmath>

#include "ir/build.h"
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
      if (ub >= dtype.bits) return std::nullopt;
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
    if (std::abs(value->real) < 0x1p63) {
      const auto whole = static_cast<int64_t>(value->real);
      if (wrap_to(dtype, whole) == whole) return int_const(whole, dtype);
    }
  }
  return {};
}

}  // namespace tl::ir
