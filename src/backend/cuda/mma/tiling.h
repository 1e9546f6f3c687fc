#pragma once
#include "backend/cuda/context.h"

namespace tl::backend::cuda {

/// One `mma.sync` instruction of shape 16 x 8 x `depth()`. All of them pass operands in 32-bit words with
/// one arrangement: lane l holds word `l % 4` of row `l / 4` of each 8-row, 16-byte matrix.
struct Mma {
  ir::DType operand;
  ir::DType accumulator;

  int first_sm = 80;
  std::optional<ir::DType> packed;  ///< As `ir::Gemm::packed`, so `depth()` counts bytes. Floats have scales.

  [[nodiscard]] int per_word() const { return 4 / operand.bytes(); }
  [[nodiscard]] int depth() const { return 8 * per_word(); }
};

/// The instruction that accumulates in C's type, else one that accumulates in a wider type; null if none
/// fits.
[[nodiscard]] const Mma* find_mma(const ir::Gemm& gemm);

/// The N of the equal instructions, of at most 256 columns, that cover `columns`.
[[nodiscard]] int64_t widest_instruction(int64_t columns);

using gpu::Factor;
class OperandLoader;

/// How the warps divide a GEMM: each takes a block of whole instructions, and those at the edges may
/// overhang the tile. For `wgmma` the four warps of a group share each block, 16 rows of every 64 each, and
/// nothing overhangs.
class WarpTiling : public gpu::GemmPlan {
 public:
  /// Every way to arrange the team's warps, best first: least overhang, then what the policy asks for.
  [[nodiscard]] static std::vector<WarpTiling> all(const ir::Gemm& gemm, ThreadRange team);

  /// Instructions per warp along M for `A`, and along N for `B`.
  [[nodiscard]] int64_t tiles(Factor operand) const { return operand == Factor::A ? tiles_m_ : tiles_n_; }
  [[nodiscard]] int64_t steps() const;
  /// What one step covers of an operand along K. A sparse instruction takes as much of A, as it is stored, as
  /// a dense one does, and twice as much of B.
  [[nodiscard]] int depth(Factor operand) const {
    return mma->depth() * (is_sparse_ && operand == Factor::B ? 2 : 1);
  }
  /// The 32-bit words that a thread passes to one instruction.
  [[nodiscard]] int words(Factor operand) const { return operand == Factor::A || is_sparse_ ? 4 : 2; }
  /// The elements that a thread passes for one step along K.
  [[nodiscard]] int64_t slots(Factor operand) const;
  /// The first row of A, or column of B, of the warp of a thread that is counted from the team's first.
  [[nodiscard]] ir::Expr origin(Factor operand, const ir::Expr& thread) const;

  /// The same for the group of a warp, and the rows from one of a warp's instructions to the next.
  [[nodiscard]] ir::Expr group_origin(Factor operand, const ir::Expr& warp) const;
  [[nodiscard]] int64_t row_pitch() const { return 16 * group_; }
  [[nodiscard]] int64_t instruction_columns() const { return widest_instruction(8 * tiles_n_); }

  /// M x N, with each instruction's four values in consecutive registers, N fastest.
  [[nodiscard]] Fragment accumulator() const override;
  /// In the shape in which the operand is stored, with the registers `step * slots() + slot`.
  [[nodiscard]] Fragment operand(Factor which) const override;
  [[nodiscard]] ir::Block emit(const ir::Gemm& gemm, const Operand& a, const Operand& b, const ir::Buffer& c,
                               const gpu::Site& site) const override;

  const Mma* mma = nullptr;
  int warps_m = 1;  ///< Or groups.
  int warps_n = 1;

 private:
  // mma/mma_sync.cpp and wgmma/wgmma.cpp
  [[nodiscard]] ir::Block emit_mma_sync(const ir::Gemm& gemm, const OperandLoader& a, const OperandLoader& b,
                                        const ir::Buffer& c, const gpu::Site& site) const;
  [[nodiscard]] ir::Block emit_wgmma(const ir::Gemm& gemm, const OperandLoader& a_loader, const ir::Buffer& c,
                                     const gpu::Site& site) const;

  ThreadRange team_;
  int group_ = 1;  ///< Warps.
  int64_t m_ = 0, n_ = 0, k_ = 0;
  bool transpose_a_ = false, transpose_b_ = false, is_sparse_ = false;
  int64_t tiles_m_ = 0, tiles_n_ = 0;
};

}  // namespace tl::backend::cuda
