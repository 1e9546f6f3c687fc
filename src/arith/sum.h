#pragma once
#include "ir/expr.h"

namespace tl::arith {

/// The normal form of an index: `constant + coefficient * atom + ...`, with the atoms distinct and in
/// order. An atom is a variable or anything that is not linear: `x / 8 % 4`, `x * y`, a load.
struct Sum {
  struct Term {
    ir::Expr atom;
    int64_t coefficient;
    bool operator==(const Term&) const = default;
  };

  std::vector<Term> terms;
  int64_t constant = 0;

  bool operator==(const Sum&) const = default;
  [[nodiscard]] bool is_constant() const { return terms.empty(); }
  /// Adds `scale * other`.
  Sum& add(const Sum& other, int64_t scale = 1);
  Sum& add(const ir::Expr& atom, int64_t coefficient);
  /// Back to an expression, computed in `dtype`.
  [[nodiscard]] ir::Expr to_expr(ir::DType dtype) const;
};

}  // namespace tl::arith
