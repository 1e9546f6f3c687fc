#pragma once
#include "ir/stmt.h"
#include "layout/fragment.h"

/// The algebra on layouts as users write them: `T.Layout` and `T.Fragment`. Whatever needs enumeration
/// needs constant extents, and raises a `layout` diagnostic without them.
namespace tl::layout {

using ir::LayoutMap;

/// Fresh index variables for a shape.
[[nodiscard]] ir::Exprs index_vars(const ir::Exprs& shape);
[[nodiscard]] LayoutMap row_major(const ir::Exprs& shape);

/// Simplifies a new map. A fragment without outputs numbers each thread's elements in row-major order.
[[nodiscard]] LayoutMap completed(LayoutMap map);

[[nodiscard]] ir::Exprs apply(const LayoutMap& map, const ir::Exprs& indices);
/// One past the largest value of each output, and of the thread.
[[nodiscard]] ir::Exprs output_shape(const LayoutMap& map);
[[nodiscard]] int64_t thread_extent(const LayoutMap& map);
/// The outputs as one row-major offset.
[[nodiscard]] ir::Expr linearized(const LayoutMap& map);

[[nodiscard]] bool is_equal(const LayoutMap& a, const LayoutMap& b);
/// No two elements, or replicas, get the same place.
[[nodiscard]] bool is_injective(const LayoutMap& map);
/// From the outputs (then a fragment's thread) to the indices (then a fragment's replica).
[[nodiscard]] LayoutMap inverse(const LayoutMap& map);

/// The same bits in the same places, seen in another shape with elements of another width.
[[nodiscard]] LayoutMap reshaped(const LayoutMap& map, const ir::Exprs& shape, int64_t old_bits = 1,
                                 int64_t new_bits = 1);
/// `factor` copies along an axis; a new first output holds the copy's number.
[[nodiscard]] LayoutMap repeated(const LayoutMap& map, int axis, int64_t factor);
/// New first axes, passed through as new first outputs.
[[nodiscard]] LayoutMap expanded(const LayoutMap& map, const ir::Exprs& leading);

/// A grid of copies of a fragment, in further threads or further registers. The copies are numbered
/// with the last axis fastest if `last_axis_first`, else with the first.
[[nodiscard]] LayoutMap tiled(const LayoutMap& fragment, const Shape& repeats, bool on_threads,
                              bool last_axis_first);
/// `times` replicas of the whole, on further threads.
[[nodiscard]] LayoutMap replicated(const LayoutMap& fragment, int64_t times);
/// Without the replicas that repeat another one's thread.
[[nodiscard]] LayoutMap without_idle_replicas(const LayoutMap& fragment);

/// Who holds what. The map must be injective.
[[nodiscard]] Fragment as_fragment(const LayoutMap& fragment);
/// The same the other way. An element with fewer holders than others has arbitrary further replicas.
[[nodiscard]] LayoutMap as_map(const Fragment& fragment);

/// `Layout([8, 8] -> [64], transform: [_i, _j] -> [_j * 8 + _i])`, or the like for a fragment.
[[nodiscard]] std::string describe(const LayoutMap& map);

}  // namespace tl::layout
