#pragma once
#include <map>
#include <unordered_map>

#include "arith/interval.h"
#include "arith/sum.h"

namespace tl::arith {

/// Simplifies and bounds index expressions, given what is known about their variables.
///
///   Analyzer known;
///   known.bind(t, 128);  known.bind(r, 8);
///   known.simplify((t * 8 + r) / 8)   // t
///   known.proves(lt(t * 8 + r, 1024))  // true
///
/// int32 and int64 arithmetic is taken to be exact, so use it on indices and on conditions over them,
/// not on data that may wrap. Other types are left as they are. Copy an analyzer to enter a scope.
class Analyzer {
 public:
  /// `var` is at least 0 and below `extent`, which may be symbolic and is then taken to be positive.
  void bind(const ir::Expr& var, const ir::Expr& extent);
  void bind(const ir::Expr& var, int64_t extent);
  void bind(const ir::Expr& var, Interval range);
  /// Learns what it can from a condition: bounds, and `x % c == 0`. Parts that read memory are ignored.
  void assume(const ir::Expr& condition);

  [[nodiscard]] ir::Expr simplify(const ir::Expr& e) const;
  [[nodiscard]] ir::Exprs simplify(const ir::Exprs& list) const;
  /// False means "not proved".
  [[nodiscard]] bool proves(const ir::Expr& condition) const;
  [[nodiscard]] bool proves_equal(const ir::Expr& a, const ir::Expr& b) const;
  [[nodiscard]] Interval bounds(const ir::Expr& e) const;
  /// A number that divides every value of `e`; 0 if `e` is always 0.
  [[nodiscard]] int64_t divisor(const ir::Expr& e) const;

  /// The normal form of an index-typed expression.
  [[nodiscard]] Sum normalize(const ir::Expr& e) const;
  /// The constant `c` with `e == c * var + (something without var)`, if there is one.
  [[nodiscard]] std::optional<int64_t> stride(const ir::Expr& e, const ir::Expr& var) const;

 private:
  friend class Simplifier;

  std::unordered_map<ir::Expr, Interval> ranges_;
  std::unordered_map<ir::Expr, int64_t> divisors_;
  std::vector<Sum> non_negative_;
};

}  // namespace tl::arith
