#include "backend/cpu/vectors/guards.h"

#include <algorithm>
#include <utility>

#include "analysis/knowledge.h"
#include "arith/addressing.h"
#include "backend/cpu/buffers.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "support/integer.h"

namespace tl::backend::cpu {
namespace {

using arith::Analyzer;
using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Op;
using ir::Stmt;

/// The conditions, tested once before a loop, under which guards inside it cannot fail.
class Interior {
 public:
  explicit Interior(const Stmt& loop) : inner_(ir::bound_in({loop})) {
    const auto note = [&](const Expr& var, const Expr& extent) {
      if (!ir::uses_any(extent, inner_)) last_[var] = ir::cast(extent, ir::kInt64) - 1;
    };
    ir::walk({loop}, [&](const Stmt& stmt) {
      if (const auto* serial = stmt.as<ir::For>()) note(serial->var, serial->extent);
      if (const auto* parallel = stmt.as<ir::Parallel>()) {
        for (size_t axis = 0; axis < parallel->vars.size(); ++axis)
          note(parallel->vars[axis], parallel->extents[axis]);
      }
    });
  }

  /// What is left of `guard` once its worst cases have joined the conditions.
  Expr settle(const Expr& guard, const Analyzer& known) {
    if (guard->op == Op::And) {
      const Expr first = settle(guard->args[0], known);
      return ir::both(first, settle(guard->args[1], known));
    }
    if ((guard->op != Op::Lt && guard->op != Op::Le) || !ir::is_pure(guard)) return guard;
    Expr least = ir::int_const(guard->op == Op::Lt ? -1 : 0, ir::kInt64);
    const arith::Sum room = known.normalize(guard->args[1] - guard->args[0]);
    for (const auto& [atom, coefficient] : room.terms) {
      Expr worst = atom;
      if (const auto found = last_.find(atom); found != last_.end()) {
        worst = coefficient < 0 ? found->second : ir::index(0);
      } else if (ir::uses_any(atom, inner_)) {
        const arith::Interval range = known.bounds(atom);
        if (!range.inside(-(1 << 24), 1 << 24)) return guard;
        worst = ir::index(coefficient < 0 ? range.max : range.min);
      }
      least = least + ir::cast(worst, ir::kInt64) * coefficient;
    }
    conditions_.insert(ir::ge(least + room.constant, 0));
    return ir::bool_const(true);
  }

  [[nodiscard]] Expr condition(const Analyzer& known) const {
    std::set<Expr> distinct;
    for (const Expr& each : conditions_) distinct.insert(known.simplify(each));
    return std::accumulate(distinct.begin(), distinct.end(), ir::bool_const(true), ir::both);
  }

 private:
  std::set<Expr> inner_;
  std::map<Expr, Expr> last_;  ///< The last value of each loop variable.
  std::set<Expr> conditions_;
};

class Guards {
 public:
  Guards(const ir::Kernel& kernel, bool guard_global) : kernel_(kernel), guard_global_(guard_global) {}

  Block guard(const Block& block, const Analyzer& known) {
    return analysis::rewrite_knowing(block, known, [&](const Stmt& stmt, const Analyzer& here) {
      if (stmt.as<ir::Parallel>() && !once_) return std::optional(guard_twice(stmt, here));
      const bool before = std::exchange(once_, once_ || stmt.as<ir::Lowered>());
      Block guarded = guard(stmt, here);
      once_ = before;
      return std::optional(std::move(guarded));
    });
  }

 private:
  Block guard_twice(const Stmt& loop, const Analyzer& known) {
    once_ = true;
    Interior interior(loop);
    interior_ = &interior;
    Block result = guard(loop, known);
    interior_ = nullptr;
    const Expr inside = interior.condition(known);
    if (!ir::is_int(inside, 1)) {
      const Block edge = guard(loop, known);
      result = ir::is_int(inside, 0) ? edge : Block{{ir::If{inside, result, edge}, loop->span}};
    }
    once_ = false;
    return result;
  }

  Block guard(const Stmt& original, const Analyzer& known) {
    // Guards are worked out from the indices as written, before the loads in them are guarded in turn.
    Expr inside = ir::bool_const(true);
    if (const auto* store = original.as<ir::Store>())
      inside = is_inside(store->buffer, store->indices, known);
    if (const auto* sum = original.as<ir::Accumulate>())
      inside = is_inside(sum->reducer, sum->indices, known);
    const auto* evaluate = original.as<ir::Evaluate>();
    const bool bare_atomic = evaluate && evaluate->value->op == Op::Atomic;
    if (bare_atomic) inside = is_inside(evaluate->value->buffer, evaluate->value->indices(), known);

    Stmt stmt = analysis::map_blocks_knowing(
        original, known, [&](const Block& inner, const Analyzer& there) { return guard(inner, there); });
    stmt = ir::map_exprs(
        stmt, [&](const Expr& e) { return bare_atomic ? guard_operands(e, known) : guard(e, known); });
    if (ir::is_int(inside, 1)) return {stmt};
    return {{ir::If{inside, {stmt}}, stmt->span}};
  }

  Expr guard_operands(const Expr& e, const Analyzer& known) {
    return ir::map_args(e, [&](const Expr& arg) { return guard(arg, known); });
  }

  Expr guard(const Expr& e, const Analyzer& known) {
    if (!e->reads_memory) return e;
    Expr guarded = guard_operands(e, known);
    if (e->op != Op::Load && e->op != Op::Atomic) return guarded;
    return ir::select(is_inside(e->buffer, e->indices(), known), guarded, kernel_.safe_value(e->buffer));
  }

  Expr is_inside(const Buffer& buffer, const ir::Exprs& indices, const Analyzer& known) {
    const bool global = buffer->scope == ir::Scope::Global;
    if (global && !guard_global_) return ir::bool_const(true);
    Expr inside = arith::in_bounds(buffer, indices, known);
    if (!global && !ir::is_int(inside, 1)) {
      const Expr size = ir::index(product(ir::static_shape(buffer)));
      inside = known.simplify(ir::within({arith::element_offset(buffer, indices, known)}, {size}));
    }
    return guard(interior_ ? interior_->settle(inside, known) : inside, known);
  }

  const ir::Kernel& kernel_;
  bool guard_global_;
  bool once_ = false;  ///< Whether loops get no second copy here.
  Interior* interior_ = nullptr;
};

}  // namespace

Block guard_accesses(const Block& block, const ir::Kernel& kernel, const Analyzer& known, bool guard_global) {
  return Guards(kernel, guard_global).guard(block, known);
}

}  // namespace tl::backend::cpu
