#include "analysis/footprint.h"

#include <algorithm>
#include <memory_resource>

#include "arith/evaluate.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "support/integer.h"

namespace tl::analysis {
namespace {

using arith::Sum;
using ir::Expr;

constexpr int64_t kMostPoints = int64_t{1} << 18;

/// An index in three parts.
struct Parts {
  Sum enumerable;
  Sum common;  ///< The same in every thread and every repeat.
  Sum unknown;
  arith::Interval own;  ///< Of all but `common`.
};

Parts take_apart(const Footprint& footprint, const Expr& thread, const Divergence& divergence,
                 arith::Analyzer known) {
  std::set<Expr> enumerable{thread}, repeated;
  for (const auto& [var, extent] : footprint.repeats) {
    repeated.insert(var);
    if (extent > 0) known.bind(var, extent);
    if (extent > 0 && extent <= kMostPoints / 1024) enumerable.insert(var);
  }
  for (const Expr& guard : footprint.guards) known.assume(guard);
  const Sum whole = known.normalize(footprint.element);
  Parts parts{.enumerable = {.constant = whole.constant}};
  for (const Sum::Term& term : whole.terms) {
    const auto is_foreign = [&](const Expr& e) { return e->op == ir::Op::Var && !enumerable.contains(e); };
    const bool pure = ir::is_pure(term.atom);
    Sum& part = pure && !ir::contains(term.atom, is_foreign) ? parts.enumerable
                : pure && divergence.is_uniform(term.atom) && !ir::uses_any(term.atom, repeated)
                    ? parts.common
                    : parts.unknown;
    part.terms.push_back(term);
  }
  parts.own = known.bounds(Sum(parts.enumerable).add(parts.unknown).to_expr(ir::kInt64));
  return parts;
}

/// Calls `visit(index, thread)` for each access until it returns true. False if that cannot be done.
bool for_each_access(const Footprint& footprint, const Sum& index, const Expr& thread, bool& all_guards_known,
                     const std::function<bool(int64_t, int)>& visit) {
  const Expr value = index.to_expr(ir::kInt32);
  auto threads = static_cast<int>(footprint.threads.size());
  while (threads > 0 && !footprint.threads[threads - 1]) --threads;
  ir::Exprs vars;
  std::vector<int64_t> extents;
  for (const auto& [var, extent] : footprint.repeats) {
    if (!ir::uses(value, var)) continue;
    vars.push_back(var);
    extents.push_back(extent);
    if (product(extents) * threads > kMostPoints) return false;
  }
  vars.push_back(thread);
  extents.push_back(threads);
  const auto points = arith::enumerate(vars, extents);
  const int64_t count = product(extents);
  const auto indices = arith::evaluate(value, points, count);
  if (!indices) return false;
  arith::Column happens(count, 1);
  for (const Expr& guard : footprint.guards) {
    const auto holds = arith::evaluate(guard, points, count);
    all_guards_known &= holds.has_value();
    if (holds) std::ranges::transform(happens, *holds, happens.begin(), std::logical_and<>());
  }
  for (int64_t point = 0; point < count; ++point) {
    const int who = static_cast<int>(point % threads);
    if (happens[point] && footprint.threads[who] && visit((*indices)[point], who)) break;
  }
  return true;
}

}  // namespace

std::vector<Footprint::Repeat> repeats_of(const ir::Stmt& loop) {
  std::vector<Footprint::Repeat> repeats;
  if (const auto* counted = loop.as<ir::For>())
    repeats.push_back({counted->var, ir::as_int(counted->extent).value_or(0)});
  for (const ir::Expr& value : ir::named_in({loop})) repeats.push_back({value, 0});
  return repeats;
}

Overlap overlap_across_threads(const Footprint& a, const Footprint& b, const Expr& thread,
                               const Divergence& divergence, const arith::Analyzer& known) {
  if ((a.threads | b.threads).count() <= 1) return Overlap::None;
  if (!a.element || !b.element || a.buffer->dtype.bytes() != b.buffer->dtype.bytes())
    return Overlap::Possible;
  const Parts first = take_apart(a, thread, divergence, known);
  const Parts second = take_apart(b, thread, divergence, known);
  const Sum apart = Sum(first.common).add(second.common, -1);
  const arith::Interval distance =
      first.own + second.own * arith::Interval{-1, -1} + known.bounds(apart.to_expr(ir::kInt64));
  if (distance.min > 0 || distance.max < 0) return Overlap::None;

  int64_t period = 0;
  for (const Sum* rest : {&apart, &first.unknown, &second.unknown}) {
    for (const Sum::Term& term : rest->terms) period = std::gcd(period, term.coefficient);
  }
  if (period == 1) return Overlap::Possible;
  const auto key = [&](int64_t index) { return period == 0 ? index : floor_mod(index, period); };

  constexpr int kSeveral = -1;
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_map<int64_t, int> toucher(&arena);
  bool exact = period == 0;
  bool met = false;
  const auto record = [&](int64_t index, int who) {
    int& earlier = toucher.try_emplace(key(index), who).first->second;
    if (earlier != who) earlier = kSeveral;
    return false;
  };
  const auto meet = [&](int64_t index, int who) {
    const auto earlier = toucher.find(key(index));
    return met = earlier != toucher.end() && earlier->second != who;
  };
  if (!for_each_access(a, first.enumerable, thread, exact, record) ||
      !for_each_access(b, second.enumerable, thread, exact, meet))
    return Overlap::Possible;
  return !met ? Overlap::None : exact ? Overlap::Certain : Overlap::Possible;
}

}  // namespace tl::analysis
