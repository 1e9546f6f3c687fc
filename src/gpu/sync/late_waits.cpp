#include "gpu/sync/late_waits.h"
#include <algorithm>
#include <utility>
#include "analysis/knowledge.h"
#include "gpu/vectorize/vector_loop.h"

namespace tl::gpu {

namespace {

using arith::Analyzer;
using ir::Block;
using ir::Expr;
using ir::Stmt;

/// Bounds on what one copy writes.
struct Box {
  ir::Buffer tile;
  std::vector<arith::Interval> axes;

  [[nodiscard]] bool may_meet(const Box& other) const {
    if (tile != other.tile) return tile.storage() == other.tile.storage();
    return std::ranges::equal(axes, other.axes,
                              [](auto a, auto b) { return a.min <= b.max && b.min <= a.max; });
  }
};

std::vector<Box> copied_by(const Stmt& operation, const Analyzer& outside) {
  std::vector<Box> boxes;
  std::ignore = analysis::rewrite_knowing({operation}, outside, [&](const Stmt& stmt, const Analyzer& known) {
    if (const auto* copy = ir::issued(stmt, ir::kAsyncCopy)) {
      const Expr& to = copy->args[0];
      Box& box = boxes.emplace_back(Box{to->buffer});
      for (const Expr& index : to->args) box.axes.push_back(known.bounds(index));
      if (!box.axes.empty()) box.axes.back().max += to->integer - 1;
      // A run that could leave its row could be anywhere.
      if (!box.axes.empty() && box.axes.back().max >= to->buffer->shape.back()->integer)
        std::ranges::fill(box.axes, arith::Interval{});
    }
    return std::optional<Block>();
  });
  return boxes;
}

/// Whether the statement could use the copies' tiles, change their sources, or let another thread go on.
bool could_tell(const Stmt& outer, const std::vector<Box>& in_flight) {
  return ir::contains({outer}, [&](const Stmt& stmt) {
    if (ir::issued(stmt, ir::kAsyncCopy))
      return ir::evaluates(
          stmt, [](const Expr& e) { return e->op == ir::Op::Load && e->buffer->scope == ir::Scope::Shared; });
    bool tells = stmt.as<ir::Barrier>() || stmt.as<ir::Jump>();
    if (!ir::issued(stmt, ir::kVectorCopy) && !ir::issued(stmt, kGuardedLoad))
      ir::for_each_expr(stmt, [&](const Expr& e) { tells |= e->has_effects; });
    ir::for_each_access(stmt, [&](const ir::Buffer& buffer, ir::Access access) {
      tells |= (buffer->scope == ir::Scope::Global && ir::writes(access)) ||
               std::ranges::any_of(in_flight,
                                   [&](const Box& box) { return box.tile.storage() == buffer.storage(); });
    });
    return tells;
  });
}

Block sink_waits(const Block& block, Analyzer known) {
  Block out;
  std::optional<Stmt> wait;
  std::vector<Box> in_flight;
  for (auto next = block.begin(); next != block.end(); analysis::learn_from(*next++, known)) {
    const Stmt& stmt = *next;
    if (ir::issued(stmt, ir::kAsyncWaitAll)) {
      wait = stmt;
      continue;
    }
    const bool is_awaited = next + 1 != block.end() && ir::issued(next[1], ir::kAsyncWaitAll);
    const std::vector<Box> boxes = is_awaited ? copied_by(stmt, known) : std::vector<Box>();
    const auto is_in_flight = [&](const Box& box) {
      return std::ranges::any_of(in_flight, std::bind_front(&Box::may_meet, box));
    };
    if (wait && (could_tell(stmt, in_flight) || std::ranges::any_of(boxes, is_in_flight) ||
                 (!is_awaited && ir::issues({stmt}, ir::kAsyncCopy)))) {
      out.push_back(*std::exchange(wait, std::nullopt));
      in_flight.clear();
    }
    in_flight.insert(in_flight.end(), boxes.begin(), boxes.end());
    const bool has_waits = !is_awaited && ir::issues({stmt}, ir::kAsyncWaitAll);
    out.push_back(has_waits ? analysis::map_blocks_knowing(stmt, known, sink_waits) : stmt);
  }
  if (wait) out.push_back(*wait);
  return out;
}

}  // namespace

Block await_copies_late(const ir::Kernel& kernel, const Context& context) {
  // A tensor at such an address could be one of the tiles.
  const bool can_tell_uses =
      ir::issues(kernel.body, ir::kAsyncWaitAll) && ir::pointed_to_in(kernel.body).empty();
  return can_tell_uses ? sink_waits(kernel.body, context.known) : kernel.body;
}

}  // namespace tl::gpu
