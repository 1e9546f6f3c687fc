#include "backend/cuda/whole_tiles.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::backend::cuda {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Scope;
using ir::Stmt;

const ir::Store* whole_tile_store(const Stmt& stmt) {
  const auto* loop = stmt.as<ir::Parallel>();
  if (!loop || loop->body.empty()) return nullptr;
  const auto* store = loop->body.back().as<ir::Store>();
  const auto names_value = [](const Stmt& s) {
    return s.as<ir::Let>() && !s.as<ir::Let>()->value->has_effects;
  };
  if (!store || store->buffer->scope != Scope::Shared || store->buffer->viewed) return nullptr;
  if (!std::all_of(loop->body.begin(), loop->body.end() - 1, names_value)) return nullptr;
  std::set<Expr> used;
  for (size_t axis = 0; axis < store->indices.size(); ++axis) {
    const Expr& extent = store->buffer->shape[axis];
    if (ir::is_int(extent, 1)) continue;
    const auto var = std::ranges::find(loop->vars, store->indices[axis]);
    if (var == loop->vars.end() || loop->extents[var - loop->vars.begin()] != extent ||
        !used.insert(*var).second)
      return nullptr;
  }
  return ir::effects_of(loop->body).read.contains(store->buffer) ? nullptr : store;
}

namespace {

/// The block with `alloc` as deep in it as can be; nothing if the tile must be allocated before it.
std::optional<Block> with_allocation(Block block, const Stmt& alloc) {
  const Buffer& tile = alloc.as<ir::Alloc>()->buffer;
  const auto uses = [&](const Stmt& stmt) { return ir::effects_of({stmt}).touches(tile); };
  const auto first = std::ranges::find_if(block, uses);
  if (first == block.end()) return std::nullopt;
  if (const ir::Store* store = whole_tile_store(*first); store && store->buffer == tile) {
    block.insert(first, alloc);
    return block;
  }
  const auto* branch = first->as<ir::If>();
  const bool has_one_block =
      first->as<ir::For>() || first->as<ir::While>() || (branch && branch->otherwise.empty());
  if (!has_one_block || std::any_of(first + 1, block.end(), uses)) return std::nullopt;
  if (branch && uses({ir::Evaluate{branch->condition}, {}})) return std::nullopt;
  bool sunk = false;
  *first = ir::map_blocks(*first, [&](const Block& inner) {
    const auto deeper = with_allocation(inner, alloc);
    sunk |= deeper.has_value();
    return deeper.value_or(inner);
  });
  return sunk ? std::optional(block) : std::nullopt;
}

}  // namespace

Block sink_shared_allocations(const Block& block) {
  Block rest, kept;
  for (const Stmt& stmt : block) {
    const auto* alloc = stmt.as<ir::Alloc>();
    (alloc && alloc->buffer->scope == Scope::Shared ? kept : rest).push_back(stmt);
  }
  if (!ir::contains(rest, [](const Stmt& stmt) { return stmt.as<ir::For>() || stmt.as<ir::While>(); }))
    return block;
  std::erase_if(kept, [&](const Stmt& alloc) {
    const auto sunk = with_allocation(rest, alloc);
    if (sunk) rest = *sunk;
    return sunk.has_value();
  });
  ir::append(kept, rest);
  return kept;
}

}  // namespace tl::backend::cuda
