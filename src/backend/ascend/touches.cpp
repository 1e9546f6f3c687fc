// What tasks reach in memory, and whether two accesses can meet.
#include <algorithm>

#include "backend/ascend/tasks.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "support/integer.h"

namespace tl::backend::ascend {
namespace {

using ir::Access;
using ir::Block;
using ir::Expr;
using ir::Region;
using ir::Stmt;

constexpr int64_t kDistancesTried = 32;
constexpr int64_t kLongestPeriod = 64;

/// The box that holds `region` for all values of `inner` and of memory.
Region widened(Region region, const std::set<Expr>& inner, const arith::Analyzer& known) {
  const auto varies = [&](const Expr& e) { return e->reads_memory || ir::uses_any(e, inner); };
  for (size_t axis = 0; axis < region.origin.size(); ++axis) {
    Expr& origin = region.origin[axis];
    Expr& extent = region.extents[axis];
    if (!varies(origin) && !varies(extent)) continue;
    arith::Sum fixed = known.normalize(origin);
    arith::Interval range{0, 0};
    std::erase_if(fixed.terms, [&](const arith::Sum::Term& term) {
      if (!varies(term.atom)) return false;
      range = range + known.bounds(term.atom) * arith::Interval{term.coefficient, term.coefficient};
      return true;
    });
    const Expr longest =
        varies(extent) ? ir::index(std::min<int64_t>(known.bounds(extent).max, INT32_MAX)) : extent;
    const Expr& size = region.buffer->shape[axis];
    const int64_t room = ir::as_int(size).value_or(INT32_MAX / 2);
    if (!range.is_finite() || range.max - range.min + ir::as_int(longest).value_or(1) >= room) {
      origin = ir::index(0);
      extent = size;
      continue;
    }
    fixed.constant += range.min;
    origin = fixed.to_expr(origin->dtype);
    extent = longest + (range.max - range.min);
  }
  return region;
}

Region whole_storage(const ir::Buffer& buffer) { return Region::whole(buffer.storage()); }

/// Keeps one of each run of equal accesses.
void add_touch(std::vector<Touch>& touches, const Touch& touch) {
  const auto last = std::find_if(touches.rbegin(), touches.rend(),
                                 [&](const Touch& each) { return each.storage == touch.storage; });
  const bool repeats = last != touches.rend() && last->access == touch.access && last->pipe == touch.pipe &&
                       last->box.buffer == touch.box.buffer && last->box.origin == touch.box.origin &&
                       last->box.extents == touch.box.extents &&
                       (touch.pipe == Pipe::V || touch.pipe == Pipe::S);
  if (!repeats) return touches.push_back(touch);
  last->steady &= touch.steady;
}

class Collector {
 public:
  explicit Collector(const Context& context) : context_(context) {}

  std::vector<Touch> run(const Block& task) {
    visit(task, {});
    return std::move(touches_);
  }

 private:
  struct Place {
    Pipe pipe = Pipe::S;
    bool always = true;  ///< Runs whenever the task does.
    bool steady = true;
    Span span;
  };

  /// Whether it takes the same values each time the task runs.
  [[nodiscard]] bool is_steady(const Expr& e) const {
    return !e->reads_memory && !ir::contains(e, [&](const Expr& part) {
      return part->op == ir::Op::Var && !counters_.contains(part) && part != context_.sid &&
             part != context_.kernel.block_index[0];
    });
  }

  Touch touch(const Region& region, Access access, Place place) const {
    Touch made{.storage = region.buffer.storage(),
               .written = region,
               .access = access,
               .pipe = place.pipe,
               .span = place.span};
    const auto steady = [&](const Expr& e) { return is_steady(e); };
    made.steady = place.steady && std::ranges::all_of(region.origin, steady) &&
                  std::ranges::all_of(region.extents, steady);
    made.box = region.buffer->scope == ir::Scope::Local ? whole_storage(region.buffer)
                                                        : widened(region, inner_, context_.known);
    made.covers = access != Access::Read && place.always && made.box.origin == region.origin &&
                  made.box.extents == region.extents;
    if (is_partial_view(region.buffer)) {
      made.box = whole_storage(region.buffer);
      made.covers = false;
      made.steady &= std::ranges::all_of(region.buffer->strides, steady);
    }
    // Scales live with their tile, so to the rest they are a part of it.
    const auto tile = context_.tiles.find(made.storage);
    if (tile != context_.tiles.end() && tile->second.scales_of) {
      made.storage = tile->second.scales_of.storage();
      made.box = Region::whole(made.storage);
      made.covers = false;
      made.steady = false;
    }
    return made;
  }

  void add(const Region& region, Access access, Place place) {
    const ir::Buffer& storage = region.buffer.storage();
    if (storage->scope <= ir::Scope::Shared ||
        (storage->scope == ir::Scope::Local && !own_.contains(storage)))
      add_touch(touches_, touch(region, access, place));
  }

  /// Consecutive elements from one on; 0 of them stands for any.
  void add_run(const ir::Buffer& buffer, const ir::Exprs& indices, int64_t count, Access access,
               Place place) {
    Region region{buffer, indices, ir::Exprs(indices.size(), ir::index(1))};
    if (count != 1) {
      place.always = false;
      const bool in_one_row = count > 1 && buffer->strides.empty() && !indices.empty() &&
                              !context_.kernel.layouts.contains(buffer) &&
                              (indices.size() == 1 ||
                               context_.known.proves(ir::le(indices.back() + count, buffer->shape.back())));
      if (in_one_row) {
        region.extents.back() = ir::index(count);
      } else {
        place.steady &=
            count > 0 && std::ranges::all_of(indices, [&](const Expr& e) { return is_steady(e); });
        region = whole_storage(buffer);
      }
    }
    add(region, access, place);
  }

  void add_copy(const ir::Intrinsic& copy, Place place) {
    place.pipe = route_of(copy, place.span).agent.pipe;
    Touch source = touch(copy.operands[0].region, Access::Read, place);
    source.unit_flag = !ir::is_int(copy.args[kCopyUnitFlag], 0);
    touches_.push_back(source);
    Region reached = copy.operands[1].region;
    if (ir::is_int(copy.args[kPads], 1) && !reached.extents.empty()) {
      const int per_block = group_of(reached.buffer);
      reached.extents.back() =
          context_.known.simplify((reached.extents.back() + (per_block - 1)) / per_block * per_block);
    }
    if (const auto k_in_rows = reached.buffer->scope == ir::Scope::Shared
                                   ? context_.tiles.at(reached.buffer.storage()).has_k_in_rows
                                   : std::nullopt) {
      const size_t axis = reached.extents.size() - (*k_in_rows ? 2 : 1);
      reached.extents[axis] = context_.known.simplify(
          ir::min((reached.extents[axis] + (kScaleDepth - 1)) / kScaleDepth * kScaleDepth,
                  reached.buffer->shape[axis] - reached.origin[axis]));
    }
    // A vector core that is not chosen keeps what it had.
    place.always &= ir::is_int(copy.args[kVectorCore], kAbsent) || context_.vector_cores == 1;
    touches_.push_back(touch(reached, Access::Write, place));
    touches_.back().written = copy.operands[1].region;
  }

  void add_gemm(const ir::Intrinsic& gemm, Place place) {
    for (const auto& [region, access] : gemm.operands) {
      place.pipe = is_in(region.buffer, ir::Memory::L1) ? Pipe::MTE1 : Pipe::M;
      Touch made = touch(region, access, place);
      if (access == Access::ReadWrite) {
        made.clears = gemm.args[kClears];
        made.unit_flag = !ir::is_int(gemm.args[kGemmUnitFlag], 0);
      }
      touches_.push_back(made);
    }
  }

  void add_operands(const Stmt& stmt, Place place) {
    const auto transfer = [&](const auto& operation, Access access) {
      add(operation.source, Access::Read, place);
      add(operation.destination, access, place);
    };
    if (const auto* store = stmt.as<ir::Store>())
      add_run(store->buffer, store->indices, 1, Access::Write, place);
    if (const auto* copy = stmt.as<ir::Copy>()) transfer(*copy, Access::Write);
    if (const auto* scan = stmt.as<ir::Scan>()) transfer(*scan, Access::Write);
    if (const auto* reduce = stmt.as<ir::Reduce>())
      transfer(*reduce, reduce->clear ? Access::Write : Access::ReadWrite);
    if (const auto* finish = stmt.as<ir::FinishReducer>())
      add(Region::whole(finish->destination), Access::Write, place);
    if (const auto* copy = match(stmt, kCopy)) add_copy(*copy, place);
    if (const auto* gemm = match(stmt, kGemm)) add_gemm(*gemm, place);
    if (const auto* fill = stmt.as<ir::Fill>()) {
      if (is_in(fill->destination.buffer, ir::Memory::L1)) place.pipe = Pipe::MTE2;
      add(fill->destination, Access::Write, place);
    }
  }

  void visit(const Block& block, Place place) {
    for (const Stmt& stmt : block) {
      place.span = stmt->span;
      if (const auto* alloc = stmt.as<ir::Alloc>()) own_.insert(alloc->buffer);
      if (const auto* let = stmt.as<ir::Let>()) inner_.insert(let->var);
      if (stmt.as<ir::Jump>()) place.always = place.steady = false;
      ir::for_each_expr(stmt, [&](const Expr& root) {
        ir::walk(root, [&](const Expr& e) {
          if (e->buffer)
            add_run(e->buffer, e->indices(), e->op == ir::Op::Address ? e->integer : 1, e->access(), place);
        });
      });
      add_operands(stmt, place);

      Place inside = place;
      const auto* scope = stmt.as<ir::Intrinsic>();
      ir::Exprs counters;
      if (const auto* loop = stmt.as<ir::For>()) counters = {loop->var};
      if (const auto* loop = stmt.as<ir::Parallel>()) counters = loop->vars;
      if (scope && scope->is(kSimt)) counters = {scope->args[2]};
      counters_.insert(counters.begin(), counters.end());
      inner_.insert(counters.begin(), counters.end());
      if (match(stmt, Family::VectorScope)) {
        inside.pipe = Pipe::V;
        // A mask that was computed, or a jump, can leave out other elements each time.
        inside.steady &= !ir::contains(scope->body, [](const Stmt& each) {
          const auto* call = each.as<ir::Intrinsic>();
          return each.as<ir::Jump>() || (call && !call->args.empty() && call->args[0]->dtype == kPredicate);
        });
      } else if (!scope) {
        inside.always = false;
        ir::for_each_expr(stmt, [&](const Expr& e) { inside.steady &= is_steady(e); });
      }
      ir::for_each_block(stmt, [&](const Block& body) { visit(body, inside); });
    }
  }

  const Context& context_;
  std::vector<Touch> touches_;
  std::set<Expr> inner_;
  std::set<Expr> counters_;
  std::set<ir::Buffer> own_;
};

/// The first bit of a box in a row-major buffer, and the one after its last.
std::pair<Expr, Expr> bit_range(const Region& box) {
  ir::Exprs last = box.origin;
  for (size_t axis = 0; axis < last.size(); ++axis) last[axis] = last[axis] + box.extents[axis] - 1;
  const Expr bits = ir::int_const(box.buffer->dtype.bits, ir::kInt64);
  return {ir::flatten(box.origin, box.buffer->shape) * bits,
          (ir::flatten(last, box.buffer->shape) + 1) * bits};
}

bool are_apart(const Region& x, const Region& y, const Context& context) {
  const arith::Analyzer& known = context.known;
  if (x.buffer != y.buffer) {
    const auto is_row_major = [&](const ir::Buffer& buffer) {
      return buffer->strides.empty() && !context.kernel.layouts.contains(buffer) &&
             memory_of(buffer) == ir::Memory::Main;
    };
    if (!is_row_major(x.buffer) || !is_row_major(y.buffer)) return false;
    const auto [x_begin, x_end] = bit_range(x);
    const auto [y_begin, y_end] = bit_range(y);
    return known.proves(ir::le(x_end, y_begin)) || known.proves(ir::le(y_end, x_begin));
  }
  // The cube core's memories are moved in whole fractals, and the pitch in L0 goes by the region.
  const ir::Memory memory = memory_of(x.buffer);
  const bool in_l0 = memory >= ir::Memory::L0A && memory <= ir::Memory::L0C;
  for (size_t axis = 0; axis + (in_l0 ? 2 : 0) < x.origin.size(); ++axis) {
    const int64_t unit = memory != ir::Memory::L1 || axis + 2 < x.origin.size() ? 1
                         : axis + 1 < x.origin.size() ? kFractalRows
                                                      : std::max(kFractalRows, group_of(x.buffer));
    const auto ends_before = [&](const Region& first, const Region& second) {
      return known.divisor(second.origin[axis]) % unit == 0 &&
             known.proves(ir::le(first.origin[axis] + first.extents[axis], second.origin[axis]));
    };
    if (ends_before(x, y) || ends_before(y, x)) return true;
  }
  return false;
}

Region substituted(Region box, const ir::Substitution& values) {
  box.origin = ir::substitute(box.origin, values);
  box.extents = ir::substitute(box.extents, values);
  return box;
}

/// After how many iterations the remainders in some expressions repeat, as those of a ring indexed by hand
/// do. `i // 5 % 2` repeats after 10.
int64_t period_of(const ir::Exprs& list, const Expr& var, int64_t period = 1) {
  for (const Expr& index : list) {
    ir::walk(index, [&](const Expr& e) {
      const bool wraps = e->op == ir::Op::FloorMod || e->op == ir::Op::TruncMod || e->op == ir::Op::BitAnd;
      if (!wraps || !ir::as_int(e->args[1]) || !ir::uses(e, var)) return;
      int64_t length = e->args[1]->integer + (e->op == ir::Op::BitAnd ? 1 : 0);
      const Expr& whole = e->args[0];
      if ((whole->op == ir::Op::FloorDiv || whole->op == ir::Op::TruncDiv) && length <= kLongestPeriod)
        length *= std::min(ir::as_int(whole->args[1]).value_or(1), kLongestPeriod + 1);
      if (length > 0 && length <= kLongestPeriod && std::lcm(period, length) <= kLongestPeriod)
        period = std::lcm(period, length);
    });
  }
  return period;
}

bool is_meant(const Region& hinted, const Touch& touch) {
  return hinted.buffer.storage() == touch.storage &&
         (hinted.is_whole() ||
          (hinted.buffer == touch.written.buffer && hinted.origin == touch.written.origin &&
           hinted.extents == touch.written.extents));
}

/// What the program's hints say about the pair: whether they meet, or nothing.
std::optional<bool> hinted(const Loop& loop, const Touch& x, const Touch& y, bool across_iterations,
                           const Context& context) {
  std::optional<bool> meets;
  for (const ConflictHint& hint : context.hints) {
    const int64_t level = hint.args[kLevel]->integer;
    if (!hint.loops.contains(&loop) || (level != kAbsent && level != loop.depth) ||
        ir::is_int(hint.args[across_iterations ? kAcrossIterations : kWithinIteration], 0))
      continue;
    if ((is_meant(hint.first, x) && is_meant(hint.second, y)) ||
        (is_meant(hint.first, y) && is_meant(hint.second, x)))
      meets = meets.value_or(false) || ir::is_int(hint.args[kForces], 1);
  }
  return meets;
}

}  // namespace

std::vector<Touch> touches_of(const Block& task, const Context& context) {
  return Collector(context).run(task);
}

std::vector<Touch> touches_of(const Loop& loop, const Context& context) {
  std::set<Expr> inner{loop.var};
  for (const Task& task : loop.tasks) {
    if (task.defines()) inner.insert(task.defines());
  }
  const bool runs = loop.extent && !loop.done && context.known.bounds(loop.extent).min > 0;
  std::vector<Touch> touches;
  for (const int index : loop.logical_order()) {
    const Task& task = loop.tasks[index];
    for (Touch touch : task.touches) {
      const Region box = widened(touch.box, inner, context.known);
      const bool always = runs && task.guard.empty();
      touch.covers &= always && box.origin == touch.box.origin && box.extents == touch.box.extents;
      touch.steady &= always && ir::is_constant(loop.extent);
      touch.box = box;
      // Once the first iteration has cleared the box, later ones read only what this loop wrote.
      if (touch.clears && touch.covers)
        touch.clears = context.known.simplify(ir::substitute(touch.clears, {{loop.var, ir::index(0)}}));
      touches.push_back(std::move(touch));
    }
  }
  return touches;
}

bool contains(const Touch& outer, const Touch& inner, const Context& context) {
  if (outer.box.is_whole()) return true;
  if (outer.box.buffer != inner.box.buffer) return false;
  for (size_t axis = 0; axis < outer.box.origin.size(); ++axis) {
    const auto end = [&](const Touch& touch) { return touch.box.origin[axis] + touch.box.extents[axis]; };
    if (!context.known.proves(
            ir::both(ir::le(outer.box.origin[axis], inner.box.origin[axis]), ir::le(end(inner), end(outer)))))
      return false;
  }
  return true;
}

bool forces_conflict(const Loop& loop, const Touch& x, const Touch& y, const Context& context) {
  return !context.hints.empty() &&
         (hinted(loop, x, y, false, context) == true || hinted(loop, x, y, true, context) == true);
}

bool certainly_collide(const Loop& loop, const Touch& x, const Touch& y, const Context& context) {
  if (x.storage != y.storage || x.box.buffer != y.box.buffer || is_in(x.storage, ir::Memory::Main) ||
      !x.covers || !y.covers || hinted(loop, x, y, false, context) == false)
    return false;
  return std::ranges::any_of(std::array{0, 1}, [&](int sid) {
    if ((x.cores & (sid == 0 ? kAiv0 : kAiv1)) == 0 || (y.cores & (sid == 0 ? kAiv1 : kAiv0)) == 0)
      return false;
    const Region first = substituted(x.box, {{context.sid, ir::index(sid)}});
    const Region second = substituted(y.box, {{context.sid, ir::index(1 - sid)}});
    for (size_t axis = 0; axis < first.origin.size(); ++axis) {
      const auto starts_before_end = [&](const Region& a, const Region& b) {
        return ir::lt(a.origin[axis], b.origin[axis] + b.extents[axis]);
      };
      if (!context.known.proves(ir::both(starts_before_end(first, second), starts_before_end(second, first))))
        return false;
    }
    return true;
  });
}

std::optional<int64_t> first_meeting(const Loop& loop, const Touch& x, const Touch& y, int64_t least,
                                     const Context& context, bool across) {
  if (loop.is_kernel() && least > 0) return std::nullopt;
  const bool both_vector = ((x.cores | y.cores) & kAic) == 0;
  const bool is_private = is_in(x.storage, ir::Memory::Main) || x.storage->scope == ir::Scope::Local;
  const bool may_meet =
      x.storage == y.storage && (ir::writes(x.access) || ir::writes(y.access)) &&
      (across ? !is_private : !both_vector || x.cores == y.cores || (x.cores & y.cores) != 0);

  const auto apart_on = [&](const Region& first, const Region& second) {
    if (!across)
      return are_apart(
          first, both_vector || is_private ? second : substituted(second, {{context.sid, context.other_sid}}),
          context);
    return std::ranges::all_of(std::array{0, 1}, [&](int sid) {
      return (x.cores & (sid == 0 ? kAiv0 : kAiv1)) == 0 || (y.cores & (sid == 0 ? kAiv1 : kAiv0)) == 0 ||
             are_apart(substituted(first, {{context.sid, ir::index(sid)}}),
                       substituted(second, {{context.sid, ir::index(1 - sid)}}), context);
    });
  };
  const auto meets_at = [&](const Expr& distance) {
    const bool same_iteration = ir::is_int(distance, 0);
    if (const auto told = hinted(loop, x, y, !same_iteration, context)) return *told;
    if (!may_meet) return false;
    if (!across && (x.box.is_whole() || y.box.is_whole())) return true;
    ir::Substitution later;
    if (!same_iteration) later[loop.var] = loop.var + distance;
    for (const Task& task : loop.tasks) {
      if (const Expr value = task.defines(); value && !same_iteration)
        later[value] = ir::var("", value->dtype);
    }
    const Region second = substituted(y.box, later);
    const bool moves =
        loop.var && ir::is_constant(distance) &&
        std::ranges::any_of(x.box.origin, [&](const Expr& e) { return ir::uses(e, loop.var); });
    const int64_t period =
        moves ? period_of(y.when, loop.var, period_of(x.when, loop.var, period_of(x.box.origin, loop.var)))
              : 1;
    ir::Exprs conditions = ir::substitute(y.when, later);
    conditions.insert(conditions.end(), x.when.begin(), x.when.end());
    for (int64_t remainder = 0; remainder < period; ++remainder) {
      ir::Substitution each;
      if (period > 1) each[loop.var] = context.some_periods * period + remainder;
      const auto fails = [&](const Expr& e) {
        return ir::is_int(context.known.simplify(ir::substitute(e, each)), 0);
      };
      if (period > 1 && std::ranges::any_of(conditions, fails)) continue;
      if (!apart_on(substituted(x.box, each), substituted(second, each))) return true;
    }
    return false;
  };

  int64_t distance = least;
  for (; distance <= 0; ++distance) {
    if (meets_at(ir::index(distance))) return distance;
  }
  if (loop.is_kernel() || !meets_at(context.some_iterations)) return std::nullopt;
  while (distance < least + kDistancesTried && !meets_at(ir::index(distance))) ++distance;
  return distance;
}

}  // namespace tl::backend::ascend
