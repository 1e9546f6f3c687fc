#include "arith/evaluate.h"

#include <bit>

#include "ir/fold.h"
#include "support/integer.h"

namespace tl::arith {
namespace {

using ir::Expr;
using ir::Op;

/// Replaces each entry of `column` by `compute(entry, position)`. False if one does not fit int32.
template <class Compute>
bool update(Column& column, const Compute& compute) {
  bool fits = true;
  for (size_t i = 0; i < column.size(); ++i) {
    const int64_t value = compute(int64_t{column[i]}, i);
    column[i] = static_cast<int32_t>(value);
    fits &= column[i] == value;
  }
  return fits;
}

constexpr int64_t kUndefined = INT64_MAX;

bool apply_binary(const Expr& e, Column& a, const Column& b) {
  const ir::DType dtype = e->args[0]->dtype;
  const int64_t radix = ir::as_int(e->args[1]).value_or(0);
  // Layout tables are made almost wholly of these few, so they skip the general fold.
  if (dtype.is_index()) {
    if (e->op == Op::Add) return update(a, [&](int64_t x, size_t i) { return x + b[i]; });
    if (e->op == Op::Mul) return update(a, [&](int64_t x, size_t i) { return x * b[i]; });
    if (e->op == Op::Lt) return update(a, [&](int64_t x, size_t i) { return int64_t{x < b[i]}; });
    if (is_power_of_two(radix)) {
      const int shift = std::countr_zero(static_cast<uint64_t>(radix));
      if (e->op == Op::FloorDiv) return update(a, [&](int64_t x, size_t) { return x >> shift; });
      if (e->op == Op::FloorMod) return update(a, [&](int64_t x, size_t) { return x & (radix - 1); });
    }
  }
  return update(
      a, [&](int64_t x, size_t i) { return ir::fold_integers(e->op, dtype, x, b[i]).value_or(kUndefined); });
}

bool apply(const Expr& e, std::vector<Column>& args) {
  Column& a = args[0];
  if (e->op >= Op::Add && e->op <= Op::Or) return apply_binary(e, a, args[1]);
  switch (e->op) {
    case Op::Cast:
      return update(a, [&](int64_t x, size_t) { return ir::wrap_to(e->dtype, x); });
    case Op::Neg:
      return update(a, [&](int64_t x, size_t) { return ir::wrap_to(e->dtype, -x); });
    case Op::BitNot:
      return update(a, [&](int64_t x, size_t) { return ir::wrap_to(e->dtype, ~x); });
    case Op::Not:
      return update(a, [](int64_t x, size_t) { return int64_t{x == 0}; });
    case Op::Select:
      return update(a, [&](int64_t x, size_t i) { return int64_t{args[x != 0 ? 1 : 2][i]}; });
    case Op::Lookup:
      return update(a, [&](int64_t x, size_t) {
        return x >= 0 && x < std::ssize(*e->table) ? (*e->table)[x] : kUndefined;
      });
    default:
      return false;
  }
}

}  // namespace

std::optional<Column> evaluate(const Expr& e, const std::map<Expr, Column>& values, size_t points) {
  if (e->reads_memory || !(e->dtype.is_integer() || e->dtype.is_bool())) return std::nullopt;
  if (e->op == Op::Int) {
    if (e->integer != static_cast<int32_t>(e->integer)) return std::nullopt;
    return Column(points, static_cast<int32_t>(e->integer));
  }
  if (e->op == Op::Var) {
    const auto found = values.find(e);
    return found == values.end() ? std::nullopt : std::optional(found->second);
  }
  std::vector<Column> args;
  for (const Expr& arg : e->args) {
    auto column = evaluate(arg, values, points);
    if (!column) return std::nullopt;
    args.push_back(*std::move(column));
  }
  if (!apply(e, args)) return std::nullopt;
  return std::move(args[0]);
}

std::map<Expr, Column> enumerate(const ir::Exprs& vars, const std::vector<int64_t>& extents) {
  std::map<Expr, Column> columns;
  const int64_t points = product(extents);
  int64_t run = points;
  for (size_t axis = 0; axis < vars.size(); ++axis) {
    Column& column = columns[vars[axis]];
    if (points == 0) continue;
    run /= extents[axis];
    column.reserve(points);
    while (std::ssize(column) < points) {
      for (int32_t value = 0; value < extents[axis]; ++value) column.insert(column.end(), run, value);
    }
  }
  return columns;
}

}  // namespace tl::arith
