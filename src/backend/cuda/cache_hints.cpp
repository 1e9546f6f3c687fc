#include "backend/cuda/cache_hints.h"

#include <algorithm>

#include "backend/cuda/instructions.h"
#include "gpu/vectorize/vector_loop.h"
#include "ir/traverse.h"

namespace tl::backend::cuda {

using Eviction = ir::Transfer::Eviction;

EvictionHints eviction_hints_of(const ir::Block& body) {
  EvictionHints hints;
  ir::walk(body, [&](const ir::Stmt& stmt) {
    const Eviction eviction = stmt.as<ir::Copy>()     ? stmt.as<ir::Copy>()->transfer.eviction
                              : stmt.as<ir::Im2col>() ? stmt.as<ir::Im2col>()->eviction
                                                      : Eviction::Normal;
    if (eviction == Eviction::Normal) return;
    ir::for_each_access(stmt, [&](const ir::Buffer& buffer, ir::Access) {
      if (buffer->scope == ir::Scope::Global) hints.push_back({stmt->span, buffer.storage(), eviction});
    });
  });
  return hints;
}

ir::Block apply_eviction_hints(const ir::Block& body, const EvictionHints& hints) {
  return ir::rewrite(body, [&](const ir::Stmt& stmt) -> ir::Block {
    const ir::ExprNode* async = ir::issued(stmt, ir::kAsyncCopy);
    const ir::ExprNode* copy = async ? async : ir::issued(stmt, ir::kVectorCopy);
    if (!copy) copy = ir::issued(stmt, gpu::kGuardedLoad);
    if (!copy || copy->attribute(0) < 2) return {stmt};
    const auto is_global = [&](int side) { return copy->args[side]->buffer->scope == ir::Scope::Global; };
    const auto hint = std::ranges::find_if(hints, [&](const EvictionHint& each) {
      return each.place == stmt->span && each.tensor == copy->args[is_global(1)]->buffer.storage();
    });
    if (hint == hints.end()) return {stmt};
    const Instruction& hinted = async ? kHintedAsyncCopy : is_global(1) ? kHintedLoad : kHintedStore;
    return {
        ir::issue(hinted, copy->args, stmt->span, {copy->attribute(0), static_cast<int>(hint->eviction)})};
  });
}

}  // namespace tl::backend::cuda
