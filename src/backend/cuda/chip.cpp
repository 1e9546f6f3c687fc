#include "backend/cuda/chip.h"
#include "backend/cuda/mma/matrix_copies.h"
#include "backend/cuda/mma/tiling.h"
#include "backend/cuda/pairs/packed.h"
#include "backend/cuda/tcgen05/tensor_memory.h"
#include "backend/cuda/tma/swizzle_atoms.h"
#include "ir/build.h"

namespace tl::backend::cuda {
namespace {

bool wgmma_can_read_b(const ir::Gemm& gemm, const WarpTiling& way, const gpu::Site& site) {
  const arith::Analyzer& known = site.context.known;
  if (gemm.sparsity) {
    // A sparse instruction reads 64 bytes along K, which must lie in one swizzle atom if K is contiguous.
    // Nothing has confirmed how it finds its way through a B that has no swizzle.
    if (site.storage.swizzle_bytes(gemm.b.buffer) < (gemm.transpose_b ? 64 : 32)) return false;
    if (gemm.transpose_b && known.divisor(gemm.b.origin.back()) % way.depth(Factor::B) != 0) return false;
  }
  return is_describable(gemm.b, gemm.transpose_b, way.instruction_columns(), site.storage, known);
}

}  // namespace

Chip::Chip(const target::Target& target) : target_(target) {
  const target::CudaLimits limits = target::cuda_limits(target.sm);
  name = target::name_of(target);
  async_copy = "cp.async";
  lanes = banks = sector_bytes = 32;
  shared_bytes = limits.shared_bytes;
  named_barriers = limits.named_barriers;
  thread_registers = 255;
  block_registers = limits.registers;
  widest_global_access = target.sm >= 100 ? 32 : 16;
  adds_float32_in_pairs = computes_in_pairs(ir::kFloat32, target);
}

int Chip::widest_atomic_add(ir::DType dtype) const {
  if (target_.sm < 90) return dtype == ir::kFloat16 ? 4 : 0;
  return dtype == ir::kFloat16 || dtype == ir::kBFloat16 || dtype == ir::kFloat32 ? 16 : 0;
}

std::optional<ir::DType> Chip::accumulator_type(const ir::Gemm& gemm) const {
  const Mma* mma = find_mma(gemm);
  return mma && target_.sm >= mma->first_sm ? std::optional(mma->accumulator) : std::nullopt;
}

gpu::GemmPlans Chip::plan_gemm(const ir::Gemm& gemm, const gpu::Site& site) const {
  gpu::GemmPlans plans;
  for (const WarpTiling& way : WarpTiling::all(gemm, site.team)) {
    if (!gemm.by_warp_groups || wgmma_can_read_b(gemm, way, site))
      plans.push_back(std::make_unique<WarpTiling>(way));
  }
  if (plans.empty() && gemm.sparsity) {
    // A sparse GEMM is never asynchronous, so nothing counts on its being a `wgmma`.
    ir::Gemm by_warps = gemm;
    by_warps.by_warp_groups = false;
    return plan_gemm(by_warps, site);
  }
  if (plans.empty()) {
    error("wgmma", site.span, "`wgmma` needs `", gemm.b.buffer->name,
          "` in swizzle atoms, which the copies that fill it do not allow")
        .help("copy whole groups of 8 rows, or set `TL_DISABLE_WGMMA`")
        .raise();
  }
  return plans;
}

Chip::Overlap Chip::overlap_of(const ir::Gemm& gemm) const {
  if (is_in_tensor_memory(gemm.c)) return Overlap::ByOneWarp;
  // Such an operand goes through registers, so its `wgmma` is awaited at once. A second wait, for all but the
  // last, would have ptxas serialise them.
  if (gemm.transpose_a && gemm.a.buffer->dtype.bits != 16) return Overlap::None;
  return gemm.by_warp_groups && gemm.c.buffer->scope == ir::Scope::Fragment ? Overlap::UntilAwaited
                                                                            : Overlap::None;
}

/// Where a `wgmma` may take registers that were never written, as with `clear_accum=k == 0`, NVRTC 12.8
/// serialises it.
bool Chip::needs_defined_accumulator(const ir::Gemm& gemm) const {
  return gemm.by_warp_groups && !ir::is_constant(gemm.clear);
}

ir::Expr Chip::reduce_warp(ir::Combiner combiner, const ir::Expr& value) const {
  // In the order of `ir::Combiner`.
  constexpr std::string_view kOperations[] = {"add", "max", "min", "max", "min", "and", "or", "xor"};
  const ir::DType dtype = value->dtype, word{dtype.kind, 32};
  if (!dtype.is_integer() || dtype.bits > word.bits) return {};
  const std::string function = concat("tl::redux_", kOperations[static_cast<int>(combiner)]);
  return ir::cast(ir::call_helper(function, {ir::cast(value, word)}, word), dtype);
}

gpu::CopyPlan Chip::plan_copy(const ir::Region& region, const gpu::Site& site,
                              const std::function<bool(const Fragment&)>& suits) const {
  return plan_tensor_copy(region, site, suits);
}

std::optional<ir::Stmt> Chip::emit_loop(const ir::Parallel& loop, const Fragment& layout,
                                        const InRegisters& in_registers, const gpu::Site& site) const {
  // `ldmatrix` ties registers together in fours, which can cost spills that a single load does not repay.
  if (auto loads = site.repeats ? load_matrices(loop, layout, in_registers, site) : std::nullopt)
    return loads;
  return target_.has_tma() ? store_matrices(loop, layout, in_registers, site) : std::nullopt;
}

}  // namespace tl::backend::cuda
