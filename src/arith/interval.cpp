#include "arith/interval.h"

#include <algorithm>

#include "support/integer.h"

namespace tl::arith {
namespace {

constexpr int64_t kInfinity = Interval::kInfinity;

int64_t saturating_product(int64_t a, int64_t b) {
  int64_t exact = 0;
  if (__builtin_mul_overflow(a, b, &exact)) return (a < 0) == (b < 0) ? kInfinity : -kInfinity;
  return std::clamp(exact, -kInfinity, kInfinity);
}

/// `unbounded` is the end that stays where it is, whatever is added to it.
int64_t saturating_sum(int64_t a, int64_t b, int64_t unbounded) {
  if (a == unbounded || b == unbounded) return unbounded;
  int64_t exact = 0;
  if (__builtin_add_overflow(a, b, &exact)) return a < 0 ? -kInfinity : kInfinity;
  return std::clamp(exact, -kInfinity, kInfinity);
}

}  // namespace

Interval operator+(Interval a, Interval b) {
  return {saturating_sum(a.min, b.min, -kInfinity), saturating_sum(a.max, b.max, kInfinity)};
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] = std::minmax({saturating_product(a.min, b.min), saturating_product(a.min, b.max),
                                        saturating_product(a.max, b.min), saturating_product(a.max, b.max)});
  return {low, high};
}

Interval hull(Interval a, Interval b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

Interval intersection(Interval a, Interval b) { return {std::max(a.min, b.min), std::min(a.max, b.max)}; }

Interval operator/(Interval a, int64_t divisor) {
  return {a.min <= -kInfinity ? a.min : floor_div(a.min, divisor),
          a.max >= kInfinity ? a.max : floor_div(a.max, divisor)};
}

}  // namespace tl::arith
