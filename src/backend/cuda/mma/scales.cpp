#include "backend/cuda/mma/scales.h"

#include "passes/fallbacks.h"
#include "support/integer.h"

namespace tl::backend::cuda {

ir::Buffer load_scales(const ir::Gemm& gemm, const WarpTiling& tiling, Factor which, const ir::Expr& step,
                       const gpu::Site& site, ir::Block& out) {
  const bool is_a = which == Factor::A;
  const int tiles = tiles_per_scale_word(which);
  ir::Buffer words({.name = is_a ? "a_scales" : "b_scales",
                    .dtype = ir::kUInt32,
                    .scope = ir::Scope::Local,
                    .shape = {ir::index(ceil_div(tiling.tiles(which), tiles))}});
  const ir::Expr i = ir::var("i"), thread = site.context.thread - site.team.first;
  const int64_t rows = is_a ? gemm.m() : gemm.n();
  // For both operands, each lane of four is 8 rows further on. Rows that overhang the tile only feed results
  // that nobody reads, so any row will do for them.
  const ir::Expr row =
      ir::min(tiling.origin(which, thread) + i * 32 + thread % 4 * 8 + thread % 32 / 4, rows - 1);
  const ir::Expr word =
      passes::scale_word(*gemm.scales, is_a ? gemm.scales->a : gemm.scales->b, rows, row, step);
  out.emplace_back(ir::Alloc{words}, site.span);
  out.emplace_back(ir::For{i,
                           words->shape[0],
                           {{ir::Store{words, {i}, ir::reinterpret(word, ir::kUInt32)}, site.span}},
                           ir::For::Kind::Unrolled},
                   site.span);
  return words;
}

}  // namespace tl::backend::cuda
