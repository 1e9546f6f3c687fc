#pragma once
#include "backend/common/artifact.h"
#include "plan/plan.h"

namespace tl::compile {

/// Restates, free of IR, everything that a call must do around the generated code.
/// Refuses a function that depends on a size which no call could work out.
/// `declared` is the function before `passes::store_in_bytes`, with the tensors' own types and sizes.
[[nodiscard]] plan::Plan plan_launches(const ir::Function& function, const ir::Function& declared,
                                       const std::vector<int>& outputs, const backend::Artifact& artifact);

}  // namespace tl::compile
