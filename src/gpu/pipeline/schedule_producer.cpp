#include <algorithm>
#include <span>
#include "analysis/knowledge.h"
#include "gpu/memory/async_tiles.h"
#include "gpu/memory/whole_tiles.h"
#include "gpu/pipeline/producer_slice.h"
#include "gpu/pipeline/schedule.h"

namespace tl::gpu {
namespace {

using arith::Analyzer;
using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Scope;
using ir::Stmt;

constexpr int kRasterWidth = 8;

bool is_pipeline(const Stmt& stmt) {
  const auto* loop = stmt.as<ir::For>();
  return loop && loop->kind == ir::For::Kind::Pipelined && loop->factor > 0 &&
         ir::contains<ir::Gemm>(loop->body);
}

std::string why_no_producer(const ir::Kernel& kernel, const CopyEngine& engine, const Context& context) {
  if (!context.options.specialise_warps || !engine.is_enabled || !context.options.plan_barriers)
    return "`pass_configs` turns it off";
  if (kernel.thread_count() % engine.producer_threads != 0 || kernel.thread_count() > engine.most_consumers)
    return concat("the block is not whole groups of ", engine.producer_threads, " threads, up to ",
                  engine.most_consumers);
  const bool counts_threads = ir::contains(kernel.body, [&](const Stmt& stmt) {
    const bool may_wait = ir::evaluates(stmt, [&](const Expr& e) {
      if (e->op == ir::Op::Atomic) return e->order() != ir::MemoryOrder::Relaxed || stmt.as<ir::While>();
      return ir::is_foreign(e) && engine.may_count_threads(e);
    });
    const auto* barrier = stmt.as<ir::Barrier>();
    const auto* sync = ir::issued(stmt, ir::kSync);
    const auto* jump = stmt.as<ir::Jump>();
    return may_wait || (barrier && (barrier->id || barrier->whole_grid)) ||
           (jump && jump->kind == ir::Jump::Kind::Return) ||
           (sync && sync->instruction != &ir::kProxyFence && sync->instruction != &ir::kMmaWait);
  });
  if (counts_threads || !kernel.mbarriers.empty() || kernel.cluster_size() > 1)
    return "the kernel synchronises by hand, or calls C code that may";
  return "";
}

class Scheduler {
 public:
  Scheduler(const ir::Kernel& kernel, const CopyEngine& engine, const Context& context)
      : kernel_(kernel), engine_(engine), context_(context), slice_(kernel) {
    visit(kernel.body, context.known, std::nullopt);
  }
  std::vector<Schedule::Load> loads;

 private:
  void visit(const Block& block, Analyzer known, const std::optional<Stmt>& loop) {
    Analyzer at_copy = known;
    for (size_t at = 0; at < block.size(); analysis::learn_from(block[at++], at_copy)) {
      const auto* copy = block[at].as<ir::Copy>();
      if (!copy || copy->source.buffer->scope != Scope::Global ||
          copy->destination.buffer->scope != Scope::Shared)
        continue;
      if (const std::string obstacle = why_not_handed_over(block, at, loop, at_copy); !obstacle.empty()) {
        context_.facts.push_back(
            {Fact::Kind::Instruction, block[at]->span, "", concat("no ", engine_.name, ": ", obstacle)});
      } else {
        loads.push_back({block[at], copy->destination.buffer, loop,
                         loop ? stages_of(copy->destination.buffer, *loop) : 1});
      }
    }
    for (size_t at = 0; at < block.size(); analysis::learn_from(block[at++], known)) {
      const Stmt& stmt = block[at];
      const bool is_loop = stmt.as<ir::For>() || stmt.as<ir::While>();
      if (!is_loop && !stmt.as<ir::If>()) continue;
      const size_t before = loads.size();
      std::ignore = analysis::map_blocks_knowing(stmt, known, [&](const Block& inner, const Analyzer& there) {
        visit(inner, there, is_loop ? stmt : loop);
        return inner;
      });
      if (before == loads.size() || !is_pipeline(stmt)) continue;
      context_.facts.push_back({Fact::Kind::Pipeline, stmt->span, "",
                                concat("a producer warp fills ", stmt.as<ir::For>()->factor, " stages of ",
                                       join(std::span(loads).subspan(before), ", ", [&](const auto& load) {
                                         const bool differs = load.stages != stmt.as<ir::For>()->factor &&
                                                              !kernel_.pipeline_depths.empty();
                                         return concat(load.tile->name,
                                                       differs ? concat(" (", load.stages, ')') : "");
                                       }))});
    }
  }

  [[nodiscard]] int stages_of(const Buffer& tile, const Stmt& loop) const {
    // Passes replace buffers, but keep their spans.
    for (const auto& [annotated, depth] : kernel_.pipeline_depths) {
      if (annotated->span == tile->span && annotated->name == tile->name) return depth;
    }
    return is_pipeline(loop) ? loop.as<ir::For>()->factor : 1;
  }

  [[nodiscard]] bool is_first_use(const Stmt& load, const Buffer& tile) const {
    std::optional<bool> first;
    ir::walk(kernel_.body, [&](const Stmt& stmt) {
      ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
        if (!first && buffer.storage() == tile) first = stmt.get() == load.get();
      });
    });
    return *first;
  }

  [[nodiscard]] std::string why_not_handed_over(const Block& block, size_t at,
                                                const std::optional<Stmt>& loop,
                                                const Analyzer& known) const {
    const ir::Copy& copy = *block[at].as<ir::Copy>();
    const Buffer& tile = copy.destination.buffer;
    const Block later(block.begin() + at + 1, block.end());
    if (copy.transfer.mode == ir::Transfer::Mode::ByThreads) return "the program asks for threads";
    if (!slice_.follows(block[at]) || !slice_.knows(ir::load(copy.source.buffer, copy.source.origin)))
      return "when it runs, or what it loads, depends on the kernel's own results";
    if (std::string obstacle = engine_.why_not(copy, known); !obstacle.empty()) return obstacle;
    if (tile->viewed || !copy.destination.is_whole() || bytes_of(copy) % engine_.granule_bytes != 0 ||
        !ir::effects_of(later).touches(tile))
      return concat("it does not fill `", tile->name, "` whole, in multiples of ", engine_.granule_bytes,
                    " bytes, for the statements after it");
    if (!last_use_of(tile, block, at + 1))
      return concat("a GEMM may still be reading `", tile->name, "` when the iteration ends");
    if (!loop) return is_first_use(block[at], tile) ? "" : concat('`', tile->name, "` is used before it");
    if (ir::contains<ir::Jump>(later)) return "the loop jumps";

    return can_have_versions(kernel_, *loop, tile, later)
               ? ""
               : concat('`', tile->name, "` is also used outside this iteration");
  }

  const ir::Kernel& kernel_;
  const CopyEngine& engine_;
  const Context& context_;
  ProducerSlice slice_;
};

/// Whether a loop loads a tile whose place depends on one block index, and not on the other of the first two.
bool varies_only_with(int axis, const std::vector<Schedule::Load>& loads, const ir::Kernel& kernel) {
  return std::ranges::any_of(loads, [&](const Schedule::Load& load) {
    const auto uses = [&](const Expr& index) {
      return std::ranges::any_of(load.stmt.as<ir::Copy>()->source.origin,
                                 [&](const Expr& e) { return ir::uses(e, index); });
    };
    return load.loop && uses(kernel.block_index[axis]) && !uses(kernel.block_index[1 - axis]);
  });
}

}  // namespace

size_t first_use_of(const Schedule::Load& load, const Block& block) {
  return std::ranges::find_if(block,
                              [&](const Stmt& stmt) {
                                return stmt.get() != load.stmt.get() &&
                                       ir::effects_of({stmt}).touches(load.tile);
                              }) -
         block.begin();
}

std::optional<size_t> last_use_of(const Buffer& tile, const Block& block, size_t first) {
  std::optional<size_t> last;
  bool is_being_read = false;
  bool is_pointed_to = false;
  for (size_t at = first; at < block.size(); ++at) {
    const auto* wait = ir::issued(block[at], ir::kMmaWait);
    if (is_being_read && wait && wait->attribute(0) == 0) {
      is_being_read = false;
      last = at;
    }
    if (!ir::effects_of({block[at]}).touches(tile)) continue;
    last = at;
    ir::walk({block[at]}, [&](const Stmt& stmt) {
      const auto* gemm = stmt.as<ir::Gemm>();
      is_being_read |= gemm && gemm->async && ir::effects_of({stmt}).touches(tile);
      is_pointed_to |= ir::evaluates(
          stmt, [&](const Expr& e) { return e->op == ir::Op::Address && e->buffer.storage() == tile; });
    });
  }
  if (is_being_read) return std::nullopt;
  return is_pointed_to ? block.size() - 1 : last;
}

Schedule schedule_producer(const ir::Kernel& kernel, const CopyEngine& engine, const Context& context) {
  if (!ir::contains(kernel.body, is_pipeline)) return {};
  if (const std::string obstacle = why_no_producer(kernel, engine, context); !obstacle.empty()) {
    ir::walk(kernel.body, [&](const Stmt& stmt) {
      if (is_pipeline(stmt))
        context.facts.push_back({Fact::Kind::Pipeline, stmt->span, "", "no producer: " + obstacle});
    });
    return {};
  }
  Schedule schedule{.role = Schedule::Role::Producer,
                    .loads = Scheduler(kernel, engine, context).loads,
                    .producer_threads = engine.producer_threads};
  if (std::ranges::none_of(schedule.loads, [](const Schedule::Load& load) { return load.loop.has_value(); }))
    return {};
  // Blocks that run at the same time then share both their operands in L2.
  if (kernel.raster_width == 0 && varies_only_with(0, schedule.loads, kernel) &&
      varies_only_with(1, schedule.loads, kernel))
    schedule.raster_width = kRasterWidth;
  return schedule;
}

}  // namespace tl::gpu
