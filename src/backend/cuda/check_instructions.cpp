#include "backend/cuda/check_instructions.h"
#include "ir/instructions/gpu.h"
#include "ir/instructions/hints.h"
#include "ir/traverse.h"
#include "support/diagnostic.h"

namespace tl::backend::cuda {
namespace {

/// Where there is no such hardware, these have nothing to wait for or to ask.
bool is_idle(const ir::Stmt& stmt, const target::Target& target) {
  if (ir::issued(stmt, ir::kMmaWait)) return !target.has_wgmma();
  const auto* sync = ir::issued(stmt, ir::kSync);
  return sync && !target.has_tma() &&
         (sync->instruction == &ir::kSetRegisters || sync->instruction == &ir::kProxyFence ||
          sync->instruction == &ir::kLaunchDependents || sync->instruction == &ir::kWaitForPrerequisites);
}

}  // namespace

ir::Block check_instructions(const ir::Kernel& kernel, const Context& context) {
  const target::Target& target = context.target;

  const auto require = [&](bool present, Span span, std::string_view what, std::string_view chips) {
    if (!present)
      error("missing-instruction", span, what, " needs ", chips, ", but the target is sm_", target.sm)
          .raise();
  };
  const auto since_hopper = [&](Span span, std::string_view what) {
    require(target.has_tma(), span, what, "sm_90 or later");
  };
  const auto on_blackwell = [&](Span span, std::string_view what) {
    require(target.has_tensor_memory(), span, what, "sm_100 or sm_103");
  };
  if (kernel.cluster_size() > 1) since_hopper(kernel.span, "a cluster of blocks");
  for (const auto& [array, barriers] : kernel.mbarriers) since_hopper(array->span, "an mbarrier");

  return ir::rewrite(kernel.body, [&](const ir::Stmt& stmt) -> ir::Block {
    if (is_idle(stmt, target)) return {};
    const Span span = stmt->span;
    if (const ir::ExprNode* hint = ir::issued(stmt, ir::kPersistInL2)) {
      context.facts.push_back(
          {Fact::Kind::Instruction, span, "",
           concat("the launch asks for `", hint->args[0]->buffer->name, "` to persist in L2")});
      return {};
    }
    if (const auto* alloc = stmt.as<ir::Alloc>(); alloc && alloc->buffer->scope == ir::Scope::TensorMemory)
      on_blackwell(span, "tensor memory");
    if (const auto* gemm = stmt.as<ir::Gemm>(); gemm && gemm->by_warp_groups)
      require(target.has_wgmma(), span, "`T.wgmma_gemm`", "sm_90");
    if (const auto* copy = stmt.as<ir::Copy>()) {
      if (copy->transfer.mode == ir::Transfer::Mode::Started) since_hopper(span, "TMA");
      if (!copy->transfer.rows.empty()) on_blackwell(span, "a copy of four rows");
    }
    if (const auto* sync = ir::issued(stmt, ir::kSync); sync && sync->instruction != &ir::kBarrierArrive) {
      since_hopper(span, "this operation");
      if (sync->instruction == &ir::kArriveAfterMma || sync->instruction == &ir::kCopyScales ||
          sync->instruction == &ir::kCancelLaunch)
        on_blackwell(span, "this operation");
    }
    if (ir::issued(stmt, ir::kCancelledLaunch)) on_blackwell(span, "this operation");
    return {stmt};
  });
}

}  // namespace tl::backend::cuda
