#include <bit>

#include "arith/simplifier.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "support/integer.h"

namespace tl::arith {
namespace {

using ir::DType;
using ir::Expr;
using ir::Op;

/// Larger divisors are left alone, so that products of radices cannot overflow.
constexpr int64_t kLargestRadix = int64_t{1} << 31;
constexpr size_t kMostDistributedTerms = 16;

Sum constant(int64_t value) { return {.constant = value}; }
Sum scaled(const Sum& sum, int64_t scale) { return Sum().add(sum, scale); }

/// `base / below % radix`; a radix of 0 stands for no remainder.
struct Digit {
  Expr base;
  int64_t below = 1;
  int64_t radix = 0;
};

Digit as_digit(Expr atom) {
  Digit digit;
  const auto peel = [&](Op op, int64_t& into) {
    if (atom->op != op || atom->args[1]->op != Op::Int) return;
    if (atom->args[1]->integer <= 0 || atom->args[1]->integer > kLargestRadix) return;
    into = atom->args[1]->integer;
    atom = Expr(atom->args[0]);
  };
  peel(Op::FloorMod, digit.radix);
  peel(Op::FloorDiv, digit.below);
  digit.base = atom;
  return digit;
}

/// `sum == whole * unit + rest`, where `rest` keeps the terms that `unit` does not divide.
std::pair<Sum, Sum> take_multiples(const Sum& sum, int64_t unit) {
  Sum whole = constant(floor_div(sum.constant, unit));
  Sum rest = constant(floor_mod(sum.constant, unit));
  for (const auto& [atom, coefficient] : sum.terms) {
    if (coefficient % unit == 0) {
      whole.terms.push_back({atom, coefficient / unit});
    } else {
      rest.terms.push_back({atom, coefficient});
    }
  }
  return {whole, rest};
}

bool is_lone_atom(const Sum& sum) {
  return sum.terms.size() == 1 && sum.terms[0].coefficient == 1 && sum.constant == 0;
}

}  // namespace

Expr Simplifier::simplify(const Expr& e) const {
  if (e->args.empty() && e->op != Op::Var) return e;
  if (is_arithmetic(e)) {
    const Sum sum = normalize(e);
    // Folded to int32 the constant would wrap, and could no longer be widened when it is used as an index.
    if (ir::wrap_to(e->dtype, sum.constant) != sum.constant) return e;
    return is_lone_atom(sum) && sum.terms[0].atom == e ? e : sum.to_expr(e->dtype);
  }
  if (e->op >= Op::Eq && e->op <= Op::Le && is_arithmetic(e->args[0]) && is_arithmetic(e->args[1])) {
    return simplify_comparison(e);
  }
  if (e->op == Op::Select) return simplify_select(e);
  Expr result = ir::map_args(e, [&](const Expr& arg) { return simplify(arg); });
  const bool logical = result->op == Op::And || result->op == Op::Or;
  return logical && !result->has_effects && result->args[0] == result->args[1] ? result->args[0] : result;
}

Expr Simplifier::simplify_select(const Expr& e) const {
  const Expr condition = simplify(e->args[0]);
  if (condition->op == Op::Int) return simplify(e->args[condition->integer ? 1 : 2]);
  return ir::select(condition, simplify(e->args[1]), simplify(e->args[2]));
}

Sum Simplifier::slack(const Expr& comparison) const {
  Sum difference = normalize(comparison->args[1]).add(normalize(comparison->args[0]), -1);
  return difference.add(constant(comparison->op == Op::Lt ? -1 : 0));
}

Expr Simplifier::simplify_comparison(const Expr& e) const {
  const DType dtype = e->args[0]->dtype;
  const Sum left = normalize(e->args[0]);
  const Sum right = normalize(e->args[1]);
  const Sum gap = Sum(right).add(left, -1);
  const auto at_least = [&](int64_t sign, int64_t least) {
    return is_non_negative(scaled(gap, sign).add(constant(-least)));
  };
  if (e->op == Op::Lt || e->op == Op::Le) {
    const int64_t least = e->op == Op::Lt ? 1 : 0;
    if (at_least(1, least)) return ir::bool_const(true);
    if (at_least(-1, 1 - least)) return ir::bool_const(false);
  } else {
    if (gap == constant(0)) return ir::bool_const(e->op == Op::Eq);
    if (at_least(1, 1) || at_least(-1, 1)) return ir::bool_const(e->op == Op::Ne);
  }
  return ir::binary(e->op, left.to_expr(dtype), right.to_expr(dtype));
}

Sum Simplifier::atom(const Expr& e) const {
  const Interval range = bounds(e);
  if (e->op == Op::Int) return constant(e->integer);
  if (range.min == range.max && range.is_finite()) return constant(range.min);
  return {.terms = {{e, 1}}};
}

Sum Simplifier::normalize(const Expr& e) const {
  if (e->op == Op::Int) return constant(e->integer);
  if (e->has_effects || e->depth > kDeepestAnalysed) return {.terms = {{e, 1}}};
  if (e->op == Op::Neg) return scaled(normalize(e->args[0]), -1);
  if (e->op == Op::Cast && e->dtype == ir::kInt64 && e->args[0]->dtype == ir::kInt32)
    return normalize(e->args[0]);
  if (e->op >= Op::Add && e->op <= Op::Shr) return normalize_binary(e);
  if (e->op == Op::Select) {
    const Expr chosen = simplify_select(e);
    return chosen->op == Op::Select ? atom(chosen) : normalize(chosen);
  }
  return atom(ir::map_args(e, [&](const Expr& arg) { return simplify(arg); }));
}

Sum Simplifier::normalize_binary(const Expr& e) const {
  const DType dtype = e->dtype;
  Sum a = normalize(e->args[0]);
  Sum b = normalize(e->args[1]);
  if (e->op == Op::BitAnd && a.is_constant()) std::swap(a, b);
  const bool by_radix = b.is_constant() && b.constant > 0 && b.constant <= kLargestRadix;
  const bool by_shift = b.is_constant() && b.constant >= 0 && b.constant < 31;
  Op op = e->op;
  if ((op == Op::TruncDiv || op == Op::TruncMod) && bounds(a).min >= 0 && bounds(b).min >= 0) {
    op = op == Op::TruncDiv ? Op::FloorDiv : Op::FloorMod;
  }

  if (op == Op::Add || op == Op::Sub) return join_digits(a.add(b, op == Op::Add ? 1 : -1), dtype);
  if (op == Op::Mul) return multiply(a, b, dtype);
  if (op == Op::BitXor) return exclusive_or(a, b, dtype);
  if (op == Op::FloorDiv && by_radix) return divide(a, b.constant, dtype);
  if (op == Op::FloorMod && by_radix) return remainder(a, b.constant, dtype);
  // A shift that may push bits out is there to do just that, so it is no multiplication.
  if (op == Op::Shl && by_shift) {
    const Sum shifted = scaled(a, int64_t{1} << b.constant);
    if (bounds(shifted).inside(INT32_MIN, INT32_MAX)) return shifted;
  }
  if (op == Op::Shr && by_shift) return divide(a, int64_t{1} << b.constant, dtype);
  if (op == Op::BitAnd && by_radix && is_power_of_two(b.constant + 1))
    return remainder(a, b.constant + 1, dtype);
  if (op == Op::Min || op == Op::Max) {
    const Sum gap = Sum(b).add(a, -1);
    if (is_non_negative(gap)) return op == Op::Min ? a : b;
    if (is_non_negative(scaled(gap, -1))) return op == Op::Min ? b : a;
  }
  return atom(ir::binary(op, a.to_expr(dtype), b.to_expr(dtype)));
}

Sum Simplifier::multiply(const Sum& a, const Sum& b, DType dtype) const {
  if (a.is_constant()) return scaled(b, a.constant);
  if (b.is_constant()) return scaled(a, b.constant);
  if (a.terms.size() * b.terms.size() > kMostDistributedTerms)
    return atom(a.to_expr(dtype) * b.to_expr(dtype));
  Sum total = scaled(b, a.constant);
  for (const auto& left : a.terms) {
    Sum row = Sum().add(left.atom, b.constant);
    for (const auto& right : b.terms) {
      const auto& [first, second] = std::minmax(left.atom, right.atom);
      row.add(ir::cast(first, dtype) * ir::cast(second, dtype), right.coefficient);
    }
    total.add(row, left.coefficient);
  }
  return total;
}

Expr Simplifier::narrowest(const Sum& sum, DType dtype) const {
  const bool wide_atom =
      std::ranges::any_of(sum.terms, [](const auto& t) { return t.atom->dtype == ir::kInt64; });
  if (wide_atom) return sum.to_expr(ir::kInt64);
  return sum.to_expr(dtype == ir::kInt32 || bounds(sum).inside(INT32_MIN, INT32_MAX) ? ir::kInt32 : dtype);
}

/// Finds the largest factor `unit` of `radix` with `sum == high * unit + low` and `0 <= low < unit`.
std::optional<Simplifier::Split> Simplifier::split_without_carry(const Sum& sum, int64_t radix) const {
  std::set<int64_t, std::greater<>> units;
  for (const auto& term : sum.terms) units.insert(std::gcd(term.coefficient % radix, radix));
  for (const int64_t unit : units) {
    if (unit == 1 || unit == radix) continue;
    auto [high, low] = take_multiples(sum, unit);
    if (bounds(low).inside(0, unit - 1)) return Split{unit, std::move(high), std::move(low)};
  }
  return std::nullopt;
}

Sum Simplifier::divide(const Sum& sum, int64_t divisor, DType dtype) const {
  auto [whole, rest] = take_multiples(sum, divisor);
  const Interval quotient = bounds(rest) / divisor;
  if (quotient.min == quotient.max && quotient.is_finite()) return whole.add(constant(quotient.min));
  if (const auto split = split_without_carry(rest, divisor)) {
    return whole.add(divide(split->high, divisor / split->unit, dtype));
  }
  if (is_lone_atom(rest)) {
    const Digit digit = as_digit(rest.terms[0].atom);
    if (digit.radix == 0 && digit.below > 1 && digit.below * divisor <= kLargestRadix) {
      return whole.add(divide(normalize(digit.base), digit.below * divisor, digit.base->dtype));
    }
    if (digit.radix > 0 && digit.radix % divisor == 0 && digit.below * divisor <= kLargestRadix) {
      const Sum above = divide(normalize(digit.base), digit.below * divisor, digit.base->dtype);
      return whole.add(remainder(above, digit.radix / divisor, digit.base->dtype));
    }
  }
  return whole.add(atom(narrowest(rest, dtype) / divisor));
}

Sum Simplifier::remainder(const Sum& sum, int64_t radix, DType dtype) const {
  Sum rest = take_multiples(sum, radix).second;
  std::erase_if(rest.terms, [&](const Sum::Term& term) {
    return divisor(term.atom) % radix * (term.coefficient % radix) % radix == 0;
  });
  const Interval quotient = bounds(rest) / radix;
  if (quotient.min == quotient.max && quotient.is_finite()) return rest.add(constant(-quotient.min), radix);
  if (auto split = split_without_carry(rest, radix)) {
    return split->low.add(remainder(split->high, radix / split->unit, dtype), split->unit);
  }
  if (is_lone_atom(rest)) {
    const Expr& inner = rest.terms[0].atom;
    const Digit digit = as_digit(inner);
    if (digit.radix > 0 && digit.radix % radix == 0)
      return remainder(normalize(inner->args[0]), radix, inner->dtype);
  }
  return atom(narrowest(rest, dtype) % radix);
}

Sum Simplifier::exclusive_or(const Sum& a, const Sum& b, DType dtype) const {
  if (a == constant(0)) return b;
  if (b == constant(0)) return a;
  // Low bits that are zero on one side pass through, which is what keeps swizzled chunks contiguous.
  const auto low_zeros = [&](const Sum& sum) {
    return int64_t{1} << std::min(30, std::countr_zero(static_cast<uint64_t>(divisor(sum))));
  };
  const int64_t unit = std::max(low_zeros(a), low_zeros(b));
  if (unit == 1) return atom(narrowest(a, dtype) ^ narrowest(b, dtype));
  const Expr high = narrowest(divide(a, unit, dtype), dtype) ^ narrowest(divide(b, unit, dtype), dtype);
  return remainder(a, unit, dtype).add(remainder(b, unit, dtype)).add(atom(high), unit);
}

/// `x / 8 % 4 * 8 + x % 8` becomes `x % 32`.
Sum Simplifier::join_digits(Sum sum, DType dtype) const {
  for (const auto& low_term : sum.terms) {
    const Digit low = as_digit(low_term.atom);
    if (low.radix == 0) continue;
    for (const auto& high_term : sum.terms) {
      const Digit high = as_digit(high_term.atom);
      if (high.below != low.below * low.radix || high.base != low.base) continue;
      if (high_term.coefficient % low.radix != 0 || high_term.coefficient / low.radix != low_term.coefficient)
        continue;
      if (high.radix * low.radix > kLargestRadix) continue;
      Sum joined = divide(normalize(low.base), low.below, low.base->dtype);
      if (high.radix > 0) joined = remainder(joined, low.radix * high.radix, low.base->dtype);
      Sum result = Sum(sum).add(Sum{.terms = {low_term}}, -1).add(Sum{.terms = {high_term}}, -1);
      result.add(joined, low_term.coefficient);
      // The base's own terms can come back out of `joined`; without progress there is no end to it.
      return result.terms.size() < sum.terms.size() ? join_digits(result, dtype) : result;
    }
  }
  return sum;
}

}  // namespace tl::arith
