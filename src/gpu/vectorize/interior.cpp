#include "gpu/vectorize/interior.h"
#include <algorithm>
#include <utility>
#include "analysis/knowledge.h"
#include "arith/hashes.h"
#include "gpu/layout/storage.h"

namespace tl::gpu {

namespace {

using arith::Analyzer;
using ir::Block;
using ir::Expr;
using ir::Op;
using ir::Stmt;

constexpr int64_t kFewestTests = 4, kLongestCode = 600;

bool is_global(const Expr& e) { return e->buffer && e->buffer->scope == ir::Scope::Global; }

class Tests {
 public:
  Tests(const Block& operation, const Analyzer& known, const Context& context)
      : inner_(ir::bound_in(operation)), guards_(context.options.guard_global_accesses) {
    inner_.insert({context.thread, context.warp});
    visit(operation, known, 1);
  }

  std::map<Expr, int64_t> least;  ///< What each expression must reach for all its tests to pass.
  int64_t count = 0;              ///< Of one thread.

 private:
  void visit(const Block& block, Analyzer known, int64_t repeats) {
    for (const Stmt& stmt : block) {
      bool saves = false;
      ir::for_each_element(stmt, [&](const ir::Buffer& buffer, const ir::Exprs& indices, ir::Access) {
        if (guards_ && buffer->scope == ir::Scope::Global)
          saves |= add(ir::within(indices, buffer->shape), known);
      });
      ir::for_each_expr(stmt, [&](const Expr& root) {
        ir::walk(root, [&](const Expr& e) {
          if (e->op == Op::Select && ir::contains(e->args[1], is_global)) saves |= add(e->args[0], known);
        });
      });
      const auto* branch = stmt.as<ir::If>();
      if (branch &&
          ir::contains(branch->then, [](const Stmt& each) { return ir::touches(each, ir::Scope::Global); }))
        saves |= add(branch->condition, known);
      count += saves ? repeats : 0;
      const auto* loop = stmt.as<ir::For>();
      const int64_t trips =
          loop && loop->kind != ir::For::Kind::Vectorized ? ir::as_int(loop->extent).value_or(1) : 1;
      std::ignore = analysis::map_blocks_knowing(stmt, known, [&](const Block& inner, const Analyzer& there) {
        visit(inner, there, repeats * std::clamp<int64_t>(trips, 1, kFewestTests));
        return inner;
      });
      analysis::learn_from(stmt, known);
    }
  }

  /// Whether some part of the test now passes wherever the whole condition does.
  bool add(const Expr& test, const Analyzer& known) {
    if (test->op == Op::And) {
      const bool first = add(test->args[0], known);
      return add(test->args[1], known) || first;
    }
    if ((test->op != Op::Lt && test->op != Op::Le) || !test->args[0]->dtype.is_index() ||
        !ir::is_pure(test) || arith::wraps_on_purpose(test, known) || known.proves(test))
      return false;
    const Expr slack = test->args[1] - test->args[0] - (test->op == Op::Lt ? 1 : 0);
    const arith::Sum sum = known.normalize(slack);
    arith::Sum outer, own{.constant = sum.constant};
    for (const arith::Sum::Term& term : sum.terms)
      (ir::uses_any(term.atom, inner_) ? own : outer).terms.push_back(term);
    const arith::Interval range = known.bounds(own.to_expr(ir::kInt64));
    const Expr common = outer.to_expr(slack->dtype);
    // A quotient that is computed outside its branch could divide by zero.
    if (own.is_constant() || outer.is_constant() || !range.inside(INT32_MIN / 2, INT32_MAX / 2) ||
        ir::contains(common, ir::divides_by_variable) || known.bounds(common).max < -range.min)
      return false;
    int64_t& needed = least.try_emplace(common, -range.min).first->second;
    needed = std::max(needed, -range.min);
    return true;
  }

  std::set<Expr> inner_;
  bool guards_;
};

bool can_have_twice(const Block& operation) {
  int64_t length = 0;
  bool has_tensor = false;
  const bool is_unfit = ir::contains(operation, [&](const Stmt& stmt) {
    has_tensor |= ir::touches(stmt, ir::Scope::Global);
    ir::for_each_expr(stmt, [&](const Expr& e) { length += e->size; });
    const auto* store = stmt.as<ir::Store>();
    // Bytes in registers would be taken apart where the two versions meet, and lanes may take different
    // versions.
    return (store && !is_memory(store->buffer) && store->buffer->dtype.bytes() == 1) ||
           ir::evaluates(stmt, [](const Expr& e) { return e->op == Op::Warp || e->op == Op::Call; });
  });
  return has_tensor && !is_unfit && length <= kLongestCode;
}

}  // namespace

Expr interior_condition(const Block& operation, const Analyzer& known, const Context& context) {
  Expr condition = ir::bool_const(true);
  if (!can_have_twice(operation)) return condition;
  const Tests tests(operation, known, context);
  if (tests.count < kFewestTests) return condition;
  for (const auto& [common, least] : tests.least)
    condition = ir::both(condition, known.simplify(ir::ge(common, least)));
  return condition;
}

}  // namespace tl::gpu
