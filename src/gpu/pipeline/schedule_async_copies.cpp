#include <algorithm>

#include "analysis/threads.h"
#include "gpu/chip.h"
#include "gpu/memory/whole_tiles.h"
#include "gpu/pipeline/schedule.h"
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "passes/threads/roles.h"

namespace tl::gpu {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Scope;
using ir::Stmt;

bool is_global_load(const Expr& value) {
  if (value->op == ir::Op::Select) return is_global_load(value->args[1]) && ir::is_constant(value->args[2]);
  return value->op == ir::Op::Load && value->buffer->scope == Scope::Global && !value->has_effects;
}

/// Finds the loads of one loop that give the same tile whenever they run.
class EarlyLoads {
 public:
  EarlyLoads(const ir::Kernel& kernel, const analysis::Divergence& divergence, const Stmt& loop)
      : kernel_(kernel), divergence_(divergence), loop_(loop), effects_(ir::effects_of({loop})) {
    if (kernel.may_alias.empty() || !effects_.writes_tensor()) find(loop.as<ir::For>()->body);
  }
  std::vector<Schedule::Load> loads;

 private:
  /// Whether the statement gives the same whenever it runs: it reads nothing that the loop makes.
  [[nodiscard]] bool can_run_early(const Stmt& stmt) const {
    bool can = true;
    ir::walk({stmt}, [&](const Stmt& inner) {
      ir::for_each_expr(inner, [&](const Expr& e) { can &= !e->has_effects && !ir::uses_any(e, late_); });
    });
    return can && std::ranges::none_of(ir::effects_of({stmt}).read, [&](const Buffer& buffer) {
             return effects_.written.contains(buffer) || (buffer->address && pointers_may_see_writes_) ||
                    declared_.contains(buffer);
           });
  }

  void find(const Block& block) {
    for (auto next = block.begin(); next != block.end();) {
      const Stmt& stmt = *next++;
      const ir::Store* store = whole_tile_store(stmt);
      const auto* branch = stmt.as<ir::If>();
      if (store && stmt.as<ir::Parallel>()->async_copies != ir::AsyncCopies::Never &&
          is_global_load(store->value) && can_run_early(stmt) &&
          can_have_versions(kernel_, loop_, store->buffer, {next, block.end()}))
        loads.push_back({stmt, store->buffer, loop_, loop_.as<ir::For>()->factor});
      if (branch && divergence_.is_uniform(branch->condition) &&
          can_run_early({ir::Evaluate{branch->condition}, stmt->span})) {
        find(branch->then);
        find(branch->otherwise);
      }
      if (const auto* let = stmt.as<ir::Let>(); let && !can_run_early(stmt)) late_.insert(let->var);
      if (const auto* alloc = stmt.as<ir::Alloc>()) declared_.insert(alloc->buffer);
    }
  }

  const ir::Kernel& kernel_;
  const analysis::Divergence& divergence_;
  const Stmt& loop_;
  ir::Effects effects_;
  /// Whether a tensor from `T.make_tensor` could be something that the loop writes.
  bool pointers_may_see_writes_ = effects_.writes_tensor() || !ir::pointed_to_in(kernel_.body).empty();
  std::set<Expr> late_;  ///< Values that depend on what the loop computes.
  std::set<Buffer> declared_;
};

/// A jump would leave loads in flight, and code that synchronises by hand may be waiting for its data.
bool prevents_pipelining(int stages, const Stmt& stmt) {
  const bool synchronises = ir::evaluates(stmt, [](const Expr& e) {
    return e->op == ir::Op::Atomic &&
           (e->atomic_op() == ir::AtomicOp::Load || e->order() != ir::MemoryOrder::Relaxed);
  });
  const auto* barrier = stmt.as<ir::Barrier>();
  const auto* loop = stmt.as<ir::For>();
  return synchronises || stmt.as<ir::Jump>() || ir::issued(stmt, ir::kWaitForPrerequisites) ||
         (barrier && (barrier->id || barrier->whole_grid)) ||
         (loop && loop->kind == ir::For::Kind::Pipelined && loop->factor >= std::min(stages, 2));
}

/// Whether the body starts asynchronous work that may still read its tiles in the next iteration, or hands
/// them to threads that may.
bool outlasts_its_round(const Block& body, const Context& context, bool by_all_threads) {
  bool running = false;
  for (const Stmt& stmt : body) {
    const auto* sync = ir::issued(stmt, ir::kSync);
    if (sync && (sync->instruction == &ir::kMbarrierWait
                     ? context.has_handshakes && by_all_threads
                     : sync->instruction == &ir::kMmaWait && sync->attribute(0) == 0)) {
      running = false;
      continue;
    }
    if (context.has_handshakes && passes::has_handshakes({stmt})) return true;
    running |= ir::contains({stmt}, [](const Stmt& inner) {
      const auto* copy = inner.as<ir::Copy>();
      return (inner.as<ir::Gemm>() && inner.as<ir::Gemm>()->async) ||
             (copy && copy->transfer.mode == ir::Transfer::Mode::Started);
    });
  }
  return running || (context.has_handshakes && !by_all_threads);
}

/// Places loads that have one version each. False if none would then run under other work.
///
/// A load starts at the next barrier after its tile's last use, where the threads await another tile anyway.
bool place_after_last_uses(std::vector<Schedule::Load>& loads, const Block& body) {
  std::set<size_t> waits;
  for (const Schedule::Load& load : loads) waits.insert(first_use_of(load, body));
  const auto is_work = [&](const Stmt& stmt) {
    return ir::contains({stmt}, ir::is_tile_operation) &&
           std::ranges::count(loads, stmt.get(), [](const auto& load) { return load.stmt.get(); }) == 0;
  };
  bool overlaps = false;
  for (Schedule::Load& load : loads) {
    const size_t first = first_use_of(load, body);
    const auto last = last_use_of(load.tile, body, first);
    if (!last) return false;
    const auto later = waits.upper_bound(*last);
    load.order = later != waits.end() ? *later : *waits.begin() < first ? *waits.begin() : *last + 1;
    for (size_t at = load.order % body.size(); at != first; at = (at + 1) % body.size())
      overlaps |= is_work(body[at]);
  }
  return overlaps;
}

void schedule_loops(const Block& block, const ir::Kernel& kernel, const analysis::Divergence& divergence,
                    const Context& context, Schedule& schedule) {
  for (const Stmt& stmt : block) {
    const auto* loop = stmt.as<ir::For>();
    const bool is_pipelined = loop && loop->kind == ir::For::Kind::Pipelined;
    const analysis::Reach& reach = divergence.reach(stmt);
    const auto team = is_pipelined && reach.together ? analysis::as_range(reach.threads) : std::nullopt;
    const bool by_all = team == ThreadRange{0, kernel.thread_count()};
    const bool can_wait = by_all || (team && team->is_whole_warps(context.chip.lanes));
    if (can_wait && loop->factor > 0 && divergence.is_uniform(loop->extent) &&
        !ir::contains(loop->body, std::bind_front(prevents_pipelining, loop->factor)) &&
        !outlasts_its_round(loop->body, context, by_all)) {
      auto loads = EarlyLoads(kernel, divergence, stmt).loads;
      if (!loads.empty() && (loop->factor > 1 || place_after_last_uses(loads, loop->body))) {
        schedule.loads.insert(schedule.loads.end(), loads.begin(), loads.end());
        context.facts.push_back(
            {Fact::Kind::Pipeline, stmt->span, "",
             concat(loop->factor, loop->factor > 1 ? " stages for " : " stage for ",
                    join(loads, ", ", [](const auto& load) { return load.tile->name; }))});
        continue;
      }
    }
    ir::for_each_block(
        stmt, [&](const Block& body) { schedule_loops(body, kernel, divergence, context, schedule); });
    if (!is_pipelined) continue;
    schedule.serial_loops.push_back(stmt);
    if (loop->factor > 1 && !ir::contains<ir::Producer>(kernel.body))
      context.facts.push_back(
          {Fact::Kind::Pipeline, stmt->span, "", "serial: no load in it can be started early"});
  }
}

}  // namespace

Schedule schedule_async_copies(const ir::Kernel& kernel, const Context& context) {
  Schedule schedule;
  if (context.options.async_copies)
    schedule_loops(kernel.body, kernel, analysis::Divergence(kernel), context, schedule);
  return schedule;
}

}  // namespace tl::gpu
