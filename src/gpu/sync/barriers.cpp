#include <algorithm>
#include <utility>

#include "analysis/footprint.h"
#include "gpu/chip.h"
#include "gpu/sync/barriers.h"
#include "gpu/sync/split_branch.h"
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"
#include "passes/nested_loads.h"
#include "passes/threads/roles.h"
#include "support/diagnostic.h"

namespace tl::gpu {
namespace {

using analysis::Footprint;
using analysis::Overlap;
using analysis::repeats_of;
using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Stmt;

struct Touch {
  Footprint footprint;
  const ir::StmtNode* operation = nullptr;  ///< The tile operation that it is part of, if any.
  bool in_role = false;                     ///< In a branch that keeps order with the others by itself.
  bool in_own_lanes = false;      ///< A copy of tensor memory, where each warp of a group has its own lanes.
  bool before_sync_warp = false;  ///< The program has since ordered it within its warp.
  bool is_async =
      false;  ///< A whole tile that a copy engine or an MMA is given, for which the program waits.
  bool is_in_flight = false;  ///< An asynchronous copy of the program's own, not yet awaited.
  std::optional<ir::AtomicOp> atomic_op;
};
using Touches = std::vector<Touch>;

void extend(Touches& touches, const Touches& more) {
  touches.insert(touches.end(), more.begin(), more.end());
}

/// All that the code around a statement needs to know of it.
struct Summary {
  Touches exposed;          ///< Can happen before its first barrier.
  Touches pending;          ///< Can happen after its last barrier.
  bool transparent = true;  ///< Control can pass through without meeting a barrier.
  bool jumps = false;       ///< Control can leave for the enclosing loop's head or end,
  Touches at_jumps;         ///< with these pending.
  bool hand_synchronised = false;
};

struct Planned {
  Stmt stmt;
  Summary summary;
};

void repeat(Touches& touches, const std::vector<Footprint::Repeat>& repeats) {
  for (Touch& touch : touches)
    touch.footprint.repeats.insert(touch.footprint.repeats.end(), repeats.begin(), repeats.end());
}

class Planner {
 public:
  Planner(const ir::Kernel& kernel, const SharedMemory& shared, const std::vector<Span>& declared,
          const Context& context, JoinedLoops& joined, bool last_attempt)
      : kernel_(kernel),
        context_(context),
        declared_(declared),
        joined_(joined),
        last_attempt_(last_attempt),
        divergence_(kernel, analysis::Divergence::Returns::Ignored),
        survivors_(kernel),
        written_(ir::effects_of(kernel.body).written) {
    if (has_producer_) taken_ids_.insert(kConsumerBarrier);
    for (const SharedPlacement& placed : shared.tiles) placements_.emplace(placed.buffer, &placed);
    ir::walk(kernel.body, [&](const Stmt& stmt) {
      if (const auto* barrier = stmt.as<ir::Barrier>(); barrier && ir::as_int(barrier->id))
        taken_ids_.insert(barrier->id->integer);
      if (const auto* arrival = ir::issued(stmt, ir::kBarrierArrive))
        taken_ids_.insert(ir::as_int(arrival->args[0]).value_or(0));
      roles_meet_ |= divergence_.meets_other_roles(stmt);
    });
  }

  Block run() { return statements(sequence(plan_each(kernel_.body), {}).first); }

  /// The kernel with the branches split in which a barrier was needed but could not stand.
  [[nodiscard]] Block split_stuck_branches(const Block& block) {
    Block out;
    for (const Stmt& stmt : block) {
      // Inner ones first, since splitting leaves some loops whole.
      const Stmt done = ir::map_blocks(stmt, [&](const Block& inner) { return split_stuck_branches(inner); });
      ir::append(out,
                 to_split_.contains(stmt.get()) ? split_branch(done, divergence_, joined_) : Block{done});
    }
    return out;
  }
  [[nodiscard]] bool wants_another_attempt() const { return !to_split_.empty() || withheld_; }

  void refuse_if_racy() const {
    if (!race_) return;
    const auto& [earlier, later] = *race_;
    error("unplaceable-barrier", later.span, "another thread may still be using this element of `",
          later.buffer->name,
          "`, and no barrier can be placed here because not all threads get here together")
        .note(earlier.span, "the other access")
        .help("move the accesses out of the loop or branch that differs between threads")
        .raise();
  }

 private:
  struct Step {
    Planned planned;
    std::optional<Stmt> barrier;  ///< One that could stand before it.
  };

  static Block statements(const std::vector<Step>& steps) {
    Block block;
    for (const Step& step : steps) block.push_back(step.planned.stmt);
    return block;
  }

  // ---- Who touches what ----

  [[nodiscard]] bool may_alias() const { return !kernel_.may_alias.empty(); }

  void collect(const Stmt& stmt, const Footprint& context, const ir::StmtNode* operation,
               Touches& out) const {
    const auto add = [&](const Buffer& buffer, const ir::Exprs& indices, ir::Access access, ir::Op how) {
      const bool matters =
          (buffer->scope == ir::Scope::Shared && !kernel_.mbarriers.contains(buffer)) ||
          buffer->scope == ir::Scope::TensorMemory ||
          (buffer->scope == ir::Scope::Global && (may_alias() || written_.contains(buffer.storage())));
      if (!matters) return;
      Footprint footprint = context;
      footprint.buffer = buffer;
      footprint.access = access;
      footprint.atomic = how == ir::Op::Atomic;
      footprint.span = stmt->span;
      if (how != ir::Op::Address) footprint.element = ir::flatten(indices, buffer->shape);
      out.push_back({std::move(footprint), operation});
    };
    ir::for_each_expr(stmt, [&](const Expr& root) {
      ir::walk(root, [&](const Expr& e) {
        const size_t before = out.size();
        if (e->buffer) add(e->buffer, e->indices(), e->access(), e->op);
        if (out.size() > before && e->op == ir::Op::Atomic) out.back().atomic_op = e->atomic_op();
        if (out.size() > before) out.back().is_async = e->op == ir::Op::Address && e->integer == 0;
        if (e->buffer && e->buffer->scope == ir::Scope::TensorMemory)
          out.back().in_own_lanes = e->integer > 0;
      });
    });
    if (const auto* store = stmt.as<ir::Store>())
      add(store->buffer, store->indices, ir::Access::Write, ir::Op::Load);
    if (!operation) return;

    bool first = true;
    ir::for_each_block(stmt, [&](const Block& block) {
      Footprint inside = context;
      if (const auto* loop = stmt.as<ir::For>())
        inside.repeats.push_back({loop->var, ir::as_int(loop->extent).value_or(0)});
      if (const auto* branch = stmt.as<ir::If>())
        inside.guards.push_back(std::exchange(first, false) ? branch->condition
                                                            : ir::negation(branch->condition));
      for (const Stmt& inner : block) {
        if (const auto* let = inner.as<ir::Let>()) inside.repeats.push_back({let->var, 0});
        collect(inner, inside, operation, out);
      }
    });
  }

  /// The statement's own accesses; for a tile operation, all of them.
  [[nodiscard]] Touches touches_of(const Stmt& stmt) const {
    Touches touches;
    collect(stmt, {.threads = divergence_.reach(stmt).threads}, stmt.as<ir::Lowered>() ? stmt.get() : nullptr,
            touches);
    for (Touch& touch : touches)
      touch.is_in_flight = ir::issued(stmt, ir::kAsyncCopy) && writes(touch.footprint.access);
    return touches;
  }

  /// A program that places its own barriers cannot know of the tiles that we add.
  [[nodiscard]] bool is_the_programs(const ir::Buffer& buffer) const {
    return buffer->scope != ir::Scope::Shared || std::ranges::count(declared_, buffer.storage()->span) > 0;
  }

  /// Nor can it know which of its threads a tile operation gives each element to.
  [[nodiscard]] static bool hands_over_tile(const Touch& earlier, const Touch& later) {
    const Footprint &a = earlier.footprint, &b = later.footprint;
    return earlier.operation && later.operation && !earlier.is_async && a.threads == b.threads &&
           a.buffer->scope == ir::Scope::Shared && a.buffer.storage() == b.buffer.storage();
  }

  /// Atomics need no order, except that half a byte is stored by an `and` and then an `or`. Those two must
  /// not mix with the two of another store.
  [[nodiscard]] static bool may_mix_stores(const Touch& earlier, const Touch& later) {
    using enum ir::AtomicOp;
    if (earlier.atomic_op == BitOr) return later.atomic_op == BitAnd;
    return earlier.atomic_op == BitAnd && later.atomic_op == BitOr &&
           earlier.footprint.span != later.footprint.span;
  }

  [[nodiscard]] Overlap hazard(const Touch& earlier, const Touch& later) const {
    const Footprint& a = earlier.footprint;
    const Footprint& b = later.footprint;
    if ((!writes(a.access) && !writes(b.access)) || (a.atomic && b.atomic && !may_mix_stores(earlier, later)))
      return Overlap::None;
    if (earlier.in_role && later.in_role) return Overlap::None;
    // No barrier could order two such copies.
    if (earlier.is_in_flight && later.is_in_flight) return Overlap::None;
    if (!context_.options.plan_barriers && (is_the_programs(a.buffer) || is_the_programs(b.buffer)) &&
        !hands_over_tile(earlier, later))
      return Overlap::None;
    if (earlier.in_own_lanes && later.in_own_lanes && a.threads == b.threads &&
        a.threads.count() <= 4 * static_cast<size_t>(lanes_))
      return Overlap::None;
    if (a.buffer.storage() != b.buffer.storage()) {
      if (a.buffer->scope == ir::Scope::Global && b.buffer->scope == ir::Scope::Global)
        return may_alias() && (earlier.operation || later.operation) ? Overlap::Possible : Overlap::None;
      const auto x = placements_.find(a.buffer.storage()), y = placements_.find(b.buffer.storage());
      const bool share_memory = x != placements_.end() && y != placements_.end() &&
                                x->second->offset < y->second->offset + y->second->bytes &&
                                y->second->offset < x->second->offset + x->second->bytes;
      return share_memory ? Overlap::Possible : Overlap::None;
    }
    // Only tile operations promise to be complete in global memory.
    const bool is_global = a.buffer->scope == ir::Scope::Global;
    if (is_global && !earlier.operation && !later.operation) return Overlap::None;
    const Overlap overlap =
        analysis::overlap_across_threads(a, b, context_.thread, divergence_, context_.known);
    // The two may have different halves of the byte.
    if (a.atomic && b.atomic && overlap == Overlap::Certain) return Overlap::Possible;
    // A loop such as `for k: copy(tile, C[f(k)])` may seem to overwrite its earlier output, when `f` is too
    // hard to compare. A barrier in each iteration would slow every such loop, so we assume that it moves on,
    // unless the place depends on data.
    const bool rewrites_output =
        is_global && earlier.operation == later.operation && !reads(a.access) && !reads(b.access);
    return rewrites_output && overlap == Overlap::Possible && !is_placed_by_data(a) ? Overlap::None : overlap;
  }

  [[nodiscard]] bool is_placed_by_data(const Footprint& footprint) const {
    if (!footprint.element) return false;
    return !ir::is_pure(footprint.element) || std::ranges::any_of(footprint.repeats, [&](const auto& repeat) {
      return computed_.contains(repeat.var) && ir::uses(footprint.element, repeat.var);
    });
  }

  // ---- Which barrier ----

  /// Whether `condition` holds in any of the threads that `barrier` stands for.
  Expr vote(const Expr& condition, const Stmt& barrier) {
    const Stmt named = name_barrier(barrier);
    if (const auto* in_warp = named.as<ir::Evaluate>())
      return ir::ne(ir::warp(ir::WarpOp::Ballot, {in_warp->value->args[0], condition}), 0);
    const ir::Barrier& group = *named.as<ir::Barrier>();
    // Without a count, the barrier does not wait for threads that have returned.
    if (!group.id && !has_producer_) return ir::call(ir::kAnyInBlock, {condition});
    const int whole_warps = (kernel_.thread_count() + lanes_ - 1) / lanes_ * lanes_;
    return ir::call(ir::kAnyInGroup, {group.id ? group.id : ir::index(kConsumerBarrier),
                                      group.id ? group.threads : ir::index(whole_warps), condition});
  }

  /// The warps in which some thread is sure to reach the statement, if no others can.
  [[nodiscard]] std::optional<ThreadRange> surviving_warps(const Stmt& stmt) const {
    const analysis::Reach& reach = survivors_.reach(stmt);
    analysis::ThreadSet warps;
    for (int first = 0; first < kernel_.thread_count(); first += lanes_) {
      const analysis::ThreadSet warp = analysis::as_set({first, lanes_});
      if ((reach.threads & warp).any()) warps |= warp;
    }
    return reach.together ? analysis::as_range(warps) : std::nullopt;
  }

  std::optional<Stmt> barrier_before(const Stmt& stmt, bool vouched_for) {
    const Span span = stmt->span;
    const analysis::ThreadSet& threads = divergence_.reach(stmt).threads;
    auto range = analysis::as_range(threads);
    if (range && range->count == kernel_.thread_count()) return Stmt(ir::Barrier{}, span);
    size_t first = 0;
    while (!threads[first]) ++first;
    if (const analysis::ThreadSet in_warp = threads >> (first / lanes_ * lanes_);
        (in_warp >> lanes_).none()) {
      return Stmt(ir::Evaluate{ir::warp(ir::WarpOp::Sync, {context_.chip.lane_mask(in_warp.to_ullong())})},
                  span);
    }
    if (!range || !range->is_whole_warps(lanes_)) return std::nullopt;
    // Unlike the others, a barrier that counts its warps goes on waiting for those that have returned.
    if (const auto warps = surviving_warps(stmt)) {
      range = warps;
    } else if (!vouched_for && !last_attempt_) {
      withheld_ = true;
      return std::nullopt;
    }
    // The id is chosen when one is used, by `name_barrier`.
    Stmt barrier(ir::Barrier{ir::index(-1 - range->first), ir::index(range->count)}, span);
    if (const analysis::Reach& left = survivors_.reach(stmt);
        !left.together && divergence_.reach(stmt).together)
      after_returns_.emplace(barrier.get(), std::pair(barrier, left.parted_at));
    return barrier;
  }

  Stmt name_barrier(const Stmt& stmt) {
    const auto* barrier = stmt.as<ir::Barrier>();
    if (!barrier || !barrier->id) return stmt;
    if (const auto found = after_returns_.find(stmt.get()); found != after_returns_.end()) {
      error("barrier-after-return", stmt->span,
            "some of the block's warps must wait for each other here, and would wait for ever for one that "
            "has returned")
          .note(found->second.second, "which threads return is known only at run time")
          .help("replace `T.thread_return` with an `if` around the work that those threads skip")
          .raise();
    }
    int64_t& id = ids_[{barrier->id->integer, barrier->threads->integer}];
    for (int64_t free = context_.chip.named_barriers - 1; id == 0 && free > 0; --free) {
      if (taken_ids_.insert(free).second) id = free;
    }
    if (id == 0)
      error("barrier-limit", stmt->span,
            "this kernel has more groups of threads than the GPU has named barriers")
          .raise();
    return {ir::Barrier{ir::index(id), barrier->threads}, stmt->span};
  }

  // ---- Where ----

  std::vector<Step> plan_each(const Block& block) {
    // A barrier that the user wrote here says that all the threads do get here.
    const bool vouched_for = std::ranges::any_of(
        block, [](const Stmt& s) { return s.as<ir::Barrier>() && !s.as<ir::Barrier>()->id; });
    std::vector<Step> steps;
    for (const Stmt& stmt : block) {
      const analysis::Reach& reach = divergence_.reach(stmt);
      if (reach.threads.none()) continue;
      const auto barrier = reach.together || vouched_for ? barrier_before(stmt, vouched_for) : std::nullopt;
      steps.push_back({plan(stmt, barrier), barrier});
    }
    return steps;
  }

  /// Puts a barrier before each step that needs one, given what is pending when they start.
  std::pair<std::vector<Step>, Summary> sequence(const std::vector<Step>& steps, Touches inherited) {
    std::vector<Step> out;
    Summary all;
    bool has_awaited = false;
    const auto pass = [&](const Step& step) {
      const Summary& next = step.planned.summary;
      const size_t exposed_before = all.exposed.size();
      if (all.transparent) extend(all.exposed, next.exposed);
      const bool awaits = may_await_copies(step.planned.stmt);
      has_awaited |= awaits;
      for (Touch& touch : std::span(all.exposed).subspan(exposed_before)) touch.is_in_flight &= !has_awaited;
      if (next.jumps) extend(all.at_jumps, all.pending);
      extend(all.at_jumps, next.at_jumps);
      if (!next.transparent) {
        all.pending.clear();
        inherited.clear();
      }
      if (const auto* call = step.planned.stmt.as<ir::Evaluate>(); call && call->value->op == ir::Op::Warp) {
        for (Touches* earlier : {&all.pending, &inherited}) {
          for (Touch& touch : *earlier) touch.before_sync_warp |= call->value->warp_op() == ir::WarpOp::Sync;
        }
      }
      if (awaits) {
        for (Touches* earlier : {&all.pending, &inherited}) {
          for (Touch& touch : *earlier) touch.is_in_flight = false;
        }
      }
      extend(all.pending, next.pending);
      all.transparent &= next.transparent;
      all.jumps |= next.jumps;
      all.hand_synchronised |= next.hand_synchronised;
      out.push_back(step);
    };
    for (const Step& step : steps) {
      if (needs_barrier(inherited, step) || needs_barrier(all.pending, step)) {
        pass({{name_barrier(*step.barrier), {.transparent = false}}, step.barrier});
      }
      pass(step);
    }
    return {out, all};
  }

  [[nodiscard]] bool may_await_copies(const Stmt& stmt) const {
    return has_own_copies_ && ir::contains({stmt}, [](const Stmt& each) {
             return ir::issued(each, ir::kAsyncWait) || ir::issued(each, ir::kMbarrierWait) ||
                    ir::issued(each, ir::kForeign);
           });
  }

  bool needs_barrier(const Touches& pending, const Step& step) {
    for (const Touch& later : step.planned.summary.exposed) {
      for (const Touch& earlier : pending) {
        const Overlap overlap = hazard(earlier, later);
        if (overlap == Overlap::None) continue;
        if (step.barrier) return true;
        if (later.footprint.buffer->scope != ir::Scope::Shared) continue;
        stuck_ = true;
        const bool same_store = earlier.footprint.element == later.footprint.element;
        if (same_store || earlier.before_sync_warp) continue;
        exchanges_ |= overlap == Overlap::Certain || earlier.footprint.access != later.footprint.access;
        if (overlap == Overlap::Certain && !race_) race_ = {earlier.footprint, later.footprint};
      }
    }
    return false;
  }

  Planned plan(const Stmt& stmt, const std::optional<Stmt>& barrier) {
    if (stmt.as<ir::If>()) return plan_branch(stmt, barrier.has_value());
    if (stmt.as<ir::For>() || stmt.as<ir::While>()) return plan_loop(stmt, barrier);
    if (const auto* written = stmt.as<ir::Barrier>()) {
      const auto arriving = static_cast<int64_t>(divergence_.reach(stmt).threads.count());
      const bool orders_only_some = ir::as_int(written->threads).value_or(arriving) < arriving;
      if (written->id || written->whole_grid)
        return {stmt,
                {.transparent = orders_only_some,
                 .hand_synchronised = !written->whole_grid && (roles_meet_ || context_.has_handshakes)}};
      if (!barrier) {
        error("unplaceable-barrier", stmt->span,
              "a barrier needs all threads of the block, whole warps, or part of one warp")
            .help("move it out of the condition on the thread index")
            .raise();
      }
      return {name_barrier(*barrier), {.transparent = false}};
    }
    // The pipeliner has ordered all of the producer's accesses with mbarriers.
    if (stmt.as<ir::Producer>()) return {stmt, {}};
    if (const auto* jump = stmt.as<ir::Jump>())
      return {stmt, {.jumps = jump->kind != ir::Jump::Kind::Return}};
    const Touches touches = touches_of(stmt);
    if (ir::issued(stmt, ir::kAsyncWait)) return {stmt, {.pending = touches}};
    if (const auto* sync = ir::issued(stmt, ir::kSync)) {
      if (sync->instruction == &ir::kMmaWait || sync->instruction == &ir::kStoreWait)
        return {stmt, {.pending = touches}};
      const bool by_hand = context_.has_handshakes && passes::has_handshakes({stmt});
      return {stmt, {.exposed = touches, .hand_synchronised = by_hand}};
    }
    const bool is_prefetch = stmt.as<ir::Lowered>() && stmt.as<ir::Lowered>()->prefetch;
    // The threads read the indices of a gather at once, and no wait covers that.
    Touches pending = touches;
    std::erase_if(pending, [&](const Touch& touch) {
      return is_prefetch && (writes(touch.footprint.access) || touch.is_async ||
                             touch.footprint.buffer->scope != ir::Scope::Shared);
    });
    return {stmt, {.exposed = touches, .pending = pending}};
  }

  Planned plan_branch(const Stmt& stmt, bool barrier_can_stand) {
    const bool uniform = divergence_.is_uniform(stmt.as<ir::If>()->condition);
    const Touches tested = touches_of(stmt);
    const bool stuck_before = std::exchange(stuck_, false),
               exchanges_before = std::exchange(exchanges_, false);
    const auto race_before = race_;
    Summary all{.exposed = tested, .transparent = false};
    const Stmt planned = ir::map_blocks(stmt, [&](const Block& block) {
      auto [steps, side] = sequence(plan_each(block), tested);
      if (!uniform && side.hand_synchronised)
        end_role(steps, side, stmt, divergence_.reach(block.back()).threads);
      extend(all.exposed, side.exposed);
      extend(all.pending, side.pending);
      extend(all.at_jumps, side.at_jumps);
      all.transparent |= side.transparent;
      all.jumps |= side.jumps;
      all.hand_synchronised |= side.hand_synchronised;
      return statements(steps);
    });
    if (!uniform) {
      // Barriers inside order nothing for the threads outside. But groups that wait for each other
      // run side by side, and a barrier between them would deadlock.
      const bool may_mix = context_.has_handshakes || !all.hand_synchronised;
      all.exposed = may_mix ? everything_in(stmt) : Touches();
      for (Touch& touch : all.exposed) touch.in_role = all.hand_synchronised;
      all.pending = all.exposed;
      all.transparent = true;
    } else if (all.transparent) {
      extend(all.pending, tested);
    }
    if (all.jumps) extend(all.at_jumps, uniform ? tested : all.pending);
    if (stuck_ && !uniform && barrier_can_stand && !all.hand_synchronised) to_split_.insert(stmt.get());
    if (all.hand_synchronised) race_ = race_before;
    stuck_ = stuck_before || (stuck_ && !barrier_can_stand);
    exchanges_ = exchanges_before || (exchanges_ && !barrier_can_stand);
    return {planned, all};
  }

  /// Nothing outside orders a role's threads among themselves, so they meet at its end if they come back to
  /// it.
  void end_role(std::vector<Step>& steps, const Summary& role, const Stmt& branch,
                const analysis::ThreadSet& threads) {
    if (steps.empty() || !steps.back().barrier) return;
    Touches later;
    bool is_past = false;
    for (const Stmt& outer : kernel_.body) {
      const bool holds_it =
          ir::contains({outer}, [&](const Stmt& inner) { return inner.get() == branch.get(); });
      if (is_past || (holds_it && !outer.as<ir::If>())) extend(later, everything_in(outer));
      is_past |= holds_it;
    }
    std::erase_if(later, [&](const Touch& touch) { return touch.footprint.threads != threads; });
    const Step end{{branch, {.exposed = later}}, steps.back().barrier};
    if (needs_barrier(role.pending, end)) steps.push_back({{name_barrier(*end.barrier), {}}, end.barrier});
  }

  [[nodiscard]] Touches everything_in(const Stmt& stmt) const {
    // What an asynchronous load writes is awaited by the program itself.
    if (stmt.as<ir::Lowered>() && stmt.as<ir::Lowered>()->prefetch && context_.has_handshakes) return {};
    Touches touches = touches_of(stmt);
    if (stmt.as<ir::Lowered>()) return touches;
    ir::for_each_block(stmt, [&](const Block& block) {
      for (const Stmt& inner : block) extend(touches, everything_in(inner));
    });
    if (may_await_copies(stmt)) {
      for (Touch& touch : touches) touch.is_in_flight = false;
    }
    if (!stmt.as<ir::If>()) repeat(touches, repeats_of(stmt));
    return touches;
  }

  Planned plan_loop(const Stmt& stmt, const std::optional<Stmt>& barrier) {
    const bool exchanges_before = std::exchange(exchanges_, false);
    const auto repeats = repeats_of(stmt);
    const auto* counted = stmt.as<ir::For>();
    const int64_t least_trips = counted ? context_.known.bounds(counted->extent).min : 0;
    const bool goes_round = !counted || (counted->kind != ir::For::Kind::Vectorized &&
                                         context_.known.bounds(counted->extent).max > 1);
    Summary all;
    Stmt planned = ir::map_blocks(stmt, [&](const Block& body) {
      auto [steps, once] = sequence(plan_each(body), {});
      Touches carried = once.pending;
      extend(carried, once.at_jumps);
      repeat(carried, repeats);
      for (Step& step : steps) repeat(step.planned.summary.exposed, repeats);
      if (goes_round) {
        // A variable's value in another iteration is not known to differ, so nothing here is certain.
        const auto race_before = race_;
        std::vector<Step> again = steps;
        for (Step& step : again) step.planned.summary.pending.clear();
        auto [final_steps, final_summary] = sequence(again, carried);
        race_ = race_before;
        steps = std::move(final_steps);
        once.exposed = std::move(final_summary.exposed);
        once.transparent = final_summary.transparent;
      } else {
        repeat(once.exposed, repeats);
      }
      all = {.exposed = once.exposed,
             .pending = carried,
             .transparent = once.transparent || once.jumps || least_trips < 1,
             .hand_synchronised = once.hand_synchronised};
      return statements(steps);
    });
    if (const auto* loop = planned.as<ir::While>(); loop && joined_.votes.contains(loop->condition)) {
      const Expr& own_say = joined_.votes.at(loop->condition);
      planned = {ir::While{barrier ? vote(own_say, *barrier) : own_say, loop->body}, stmt->span};
    }
    const bool can_join = !all.hand_synchronised && !last_attempt_;
    if (exchanges_ && can_join) {
      joined_.wanted.push_back(stmt->span);
      if (barrier) to_split_.insert(stmt.get());
    }
    exchanges_ = exchanges_before || (exchanges_ && !barrier);
    return {planned, all};
  }

  const ir::Kernel& kernel_;
  const Context& context_;
  const std::vector<Span>& declared_;
  int lanes_ = context_.chip.lanes;
  bool has_producer_ = ir::contains<ir::Producer>(kernel_.body);
  bool has_own_copies_ = ir::issues(kernel_.body, ir::kAsyncCopy);
  JoinedLoops& joined_;
  bool last_attempt_;
  bool roles_meet_ = false;  ///< At named barriers, so that they must run side by side.
  analysis::Divergence divergence_;
  analysis::Divergence survivors_;  ///< The same, without the threads that have returned.
  bool withheld_ = false;  ///< A barrier was not offered, in the hope that splitting gives a safer one.
  /// The barriers on offer that a returned warp would hang, each kept alive, with where the threads part.
  std::map<const ir::StmtNode*, std::pair<Stmt, Span>> after_returns_;
  std::set<Buffer> written_;
  std::set<Expr> computed_ = ir::named_in(kernel_.body);  ///< The variables that are not loop counters.
  std::map<Buffer, const SharedPlacement*> placements_;
  std::set<int64_t> taken_ids_;
  std::map<std::pair<int64_t, int64_t>, int64_t> ids_;
  bool stuck_ = false;      ///< A barrier was needed where none can stand.
  bool exchanges_ = false;  ///< Also, threads may hand values over there, which is worth a slower loop.
  std::set<const ir::StmtNode*> to_split_;
  std::optional<std::pair<Footprint, Footprint>> race_;
};

}  // namespace

std::vector<Span> declared_tiles(const Block& body) {
  std::vector<Span> spans;
  ir::walk(body, [&](const Stmt& stmt) {
    if (const auto* alloc = stmt.as<ir::Alloc>(); alloc && alloc->buffer->scope == ir::Scope::Shared)
      spans.push_back(alloc->buffer->span);
  });
  return spans;
}

Block plan_barriers(ir::Kernel kernel, const SharedMemory& shared, const std::vector<Span>& declared,
                    const Context& context) {
  kernel.body = passes::separate_reads_from_writes(kernel.body);
  JoinedLoops joined;
  Planner first(kernel, shared, declared, context, joined, false);
  Block planned = first.run();
  if (first.wants_another_attempt()) {
    kernel.body = first.split_stuck_branches(kernel.body);
    Planner second(kernel, shared, declared, context, joined, true);
    planned = second.run();
    second.refuse_if_racy();
  } else {
    first.refuse_if_racy();
  }
  return planned;
}

}  // namespace tl::gpu
