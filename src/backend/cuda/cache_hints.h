#pragma once
#include "ir/stmt.h"

namespace tl::backend::cuda {

/// The `eviction_policy=` of one copy. A copy that threads do becomes a loop, which has no room for it. But
/// all that passes make of the copy keeps its place in the source, by which the hint finds it again.
struct EvictionHint {
  Span place;
  ir::Buffer tensor;
  ir::Transfer::Eviction eviction;
};
using EvictionHints = std::vector<EvictionHint>;

[[nodiscard]] EvictionHints eviction_hints_of(const ir::Block& body);

/// Gives the vector accesses that came from those copies a policy for the L2 cache.
///
///   cp_async<16>(&tile[i], &A[j])   =>   cp_async_with_policy<16, evict first>(&tile[i], &A[j])
///
/// Needs: barriers and fences in place, since the passes that add them know only the plain instructions.
[[nodiscard]] ir::Block apply_eviction_hints(const ir::Block& body, const EvictionHints& hints);

}  // namespace tl::backend::cuda
