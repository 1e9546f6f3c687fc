#include "arith/hashes.h"

#include <algorithm>

#include "arith/simplifier.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::arith {
namespace {

/// `Analyzer` gives the range of the type for these, though their exact values may lie outside it.
bool has_unbounded_product(const ir::Expr& e, const Analyzer& known) {
  if (!can_overflow(e)) return false;
  if (e->depth > kDeepestAnalysed) return true;
  if (e->op == ir::Op::Mul && !ir::is_constant(e->args[0]) && !ir::is_constant(e->args[1]) &&
      !(known.bounds(e->args[0]) * known.bounds(e->args[1])).is_finite())
    return true;
  return std::ranges::any_of(e->args, [&](const ir::Expr& arg) { return has_unbounded_product(arg, known); });
}

}  // namespace

bool can_overflow(const ir::Expr& e) {
  return e->dtype.is_index() && ((e->op >= ir::Op::Add && e->op <= ir::Op::Mul) || e->op == ir::Op::Neg);
}

bool fits_its_type(const ir::Expr& e, const Analyzer& known) {
  const Interval range = known.bounds(e);
  if (e->dtype != ir::kInt32) return range.is_finite();
  return range.inside(INT32_MIN, INT32_MAX) && !has_unbounded_product(e, known);
}

bool wraps_on_purpose(const ir::Expr& e, const Analyzer& known) {
  const auto is_large = [](const ir::Expr& factor) {
    const int64_t largest_stride = int64_t{1} << (factor->dtype == ir::kInt32 ? 20 : 40);
    const int64_t value = ir::as_int(factor).value_or(0);
    return value > largest_stride || value < -largest_stride;
  };
  return ir::contains(e, [&](const ir::Expr& node) {
    return node->op == ir::Op::Mul && node->dtype.is_index() && std::ranges::any_of(node->args, is_large) &&
           !fits_its_type(node, known);
  });
}

}  // namespace tl::arith
