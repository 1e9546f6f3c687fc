#include "backend/cuda/mma/metadata.h"
#include "backend/cuda/mma/operands.h"
#include "backend/cuda/mma/scales.h"
#include "gpu/distribute/distribute.h"

namespace tl::backend::cuda {
namespace {

using ir::Access;
using ir::Block;
using ir::Buffer;
using ir::Expr;

/// The K in an instruction's name.
int elements_deep(const WarpTiling& tiling) { return tiling.depth(Factor::B) * (tiling.mma->packed ? 2 : 1); }

Block multiply_step(const ir::Gemm& gemm, const WarpTiling& tiling, const OperandLoader& a,
                    const OperandLoader& b, const Buffer& c, const Expr& step, bool whole,
                    const gpu::Site& site) {
  const Span span = site.span;
  Block out;
  const Buffer a_words = a.load(step, whole, out);
  const Buffer b_words = b.load(step, whole, out);
  const int64_t per_word = tiling.mma->per_word();
  const int64_t columns = tiling.tiles(Factor::B);
  const int operand = mma_type(gemm.packed.value_or(tiling.mma->operand), true);
  const Expr i = ir::var("i"), j = ir::var("j");
  const int64_t b_count = tiling.words(Factor::B) * per_word;
  ir::Exprs operands{ir::address(c, {(i * columns + j) * 4}, Access::ReadWrite, 4),
                     ir::address(a_words, {i * (4 * per_word)}, Access::Read, 4 * per_word),
                     ir::address(b_words, {j * b_count}, Access::Read, b_count)};
  if (gemm.scales) {
    // Which lanes have the scales is an attribute, so these instructions cannot stand in a loop.
    const Buffer a_scales = load_scales(gemm, tiling, Factor::A, step, site, out);
    const Buffer b_scales = load_scales(gemm, tiling, Factor::B, step, site, out);
    constexpr int kOfA = tiles_per_scale_word(Factor::A), kOfB = tiles_per_scale_word(Factor::B);
    for (int row = 0; row < tiling.tiles(Factor::A); ++row) {
      for (int column = 0; column < columns; ++column) {
        ir::Exprs own = ir::substitute(operands, {{i, ir::index(row)}, {j, ir::index(column)}});
        own.push_back(ir::load(a_scales, {ir::index(row / kOfA)}));
        own.push_back(ir::load(b_scales, {ir::index(column / kOfB)}));
        out.push_back(ir::issue(kScaledMma, own, span, {row % kOfA, column % kOfB}));
      }
    }
    return out;
  }
  if (gemm.sparsity) operands.push_back(ir::load(load_metadata(gemm, tiling, step, site, out), {i}));
  const Expr call = ir::call(
      gemm.sparsity ? kSparseMma : kMmaSync, operands,
      {16, elements_deep(tiling), operand, operand, mma_type(tiling.mma->accumulator, false), false});
  const ir::For row{j, ir::index(columns), {{ir::Evaluate{call}, span}}, ir::For::Kind::Unrolled};
  out.emplace_back(ir::For{i, ir::index(tiling.tiles(Factor::A)), {{row, span}}, ir::For::Kind::Unrolled},
                   span);
  return out;
}

}  // namespace

Block WarpTiling::emit_mma_sync(const ir::Gemm& gemm, const OperandLoader& a, const OperandLoader& b,
                                const Buffer& c, const gpu::Site& site) const {
  const ir::Stmt clear = gpu::each_register(c->shape[0]->integer, site.span, [&](const Expr& reg) {
    return Block{{ir::Store{c, {reg}, ir::number(0, c->dtype)}, site.span}};
  });
  Block body{{ir::If{gemm.clear, {clear}}, site.span}};
  const int64_t whole_steps = gemm.k() / depth(Factor::B);
  const Expr step = ir::var("step");
  if (whole_steps > 0) {
    body.emplace_back(ir::For{step, ir::index(whole_steps),
                              multiply_step(gemm, *this, a, b, c, step, true, site), ir::For::Kind::Unrolled},
                      site.span);
  }
  if (whole_steps < steps())
    ir::append(body, multiply_step(gemm, *this, a, b, c, ir::index(whole_steps), false, site));
  site.context.facts.push_back(
      {Fact::Kind::Instruction, site.span, gemm.c.buffer->name,
       concat(is_sparse_ ? "mma.sp" : "mma.sync", ".m16n8k", elements_deep(*this),
              gemm.scales ? ".block_scale" : "", " on ", warps_m, " x ", warps_n, " warps")});
  return body;
}

}  // namespace tl::backend::cuda
