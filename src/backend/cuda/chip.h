#pragma once
#include "backend/cuda/context.h"

namespace tl::backend::cuda {

/// An NVIDIA chip, as the GPU layer sees it.
class Chip final : public gpu::Chip {
 public:
  explicit Chip(const target::Target& target);

  [[nodiscard]] int widest_atomic_add(ir::DType dtype) const override;
  [[nodiscard]] std::optional<ir::DType> accumulator_type(const ir::Gemm& gemm) const override;
  [[nodiscard]] gpu::GemmPlans plan_gemm(const ir::Gemm& gemm, const gpu::Site& site) const override;
  [[nodiscard]] Overlap overlap_of(const ir::Gemm& gemm) const override;
  [[nodiscard]] bool needs_defined_accumulator(const ir::Gemm& gemm) const override;
  [[nodiscard]] bool needs_defined_left_operand(const ir::Gemm& gemm) const override {
    return gemm.by_warp_groups;
  }
  [[nodiscard]] ir::Expr reduce_warp(ir::Combiner combiner, const ir::Expr& value) const override;
  [[nodiscard]] gpu::CopyPlan plan_copy(const ir::Region& region, const gpu::Site& site,
                                        const std::function<bool(const Fragment&)>& suits) const override;
  [[nodiscard]] std::optional<ir::Stmt> emit_loop(const ir::Parallel& loop, const Fragment& layout,
                                                  const InRegisters& in_registers,
                                                  const gpu::Site& site) const override;

 private:
  target::Target target_;
};

}  // namespace tl::backend::cuda
