#pragma once
#include "arith/analyzer.h"

namespace tl::arith {

/// The workings of `Analyzer`. Private to this layer.
///
/// Division and remainder by constants are kept as *digits*, `x / below % radix`, so that splitting
/// an index over axes and joining it again cancels whatever the radices are.
class Simplifier {
 public:
  explicit Simplifier(const Analyzer& known) : known_(known) {}

  // simplify.cpp
  [[nodiscard]] ir::Expr simplify(const ir::Expr& e) const;
  [[nodiscard]] Sum normalize(const ir::Expr& e) const;
  /// What is at least 0 exactly when the `Lt` or `Le` comparison holds.
  [[nodiscard]] Sum slack(const ir::Expr& comparison) const;

  // bounds.cpp. Expressions given to these must be simplified already, or the answers are weaker.
  [[nodiscard]] Interval bounds(const ir::Expr& e) const;
  [[nodiscard]] Interval bounds(const Sum& sum) const;
  [[nodiscard]] int64_t divisor(const ir::Expr& e) const;
  [[nodiscard]] int64_t divisor(const Sum& sum) const;
  [[nodiscard]] bool is_non_negative(const Sum& sum, int steps = 3) const;

 private:
  struct Split {
    int64_t unit;
    Sum high;
    Sum low;
  };

  [[nodiscard]] ir::Expr simplify_comparison(const ir::Expr& e) const;
  [[nodiscard]] ir::Expr simplify_select(const ir::Expr& e) const;
  [[nodiscard]] Sum normalize_binary(const ir::Expr& e) const;
  [[nodiscard]] Sum atom(const ir::Expr& e) const;
  [[nodiscard]] Sum multiply(const Sum& a, const Sum& b, ir::DType dtype) const;
  [[nodiscard]] Sum divide(const Sum& sum, int64_t divisor, ir::DType dtype) const;
  [[nodiscard]] Sum remainder(const Sum& sum, int64_t radix, ir::DType dtype) const;
  [[nodiscard]] Sum exclusive_or(const Sum& a, const Sum& b, ir::DType dtype) const;
  [[nodiscard]] Sum join_digits(Sum sum, ir::DType dtype) const;
  [[nodiscard]] std::optional<Split> split_without_carry(const Sum& sum, int64_t radix) const;
  [[nodiscard]] ir::Expr narrowest(const Sum& sum, ir::DType dtype) const;
  [[nodiscard]] Interval structural_bounds(const ir::Expr& e) const;

  const Analyzer& known_;
  /// Set while a proof normalizes an atom's operand, where starting another proof could go on for ever.
  mutable bool opening_atom_ = false;
};

/// Past this depth an expression is taken whole, since the work on one grows with the square of its depth.
inline constexpr uint32_t kDeepestAnalysed = 128;

/// Whether `e` is an index that the normal form may take apart.
[[nodiscard]] inline bool is_arithmetic(const ir::Expr& e) { return e->dtype.is_index() && !e->has_effects; }

}  // namespace tl::arith
