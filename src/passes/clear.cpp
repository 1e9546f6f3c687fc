#include "passes/clear.h"

#include <algorithm>

#include "analysis/knowledge.h"
#include "analysis/unwritten.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "passes/expand.h"

namespace tl::passes {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Stmt;

Block zeros_in(const Buffer& tile) {
  const ir::Fill fill{ir::Region::whole(tile), ir::number(0, tile->dtype)};
  // A local may be declared inside a parallel loop, where no tile operation can stand.
  if (tile->scope == ir::Scope::Local) return as_serial(as_parallel(fill, {}, tile->span), tile->span);
  return {{fill, tile->span}};
}

Block cleared_before_first_use(Block block, const Buffer& tile) {
  const auto uses = [&](const Block& part) { return ir::effects_of(part).touches(tile); };
  const auto uses_it = [&](const Stmt& stmt) { return uses({stmt}); };
  const auto first = std::ranges::find_if(block, uses_it);
  if (first == block.end()) return block;
  // If one branch alone has it, that may be a role, whose threads must hold it.
  const auto* branch = first->as<ir::If>();
  if (branch && std::none_of(first + 1, block.end(), uses_it) &&
      uses(branch->then) != uses(branch->otherwise) && !uses({{ir::Evaluate{branch->condition}, Span()}})) {
    *first = ir::map_blocks(*first, [&](const Block& arm) { return cleared_before_first_use(arm, tile); });
    return block;
  }
  const Block zeros = zeros_in(tile);
  block.insert(first, zeros.begin(), zeros.end());
  return block;
}

Block cleared(const Block& block, const std::set<Buffer>& tiles) {
  Block result;
  for (const Stmt& stmt : block)
    result.push_back(ir::map_blocks(stmt, [&](const Block& inner) { return cleared(inner, tiles); }));
  for (const Stmt& stmt : block) {
    const auto* alloc = stmt.as<ir::Alloc>();
    if (alloc && tiles.contains(alloc->buffer)) result = cleared_before_first_use(result, alloc->buffer);
  }
  return result;
}

}  // namespace

ir::Function clear_unwritten_tiles(ir::Function function) {
  for (ir::Kernel& kernel : function.kernels) {
    std::set<Buffer> tiles =
        analysis::may_be_read_unwritten(kernel, analysis::known_at_entry(function, kernel));
    std::erase_if(tiles, [&](const Buffer& tile) { return kernel.barriers.contains(tile); });
    if (!tiles.empty()) kernel.body = cleared(kernel.body, tiles);
  }
  return function;
}

}  // namespace tl::passes
