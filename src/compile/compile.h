#pragma once
#include "backend/common/artifact.h"
#include "plan/plan.h"
#include "target/target.h"

namespace tl::compile {

struct Compiled {
  backend::Artifact artifact;
  plan::Plan plan;
};

/// Turns a traced function into source text for `target`, and the plan for calling it. `outputs` are the
/// positions of the tensor parameters that each call allocates and returns. Reads and writes no file.
[[nodiscard]] Compiled compile(const ir::Function& function, const std::vector<int>& outputs,
                               const target::Target& target, const backend::Options& options);

}  // namespace tl::compile
