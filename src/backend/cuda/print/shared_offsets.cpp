#include "backend/cuda/print/shared_offsets.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ir/build.h"
#include "ir/traverse.h"
#include "support/integer.h"

namespace tl::backend::cuda {
namespace {

using arith::Analyzer;
using arith::Sum;
using ir::Expr;

/// The bits that a term may have set; all of them if it may be negative.
uint64_t bits_of(const Sum::Term& term, const Analyzer& known) {
  const arith::Interval range = known.bounds(term.atom);
  if (term.coefficient <= 0 || term.coefficient > INT32_MAX || !range.inside(0, INT32_MAX)) return UINT64_MAX;
  const auto step = static_cast<uint64_t>(term.coefficient);
  return std::bit_ceil(range.max * step + 1) - (step & -step);
}

/// Takes an XOR apart into what the thread gives and what all threads give. A sum of separate bits is one
/// too.
void split_bits(const Expr& e, const Expr& thread, const Analyzer& known, Expr& own, Expr& common) {
  if (e->op == ir::Op::BitXor) {
    for (const Expr& operand : e->args) split_bits(operand, thread, known, own, common);
    return;
  }
  const Sum sum = known.normalize(e);
  Sum mine, rest{.constant = sum.constant};
  auto taken = static_cast<uint64_t>(sum.constant);
  bool are_separate = true;
  for (const Sum::Term& term : sum.terms) {
    const uint64_t bits = bits_of(term, known);
    are_separate &= (taken & bits) == 0;
    taken |= bits;
    (ir::uses(term.atom, thread) ? mine : rest).terms.push_back(term);
  }
  if (!are_separate && !mine.is_constant()) mine.add(std::exchange(rest, {}));
  const auto join = [](Expr& whole, const Sum& part) {
    if (part != Sum{}) whole = whole ? whole ^ part.to_expr(ir::kInt32) : part.to_expr(ir::kInt32);
  };
  join(own, mine);
  join(common, rest);
}

}  // namespace

SharedOffset split_offset(const Expr& bytes, const Expr& thread, int64_t alignment, const Analyzer& known) {
  const Sum sum = known.normalize(bytes);
  Sum own, common{.constant = sum.constant};
  for (const Sum::Term& term : sum.terms) (ir::uses(term.atom, thread) ? own : common).terms.push_back(term);
  SharedOffset plain{own.to_expr(ir::kInt32), {}, common.to_expr(ir::kInt32)};

  const auto swizzle =
      std::ranges::find(own.terms, ir::Op::BitXor, [](const auto& term) { return term.atom->op; });
  if (swizzle == own.terms.end() || !is_power_of_two(swizzle->coefficient) || bytes->reads_memory)
    return plain;
  const Sum::Term swizzled = std::move(*swizzle);
  own.terms.erase(swizzle);
  Expr mine, flip;
  split_bits(swizzled.atom, thread, known, mine, flip);
  if (!mine || !flip) return plain;
  const uint64_t field =
      bits_of({mine, swizzled.coefficient}, known) | bits_of({flip, swizzled.coefficient}, known);
  if (field >= static_cast<uint64_t>(alignment)) return plain;
  // The rest of `own` must lie above those bits, or add up to less than the lowest of them.
  Sum below;
  for (const Sum::Term& term : own.terms) {
    if (term.coefficient % static_cast<int64_t>(std::bit_ceil(field + 1)) != 0) below.terms.push_back(term);
  }
  if (!known.bounds(below.to_expr(ir::kInt32)).inside(0, swizzled.coefficient - 1)) return plain;
  return {own.to_expr(ir::kInt32) + mine * swizzled.coefficient, flip * swizzled.coefficient, plain.common};
}

}  // namespace tl::backend::cuda
