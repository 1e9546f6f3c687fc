#pragma once
#include "backend/cuda/context.h"

namespace tl::backend::cuda {

/// Makes the branches of roles test the warp's number. The assembler then knows that a warp stays together,
/// and keeps a role's counters, addresses and descriptors in uniform registers, where TMA and MMAs take them.
///
///   if thread < 128: ...   =>   if warp * 32 < 128: ...
///
/// Needs: `add_prologue` after it, which computes that number.
[[nodiscard]] ir::Block branch_by_warp(const ir::Kernel& kernel, const Context& context);

}  // namespace tl::backend::cuda
