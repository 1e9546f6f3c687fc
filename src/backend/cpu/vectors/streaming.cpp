#include "backend/cpu/vectors/streaming.h"

#include <algorithm>

#include "arith/addressing.h"
#include "backend/cpu/buffers.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "support/integer.h"

namespace tl::backend::cpu {
namespace {

using ir::Block;
using ir::Expr;
using ir::Stmt;

/// More would push the tiles in use out of the second-level cache.
constexpr int64_t kMostPrefetchedBytes = 256 << 10;
constexpr int64_t kCacheableBytes = 24 << 20;
constexpr int64_t kShortestStreamedRow = 128;

bool runs_along_rows(const ElementAccess& access, const ir::Parallel& loop) {
  const arith::Analyzer known;
  return !loop.vars.empty() &&
         known.stride(arith::element_offset(access.buffer, access.indices, known), loop.vars.back()) == 1;
}

int64_t work_in(const Block& body) {
  int64_t work = 0;
  ir::walk(body, [&](const Stmt& stmt) {
    ir::for_each_expr(stmt, [&](const Expr& root) {
      ir::walk(root, [&](const Expr& e) { work += e->op == ir::Op::Math ? 16 : e->dtype.is_float(); });
    });
  });
  return work;
}

/// `counter` is what goes up by one before the block runs again.
Block add_prefetches(Block block, const Expr& counter) {
  const std::set<Expr> inner = ir::bound_in(block);
  for (auto at = block.begin(); at != block.end(); ++at) {
    const auto* loading = at->as<ir::Parallel>();
    const auto extents = loading ? ir::as_ints(loading->extents) : std::nullopt;
    if (!extents) continue;
    const auto gain = [&](const Stmt& stmt) {
      const auto* loop = stmt.as<ir::Parallel>();
      return loop && loop->extents == loading->extents ? work_in(loop->body) : -1;
    };
    auto busiest = std::ranges::max_element(at + 1, block.end(), {}, gain);
    if (busiest == block.end() || gain(*busiest) < 0) {
      // The hardware follows one long row by itself, but not many short ones.
      if (extents->size() < 2) continue;
      busiest = at;
    }

    ir::Parallel host = *busiest->as<ir::Parallel>();
    ir::Substitution next = ir::pair_up(loading->vars, host.vars);
    next[counter] = counter + 1;
    const auto is_usable = [&](const Expr& index) {
      return ir::is_pure(index) && !ir::contains(index, [&](const Expr& e) {
               return e->op == ir::Op::Var && inner.contains(e) && !next.contains(e);
             });
    };
    std::set<Expr> addresses;
    Block work = loading->body;
    std::erase_if(work, as_prefetch);
    for (const ElementAccess& access : element_accesses(work)) {
      const bool moves =
          std::ranges::any_of(access.indices, [&](const Expr& index) { return ir::uses(index, counter); });
      if (access.writes || access.buffer->scope != ir::Scope::Global || access.buffer.storage()->address ||
          !moves)
        continue;
      if (product(*extents) * access.buffer->dtype.bytes() > kMostPrefetchedBytes) continue;
      if (!std::ranges::all_of(access.indices, is_usable) || !runs_along_rows(access, *loading)) continue;
      addresses.insert(ir::address(access.buffer, ir::substitute(access.indices, next), ir::Access::Read));
    }
    for (const Expr& address : addresses) host.body.emplace_back(ir::Evaluate{address}, (*at)->span);
    *busiest = {std::move(host), (*busiest)->span};
  }
  return block;
}

}  // namespace

Block prefetch_in_loops(const ir::Kernel& kernel) {
  const Block body = ir::rewrite(kernel.body, [](const Stmt& stmt) -> Block {
    const auto* loop = stmt.as<ir::For>();
    if (!loop) return {stmt};
    return {ir::map_blocks(stmt, [&](const Block& inner) { return add_prefetches(inner, loop->var); })};
  });
  const auto* fastest =
      std::ranges::find_if(kernel.grid, [](const Expr& extent) { return !ir::is_int(extent, 1); });
  return fastest == kernel.grid.end()
             ? body
             : add_prefetches(body, kernel.block_index[fastest - kernel.grid.begin()]);
}

const ir::ExprNode* as_prefetch(const Stmt& stmt) {
  const auto* evaluate = stmt.as<ir::Evaluate>();
  return evaluate && evaluate->value->op == ir::Op::Address ? &*evaluate->value : nullptr;
}

std::set<ir::Buffer> streamed_outputs(const Block& block) {
  std::set<ir::Buffer> streamed;
  std::set<ir::Buffer> cached = ir::effects_of(block).read;
  bool has_atomics = false;
  ir::walk(block, [&](const Stmt& stmt) {
    // Streamed stores are weakly ordered, so no other block may be told of them before this one ends.
    ir::for_each_expr(stmt, [&](const Expr& e) { has_atomics |= e->op == ir::Op::Atomic; });
    const auto* loop = stmt.as<ir::Parallel>();
    if (!loop) return;
    for (const ElementAccess& access : element_accesses(loop->body)) {
      const ir::Buffer& buffer = access.buffer;
      if (!access.writes || buffer->scope != ir::Scope::Global) continue;
      const bool suits =
          buffer == buffer.storage() && !buffer->address && runs_along_rows(access, *loop) &&
          ir::as_int(loop->extents.back()).value_or(kShortestStreamedRow) * buffer->dtype.bytes() >=
              kShortestStreamedRow;
      (suits ? streamed : cached).insert(buffer.storage());
    }
  });
  std::erase_if(streamed, [&](const ir::Buffer& buffer) {
    return has_atomics || cached.contains(buffer) || ir::is_int(is_too_large_to_cache(buffer), 0);
  });
  return streamed;
}

Expr is_too_large_to_cache(const ir::Buffer& buffer) {
  Expr bytes = ir::int_const(buffer->dtype.bytes(), ir::kInt64);
  for (const Expr& extent : buffer->shape) bytes = bytes * extent;
  return ir::ge(bytes, kCacheableBytes);
}

}  // namespace tl::backend::cpu
