#include "layout/tensor_memory.h"

#include <algorithm>

#include "ir/build.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tl::layout {
namespace {

using cute::Layout;
using cute::Tuple;

constexpr int kDatapath = 0, kColumn = 1;
constexpr int64_t kWarps = 4, kWarpSize = 32, kWarpgroup = kWarps * kWarpSize;

int64_t count(const Layout& layout) { return size(layout)->integer; }
Layout along(int axis, int64_t extent, int64_t step) { return {extent, {ir::index(step), {axis}}}; }

/// One axis of the tile's values, over its whole domain.
Layout projection(const Layout& tile, int axis) {
  std::vector<Layout> modes = tile.leaves();
  for (Layout& mode : modes)
    mode.stride = mode.stride.basis == std::vector{axis} ? Tuple(mode.stride.value) : Tuple(0);
  return Layout::of(modes);
}

bool overlaps_itself(const Layout& sorted) {
  const std::vector<Layout> modes = sorted.leaves();
  return std::ranges::adjacent_find(modes, [](const Layout& fast, const Layout& slow) {
           return count(fast) * fast.stride.value->integer > slow.stride.value->integer;
         }) != modes.end();
}

void check(const Layout& tile, int64_t threads, int64_t values_per_cell) {
  if (threads < 1 || threads % kWarpgroup != 0)
    error("layout", {}, "tensor memory is copied by whole warpgroups of ", kWarpgroup, " threads, not by ",
          threads)
        .raise();
  if (values_per_cell < 1)
    error("layout", {}, "a cell of tensor memory cannot hold ", values_per_cell, " values").raise();
  for (const Layout& mode : tile.leaves()) {
    const int64_t stride = ir::as_int(mode.stride.value).value_or(-1);
    const bool has_axis =
        mode.stride.basis == std::vector{kDatapath} || mode.stride.basis == std::vector{kColumn};
    if (!ir::as_int(mode.shape.value) || stride < 0 || (stride != 0 && !has_axis))
      error("layout", {},
            "a tile of tensor memory steps through datapaths (@0) and columns (@1) by constants, unlike ",
            tile)
          .raise();
  }
}

/// Inverts `(thread, value) -> flat index`, and gives the result the tile's modes.
std::optional<Layout> fragment_of(const Layout& holders, const Layout& tile) {
  const Layout inverse = right_inverse(holders);
  if (count(inverse) != count(tile) || count(holders) != count(tile)) return std::nullopt;
  const Layout split = cute::identity(Tuple::of({size(holders[0]), size(holders[1])}));
  std::vector<Layout> modes;
  int64_t below = 1;
  for (const Layout& mode : tile.modes()) {
    auto part = try_composition(inverse, {size(mode), below});
    if (part) part = try_composition(split, *part);
    if (!part) return std::nullopt;
    modes.push_back(coalesce(*part));
    below *= count(mode);
  }
  return Layout::of(modes);
}

}  // namespace

std::span<const Tcgen05Atom> tcgen05_atoms() {
  static const std::vector<Tcgen05Atom> kAtoms{
      {"32dp32b", "32x32b", cute::parse_layout("(32,1):(1@0,0)"), 0},
      {"16dp64b", "16x64b", cute::parse_layout("((2,2,8),1):((8@0,1@1,1@0),0)"), 128},
      {"16dp128b", "16x128b", cute::parse_layout("((4,8),2):((1@1,1@0),8@0)"), 64},
      {"16dp256b", "16x256b", cute::parse_layout("((4,8),(2,2)):((2@1,1@0),(1@1,8@0))"), 32},
  };
  return kAtoms;
}

std::optional<Tcgen05Plan> expand_tcgen05_layout(const Tcgen05Atom& atom, const Layout& tile, int64_t threads,
                                                 int64_t values_per_cell) {
  check(tile, threads, values_per_cell);
  const Tuple footprint = coshape(atom.places) + Tuple::of({0, 0});
  const int64_t height = footprint[kDatapath].value->integer;
  const int64_t width = std::max<int64_t>(footprint[kColumn].value->integer, 1) * values_per_cell;

  // The tile must be a grid of columns and of the first datapaths of each of the four warps.
  const Layout datapaths = projection(tile, kDatapath), columns = projection(tile, kColumn);
  const int64_t per_warp = std::min(count(right_inverse(datapaths)), kWarpSize);
  if (per_warp % height != 0 ||
      sorted(datapaths) != coalesce(Layout::of({{per_warp, 1}, {kWarps, kWarpSize}})) ||
      count(filter(tile)) != count(tile) || overlaps_itself(sorted(columns))) {
    return std::nullopt;
  }
  const Layout run = right_inverse(columns);
  const int64_t warpgroups = threads / kWarpgroup, repetitions = count(run) / width / warpgroups;
  if (repetitions * width * warpgroups != count(run)) return std::nullopt;
  if (atom.most_repetitions != 0 && (repetitions > atom.most_repetitions || !is_power_of_two(repetitions)))
    return std::nullopt;

  // One issue is the atom with its copies, taken back from (datapath, column) to the tile's flat index.
  const Layout cells = composition(
      Layout::of({along(kDatapath, height, 1), along(kColumn, width, values_per_cell)}), atom.places);
  const Layout by_thread = Layout::of(
      {cells[0], along(kDatapath, kWarps, kWarpSize), along(kColumn, warpgroups, repetitions * width)});
  const Layout by_value =
      Layout::of({along(kColumn, values_per_cell, 1), cells[1], along(kColumn, repetitions, width),
                  along(kDatapath, per_warp / height, height)});
  const auto issue =
      try_composition(Layout::of({left_inverse(datapaths), run}), Layout::of({by_thread, by_value}));
  if (!issue) return std::nullopt;

  const Layout starts = complement(*issue, size(tile));
  const auto fragment = fragment_of(Layout::of({(*issue)[0], Layout::of({(*issue)[1], starts})}), tile);
  if (!fragment) return std::nullopt;
  return Tcgen05Plan{*fragment, starts, repetitions, count(starts), count(by_value), per_warp};
}

}  // namespace tl::layout
