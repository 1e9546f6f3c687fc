#include "arith/hashes.h"

#include <algorithm>

#include "arith/simplifier.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "support/integer.h"

namespace tl::arith {
namespace {

using ir::Expr;
using ir::Op;

/// `Analyzer` gives the range of the type for these, though their exact values may lie outside it.
bool has_unbounded_product(const Expr& e, const Analyzer& known) {
  if (!can_overflow(e)) return false;
  if (e->depth > kDeepestAnalysed) return true;
  if (e->op == Op::Mul && !ir::is_constant(e->args[0]) && !ir::is_constant(e->args[1]) &&
      !(known.bounds(e->args[0]) * known.bounds(e->args[1])).is_finite())
    return true;
  return std::ranges::any_of(e->args, [&](const Expr& arg) { return has_unbounded_product(arg, known); });
}

/// Overflow leaves the low bits as they would have been.
bool keeps_only_low_bits(const Expr& e) {
  if (e->op != Op::FloorMod && e->op != Op::BitAnd) return false;
  const int64_t by = ir::as_int(e->args[1]).value_or(0);
  return by > 0 && by <= INT32_MAX && is_power_of_two(e->op == Op::BitAnd ? by + 1 : by);
}

Expr hide_hashes(const Expr& root, const Analyzer& known, ir::Substitution& stand_ins) {
  const auto has_two_unknowns = [](const Expr& e) {
    return e->op == Op::Mul && std::ranges::none_of(e->args, ir::is_constant);
  };
  return ir::map_args(root, [&](const Expr& arg) {
    const bool may_be_hash =
        can_tell_overflow(root) && can_overflow(arg) && !fits_its_type(arg, known) &&
        (mixes_bits(root) || wraps_on_purpose(arg, known) || ir::contains(arg, has_two_unknowns));
    if (!may_be_hash) return hide_hashes(arg, known, stand_ins);
    return stand_ins.try_emplace(arg, ir::var("hash", arg->dtype)).first->second;
  });
}

}  // namespace

bool can_overflow(const Expr& e) {
  return e->dtype.is_index() && ((e->op >= Op::Add && e->op <= Op::Mul) || e->op == Op::Neg);
}

bool is_widening(const Expr& e) {
  return e->op == Op::Cast && e->dtype == ir::kInt64 && e->args[0]->dtype == ir::kInt32;
}

bool mixes_bits(const Expr& e) {
  const bool mixes = e->op == Op::FloorMod || e->op == Op::TruncMod || e->op == Op::BitNot ||
                     (e->op >= Op::BitAnd && e->op <= Op::Shr);
  return mixes && !keeps_only_low_bits(e);
}

bool can_tell_overflow(const Expr& e) {
  return (e->op >= Op::FloorDiv && e->op <= Op::Le) || e->op == Op::BitNot || e->op == Op::Select ||
         e->op == Op::Math;
}

bool fits_its_type(const Expr& e, const Analyzer& known) {
  const Interval range = known.bounds(e);
  if (e->dtype != ir::kInt32) return range.is_finite();
  return range.inside(INT32_MIN, INT32_MAX) && !has_unbounded_product(e, known);
}

bool wraps_on_purpose(const Expr& e, const Analyzer& known) {
  const auto is_large = [](const Expr& factor) {
    const int64_t largest_stride = int64_t{1} << (factor->dtype == ir::kInt32 ? 20 : 40);
    const int64_t value = ir::as_int(factor).value_or(0);
    return value > largest_stride || value < -largest_stride;
  };
  return ir::contains(e, [&](const Expr& node) {
    return node->op == Op::Mul && node->dtype.is_index() && std::ranges::any_of(node->args, is_large) &&
           !fits_its_type(node, known);
  });
}

Expr without_hashes(const Expr& e, const Analyzer& known) {
  ir::Substitution stand_ins;
  return hide_hashes(e, known, stand_ins);
}

Expr simplify_around_hashes(const Expr& e, const Analyzer& known) {
  ir::Substitution stand_ins, hashes;
  const Expr simpler = known.simplify(hide_hashes(e, known, stand_ins));
  for (const auto& [hash, stand_in] : stand_ins) hashes.emplace(stand_in, hash);
  return ir::substitute(simpler, hashes);
}

}  // namespace tl::arith
