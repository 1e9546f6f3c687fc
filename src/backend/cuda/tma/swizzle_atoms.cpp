#include "backend/cuda/tma/swizzle_atoms.h"

#include <algorithm>

#include "analysis/threads.h"
#include "backend/cuda/mma/tiling.h"
#include "backend/cuda/tma/im2col.h"
#include "backend/cuda/tma/rules.h"
#include "gpu/layout/shared_layouts.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"
#include "layout/map.h"
#include "layout/swizzle.h"

namespace tl::backend::cuda {
namespace {

using ir::Buffer;
using ir::Expr;

constexpr int64_t kWidestSpan = 128;
constexpr int64_t kGroupRows = 8;

AtomFit fit_rows(const ir::Region& region, const arith::Analyzer& known) {
  const Buffer& tile = region.buffer;
  const size_t rank = tile->shape.size();
  if (tile->scope != ir::Scope::Shared) return {0, concat('`', tile->name, "` is not in shared memory")};
  if (tile->viewed) return {0, concat('`', tile->name, "` is a view")};
  if (rank < 2 || tile->shape[rank - 2]->integer % kGroupRows != 0 ||
      known.divisor(region.origin[rank - 2]) % kGroupRows != 0)
    return {0, concat("the rows of `", tile->name, "` are not in whole groups of 8")};
  const int64_t span = std::gcd(tile->shape.back()->integer * tile->dtype.bytes(), kWidestSpan);
  if (span < 16) return {0, concat("a row of `", tile->name, "` is not a multiple of 16 bytes")};
  return {static_cast<int>(span)};
}

/// The span of the swizzle atoms that are just what a layout says; 0 if there are none.
int span_of(const ir::LayoutMap& given, const Buffer& tile) {
  if (fit_rows(ir::Region::whole(tile), {}).span == 0 || given.shape != tile->shape) return 0;
  const auto as_offset = [](ir::LayoutMap map) {
    map = layout::completed(map);
    map.outputs = {layout::linearized(map)};
    return map;
  };
  for (int span = fit_rows(ir::Region::whole(tile), {}).span; span >= 32; span /= 2) {
    if (layout::is_equal(as_offset(given),
                         as_offset(layout::in_swizzle_atoms(tile->shape, tile->dtype.bits, span))))
      return span;
  }
  return 0;
}

/// What the uses of one tile allow.
struct Wishes {
  int span = kWidestSpan;
  bool for_mma = false;
  bool in_order = true;  ///< Every copy could also fill it row-major.
  bool insists = false;
};

}  // namespace

AtomFit fit_boxes(const ir::Region& region, int64_t columns, const arith::Analyzer& known) {
  AtomFit fit = fit_rows(region, known);
  if (fit.span == 0) return fit;
  const int64_t step = std::gcd(known.divisor(region.origin.back()), columns) * region.buffer->dtype.bytes();
  fit.span = static_cast<int>(std::gcd<int64_t>(fit.span, step));
  if (fit.span < 16)
    return {0, concat("this slice of `", region.buffer->name, "` is not aligned to 16 bytes")};
  return fit;
}

AtomFit fit_operand(const ir::Region& region, bool k_major, int64_t outer, const arith::Analyzer& known) {
  if (!k_major) return fit_boxes(region, outer, known);
  // One instruction reads 32 bytes of each row, which may lie anywhere in an atom.
  const AtomFit fit = fit_rows(region, known);
  const bool aligned = known.divisor(region.origin.back()) * region.buffer->dtype.bytes() % 32 == 0;
  return aligned ? fit : fit_boxes(region, 32 / region.buffer->dtype.bytes(), known);
}

bool is_describable(const ir::Region& region, bool k_major, int64_t outer, const Storage& storage,
                    const arith::Analyzer& known) {
  const int span = storage.swizzle_bytes(region.buffer);
  return span > 0 && fit_operand(region, k_major, outer, known).span >= span;
}

Storage choose_swizzle_atoms(const ir::Kernel& kernel, const Context& context) {
  Storage storage;
  if (!context.target.has_tma()) return storage;
  const auto fixed = gpu::fixed_tiles(kernel);
  const auto exposed = gpu::exposed_tiles(kernel);
  const std::set<Buffer> across_rows = gpu::accessed_across_rows(kernel.body);
  const analysis::Divergence divergence(kernel);
  std::map<Buffer, Wishes> wishes;
  const auto want_operand = [&](const ir::Region& region, bool k_major, int64_t outer, bool insists) {
    const AtomFit fit = fit_operand(region, k_major, outer, context.known);
    if (fit.span == 0) return;
    Wishes& wish = wishes[region.buffer];
    wish = {std::min(wish.span, fit.span), true, wish.in_order, wish.insists || insists};
  };
  const auto want_boxes = [&](const ir::Copy& copy) {
    const ir::Region& tile = shared_side(copy);
    const int64_t columns = unbroken_columns(copy, context);
    const AtomFit fit = fit_boxes(tile, columns, context.known);
    const bool in_order =
        why_not_in_order(copy, context.known).empty() && ir::is_int(tile.extents.back(), columns);
    if (fit.span == 0 && copy.transfer.mode != ir::Transfer::Mode::Started) return;
    Wishes& wish = wishes[tile.buffer];
    wish = {std::min(wish.span, fit.span), wish.for_mma, wish.in_order && in_order,
            wish.insists || (!in_order && copy.transfer.mode == ir::Transfer::Mode::Started)};
  };
  const auto visit = [&](const ir::Stmt& stmt) {
    if (const auto* gemm = stmt.as<ir::Gemm>(); gemm && gemm->c.buffer->scope == ir::Scope::TensorMemory) {
      want_operand(gemm->a, !gemm->transpose_a, std::min<int64_t>(gemm->m(), 128), true);
      want_operand(gemm->b, gemm->transpose_b, widest_instruction(gemm->n()) / (gemm->paired ? 2 : 1), true);
    } else if (gemm && gemm->by_warp_groups) {
      const ThreadRange team = analysis::as_range(divergence.reach(stmt).threads).value();
      if (!gemm->transpose_a || gemm->a.buffer->dtype.bits == 16)
        want_operand(gemm->a, !gemm->transpose_a, 64, true);
      want_operand(gemm->b, gemm->transpose_b, WarpTiling::all(*gemm, team).front().instruction_columns(),
                   true);
    } else if (const auto* copy = stmt.as<ir::Copy>(); copy && gpu::uses_copy_engine(*copy)) {
      want_boxes(*copy);
    } else if (const auto* update = stmt.as<ir::AtomicUpdate>()) {
      want_boxes(as_store(*update));
    }
  };
  ir::walk(kernel.body, visit);

  for (const auto& [tile, wish] : wishes) {
    const bool is_annotated = kernel.layouts.contains(tile);
    // A program that sees addresses must get the very swizzle that it asked for.
    if (const int span =
            is_annotated && exposed.contains(tile) ? span_of(kernel.layouts.at(tile).map, tile) : 0;
        span > 0 && span <= wish.span) {
      storage.set_swizzle_atoms(tile, span);
      continue;
    }
    if (fixed.contains(tile.storage()) &&
        !(is_annotated && wish.insists && !exposed.contains(tile.storage()))) {
      if (wish.in_order && !is_annotated) storage.keep_in_order(tile.storage());
      continue;
    }
    const bool gains = (is_annotated || across_rows.contains(tile)) && wish.span >= 32;
    if (wish.span == 0 || (wish.in_order && !wish.for_mma && !gains)) {
      storage.keep_in_order(tile.storage());
      continue;
    }
    storage.set_swizzle_atoms(tile, wish.span);
    context.facts.push_back(
        {Fact::Kind::Layout, tile->span, tile->name,
         concat("swizzle atoms of ", wish.span, " bytes, for ", wish.for_mma ? "the tensor cores" : "TMA"),
         layout::completed(layout::in_swizzle_atoms(tile->shape, tile->dtype.bits, wish.span))});
  }
  return storage;
}

}  // namespace tl::backend::cuda
