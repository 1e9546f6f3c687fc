#pragma once
#include "ir/function.h"
#include "plan/plan.h"

namespace tl::compile {

/// The pairs of a function's tensors that its code relies on to share no memory. They are numbered in the
/// order of its parameters, as in its plan.
[[nodiscard]] std::vector<plan::Separation> separations_of(const ir::Function& function);

}  // namespace tl::compile
