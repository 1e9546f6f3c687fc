#pragma once
#include "gpu/chip.h"
#include "ir/function.h"
#include "support/diagnostic.h"

/// A kernel that was tuned for a chip with more shared memory often fits a smaller one if its pipelines are
/// shallower. That never changes a result, since a pipelined loop means the same as a serial one.
namespace tl::gpu {

/// The stages of the kernel's deepest pipeline, or 0.
[[nodiscard]] int most_stages(const ir::Kernel& kernel);

[[nodiscard]] ir::Kernel with_at_most_stages(ir::Kernel kernel, int stages);

/// A warning for each loop that asked for more than `stages`, with which the kernel needed `bytes`.
[[nodiscard]] std::vector<Diagnostic> explain_fewer_stages(const ir::Kernel& kernel, int stages,
                                                           int64_t bytes, const Chip& chip);

}  // namespace tl::gpu
