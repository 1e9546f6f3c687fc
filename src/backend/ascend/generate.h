#pragma once
#include "backend/common/artifact.h"
#include "ir/instructions/ascend.h"
#include "passes/runner.h"
#include "schedule/modulo.h"

namespace tl::backend::ascend {

/// What the scheduler was asked about one loop, and what it answered.
struct LoopReport {
  struct Task {
    Span span;
    std::string what;
  };
  Span span;
  std::vector<Task> tasks;  ///< In source order.
  std::vector<std::string> buffers;
  schedule::Problem problem;
  schedule::Solution solution;
};

struct Compiled {
  ir::ascend::Program program;
  int64_t ub_bytes = 0;
  std::vector<LoopReport> loops;  ///< Inner ones first.
};

/// Ascend C for the function. Each entry also has the program that its text was printed from.
[[nodiscard]] Artifact generate(const ir::Function& function, const Options& options, passes::Runner& runner);

}  // namespace tl::backend::ascend
