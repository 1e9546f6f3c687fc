#pragma once
#include "ir/expr.h"
#include "plan/formula.h"

namespace tl::compile {

[[nodiscard]] plan::Type plan_type(ir::DType dtype);

/// `e` as a formula in which `symbols[n]` is symbol number `n`. Refuses, at `span`, what the host
/// cannot evaluate.
[[nodiscard]] plan::Formula to_formula(const ir::Expr& e, const ir::Exprs& symbols, Span span);

}  // namespace tl::compile
