#include "backend/cuda/mma/descriptor.h"
#include "backend/cuda/mma/metadata.h"
#include "backend/cuda/mma/operands.h"
#include "backend/cuda/tma/swizzle_atoms.h"
#include "gpu/distribute/distribute.h"

namespace tl::backend::cuda {

using gpu::pin;
using ir::Block;
using ir::Buffer;
using ir::Expr;

Block WarpTiling::emit_wgmma(const ir::Gemm& gemm, const OperandLoader& a_loader, const Buffer& c,
                             const gpu::Site& site) const {
  const Span span = site.span;
  Block out;
  // A that no descriptor can describe goes through registers, in one array for each step along K.
  std::vector<Buffer> a_words;
  const bool from_registers =
      (gemm.transpose_a && gemm.a.buffer->dtype.bits != 16) ||
      !is_describable(gemm.a, !gemm.transpose_a, row_pitch(), site.storage, site.context.known);
  for (int64_t step = 0; from_registers && step < steps(); ++step)
    a_words.push_back(a_loader.load(ir::index(step), true, out));
  std::vector<Buffer> metadata;
  // An instruction that is not of bytes reads the metadata of two lanes in each four, which its selector
  // names. The other two can then load that of the next step.
  const int selectors = mma->operand.bits > 8 && steps() % 2 == 0 ? 2 : 1;
  for (int64_t step = 0; is_sparse_ && step < steps(); step += selectors)
    metadata.push_back(load_metadata(gemm, *this, site.context.thread / 2 % selectors + step, site, out));

  const Expr warp = site.context.warp - team_.first / 32;
  const auto origin = [&](Factor which) {
    return team_.count == 128 ? ir::index(0) : group_origin(which, warp);
  };
  std::optional<MatrixDescriptor> a;
  if (a_words.empty()) a.emplace(gemm.a, !gemm.transpose_a, origin(Factor::A), site, out);
  const MatrixDescriptor b(gemm.b, gemm.transpose_b, origin(Factor::B), site, out);

  ir::Attributes form{static_cast<int>(instruction_columns()),
                      depth(Factor::B),
                      mma_type(mma->operand, true),
                      mma_type(mma->accumulator, false),
                      !a,
                      a ? a->high_word() : 0,
                      b.high_word(),
                      gemm.transpose_a,
                      !gemm.transpose_b};
  if (is_sparse_) form.push_back(0);

  for (const Buffer& words : a_words) out.push_back(pin(words, span));
  for (const Buffer& words : metadata) out.push_back(pin(words, span));
  out.push_back(pin(c, span));
  out.push_back(ir::issue(ir::kMmaFence, {}, span));
  const int64_t width = instruction_columns(), columns = 8 * tiles(Factor::B);
  const int64_t a_count = 4 * mma->per_word();
  for (int64_t step = 0; step < steps(); ++step) {
    if (is_sparse_) form.back() = static_cast<int>(step % selectors);
    const Expr a_depth = ir::index(step * depth(Factor::A)), b_depth = ir::index(step * depth(Factor::B));
    const Expr accumulate = step == 0 ? ir::cast(ir::negation(gemm.clear), ir::kInt32) : ir::index(1);
    for (int64_t row = 0; row < tiles(Factor::A); ++row) {
      const Expr left = a ? a->at(ir::index(row * row_pitch()), a_depth)
                          : ir::address(a_words[step], {ir::index(row * a_count)}, ir::Access::Read, a_count);
      for (int64_t column = 0; column < columns; column += width) {
        const Expr sums =
            ir::address(c, {ir::index((row * columns + column) / 2)}, ir::Access::ReadWrite, width / 2);
        ir::Exprs operands{sums, left, b.at(ir::index(column), b_depth), accumulate};
        if (is_sparse_) operands.push_back(ir::load(metadata[step / selectors], {ir::index(row)}));
        out.push_back(ir::issue(is_sparse_ ? kSparseWgmma : kWgmma, operands, span, form));
      }
    }
  }
  out.push_back(ir::issue(ir::kMmaCommit, {}, span));
  // Registers that are loaded here would be loaded again, in a loop, while the MMAs still read them.
  if (!gemm.async || (from_registers && gemm.a.buffer->scope != ir::Scope::Fragment)) {
    out.push_back(ir::issue(ir::kMmaWait, {}, span, {0}));
    out.push_back(pin(c, span));
  }
  site.context.facts.push_back(
      {Fact::Kind::Instruction, span, gemm.c.buffer->name,
       concat(is_sparse_ ? "wgmma.sp" : "wgmma", ".m64n", width, 'k', depth(Factor::B), " on ", warps_m,
              " x ", warps_n, " warp groups, with A from ", a ? "shared memory" : "registers")});
  return out;
}

}  // namespace tl::backend::cuda
