#include "backend/cuda/native_operations.h"

#include "analysis/threads.h"
#include "backend/cuda/chip.h"
#include "backend/cuda/mma/tiling.h"
#include "backend/cuda/pairs/packed.h"
#include "backend/cuda/tma/rules.h"
#include "gpu/roles/warp_schedules.h"
#include "ir/instructions/hints.h"
#include "passes/types/narrow_operands.h"

namespace tl::backend::cuda {
namespace {

using ir::Scope;

bool has_sparse_mma(const ir::Gemm& gemm, const target::Target& target) {
  const Mma* mma = find_mma(gemm);
  return mma && target.sm >= mma->first_sm && gemm.k() % (2 * mma->depth()) == 0 &&
         !gemm.sparsity->metadata.buffer->dtype.is_sub_byte();
}

/// Tensor cores take 4-bit operands as whole bytes along K, so both must be stored that way.
bool can_multiply_as_bytes(const ir::Stmt& stmt, const ir::Kernel& kernel) {
  const ir::Gemm& gemm = *stmt.as<ir::Gemm>();
  const auto is_whole_bytes = [](const ir::Region& tile) {
    return tile.buffer->scope == Scope::Shared && tile.buffer->shape.back()->integer % 2 == 0 &&
           tile.extents.back()->integer % 2 == 0 && arith::Analyzer().divisor(tile.origin.back()) % 2 == 0;
  };
  if (gemm.c.buffer->scope == Scope::Local || gemm.c.buffer->dtype.bits > 32) return false;
  if (gemm.transpose_a || !gemm.transpose_b || !is_whole_bytes(gemm.a) || !is_whole_bytes(gemm.b))
    return false;
  const analysis::Divergence divergence(kernel);
  const auto team = analysis::as_range(divergence.reach(stmt).threads);
  return team && team->is_whole_warps(32);
}

bool has_scaled_mma(const ir::Stmt& stmt, const ir::Kernel& kernel, const target::Target& target) {
  const ir::Gemm& gemm = *stmt.as<ir::Gemm>();
  return target.sm / 10 == 12 && gpu::is_memory(gemm.scales->a.buffer) &&
         gpu::is_memory(gemm.scales->b.buffer) && can_multiply_as_bytes(stmt, kernel);
}

/// Later chips have no such instruction. ptxas accepts it there, but widens the operands before each one.
bool has_4_bit_integer_mma(const ir::Stmt& stmt, const ir::Kernel& kernel, const target::Target& target) {
  return target.sm < 90 && !stmt.as<ir::Gemm>()->c.buffer->dtype.is_float() &&
         can_multiply_as_bytes(stmt, kernel);
}

/// TMA adds floats as `red` does. It has no sum of float64, and none of integers narrower than 32 bits.
bool may_add_by_tma(const ir::AtomicUpdate& update) {
  return update.op == ir::AtomicOp::Add && update.order == ir::MemoryOrder::Relaxed && update.source &&
         update.source->buffer->scope == Scope::Shared && update.destination.buffer->scope == Scope::Global &&
         map_type_to_add(update.destination.buffer->dtype);
}

bool may_load_by_tma(const ir::Im2col& load) {
  const ir::DType dtype = load.source.buffer->dtype;
  return load.destination.buffer->scope == Scope::Shared && load.destination.buffer->dtype == dtype &&
         !dtype.is_sub_byte();
}

bool has_statement(const ir::Stmt& stmt, const ir::Kernel& kernel, const target::Target& target,
                   bool has_tma) {
  if (const auto* copy = stmt.as<ir::Copy>())
    return copy->source.buffer->scope == Scope::Global && copy->destination.buffer->scope == Scope::Shared;
  if (const auto* gemm = stmt.as<ir::Gemm>()) {
    if (gemm->sparsity) return has_sparse_mma(*gemm, target);
    return gemm->scales ? has_scaled_mma(stmt, kernel, target) : has_4_bit_integer_mma(stmt, kernel, target);
  }
  if (const auto* update = stmt.as<ir::AtomicUpdate>()) return has_tma && may_add_by_tma(*update);
  if (const auto* load = stmt.as<ir::Im2col>()) return has_tma && may_load_by_tma(*load);
  const ir::ExprNode* call = ir::issued(stmt, ir::kReduceWarp);
  return !call || Chip(target).reduce_warp(static_cast<ir::Combiner>(call->attribute(0)), call->args[0]);
}

}  // namespace

passes::NativeOperations native_operations(const target::Target& target, const Options& options) {
  const bool has_tma = target.has_tma() && options.tma;
  return {[=](const ir::Stmt& stmt, const ir::Kernel& kernel) {
            return has_statement(stmt, kernel, target, has_tma);
          },
          [=](const ir::Expr& e) { return computes_in_pairs(e->dtype.lane(), target); }};
}

std::optional<ir::Function> follow_warp_schedules(const ir::Function& function, const target::Target& target,
                                                  const Options& options) {
  if (target.kind != target::Target::Kind::Cuda || !target.has_tma() || !options.tma ||
      !options.specialise_warps)
    return std::nullopt;
  return gpu::follow_warp_schedules(function,
                                    {32, kWarpGroupThreads / 32, target::cuda_limits(target.sm).registers},
                                    options.derive_roles && target.has_tensor_memory());
}

bool converts_float4(const target::Target& target) {
  return !converted_as(passes::kSpreadFloat4, target).empty();
}

}  // namespace tl::backend::cuda
