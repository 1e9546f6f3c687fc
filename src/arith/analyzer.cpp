#include "arith/analyzer.h"

#include "arith/simplifier.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "support/integer.h"

namespace tl::arith {

using ir::Expr;
using ir::Op;

void Analyzer::bind(const Expr& var, Interval range) { ranges_.insert_or_assign(var, range); }

void Analyzer::bind(const Expr& var, int64_t extent) {
  bind(var, Interval{0, std::max<int64_t>(extent, 1) - 1});
}

void Analyzer::bind(const Expr& var, const Expr& extent) {
  bind(var, bounds(extent).max);
  if (extent->op != Op::Int && is_arithmetic(var) && is_arithmetic(extent)) assume(lt(var, extent));
}

void Analyzer::assume(const Expr& condition) {
  const ir::Exprs& args = condition->args;
  if (condition->op == Op::And) {
    assume(args[0]);
    assume(args[1]);
    return;
  }
  if (condition->op == Op::Not) {
    const Expr& denied = args[0];
    if (denied->op == Op::Or) assume(both(negation(denied->args[0]), negation(denied->args[1])));
    if (denied->args.size() != 2 || !is_arithmetic(denied->args[0])) return;
    if (denied->op == Op::Lt) assume(le(denied->args[1], denied->args[0]));
    if (denied->op == Op::Le) assume(lt(denied->args[1], denied->args[0]));
    if (denied->op == Op::Ne) assume(eq(denied->args[0], denied->args[1]));
    return;
  }
  if (!ir::is_pure(condition) || args.size() != 2 || !is_arithmetic(args[0])) return;

  if (condition->op == Op::Eq) {
    const Expr& left = args[0];
    const bool is_remainder = left->op == Op::FloorMod || left->op == Op::TruncMod;
    if (is_remainder && ir::is_int(args[1], 0) && ir::as_int(left->args[1]).value_or(0) > 0) {
      const Sum multiple = normalize(left->args[0]);
      if (multiple.terms.size() == 1 && multiple.terms[0].coefficient == 1 && multiple.constant == 0) {
        int64_t& known = divisors_.try_emplace(multiple.terms[0].atom, 1).first->second;
        if (known <= INT32_MAX && left->args[1]->integer <= INT32_MAX)
          known = std::lcm(known, left->args[1]->integer);
      }
    }
    assume(both(le(args[0], args[1]), le(args[1], args[0])));
  } else if (condition->op == Op::Lt || condition->op == Op::Le) {
    Sum fact = Simplifier(*this).slack(condition);
    if (fact.terms.size() > 1) non_negative_.push_back(fact);
    if (fact.terms.size() != 1 || fact.constant <= -Interval::kInfinity ||
        fact.constant >= Interval::kInfinity)
      return;
    const auto& [atom, coefficient] = fact.terms[0];
    Interval range;
    if (coefficient > 0) {
      range.min = ceil_div(-fact.constant, coefficient);
    } else {
      range.max = floor_div(fact.constant, -coefficient);
    }
    range = intersection(range, Simplifier(*this).bounds(atom));
    if (range.min <= range.max) bind(atom, range);  // Otherwise the code is dead, and nothing matters.
  }
}

Expr Analyzer::simplify(const Expr& e) const { return Simplifier(*this).simplify(e); }

ir::Exprs Analyzer::simplify(const ir::Exprs& list) const {
  return ir::map_all(list, [&](const Expr& e) { return simplify(e); });
}

bool Analyzer::proves(const Expr& condition) const { return ir::is_int(simplify(condition), 1); }

bool Analyzer::proves_equal(const Expr& a, const Expr& b) const {
  if (!is_arithmetic(a) || !is_arithmetic(b)) return !a->has_effects && a == b;
  return a == b || normalize(a - b) == Sum();
}

Interval Analyzer::bounds(const Expr& e) const {
  const Simplifier simplifier(*this);
  return is_arithmetic(e) ? simplifier.bounds(normalize(e)) : simplifier.bounds(e);
}

int64_t Analyzer::divisor(const Expr& e) const {
  return is_arithmetic(e) ? Simplifier(*this).divisor(normalize(e)) : 1;
}

Sum Analyzer::normalize(const Expr& e) const { return Simplifier(*this).normalize(e); }

std::optional<int64_t> Analyzer::stride(const Expr& e, const Expr& var) const {
  if (!ir::uses(e, var)) return 0;
  if (!is_arithmetic(e)) return std::nullopt;
  int64_t found = 0;
  for (const auto& [atom, coefficient] : normalize(e).terms) {
    if (atom.is(var)) {
      found = coefficient;
    } else if (ir::uses(atom, var)) {
      return std::nullopt;
    }
  }
  return found;
}

}  // namespace tl::arith
