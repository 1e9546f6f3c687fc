#include "gpu/vectorize/plain_loads.h"

#include <algorithm>

#include "ir/traverse.h"

namespace tl::gpu {
namespace {

using ir::Block;
using ir::Stmt;

/// Loads of one thread. Starting and awaiting a group of copies takes as long as storing the first so many.
constexpr int64_t kFewLoads = 4, kMostReadBack = 32;

/// Whether it is a tile operation that only fills a tile from tensors.
bool is_fill(const Stmt& stmt) {
  const auto* operation = stmt.as<ir::Lowered>();
  if (!operation || operation->prefetch || operation->async_copies != ir::AsyncCopies::Any) return false;
  const ir::Effects effects = ir::effects_of(operation->body);
  const auto is_in = [](ir::Scope scope) {
    return [=](const ir::Buffer& buffer) { return buffer->scope == scope; };
  };
  // A load through a pointer could be of the tile, so it would wait for the store before it.
  return !effects.goes_through_pointer(ir::Access::Read) && effects.written.size() == 1 &&
         std::ranges::all_of(effects.written, is_in(ir::Scope::Shared)) &&
         std::ranges::any_of(effects.read, is_in(ir::Scope::Global));
}

int64_t loads_in(const Stmt& fill) {
  int64_t loads = 1;
  ir::walk({fill}, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<ir::For>();
    if (!loop || loop->kind == ir::For::Kind::Vectorized) return;
    const int64_t trips = std::min(ir::as_int(loop->extent).value_or(INT32_MAX), int64_t{INT32_MAX});
    loads = std::min(loads * trips, int64_t{INT32_MAX});
  });
  return loads;
}

bool is_read_back(Block::const_iterator fill, Block::const_iterator end) {
  const ir::Buffer tile = *ir::effects_of({*fill}).written.begin();
  for (auto next = fill + 1; next != end && !ir::contains<ir::Barrier>({*next}); ++next) {
    if (ir::effects_of({*next}).read.contains(tile)) return true;
  }
  return false;
}

}  // namespace

Block choose_plain_loads(const Block& body) {
  Block out;
  for (auto next = body.begin(); next != body.end();) {
    if (!is_fill(*next)) {
      out.push_back(next->as<ir::Lowered>() ? *next : ir::map_blocks(*next, choose_plain_loads));
      ++next;
      continue;
    }
    const auto end = std::find_if_not(next, body.end(), [](const Stmt& stmt) {
      return is_fill(stmt) || stmt.as<ir::Alloc>() || stmt.as<ir::Let>();
    });
    int64_t loads = 0;
    for (auto each = next; each != end; ++each) loads += each->as<ir::Lowered>() ? loads_in(*each) : 0;
    for (; next != end; ++next) {
      const auto* fill = next->as<ir::Lowered>();
      const bool is_plain =
          fill && (loads <= kFewLoads || (loads <= kMostReadBack && is_read_back(next, body.end())));
      out.push_back(is_plain ? Stmt(ir::Lowered{fill->body, false, ir::AsyncCopies::Never}, (*next)->span)
                             : *next);
    }
  }
  return out;
}

}  // namespace tl::gpu
