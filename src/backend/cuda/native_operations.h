#pragma once
#include "backend/common/artifact.h"
#include "passes/fallbacks.h"
#include "target/target.h"

namespace tl::backend::cuda {

/// What `generate` takes as it was traced. Whether TMA can do an atomic update or an im2col load is known
/// only later, so the back end itself expands those for which it cannot.
[[nodiscard]] passes::NativeOperations native_operations(const target::Target& target,
                                                         const Options& options);

/// `gpu::follow_warp_schedules`, for a target that has what roles need. It gives nothing for any other.
[[nodiscard]] std::optional<ir::Function> follow_warp_schedules(const ir::Function& function,
                                                                const target::Target& target,
                                                                const Options& options);

/// Whether the chip has instructions that convert to and from 4-bit floats.
[[nodiscard]] bool converts_float4(const target::Target& target);

}  // namespace tl::backend::cuda
