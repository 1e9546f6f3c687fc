#pragma once
#include "arith/evaluate.h"

namespace tl::layout {

/// One digit of a mixed-radix number, and what a step in it is worth.
struct Digit {
  int64_t extent;
  int64_t stride;
  bool operator==(const Digit&) const = default;
};

/// The function `x -> base + sum(digit of x * stride)`, fastest digit first. The last digit does
/// not wrap. With the digits 4:2, 8:16 and base 1:
///
///   x  0  1  2  3   4   5  ...
///   f  1  3  5  7  17  19  ...
struct Digits {
  std::vector<Digit> digits;
  int64_t base = 0;

  [[nodiscard]] int64_t operator()(int64_t x) const;
  [[nodiscard]] ir::Expr operator()(const ir::Expr& x) const;
};

/// A table entry for which any value will do.
inline constexpr int32_t kAny = INT32_MIN;

/// The digits that give these values at 0, 1, 2, ..., if there are any.
[[nodiscard]] std::optional<Digits> fit_digits(const arith::Column& values);

/// An expression equal to `values[x]`: digits if they fit, else a table. This is how whatever was
/// worked out by enumeration gets back into code.
[[nodiscard]] ir::Expr closed_form(const arith::Column& values, const ir::Expr& x);

}  // namespace tl::layout
