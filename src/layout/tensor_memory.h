#pragma once
#include <span>

#include "layout/cute.h"

/// Plans for copies between Blackwell's tensor memory and registers.
namespace tl::layout {

/// One shape of `tcgen05.ld` and `tcgen05.st`, as one warp issues it with `.x1`.
struct Tcgen05Atom {
  std::string_view name;       ///< `16dp256b`
  std::string_view ptx_shape;  ///< `16x256b`
  cute::Layout places;         ///< From (lane, register) to (datapath, column).
  /// Of `.xN`. With 0, any number will do, since several instructions in a row continue the pattern.
  int64_t most_repetitions;
};

/// From the narrowest to the widest: `32dp32b`, `16dp64b`, `16dp128b`, `16dp256b`.
[[nodiscard]] std::span<const Tcgen05Atom> tcgen05_atoms();

/// Warp w of each warpgroup starts at datapath 32w, and the warpgroups take equal parts of each
/// contiguous run of columns. A run is one *issue*. A thread's values are numbered, fastest first, by
/// their place in a cell, the atom's register, the repetition, the upper 16 datapaths, and the issue.
struct Tcgen05Plan {
  cute::Layout fragment;  ///< From the tile's indices to (thread, value). `cute::to_map` gives expressions.
  cute::Layout issue_starts;  ///< From an issue to its first element, as the tile's flat index.
  int64_t repetitions;        ///< Of the atom, in each warpgroup and issue.
  int64_t issues;
  int64_t values_per_issue;    ///< In each thread.
  int64_t datapaths_per_warp;  ///< 32, where an atom of 16 is used twice, or 16.
};

/// `tile` maps indices to (datapath, column), with constants. If `values_per_cell` elements share a cell
/// of 32 bits, its columns count elements. Gives nothing if the atom cannot cover the tile one to one.
/// `threads` must be whole warpgroups.
[[nodiscard]] std::optional<Tcgen05Plan> expand_tcgen05_layout(const Tcgen05Atom& atom,
                                                               const cute::Layout& tile, int64_t threads,
                                                               int64_t values_per_cell = 1);

}  // namespace tl::layout
