#pragma once
#include <cstdint>

namespace tl::arith {

/// The whole numbers from `min` to `max`, both included. Arithmetic saturates at `kInfinity`.
struct Interval {
  static constexpr int64_t kInfinity = int64_t{1} << 62;

  int64_t min = -kInfinity;
  int64_t max = kInfinity;

  bool operator==(const Interval&) const = default;
  [[nodiscard]] bool is_finite() const { return min > -kInfinity && max < kInfinity; }
  [[nodiscard]] bool inside(int64_t low, int64_t high) const { return min >= low && max <= high; }
};

[[nodiscard]] Interval operator+(Interval a, Interval b);
[[nodiscard]] Interval operator*(Interval a, Interval b);
[[nodiscard]] Interval hull(Interval a, Interval b);
[[nodiscard]] Interval intersection(Interval a, Interval b);
/// Floor division by a positive number.
[[nodiscard]] Interval operator/(Interval a, int64_t divisor);

}  // namespace tl::arith
