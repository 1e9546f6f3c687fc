#pragma once
#include "layout/cute.h"

/// Between CuTe's layouts and those that users write as functions of indices.
namespace tl::layout::cute {

/// XORs the `bits` bits that start at `base + shift` into those that start at `base`.
struct Swizzle {
  int bits = 0, base = 0, shift = 0;

  [[nodiscard]] int64_t operator()(int64_t x) const {
    return x ^ (x >> shift & ((int64_t{1} << bits) - 1) << base);
  }
};

/// `swizzle(offset + layout(x))`
struct Composed {
  Swizzle swizzle;
  int64_t offset;
  Layout layout;
};

/// The same bits, counted in elements of another width.
[[nodiscard]] Composed recast(const Composed& composed, int64_t old_bits, int64_t new_bits);

// Each of these enumerates the map, so its shape must be constant. The result has a mode for each axis.

/// The map's row-major offset, with the narrowest swizzle that explains it: none, or `least_bits` or more.
[[nodiscard]] std::optional<Composed> from_offsets(const ir::LayoutMap& map, int least_bits = 0);
/// The map's outputs as a coordinate, if each digit of an index moves just one of them.
[[nodiscard]] std::optional<Layout> from_coordinates(const ir::LayoutMap& map);

/// With an axis for each mode, and an output for each axis of the layout's values.
[[nodiscard]] ir::LayoutMap to_map(const Layout& layout);

}  // namespace tl::layout::cute
