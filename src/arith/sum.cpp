#include "arith/sum.h"

#include <algorithm>

#include "ir/build.h"

namespace tl::arith {
namespace {

// Coefficients wrap as int64 arithmetic does, so a hash that overflows is rearranged, not broken.
int64_t multiply_add(int64_t a, int64_t b, int64_t addend) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b) +
                              static_cast<uint64_t>(addend));
}

}  // namespace

Sum& Sum::add(const ir::Expr& atom, int64_t coefficient) {
  if (coefficient == 0) return *this;
  const auto place = std::ranges::lower_bound(terms, atom, std::less<>(), &Term::atom);
  if (place == terms.end() || place->atom != atom) {
    terms.insert(place, {atom, coefficient});
    return *this;
  }
  place->coefficient = multiply_add(coefficient, 1, place->coefficient);
  if (place->coefficient == 0) terms.erase(place);
  return *this;
}

Sum& Sum::add(const Sum& other, int64_t scale) {
  for (const Term& term : other.terms) add(term.atom, multiply_add(term.coefficient, scale, 0));
  constant = multiply_add(other.constant, scale, constant);
  return *this;
}

ir::Expr Sum::to_expr(ir::DType dtype) const {
  std::vector<Term> by_weight = terms;
  std::ranges::stable_sort(by_weight, std::greater<>(), &Term::coefficient);
  const auto number = [&](int64_t value) { return ir::int_const(value, dtype); };
  const auto negated = [&](int64_t value) { return number(multiply_add(value, -1, 0)); };

  const bool constant_first = by_weight.empty() || by_weight.front().coefficient < 0;
  ir::Expr total = constant_first ? number(constant) : ir::Expr();
  for (const auto& [atom, coefficient] : by_weight) {
    const ir::Expr value = ir::cast(atom, dtype);
    const ir::Expr scaled = coefficient == 1 || coefficient == -1
                                ? value
                                : value * (coefficient > 0 ? number(coefficient) : negated(coefficient));
    total = !total ? scaled : coefficient > 0 ? total + scaled : total - scaled;
  }
  if (constant_first || constant == 0) return total;
  return constant > 0 ? total + number(constant) : total - negated(constant);
}

}  // namespace tl::arith
