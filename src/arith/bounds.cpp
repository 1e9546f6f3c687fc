#include <bit>

#include "arith/simplifier.h"
#include "ir/build.h"
#include "support/integer.h"

namespace tl::arith {
namespace {

using ir::Expr;
using ir::Op;

constexpr int64_t kInfinity = Interval::kInfinity;
constexpr int64_t kLargestDivisor = int64_t{1} << 31;
constexpr uint32_t kLargestOpenedAtom = 96;

Interval point(int64_t value) {
  const int64_t clamped = std::clamp(value, -kInfinity, kInfinity);
  return {clamped, clamped};
}

Interval range_of(ir::DType dtype) {
  if (dtype.is_bool()) return {0, 1};
  if (!dtype.is_integer() || dtype.bits == 64) return {};
  const int64_t count = int64_t{1} << dtype.bits;
  return dtype.is_signed() ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Interval binary_bounds(Op op, Interval a, Interval b) {
  const bool natural = a.min >= 0 && b.min >= 0;
  const bool positive_constant = b.min == b.max && b.min > 0 && b.is_finite();
  switch (op) {
    case Op::Add:
      return a + b;
    case Op::Sub:
      return a + b * point(-1);
    case Op::Mul:
      return a * b;
    case Op::FloorDiv:
      if (positive_constant) return a / b.min;
      [[fallthrough]];
    case Op::TruncDiv:
    case Op::Shr:
      return natural ? Interval{0, a.max} : Interval{};
    case Op::TruncMod:
      if (!natural) return {};
      [[fallthrough]];
    case Op::FloorMod:
      // A divisor of zero is undefined, so one that is not negative is positive.
      if (b.min < 0) return {};
      return {0, std::min(a.min >= 0 ? a.max : kInfinity,
                          b.max < kInfinity ? std::max<int64_t>(b.max - 1, 0) : kInfinity)};
    case Op::Min:
      return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Op::Max:
      return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case Op::BitAnd:
      if (natural) return {0, std::min(a.max, b.max)};
      return a.min >= 0 ? Interval{0, a.max} : b.min >= 0 ? Interval{0, b.max} : Interval{};
    case Op::BitOr:
    case Op::BitXor:
      if (!natural || !a.is_finite() || !b.is_finite()) return {};
      return {0, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(a.max, b.max)) + 1)) - 1};
    default:
      return {};
  }
}

int64_t product_divisor(int64_t a, int64_t b) {
  return a > kLargestDivisor || b > kLargestDivisor || a * b > kLargestDivisor ? std::max(a, b) : a * b;
}

int64_t magnitude(int64_t value) { return value == INT64_MIN ? kInfinity : std::abs(value); }

}  // namespace

Interval Simplifier::structural_bounds(const Expr& e) const {
  if (e->op == Op::Select) return hull(bounds(e->args[1]), bounds(e->args[2]));
  if (e->op == Op::Cast && !e->args[0]->dtype.is_float()) return bounds(e->args[0]);
  if (e->op == Op::Neg) return bounds(e->args[0]) * point(-1);
  if (e->op == Op::Lookup) {
    const auto [lowest, highest] = std::ranges::minmax(*e->table);
    return {lowest, highest};
  }
  if (e->op >= Op::Add && e->op <= Op::Shr)
    return binary_bounds(e->op, bounds(e->args[0]), bounds(e->args[1]));
  return {};
}

Interval Simplifier::bounds(const Expr& e) const {
  if (e->op == Op::Int) return e->dtype == ir::kUInt64 && e->integer < 0 ? Interval{} : point(e->integer);
  const Interval possible = range_of(e->dtype);
  if (!e->dtype.is_integer()) return possible;
  if (e->depth > kDeepestAnalysed) return possible;
  Interval range = structural_bounds(e);
  const bool exact = e->dtype.is_index() && e->op != Op::Cast;
  if (!exact && (!range.inside(possible.min, possible.max) || (e->dtype == ir::kUInt64 && range.min < 0))) {
    range = possible;  // It may have wrapped.
  }
  if (e->op == Op::Var || e->op == Op::Load || !range.is_finite()) range = intersection(range, possible);
  const auto found = known_.ranges_.find(e);
  return found == known_.ranges_.end() ? range : intersection(range, found->second);
}

Interval Simplifier::bounds(const Sum& sum) const {
  Interval range = point(sum.constant);
  for (const auto& [atom, coefficient] : sum.terms) range = range + bounds(atom) * point(coefficient);
  return range;
}

int64_t Simplifier::divisor(const Expr& e) const {
  if (!e->dtype.is_index()) return 1;
  if (e->op == Op::Int) return magnitude(e->integer);
  if (const auto found = known_.divisors_.find(e); found != known_.divisors_.end()) return found->second;
  switch (e->op) {
    case Op::Cast:
      return e->dtype == ir::kInt64 ? divisor(e->args[0]) : 1;
    case Op::Mul:
      return product_divisor(divisor(e->args[0]), divisor(e->args[1]));
    case Op::Add:
    case Op::Sub:
    case Op::FloorMod:
    case Op::TruncMod:
    case Op::Min:
    case Op::Max:
      return std::gcd(divisor(e->args[0]), divisor(e->args[1]));
    case Op::Select:
      return std::gcd(divisor(e->args[1]), divisor(e->args[2]));
    case Op::Shl: {
      const auto shift = ir::as_int(e->args[1]);
      return shift && *shift >= 0 && *shift < 31 ? int64_t{1} << *shift : 1;
    }
    case Op::Lookup:
      return std::accumulate(e->table->begin(), e->table->end(), int64_t{0}, std::gcd<int64_t, int64_t>);
    default:
      return 1;
  }
}

int64_t Simplifier::divisor(const Sum& sum) const {
  int64_t common = magnitude(sum.constant);
  for (const auto& [atom, coefficient] : sum.terms) {
    common = std::gcd(common, product_divisor(magnitude(coefficient), divisor(atom)));
  }
  return common;
}

/// Where intervals are not enough, trades one atom at a time for a symbolic bound of it.
bool Simplifier::is_non_negative(const Sum& sum, int steps) const {
  const Interval range = bounds(sum);
  if (range.min >= 0) return true;
  if (steps == 0 || opening_atom_ || range.max < 0) return false;

  for (const auto& [atom, coefficient] : sum.terms) {
    if (magnitude(coefficient) > kLargestDivisor) continue;
    // `fact` is at least 0, so taking a positive multiple of it away can only lower the sum.
    const auto follows_from = [&](const Sum& fact) {
      const auto term = std::ranges::find(fact.terms, atom, &Sum::Term::atom);
      if (term == fact.terms.end() || (term->coefficient > 0) != (coefficient > 0)) return false;
      if (magnitude(term->coefficient) > kLargestDivisor || coefficient % term->coefficient != 0)
        return false;
      return is_non_negative(Sum(sum).add(fact, -(coefficient / term->coefficient)), steps - 1);
    };
    if (std::ranges::any_of(known_.non_negative_, follows_from)) return true;

    if (atom->size > kLargestOpenedAtom) continue;
    const auto operand = [&](int i) {
      opening_atom_ = true;
      Sum opened = normalize(atom->args[i]);
      opening_atom_ = false;
      return opened;
    };
    const auto with = [&](int i) {
      return is_non_negative(Sum(sum).add(atom, -coefficient).add(operand(i), coefficient), steps - 1);
    };
    if (atom->op == Op::Min || atom->op == Op::Max) {
      const bool one_suffices = (atom->op == Op::Max) == (coefficient > 0);
      if (one_suffices ? with(0) || with(1) : with(0) && with(1)) return true;
    } else if (atom->op == Op::FloorMod && atom->args[1]->op != Op::Int && bounds(atom->args[1]).min >= 0) {
      if (follows_from(operand(1).add(atom, -1).add(Sum{.constant = -1}))) return true;
    } else if (atom->op == Op::FloorDiv && ir::as_int(atom->args[1]).value_or(0) > 0) {
      const int64_t by = atom->args[1]->integer;
      if (coefficient % by != 0) {
        // An integer is at least 0 if `by` times it is above `-by`, and then the quotient can be traded.
        const auto is_small = [](int64_t value) { return magnitude(value) < kLargestDivisor; };
        if (coefficient < 0 && sum.terms.size() == 2 && !known_.non_negative_.empty() && is_small(by) &&
            is_small(sum.constant) && std::ranges::all_of(sum.terms, is_small, &Sum::Term::coefficient) &&
            is_non_negative(Sum{.constant = by - 1}.add(sum, by).add(operand(0).add(atom, -by), coefficient),
                            steps - 1))
          return true;
        continue;
      }
      const Sum left_over = operand(0).add(atom, -by);
      if (follows_from(left_over) || follows_from(Sum{.constant = by - 1}.add(left_over, -1))) return true;
    }
  }
  return false;
}

}  // namespace tl::arith
