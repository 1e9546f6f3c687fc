#pragma once
#include "ir/instructions/calls.h"

/// How a traced kernel holds its `T.WSSchedule`: as statements that do nothing, so that the kernel means what
/// it would without them. Each has a name in `ExprNode::name`, and attributes that are given in angle
/// brackets. `gpu::follow_warp_schedules` reads them, and `passes::expand_missing_operations` drops them.
namespace tl::ir {

/// The statements between these two have that name.
inline constexpr Instruction kBeginNamed{"begin_named"};
inline constexpr Instruction kEndNamed{"end_named"};
/// So have those from here to the end of the next loop.
inline constexpr Instruction kNameLoop{"name_loop"};

/// <warps>: the schedule begins.
inline constexpr Instruction kWarpSchedule{"warp_schedule"};
/// <first warp, the warp after the last, registers or 0>
inline constexpr Instruction kDeclareRole{"declare_role"};
/// <versions>(tiles)
inline constexpr Instruction kDeclarePipeline{"declare_pipeline", {Operand::Values}};
/// <the role's number>: the steps that follow are that role's, in the loop of that name.
inline constexpr Instruction kStepsInScope{"steps_in_scope"};
/// A step that runs the statements of that name.
inline constexpr Instruction kRunStep{"run_step"};
enum class Handover : uint8_t { ProducerAcquire, ProducerCommit, ConsumerWait, ConsumerRelease };
/// <`Handover`, stage>: a step that takes or hands on a version of the pipeline of that name.
inline constexpr Instruction kHandoverStep{"handover_step"};

/// The name of the scope that is the kernel itself.
inline constexpr std::string_view kRootScope = "tl.ws_scope_root";

/// One of the above as a statement.
[[nodiscard]] inline Stmt mark(const Instruction& kind, std::string name, Span span,
                               Attributes attributes = {}, Exprs operands = {}) {
  ExprNode node = *call(kind, std::move(operands), std::move(attributes));
  node.name = std::move(name);
  return {Evaluate{make(std::move(node))}, span};
}

[[nodiscard]] inline bool is_of_warp_schedule(const Stmt& stmt) {
  const ExprNode* call = issued(stmt);
  for (const Instruction* each : {&kBeginNamed, &kEndNamed, &kNameLoop, &kWarpSchedule, &kDeclareRole,
                                  &kDeclarePipeline, &kStepsInScope, &kRunStep, &kHandoverStep}) {
    if (call && call->instruction == each) return true;
  }
  return false;
}

}  // namespace tl::ir
