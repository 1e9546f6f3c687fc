#include "gpu/pipeline/fewer_stages.h"

#include "ir/traverse.h"

namespace tl::gpu {
namespace {

int stages_of(const ir::Stmt& stmt) {
  const auto* loop = stmt.as<ir::For>();
  return loop && loop->kind == ir::For::Kind::Pipelined ? loop->factor : 0;
}

}  // namespace

int most_stages(const ir::Kernel& kernel) {
  int most = 0;
  ir::walk(kernel.body, [&](const ir::Stmt& stmt) { most = std::max(most, stages_of(stmt)); });
  for (const auto& [tile, depth] : kernel.pipeline_depths) {
    if (most > 0 && tile->scope == ir::Scope::Shared) most = std::max(most, depth);
  }
  return most;
}

ir::Kernel with_at_most_stages(ir::Kernel kernel, int stages) {
  if (most_stages(kernel) <= stages) return kernel;
  for (auto& [tile, depth] : kernel.pipeline_depths) depth = std::clamp(stages, 1, depth);
  kernel.body = ir::rewrite(kernel.body, [&](const ir::Stmt& stmt) -> ir::Block {
    if (stages_of(stmt) <= stages) return {stmt};
    ir::For loop = *stmt.as<ir::For>();
    loop.factor = stages;
    return {{loop, stmt->span}};
  });
  return kernel;
}

std::vector<Diagnostic> explain_fewer_stages(const ir::Kernel& kernel, int stages, int64_t bytes,
                                             const Chip& chip) {
  std::vector<Diagnostic> warnings;
  stages = std::max(stages, 1);
  ir::walk(kernel.body, [&](const ir::Stmt& stmt) {
    if (stages_of(stmt) <= stages) return;
    warnings.push_back(
        error("fewer-stages", stmt->span, "this pipeline gets ", stages, " of its ", stages_of(stmt),
              " stages: with all of them the kernel needs ", bytes, " bytes of shared memory, but ",
              chip.name, " gives a block at most ", chip.shared_bytes)
            .help(concat("write `num_stages=", stages, "` for this chip, or use smaller tiles")));
  });
  return warnings;
}

}  // namespace tl::gpu
