#include "lang/values/scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "arith/analyzer.h"
#include "arith/hashes.h"
#include "ir/build.h"
#include "lang/values/vectors.h"
#include "support/integer.h"

namespace tl::lang {
namespace {

using ir::DType;
using ir::Expr;
using ir::Op;

constexpr uint32_t kMaxDepth = 500;
constexpr uint32_t kMaxSize = 200'000;
constexpr int64_t kLargestUnrolledPower = 16;

std::string_view symbol(Binary op) {
  constexpr std::string_view kSymbols[] = {
      "+", "-", "*", "/",  "//", "%",  "T.truncdiv", "T.truncmod", "**", "T.min", "T.max",
      "&", "|", "^", "<<", ">>", "==", "!=",         "<",          "<=", ">",     ">="};
  return kSymbols[static_cast<int>(op)];
}

int float_rank(DType dtype) { return dtype.bits * 2 + (dtype.kind == DType::Kind::Float); }

DType promote(DType a, DType b) {
  if (a.is_float() && b.is_float()) return float_rank(a) >= float_rank(b) ? a : b;
  if (a.is_float() || b.is_bool()) return a;
  if (b.is_float() || a.is_bool()) return b;
  if (a.bits != b.bits) return a.bits > b.bits ? a : b;
  return a.is_unsigned() ? a : b;
}

void require_integer(Binary op, DType dtype) {
  if (!dtype.is_float()) return;
  auto problem = mistake("integer-operator", '`', symbol(op), "` takes integers, but an operand is ", dtype);
  if (op == Binary::FloorDiv) problem.help("for floats, write `T.floor(a / b)`");
  if (op == Binary::FloorMod) problem.help("for floats, use `T.fmod(a, b)`");
  problem.raise();
}

bool is_short(DType dtype) { return dtype.is_integer() && (dtype.bits == 8 || dtype.bits == 16); }

/// Whether the low bits of the result depend only on the low bits of the operands.
bool is_ring_operation(Op op) {
  return op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Shl || op == Op::BitAnd ||
         op == Op::BitOr || op == Op::BitXor;
}

/// `e`, of a short type, as C computes it: in int32. Programs rely on that where they widen a product or a
/// shift.
Expr without_wrapping(const Expr& e) {
  if (!is_ring_operation(e->op)) return ir::cast(e, ir::kInt32);
  return ir::binary(e->op, without_wrapping(e->args[0]), without_wrapping(e->args[1]));
}

/// In bit operations a literal takes the other operand's type.
DType bitwise_type(Binary op, const Value& a, const Value& b) {
  const bool shifts = op == Binary::Shl || op == Binary::Shr;
  const auto* literal = a.as<int64_t>() ? a.as<int64_t>() : b.as<int64_t>();
  const Value& other = a.as<int64_t>() ? b : a;
  if (!literal || other.as<int64_t>()) {
    const DType dtype = common_type({a, b});
    require_integer(op, dtype);
    return shifts && dtype.is_bool() ? ir::kInt32 : dtype;
  }
  const DType dtype = common_type(List(1, other));
  require_integer(op, dtype);
  if (dtype.is_bool()) return common_type({a, b});
  const DType as_signed{DType::Kind::Int, dtype.bits};
  if (ir::wrap_to(dtype, *literal) != *literal && ir::wrap_to(as_signed, *literal) != *literal) {
    mistake("literal-range", *literal, " does not fit in ", dtype, ", the type of the other operand of `",
            symbol(op), '`')
        .help("convert that operand to a wider type first")
        .raise();
  }
  return dtype;
}

Expr bitwise(Binary op, Op node, const Value& a, const Value& b) {
  const DType dtype = bitwise_type(op, a, b);
  const auto count = as_integer(b);
  const int width = node == Op::Shl && is_short(dtype) ? 32 : dtype.bits;  // See `without_wrapping`.
  if ((node == Op::Shl || node == Op::Shr) && count && (*count < 0 || *count >= width)) {
    mistake("shift-range", "cannot shift a value of type ", dtype, " by ", *count, " bits")
        .help("convert the value to a wider type first")
        .raise();
  }
  return ir::binary(node, convert(a, dtype), convert(b, dtype));
}

DType arithmetic_type(const Value& a, const Value& b) {
  const DType dtype = common_type({a, b});
  return dtype.is_bool() ? ir::kInt32 : dtype;
}

/// `dtype`, unless that is float16 and an operand is an integer that might become an infinity in it.
DType wide_enough(DType dtype, const Value& a, const Value& b, const arith::Analyzer& facts) {
  constexpr int64_t kLargestHalf = 65504;
  const auto may_be_too_large = [&](const Expr& e) {
    return e->dtype.is_integer() && !facts.bounds(e).inside(-kLargestHalf, kLargestHalf);
  };
  const bool widens = dtype == ir::kFloat16 && (may_be_too_large(to_expr(a)) || may_be_too_large(to_expr(b)));
  return widens ? ir::kFloat32 : dtype;
}

Expr arithmetic(Op node, const Value& a, const Value& b, const arith::Analyzer& facts) {
  const DType dtype = arithmetic_type(a, b), wide = wide_enough(dtype, a, b, facts);
  return ir::cast(ir::binary(node, convert(a, wide), convert(b, wide)), dtype);
}

Expr integer_division(Binary op, Op node, const Value& a, const Value& b) {
  require_integer(op, arithmetic_type(a, b));
  if (as_integer(b) == 0) mistake("division-by-zero", "the divisor of `", symbol(op), "` is zero").raise();
  return arithmetic(node, a, b, {});
}

Expr true_division(const Value& a, const Value& b, const arith::Analyzer& facts) {
  const DType dtype = arithmetic_type(a, b);
  if (!dtype.is_float()) {
    mistake("integer-division", "`/` between two integers could mean either kind of division")
        .help("use `//` to round down, or convert an operand with `T.float32(...)`")
        .raise();
  }
  return arithmetic(Op::Div, a, b, facts);
}

/// By squaring. Null unless the result is sure to be a whole number that fits int64.
Expr integer_power(const Value& a, const Value& b, DType dtype, const arith::Analyzer& facts) {
  const Expr exponent = to_expr(b);
  const arith::Interval bases = facts.bounds(to_expr(a)), exponents = facts.bounds(exponent);
  const bool may_repeat = !exponent->has_effects && !to_expr(a)->has_effects &&
                          (ir::is_constant(to_expr(a)) || exponents.max < 64);
  const double largest =
      std::pow(static_cast<double>(std::max(-bases.min, bases.max)), static_cast<double>(exponents.max));
  if (!may_repeat || exponents.min < 0 || largest >= 0x1p63) return {};
  dtype = promote(dtype.bits < 32 ? ir::kInt32 : dtype, largest > INT32_MAX ? ir::kInt64 : ir::kInt32);
  const Expr one = ir::number(1, dtype), count = ir::cast(exponent, dtype);
  Expr square = convert(a, dtype), product = one;
  if (ir::is_int(square, 2)) return ir::binary(Op::Shl, one, count);
  for (int bit = 0; exponents.max >> bit != 0 && square != one; ++bit, square = square * square)
    product = product * ir::select(ir::ne(ir::binary(Op::BitAnd, count, int64_t{1} << bit), 0), square, one);
  return product;
}

Expr power(const Value& a, const Value& b, const arith::Analyzer& facts) {
  const auto exponent = as_integer(b);
  DType dtype = arithmetic_type(a, b);
  if (exponent && *exponent >= 0 && *exponent <= kLargestUnrolledPower && !to_expr(a)->has_effects) {
    // 16-bit floats are rounded once, at the end.
    const Expr base = convert(a, dtype.is_float() ? promote(dtype, ir::kFloat32) : dtype);
    Expr product = *exponent == 0 ? ir::number(1, base->dtype) : base;
    for (int64_t done = 1; done < *exponent; ++done) product = product * base;
    return ir::cast(product, dtype);
  }
  const auto in_floats = [&](DType type) {
    return ir::math(ir::Math::Pow, {convert(a, type), convert(b, type)});
  };
  if (dtype.is_float()) return in_floats(dtype);
  if (Expr exact = integer_power(a, b, dtype, facts)) return exact;
  // A float, as in Python for a negative exponent. `pow` may miss a whole result by a unit or two.
  if (is_power_of_two(as_integer(a).value_or(0))) return in_floats(ir::kFloat32);
  Expr real = in_floats(ir::kFloat64);
  if (real->has_effects) return real;
  return ir::select(ir::lt(real->args[1], 0), real, ir::math(ir::Math::Nearbyint, {real}));
}

Expr in_common_type(Op node, const Value& a, const Value& b) {
  const DType dtype = common_type({a, b});
  return ir::binary(node, convert(a, dtype), convert(b, dtype));
}

/// `a > b` or `a >= b`. The operands change places unless the order in which they are evaluated matters.
Expr greater(Op mirrored, const Value& a, const Value& b) {
  Expr swapped = in_common_type(mirrored, b, a);
  if (!swapped->has_effects || !to_expr(a)->reads_memory || !to_expr(b)->reads_memory) return swapped;
  const Expr &left = swapped->args[1], &right = swapped->args[0];
  if (left->dtype.is_float())
    return ir::binary(mirrored, ir::unary(Op::Neg, left), ir::unary(Op::Neg, right));
  return ir::negation(ir::binary(mirrored == Op::Lt ? Op::Le : Op::Lt, left, right));
}

/// A float32 that stands for a literal has the literal's own bits where an `Int` has its value.
constexpr uint8_t kLiteral = 1;

std::optional<double> literal_of(const Value& value) {
  if (const auto* real = value.as<double>()) return *real;
  const auto* integer = value.as<int64_t>();
  return integer && std::abs(*integer >> 1) < int64_t{1} << 52 ? std::optional<double>(*integer)
                                                               : std::nullopt;
}

/// An arm of a choice that can be rounded later; null if the value is none.
Expr literal_arm(const Value& value) {
  if (const auto* expr = value.as<Expr>()) return chooses_literal(*expr) ? *expr : Expr();
  const auto exact = literal_of(value);
  if (!exact) return {};
  ir::ExprNode node = *ir::float_const(*exact, ir::kFloat32);
  node.code = kLiteral;
  node.integer = std::bit_cast<int64_t>(*exact);
  return ir::make(std::move(node));
}

Expr round_literals(const Expr& e, DType dtype) {
  if (e->op == Op::Float) return convert(std::bit_cast<double>(e->integer), dtype);
  return ir::select(e->args[0], round_literals(e->args[1], dtype), round_literals(e->args[2], dtype));
}

bool holds_literal(DType dtype, const Value& value) {
  const auto exact = literal_of(value);
  return exact && ir::round_to(dtype, *exact) == *exact;
}

Expr apply_unchecked(Binary op, const Value& a, const Value& b, const arith::Analyzer& facts) {
  switch (op) {
    case Binary::Add:
      return arithmetic(Op::Add, a, b, facts);
    case Binary::Sub:
      return arithmetic(Op::Sub, a, b, facts);
    case Binary::Mul:
      return arithmetic(Op::Mul, a, b, facts);
    case Binary::Div:
      return true_division(a, b, facts);
    case Binary::FloorDiv:
      return integer_division(op, Op::FloorDiv, a, b);
    case Binary::FloorMod:
      return integer_division(op, Op::FloorMod, a, b);
    case Binary::TruncDiv:
      return integer_division(op, Op::TruncDiv, a, b);
    case Binary::TruncMod:
      return integer_division(op, Op::TruncMod, a, b);
    case Binary::Pow:
      return power(a, b, facts);
    case Binary::Min:
      return in_common_type(Op::Min, a, b);
    case Binary::Max:
      return in_common_type(Op::Max, a, b);
    case Binary::BitAnd:
      return bitwise(op, Op::BitAnd, a, b);
    case Binary::BitOr:
      return bitwise(op, Op::BitOr, a, b);
    case Binary::BitXor:
      return bitwise(op, Op::BitXor, a, b);
    case Binary::Shl:
      return bitwise(op, Op::Shl, a, b);
    case Binary::Shr:
      return bitwise(op, Op::Shr, a, b);
    case Binary::Eq:
      return in_common_type(Op::Eq, a, b);
    case Binary::Ne:
      return in_common_type(Op::Ne, a, b);
    case Binary::Lt:
      return in_common_type(Op::Lt, a, b);
    case Binary::Le:
      return in_common_type(Op::Le, a, b);
    case Binary::Gt:
      return greater(Op::Lt, a, b);
    case Binary::Ge:
      return greater(Op::Le, a, b);
  }
  internal_error("unknown operator");
}

}  // namespace

Expr to_expr(const Value& value) {
  if (const auto* expr = value.as<Expr>()) return *expr;
  if (const auto* number = value.as<int64_t>()) return ir::index(*number);
  if (const auto* number = value.as<double>()) {
    const bool overflows = std::isfinite(*number) && std::isinf(ir::round_to(ir::kFloat32, *number));
    return ir::float_const(*number, overflows ? ir::kFloat64 : ir::kFloat32);
  }
  if (const auto* truth = value.as<bool>()) return ir::bool_const(*truth);
  const auto* buffer = value.as<ir::Buffer>();
  if (buffer && is_variable(*buffer)) return ir::load(*buffer, {});
  auto problem =
      mistake("not-a-scalar", "expected a number or a scalar expression, but got ", describe(value));
  if (buffer || value.as<ir::Region>()) problem.help("work on its elements, in a `T.Parallel` loop");
  problem.raise();
}

Expr convert(const Value& value, DType dtype) {
  Expr expr = to_expr(value);
  if (chooses_literal(expr) && dtype.lanes == 1) return round_literals(expr, dtype);
  if (expr->dtype == dtype) return expr;
  if (is_vector(value) && dtype.lanes == 1)
    mistake("vector-lanes", "expected one value, but got a ", expr->dtype)
        .help("use `T.extract_lane`")
        .raise();
  if (dtype.lanes > 1) {
    return lanewise({value, make_vector(ir::Exprs(dtype.lanes, ir::index(0)))},
                    [&](const List& lane) { return convert(lane[0], dtype.lane()); });
  }
  require_computable(expr->dtype);
  require_computable(dtype);
  if (const auto* number = value.as<double>()) return ir::cast(ir::float_const(*number, ir::kFloat64), dtype);
  if (is_short(expr->dtype) && is_ring_operation(expr->op) &&
      (dtype.is_float() || dtype.bits > expr->dtype.bits))
    expr = without_wrapping(expr);
  return within_limits(ir::cast(expr, dtype));
}

Expr to_condition(const Value& value) {
  const Expr e = to_expr(value);
  if (e->op != Op::Select || is_vector(value)) return convert(value, ir::kBool);
  // What `and` and `or` have made into a choice between their operands.
  const Expr& test = e->args[0];
  const Expr if_true = convert(e->args[1], ir::kBool);
  if (ir::is_int(convert(e->args[2], ir::kBool), 0)) return ir::both(test, to_condition(e->args[1]));
  if (ir::is_int(if_true, 1) || (if_true == test && !test->has_effects))
    return ir::either(test, to_condition(e->args[2]));
  return convert(value, ir::kBool);
}

Expr to_index(const Value& value, std::string_view role) {
  Expr expr = is_scalar(value) ? to_expr(value) : Expr();
  if (!expr || !(expr->dtype.is_integer() || expr->dtype.is_bool())) {
    mistake("not-an-integer", role, " must be an integer, but is ", describe(value)).raise();
  }
  if (expr->dtype.is_index()) return expr;
  if (expr->op == Op::Int) {
    if (expr->dtype.is_unsigned() && expr->integer < 0)
      mistake("literal-range", role, " does not fit in int64").raise();
    return ir::index(expr->integer);
  }
  return convert(expr, expr->dtype.bits < 32 ? ir::kInt32 : ir::kInt64);
}

DType common_type(const List& values) {
  DType common = ir::kBool;
  for (const Value& value : values) {
    const DType dtype = to_expr(value)->dtype;
    require_computable(dtype);
    common = promote(common, dtype.is_float() && dtype.is_tiny() ? ir::kFloat32 : dtype);
  }
  const auto would_change = [&](const Value& value) {
    return value.as<int64_t>() && !holds_literal(common, value);
  };
  const bool too_narrow = common.is_float() && common.bits == 16 && std::ranges::any_of(values, would_change);
  return too_narrow ? ir::kFloat32 : common;
}

void require_computable(DType dtype) {
  if (ir::is_computable(dtype)) return;
  if (dtype == ir::kPointer) {
    mistake("pointer-arithmetic", "a pointer is not a number")
        .help("make a tensor of it with `T.make_tensor`, or an int64 with `T.reinterpret`")
        .raise();
  }
  if (dtype == ir::kVoid) mistake("not-a-scalar", "this call gives no value").raise();
  mistake("unsupported-dtype", "a ", dtype, " cannot be used here")
      .help(dtype.lanes > 1 ? "work on its lanes, or on a `T.view` of a scalar type" : "")
      .raise();
}

Expr within_limits(Expr e) {
  if (e->depth <= kMaxDepth && e->size <= kMaxSize) return e;
  mistake("expression-too-large", "this expression is more than ", kMaxDepth,
          " levels deep or has more than ", kMaxSize, " operations")
      .help("use a run-time loop, or assign its parts to names in a `T.macro`")
      .raise();
}

Expr apply(Binary op, const Value& a, const Value& b, const arith::Analyzer& facts) {
  if (is_vector(a) || is_vector(b))
    return lanewise({a, b}, [&](const List& v) { return apply(op, v[0], v[1], facts); });
  return within_limits(apply_unchecked(op, a, b, facts));
}

Expr apply(Unary op, const Value& a) {
  if (is_vector(a)) return lanewise(List(1, a), [op](const List& v) { return apply(op, v[0]); });
  if (op == Unary::Not) return within_limits(ir::negation(to_condition(a)));
  Expr value = to_expr(a);
  const DType dtype = value->dtype;
  require_computable(dtype);
  if (op == Unary::Plus) return value;
  if (op == Unary::Invert) {
    if (dtype.is_float()) mistake("integer-operator", "`~` takes an integer, but got ", describe(a)).raise();
    return within_limits(ir::unary(Op::BitNot, value));
  }
  if (op == Unary::Minus) {
    return within_limits(ir::unary(Op::Neg, dtype.is_bool() ? ir::cast(value, ir::kInt32) : value));
  }
  if (dtype.is_unsigned() || dtype.is_bool()) return value;
  if (value->op == Op::Int) return value->integer < 0 ? ir::unary(Op::Neg, value) : value;
  if (value->op == Op::Float) return ir::float_const(std::abs(value->real), dtype);
  return within_limits(ir::math(ir::Math::Abs, {value}));
}

Expr choose(const Value& condition, const Value& if_true, const Value& if_false) {
  if (is_vector(condition) || is_vector(if_true) || is_vector(if_false))
    return lanewise({condition, if_true, if_false}, [](const List& v) { return choose(v[0], v[1], v[2]); });
  DType dtype = to_expr(if_true)->dtype;
  if (const DType other = to_expr(if_false)->dtype; dtype != other) {
    // Through float32, a tiny float would lose its infinities on the way back.
    const auto keeps = [](DType type, const Value& literal) {
      return type.is_float() && type.is_tiny() && holds_literal(type, literal);
    };
    dtype = keeps(dtype, if_false) ? dtype : keeps(other, if_true) ? other : common_type({if_true, if_false});
  }
  const Expr first = literal_arm(if_true), second = literal_arm(if_false), test = to_condition(condition);
  if (dtype == ir::kFloat32 && first && second && !ir::is_constant(test))
    return within_limits(ir::select(test, first, second));
  return within_limits(ir::select(test, convert(if_true, dtype), convert(if_false, dtype)));
}

bool chooses_literal(const Expr& e) {
  const auto is_literal = [](const Expr& arm) {
    return (arm->op == Op::Float && arm->code == kLiteral) || chooses_literal(arm);
  };
  return e->op == Op::Select && is_literal(e->args[1]) && is_literal(e->args[2]);
}

std::optional<bool> known_truth(const Value& value) {
  if (const auto* number = value.as<double>()) return *number != 0;
  if (is_vector(value)) return std::nullopt;
  if (is_scalar(value)) {
    const auto constant = ir::as_int(to_condition(value));
    return constant ? std::optional(*constant != 0) : std::nullopt;
  }
  if (const auto* text = value.as<std::string>()) return !text->empty();
  if (const auto* list = value.as<List>()) return !list->empty();
  if (const auto* dict = value.as<Dict>()) return !dict->keys.empty();
  if (const auto* object = value.as<Host>()) return (*object)->truth();
  if (value.as<ir::Region>()) {
    mistake("not-a-scalar", describe(value), " is neither true nor false")
        .help("use `T.any_of` or `T.all_of`")
        .raise();
  }
  return !value.is_none();
}

bool require_known_truth(const Expr& e) {
  const Expr condition = to_condition(e);
  const bool compares = condition->op == Op::Eq || condition->op == Op::Ne;
  if (compares && !condition->args[0]->dtype.is_float() && condition->args[0] == condition->args[1]) {
    return condition->op == Op::Eq;
  }
  if (const auto constant = ir::as_int(arith::simplify_around_hashes(condition, {}))) return *constant != 0;
  mistake("run-time-condition", "Python needs to know whether ", describe(e),
          " is true, but that is known only when the kernel runs")
      .help("use `T.min`, `T.max` or `T.if_then_else`; a helper that branches on it needs `@T.macro`")
      .raise();
}

Value require_constant(const Expr& e) {
  if (e->op == Op::Float) return e->real;
  if (e->op == Op::Int) return e->integer;
  mistake("run-time-value", "Python needs a plain number here, but ", describe(e),
          " is known only when the kernel runs")
      .help("convert with `T.cast`; to index a Python list, loop over a list, since `range` means `T.serial`")
      .raise();
}

}  // namespace tl::lang
