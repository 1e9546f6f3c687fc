#pragma once
#include "backend/common/artifact.h"
#include "passes/runner.h"
#include "target/target.h"

namespace tl::backend::cuda {

/// CUDA C++ for sm_80 and later: one `extern "C" __global__` function for each kernel.
[[nodiscard]] Artifact generate(const ir::Function& function, const target::Target& target,
                                const Options& options, passes::Runner& runner);

}  // namespace tl::backend::cuda
