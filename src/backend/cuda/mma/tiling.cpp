#include "backend/cuda/mma/tiling.h"

#include <algorithm>

#include "backend/cuda/mma/operands.h"
#include "ir/build.h"
#include "support/integer.h"

namespace tl::backend::cuda {
namespace {

using ir::Expr;

constexpr Mma kInstructions[] = {
    {ir::kFloat16, ir::kFloat32},
    {ir::kFloat16, ir::kFloat16},
    {ir::kBFloat16, ir::kFloat32},
    {ir::kFloat32, ir::kFloat32},
    {ir::kInt8, ir::kInt32},
    {ir::kUInt8, ir::kInt32},
    {{ir::DType::Kind::Float8E4M3, 8}, ir::kFloat32, 89},
    {{ir::DType::Kind::Float8E4M3FN, 8}, ir::kFloat32, 89},
    {{ir::DType::Kind::Float8E5M2, 8}, ir::kFloat32, 89},
    {ir::kUInt8, ir::kInt32, 80, {{ir::DType::Kind::Int, 4}}},
    {ir::kUInt8, ir::kInt32, 80, {{ir::DType::Kind::UInt, 4}}},
    {ir::kUInt8, ir::kFloat32, 120, {{ir::DType::Kind::Float4E2M1FN, 4}}},
};

}  // namespace

const Mma* find_mma(const ir::Gemm& gemm) {
  const ir::DType a = gemm.a.buffer->dtype, b = gemm.b.buffer->dtype, c = gemm.c.buffer->dtype;
  const Mma* wider = nullptr;
  for (const Mma& mma : kInstructions) {
    if (mma.operand != a || mma.operand != b || mma.packed != gemm.packed) continue;
    if (mma.accumulator == c) return &mma;
    if (!wider && mma.accumulator.is_float() == c.is_float() && mma.accumulator.bits > c.bits) wider = &mma;
  }
  return wider;
}

int64_t widest_instruction(int64_t columns) {
  int64_t width = std::min<int64_t>(columns, 256) / 8 * 8;
  while (width > 8 && columns % width != 0) width -= 8;
  return width;
}

std::vector<WarpTiling> WarpTiling::all(const ir::Gemm& gemm, ThreadRange team) {
  WarpTiling tiling;
  tiling.mma = find_mma(gemm);
  tiling.team_ = team;
  tiling.m_ = gemm.m();
  tiling.n_ = gemm.n();
  tiling.k_ = gemm.k();
  tiling.transpose_a_ = gemm.transpose_a;
  tiling.transpose_b_ = gemm.transpose_b;
  tiling.is_sparse_ = gemm.sparsity.has_value();

  tiling.group_ = gemm.by_warp_groups ? 4 : 1;

  const int warps = team.count / 32 / tiling.group_;
  std::vector<WarpTiling> ways;
  for (tiling.warps_m = warps; tiling.warps_m >= 1; --tiling.warps_m) {
    if (warps % tiling.warps_m != 0) continue;
    tiling.warps_n = warps / tiling.warps_m;
    tiling.tiles_m_ = ceil_div(tiling.m_, tiling.row_pitch() * tiling.warps_m);
    tiling.tiles_n_ = ceil_div(tiling.n_, 8 * tiling.warps_n);
    const bool is_exact =
        tiling.m_ % (tiling.row_pitch() * tiling.warps_m) == 0 && tiling.n_ % (8 * tiling.warps_n) == 0;
    const int64_t columns = tiling.instruction_columns();
    const bool has_shape = tiling.mma->operand.is_float() || columns <= 32 || columns % 16 == 0;
    if (!gemm.by_warp_groups || (is_exact && has_shape)) ways.push_back(tiling);
  }
  std::ranges::stable_sort(ways, {}, [&](const WarpTiling& way) {
    using Policy = ir::Gemm::Policy;
    const int64_t operand_rows = gemm.by_warp_groups ? way.warps_n : 16 * way.tiles_m_ + 8 * way.tiles_n_;
    return std::pair(way.tiles_m_ * way.tiles_n_, gemm.policy == Policy::FullRow   ? way.warps_n
                                                  : gemm.policy == Policy::FullCol ? way.warps_m
                                                                                   : operand_rows);
  });
  return ways;
}

int64_t WarpTiling::steps() const { return ceil_div(k_, depth(Factor::B)); }

int64_t WarpTiling::slots(Factor operand) const { return tiles(operand) * words(operand) * mma->per_word(); }

Expr WarpTiling::origin(Factor operand, const Expr& thread) const {
  const Expr warp = thread / 32;
  return operand == Factor::A && group_ > 1 ? group_origin(operand, warp) + warp % group_ * 16
                                            : group_origin(operand, warp);
}

Expr WarpTiling::group_origin(Factor operand, const Expr& warp) const {
  const Expr group = warp / group_;
  return operand == Factor::A ? group % warps_m * (row_pitch() * tiles_m_) : group / warps_m * (8 * tiles_n_);
}

Fragment WarpTiling::accumulator() const {
  const Expr& thread = Fragment::thread();
  const Expr& reg = Fragment::reg();
  const Expr row =
      origin(Factor::A, thread) + reg / (4 * tiles_n_) * row_pitch() + reg / 2 % 2 * 8 + thread % 32 / 4;
  const Expr column = origin(Factor::B, thread) + reg / 4 % tiles_n_ * 8 + thread % 4 * 2 + reg % 2;
  return {{m_, n_}, team_, tiles_m_ * tiles_n_ * 4, {row, column}};
}

Fragment WarpTiling::operand(Factor which) const {
  const Expr& thread = Fragment::thread();
  const Expr& reg = Fragment::reg();
  const bool is_a = which == Factor::A;
  const int per_word = mma->per_word();
  const Expr word = reg % slots(which) / per_word;
  const Expr outer = origin(which, thread) +
                     (is_a ? word / 4 * row_pitch() + word % 2 * 8 : word / words(which) * 8) +
                     thread % 32 / 4;
  const Expr matrix = is_a ? word / 2 % 2 : word % words(which);
  const Expr inner =
      reg / slots(which) * depth(which) + (matrix * 4 + thread % 4) * per_word + reg % per_word;
  const int64_t extent = is_a ? m_ : n_, k = is_a && is_sparse_ ? k_ / 2 : k_;
  const int64_t registers = steps() * slots(which);
  if (is_a ? transpose_a_ : !transpose_b_) return {{k, extent}, team_, registers, {inner, outer}};
  return {{extent, k}, team_, registers, {outer, inner}};
}

ir::Block WarpTiling::emit(const ir::Gemm& gemm, const Operand& a, const Operand& b, const ir::Buffer& c,
                           const gpu::Site& site) const {
  const OperandLoader a_loader(*this, Factor::A, !gemm.transpose_a, a, site);
  if (group_ > 1) return emit_wgmma(gemm, a_loader, c, site);
  return emit_mma_sync(gemm, a_loader, {*this, Factor::B, gemm.transpose_b, b, site}, c, site);
}

}  // namespace tl::backend::cuda
