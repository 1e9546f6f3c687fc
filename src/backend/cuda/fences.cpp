#include <algorithm>

#include "backend/cuda/fences.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"

namespace tl::backend::cuda {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Stmt;

bool is_foreign(const Stmt& stmt) { return ir::issued(stmt, ir::kForeign) != nullptr; }

bool is_barrier(const Stmt& stmt) {
  return stmt.as<ir::Barrier>() ||
         (stmt.as<ir::Evaluate>() && stmt.as<ir::Evaluate>()->value->op == ir::Op::Warp);
}

/// Whether the whole block meets here, and again before any thread can start asynchronous work.
bool later_barrier_serves(Block::const_iterator here, Block::const_iterator end) {
  const auto is_of_block = [](const Stmt& stmt) {
    return stmt.as<ir::Barrier>() && !stmt.as<ir::Barrier>()->id;
  };
  if (!is_of_block(*here)) return false;
  const auto again = std::find_if(here + 1, end, is_of_block);
  const Block between(here + 1, again);
  return again != end && !ir::contains<ir::Jump>(between) &&
         !ir::issues(between,
                     ir::kSync | ir::kForeign | ir::kGemm | ir::kArrives | ir::kAsyncRead | ir::kAsyncWrite);
}

/// What a thread may have done to the watched tiles since its last fence.
struct Unfenced {
  bool stores = false;
  bool loads = false;

  Unfenced& operator|=(Unfenced other) { return *this = {stores || other.stores, loads || other.loads}; }
  bool operator==(const Unfenced&) const = default;
};

class Fencer {
 public:
  Fencer(const Block& body, const gpu::SharedMemory& shared, const AsyncTiles& async,
         const std::set<Buffer>& operands)
      : handed_out_(async.handed_out) {
    for (const SharedPlacement& used : shared.tiles) {
      if (!operands.contains(used.buffer)) continue;
      for (const SharedPlacement& other : shared.tiles) {
        if (other.offset >= used.offset + used.bytes || used.offset >= other.offset + other.bytes) continue;
        accessed_async_.insert(other.buffer);
        if ((&other == &used ? async.refilled : async.filled).contains(used.buffer))
          overwritten_async_.insert(other.buffer);
      }
    }
    pointer_is_kept_ = std::ranges::any_of(
        ir::pointed_to_in(body), [&](const Buffer& tile) { return accessed_async_.contains(tile); });
    ir::walk(body, [&](const Stmt& stmt) {
      // The program's own C code may start a `cp.async` too.
      const bool may_copy = ir::issued(stmt, ir::kAsyncCopy) || is_foreign(stmt);
      lands_late_ |= may_copy && accesses_of(stmt).stores;
      lands_at_barriers_ |= ir::issued(stmt, ir::kArriveAfterCopies) != nullptr;
    });
  }

  Block run(const Block& block, Unfenced& unfenced) const {
    Block out;
    for (auto next = block.begin(); next != block.end(); ++next) {
      const Stmt& stmt = *next;
      if (stmt.as<ir::If>() || stmt.as<ir::For>() || stmt.as<ir::While>()) {
        out.push_back(run_inside(stmt, unfenced));
        continue;
      }
      if (needs_fence(stmt, unfenced) && !later_barrier_serves(next, block.end())) {
        out.push_back(ir::issue(ir::kProxyFence, {}, stmt->span));
        unfenced = {};
      }
      out.push_back(stmt);
      unfenced |= left_by({stmt});
      if (ir::issued(stmt, ir::kProxyFence)) unfenced = {};
    }
    return out;
  }

 private:
  Stmt run_inside(const Stmt& stmt, Unfenced& unfenced) const {
    const bool is_loop = !stmt.as<ir::If>();
    const Unfenced on_entry = unfenced;
    if (!is_loop) unfenced = {};
    return ir::map_blocks(stmt, [&](const Block& inner) {
      // A round of a loop also starts with what the round before has left.
      for (Unfenced start = on_entry;; start = unfenced) {
        Unfenced end = start;
        Block fenced = run(inner, end);
        unfenced |= end;
        if (is_loop && ir::has_jump(inner)) unfenced |= left_by(inner);
        if (!is_loop || unfenced == start) return fenced;
      }
    });
  }

  /// The barriers inside a tile operation order only its own steps, so they need no fence.
  [[nodiscard]] bool needs_fence(const Stmt& stmt, Unfenced unfenced) const {
    if (unfenced == Unfenced{}) return false;
    if (is_foreign(stmt)) {
      const ir::Effects effects = ir::effects_of({stmt});
      const auto conflicts = [&](const Buffer& tile) {
        return unfenced.stores ? effects.touches(tile) : effects.written.contains(tile);
      };
      if (std::ranges::any_of(handed_out_, conflicts)) return true;
    }
    // After an arrival, another thread may start asynchronous work.
    return is_barrier(stmt) ||
           ir::issues({stmt}, ir::kArrives | ir::kAsyncWrite | (unfenced.stores ? ir::kAsyncRead : 0));
  }

  [[nodiscard]] Unfenced accesses_of(const Stmt& stmt) const {
    Unfenced found;
    ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
      const Buffer& storage = buffer.storage();
      const bool may_be_a_tile = pointer_is_kept_ && storage->address;
      found |= {ir::writes(access) && (may_be_a_tile || accessed_async_.contains(storage)),
                ir::reads(access) && (may_be_a_tile || overwritten_async_.contains(storage))};
    });
    return found;
  }

  /// A `cp.async` stores when it is awaited, by this thread or through an `mbarrier`.
  [[nodiscard]] Unfenced left_by(const Block& block) const {
    Unfenced found;
    ir::walk(block, [&](const Stmt& stmt) {
      if (ir::issued(stmt, ir::kAsyncWait) || ir::issued(stmt, ir::kAsyncWaitAll)) {
        found.stores |= lands_late_;
      } else if (ir::issued(stmt, ir::kMbarrierWait)) {
        found.stores |= lands_late_ && lands_at_barriers_;
      } else if (!ir::issued(stmt, ir::kSync | ir::kAsyncRead | ir::kAsyncWrite) &&
                 !ir::issued(stmt, ir::kAsyncCopy)) {
        found |= accesses_of(stmt);
      }
    });
    return found;
  }

  std::set<Buffer> handed_out_;
  std::set<Buffer> accessed_async_;     ///< A store to one of these needs a fence,
  std::set<Buffer> overwritten_async_;  ///< and a load from one of these does too.
  bool pointer_is_kept_ = false;
  bool lands_late_ = false;
  bool lands_at_barriers_ = false;
};

}  // namespace

Block fence_proxies(const Block& body, const gpu::SharedMemory& shared, const AsyncTiles& async) {
  const std::set<Buffer> operands = async.operands_in(body);
  Unfenced unfenced;
  return operands.empty() ? body : Fencer(body, shared, async, operands).run(body, unfenced);
}

}  // namespace tl::backend::cuda
