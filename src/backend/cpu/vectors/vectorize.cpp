#include "backend/cpu/vectors/vectorize.h"

#include <algorithm>
#include <limits>

#include "analysis/knowledge.h"
#include "arith/hashes.h"
#include "backend/cpu/buffers.h"
#include "backend/cpu/vectors/lanes.h"
#include "backend/cpu/vectors/streaming.h"
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"
#include "passes/expand.h"
#include "support/integer.h"
#include "support/text.h"

namespace tl::backend::cpu {
namespace {

using arith::Analyzer;
using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Op;
using ir::Stmt;

constexpr double kImpossible = std::numeric_limits<double>::infinity();
/// What a loop is taken to run for when that is only known at run time.
constexpr int64_t kUnknownExtent = 256;

double trips(const Expr& extent) {
  return static_cast<double>(std::max<int64_t>(1, ir::as_int(extent).value_or(kUnknownExtent)));
}

// ---- Costs, in roughly instructions ----------------------------------------------------------------

double cost_of_operation(const Expr& e) { return e->op == Op::Math ? 12 : e->args.empty() ? 0 : 1; }

/// Index arithmetic is left out: the C++ compiler turns most of it into pointer steps.
double scalar_cost(const Expr& e) {
  double cost = cost_of_operation(e);
  for (const Expr& arg : e->args) cost += e->buffer && ir::is_pure(arg) ? 0 : scalar_cost(arg);
  return cost;
}

/// Prices one vector step, and finds what cannot be done in one.
class VectorCost {
 public:
  VectorCost(const Lanes& lanes, int width, const Block& body)
      : lanes_(lanes),
        width_(width),
        effects_(ir::effects_of(body)),
        inner_(ir::bound_in(body)),
        pinned_(pinned_buffers(body)) {}

  [[nodiscard]] double of(const Block& block, const Analyzer& known) const {
    double cost = 0;
    for (const Stmt& stmt : block) cost += of(stmt, known);
    return cost;
  }

 private:
  [[nodiscard]] double of(const Stmt& stmt, const Analyzer& known) const {
    if (const auto* let = stmt.as<ir::Let>()) return of(let->value, known);
    if (const auto* store = stmt.as<ir::Store>())
      return of(store->value, known) + of_write(store->buffer, store->indices, known);
    if (const auto* branch = stmt.as<ir::If>()) {
      return of(branch->condition, known) + of(branch->then, known) + of(branch->otherwise, known);
    }
    if (const auto* sum = stmt.as<ir::Accumulate>()) {
      const auto matches = [&](const auto& test) { return std::ranges::any_of(sum->indices, test); };
      if (matches([&](const Expr& e) { return lanes_.varies(e); })) {
        return of(sum->value, known) + 2 * of_write(sum->reducer, sum->indices, known);
      }
      const bool moves = matches([&](const Expr& e) { return !ir::is_pure(e) || ir::uses_any(e, inner_); });
      return moves || lanes_.is_private(sum->reducer) ? kImpossible : of(sum->value, known) + 1;
    }
    if (const auto* alloc = stmt.as<ir::Alloc>()) return pinned_.contains(alloc->buffer) ? kImpossible : 0;
    if (const auto* loop = stmt.as<ir::For>()) {
      Analyzer inside = known;
      inside.bind(loop->var, loop->extent);
      return lanes_.varies(loop->extent) ? kImpossible : trips(loop->extent) * of(loop->body, inside);
    }
    if (const auto* loop = stmt.as<ir::Parallel>()) return of(passes::as_serial(*loop, stmt->span), known);
    const ir::ExprNode* wanted = as_prefetch(stmt);
    if (wanted) return lanes_.addresses(wanted->buffer, wanted->args, known).step ? 0 : kImpossible;
    return stmt.as<ir::Assume>() ? 0 : kImpossible;
  }

  [[nodiscard]] double of(const Expr& e, const Analyzer& known) const {
    if (e->has_effects || e->dtype == ir::kPointer) return kImpossible;
    if (!lanes_.varies(e)) return e->reads_memory ? 0.5 : 0;
    if (e->op == Op::Load) {
      const double cost = of_access(e->buffer, e->args, known);
      const auto pattern =
          cost > 1 ? lanes_.pattern(lanes_.addresses(e->buffer, e->args, known), width_) : std::nullopt;
      return pattern ? 1.5 * static_cast<double>(pattern->vectors) : cost;
    }
    double cost = cost_of_operation(e) * (has_vector_form(e) ? 1 : 1.2 * width_);
    for (const Expr& arg : e->args) cost += of(arg, known);
    return cost;
  }

  [[nodiscard]] double of_access(const Buffer& buffer, const ir::Exprs& indices,
                                 const Analyzer& known) const {
    const Lanes::Addresses where = lanes_.addresses(buffer, indices, known);
    if (lanes_.is_private(buffer)) return ir::is_int(where.step, 0) ? 1 : width_;
    if (!where.step) return width_ + of(where.spread, known);
    return ir::is_int(where.step, 1) ? 1 : where.step->op == Op::Int ? 0.9 * width_ : 0.5 * width_;
  }

  [[nodiscard]] double of_write(const Buffer& buffer, const ir::Exprs& indices, const Analyzer& known) const {
    const Lanes::Addresses where = lanes_.addresses(buffer, indices, known);
    // Lanes that update one element must take turns, as histograms and racy sums need.
    const bool may_collide = !lanes_.is_private(buffer) && (!where.step || ir::is_int(where.step, 0));
    if (may_collide && (where.step || effects_.read.contains(buffer.storage()))) return kImpossible;
    const double cost = of_access(buffer, indices, known);
    return cost > 1 ? 2 * cost : cost;
  }

  const Lanes& lanes_;
  int width_;
  ir::Effects effects_;
  std::set<Expr> inner_;
  std::set<Buffer> pinned_;
};

// ---- Building vector loops -------------------------------------------------------------------------

Stmt as_update(const ir::Accumulate& sum, Span span) {
  return {ir::Store{sum.reducer, sum.indices,
                    ir::combine(sum.combiner, ir::load(sum.reducer, sum.indices), sum.value)},
          span};
}

/// One way to run a parallel loop: `lane` and `step` have replaced the variable of the chosen axis.
struct Candidate {
  ir::Parallel outer;
  Expr extent;
  Expr step;
  Expr lane;
  Block body;
  double cost = kImpossible;
};

class StepBuilder {
 public:
  StepBuilder(const Candidate& candidate, int width, Span span)
      : chosen_(candidate), width_(width), span_(span) {}

  Block build() && {
    Block body = ir::rewrite(chosen_.body, [&](const Stmt& stmt) -> Block {
      if (const auto* loop = stmt.as<ir::Parallel>()) return passes::as_serial(*loop, stmt->span);
      const auto* loop = stmt.as<ir::For>();
      return {loop ? Stmt(ir::For{loop->var, loop->extent, loop->body}, stmt->span) : stmt};
    });
    body = hoist_invariants(widen_locals(accumulate_in_lanes(body)));

    const Expr whole = chosen_.extent / width_;
    if (!ir::is_int(whole, 0))
      before_.emplace_back(ir::For{chosen_.step, whole, {vector_step(ir::index(width_), body)}}, span_);
    const Expr left = ir::cast(chosen_.extent % width_, ir::kInt32);
    if (!ir::is_int(left, 0)) {
      const Stmt tail = vector_step(left, ir::substitute(body, {{chosen_.step, whole}}));
      before_.push_back(
          left->op == Op::Int
              ? tail
              : Stmt(ir::If{ir::both(ir::ne(left, 0), ir::ge(chosen_.extent, 0)), {tail}}, span_));
    }
    ir::append(before_, after_);
    return passes::as_serial({chosen_.outer.vars, chosen_.outer.extents, before_}, span_);
  }

 private:
  [[nodiscard]] Stmt vector_step(const Expr& count, const Block& body) const {
    return {ir::For{chosen_.lane, count, body, ir::For::Kind::Vectorized}, span_};
  }

  /// Contributions to one element are kept apart by lane until the end of the axis.
  Block accumulate_in_lanes(const Block& body) {
    const Lanes lanes(chosen_.lane, body);
    return ir::rewrite(body, [&](const Stmt& stmt) -> Block {
      const auto* sum = stmt.as<ir::Accumulate>();
      if (!sum) return {stmt};
      if (std::ranges::any_of(sum->indices, [&](const Expr& e) { return lanes.varies(e); }))
        return {as_update(*sum, stmt->span)};

      const ir::DType dtype = sum->value->dtype.is_bool() ? ir::kInt32 : sum->value->dtype;
      const Buffer partial = make_local("partial", dtype, {ir::index(width_)});
      const Expr start = ir::cast(ir::identity(sum->combiner, sum->value->dtype), dtype);
      before_.emplace_back(ir::Alloc{partial}, span_);
      before_.push_back(vector_step(ir::index(width_), {{ir::Store{partial, {chosen_.lane}, start}, span_}}));
      const Expr total = ir::call_helper(concat("tl::reduce_", name_of(sum->combiner)),
                                         {ir::address(partial, {ir::index(0)}, ir::Access::Read)}, dtype);
      const Expr named = ir::var("total", sum->value->dtype);
      const ir::Accumulate finish{sum->reducer, sum->indices, named, sum->combiner};
      after_.emplace_back(ir::Let{named, ir::cast(total, named->dtype)}, span_);
      after_.emplace_back(ir::If{ir::within(sum->indices, sum->reducer->shape), {as_update(finish, span_)}},
                          span_);

      // A partial extreme is never NaN, so a plain comparison ignores NaN.
      const Expr value = ir::var("term", dtype);
      const Expr old = ir::load(partial, {chosen_.lane});
      const Expr updated = sum->combiner == ir::Combiner::Max   ? ir::select(ir::lt(old, value), value, old)
                           : sum->combiner == ir::Combiner::Min ? ir::select(ir::lt(value, old), value, old)
                                                                : ir::combine(sum->combiner, old, value);
      return {{ir::Let{value, ir::cast(sum->value, dtype)}, span_},
              {ir::Store{partial, {chosen_.lane}, updated}, span_}};
    });
  }

  /// Gives the locals of an iteration one more axis, for the lanes, and declares them ahead of the loop.
  Block widen_locals(const Block& body) {
    Relocations moves;
    const Block without = ir::rewrite(body, [&](const Stmt& stmt) -> Block {
      const auto* alloc = stmt.as<ir::Alloc>();
      if (!alloc) return {stmt};
      const Buffer& local = alloc->buffer;
      ir::Exprs shape = local->shape;
      shape.push_back(ir::index(width_));
      moves[local] = {make_local(local->name, local->dtype, shape), {}, {chosen_.lane}};
      before_.emplace_back(ir::Alloc{moves[local].buffer}, span_);
      if (!local->shape.empty()) return {};
      return {{ir::Store{local, {}, ir::number(0, local->dtype)}, span_}};
    });
    return relocate(without, std::move(moves));
  }

  /// Computes once what is the same along the whole axis; the C++ compiler cannot tell that stores spare it.
  Block hoist_invariants(const Block& body) {
    std::set<Expr> changing = ir::bound_in(body);
    changing.insert({chosen_.lane, chosen_.step});
    const std::set<Buffer> written = ir::effects_of(body).written;
    const auto is_invariant = [&](const Expr& e) {
      return !ir::uses_any(e, changing) && !ir::contains(e, [&](const Expr& node) {
        return node->buffer && (written.contains(node->buffer.storage()) || node->buffer.storage()->address);
      });
    };
    std::map<Expr, Expr> hoisted;
    const ir::ExprMap hoist = [&](const Expr& e) {
      if (!e->reads_memory) return e;
      // A name would wrap a sum that is to be exact, and the C++ compiler moves arithmetic by itself.
      if (!is_invariant(e) || arith::can_overflow(e)) {
        return ir::is_lazy(e) ? e : ir::map_args(e, hoist);
      }
      const auto [at, is_new] =
          hoisted.try_emplace(e, ir::var(e->buffer ? e->buffer->name : "same", e->dtype));
      if (is_new) before_.emplace_back(ir::Let{at->second, e}, span_);
      return at->second;
    };
    // A load that was proved safe within a loop is not safe ahead of one that never runs.
    if (chosen_.extent->op != Op::Int) return body;
    Block result;
    for (const Stmt& stmt : body) {
      const auto* let = stmt.as<ir::Let>();
      if (let && is_invariant(let->value)) {
        before_.push_back(stmt);
        changing.erase(let->var);
      } else {
        result.push_back(ir::map_exprs(stmt, hoist));
      }
    }
    return result;
  }

  const Candidate& chosen_;
  int width_;
  Span span_;
  Block before_;
  Block after_;
};

// ---- Choosing --------------------------------------------------------------------------------------

class Vectorizer {
 public:
  explicit Vectorizer(int width) : width_(width) {}

  /// Adds to `cost` what the result costs.
  Block lower(const Block& block, Analyzer known, double& cost) const {
    Block result;
    for (const Stmt& stmt : block) {
      ir::append(result, lower(stmt, known, cost));
      analysis::learn_from(stmt, known);
    }
    return result;
  }

 private:
  Block lower(const Stmt& stmt, const Analyzer& known, double& cost) const {
    if (const auto* sum = stmt.as<ir::Accumulate>()) return lower(as_update(*sum, stmt->span), known, cost);
    const auto* parallel = stmt.as<ir::Parallel>();
    const auto* serial = stmt.as<ir::For>();
    double repeats = serial ? trips(serial->extent) : 1;
    if (parallel) {
      for (const Expr& extent : parallel->extents) repeats *= trips(extent);
    }
    double inner_cost = stmt.as<ir::Store>() ? 1 : 0;
    if (const auto* store = stmt.as<ir::Store>()) inner_cost += scalar_cost(store->value);
    if (const auto* let = stmt.as<ir::Let>()) inner_cost += scalar_cost(let->value);
    if (const auto* branch = stmt.as<ir::If>()) inner_cost += scalar_cost(branch->condition);
    const Stmt plain = analysis::map_blocks_knowing(
        stmt, known,
        [&](const Block& inner, const Analyzer& inside) { return lower(inner, inside, inner_cost); });
    const double plain_cost = repeats * inner_cost;

    if (const Candidate best = parallel && width_ > 1 ? best_candidate(*parallel, known) : Candidate();
        best.cost < plain_cost) {
      cost += best.cost;
      return StepBuilder(best, width_, stmt->span).build();
    }
    cost += plain_cost;
    if (parallel) return passes::as_serial(*plain.as<ir::Parallel>(), stmt->span);
    return {serial ? Stmt(ir::For{serial->var, serial->extent, plain.as<ir::For>()->body}, stmt->span)
                   : plain};
  }

  [[nodiscard]] Candidate best_candidate(const ir::Parallel& loop, const Analyzer& known) const {
    Candidate best;
    const auto consider = [&](const ir::Parallel& each, size_t axis) {
      Candidate candidate = along(each, axis, known);
      if (candidate.cost < best.cost) best = std::move(candidate);
    };
    for (size_t axis = loop.vars.size(); axis-- > 0;) consider(loop, axis);
    // Short rows fill the lanes only if they are taken as one long row.
    const size_t rank = loop.vars.size();
    if (rank >= 2 && ir::as_int(loop.extents.back()).value_or(0) % width_ != 0) {
      const Expr length = loop.extents.back();
      ir::Parallel flat{{loop.vars.begin(), loop.vars.end() - 1},
                        {loop.extents.begin(), loop.extents.end() - 1}};
      flat.extents.back() = flat.extents.back() * length;
      const Expr both = flat.vars.back() = ir::var("at", flat.extents.back()->dtype);
      flat.body = ir::substitute(
          loop.body, {{loop.vars[rank - 2], both / length}, {loop.vars[rank - 1], both % length}});
      consider(flat, rank - 2);
    }
    return best;
  }

  [[nodiscard]] Candidate along(const ir::Parallel& loop, size_t axis, Analyzer known) const {
    const Expr& var = loop.vars[axis];
    Candidate candidate{
        .extent = loop.extents[axis], .step = ir::var(var->name, var->dtype), .lane = ir::var("lane")};
    candidate.body = ir::substitute(loop.body, {{var, candidate.step * width_ + candidate.lane}});
    double rows = 1;
    for (size_t other = 0; other < loop.vars.size(); ++other) {
      if (other == axis) continue;
      candidate.outer.vars.push_back(loop.vars[other]);
      candidate.outer.extents.push_back(loop.extents[other]);
      known.bind(loop.vars[other], loop.extents[other]);
      rows *= trips(loop.extents[other]);
    }
    known.bind(candidate.step, (candidate.extent + (width_ - 1)) / width_);
    known.bind(candidate.lane, width_);
    const Lanes lanes(candidate.lane, candidate.body);
    const double step_cost = VectorCost(lanes, width_, candidate.body).of(candidate.body, known);
    const bool reduces = ir::contains<ir::Accumulate>(candidate.body);
    candidate.cost = rows * (std::ceil(trips(candidate.extent) / width_) * step_cost + (reduces ? 8 : 1));
    return candidate;
  }

  int width_;
};

}  // namespace

Block vectorize(const Block& block, const Analyzer& known, int lanes) {
  double cost = 0;
  return Vectorizer(lanes).lower(block, known, cost);
}

}  // namespace tl::backend::cpu
