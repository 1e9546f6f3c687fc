#include "backend/cuda/generate.h"

#include "analysis/knowledge.h"
#include "backend/cuda/printer.h"
#include "backend/cuda/whole_tiles.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "passes/guard.h"
#include "passes/simplify.h"

namespace tl::backend::cuda {
namespace {

ir::Kernel with_linear_threads(const ir::Kernel& original) {
  ir::Kernel kernel = original;
  const auto& [x, y, z] = original.threads;
  kernel.threads = {original.thread_count(), 1, 1};
  const ir::Expr thread = kernel.thread_index[0] = ir::var("thread");
  const auto& index = original.thread_index;
  kernel.body = ir::substitute(original.body, ir::pair_up({index[2], index[1], index[0]},
                                                          ir::unflatten(thread, ir::indices({z, y, x}))));
  return kernel;
}

void simplify(Lowering& lowering) {
  lowering.kernel.body = passes::simplify(lowering.kernel.body, lowering.known);
}

void lower(Lowering& lowering) {
  simplify(lowering);
  reduce_to_core_operations(lowering);
  pipeline_loops(lowering);
  lowering.kernel.body = sink_shared_allocations(lowering.kernel.body);
  choose_storage_layouts(lowering);
  distribute_over_threads(lowering);
  simplify(lowering);
  pack_shared_memory(lowering);
  plan_barriers(lowering);
  vectorize_accesses(lowering);
  if (lowering.options.explanations) explain_accesses(lowering);
  if (lowering.options.guard_global_accesses) {
    lowering.kernel.body = passes::guard_global_accesses(lowering.kernel, lowering.known);
  }
  simplify(lowering);
}

}  // namespace

Artifact generate(const ir::Function& function, const target::Target& target, const Options& options) {
  Artifact artifact{.headers = embedded::backend_cuda()};
  CudaPrinter printer;
  for (const ir::Kernel& kernel : function.kernels) {
    Lowering lowering{target, options, with_linear_threads(kernel)};
    lowering.known = analysis::known_at_entry(function, lowering.kernel);
    try {
      lower(lowering);
    } catch (...) {
      artifact.facts.insert(artifact.facts.end(), lowering.facts.begin(), lowering.facts.end());
      if (options.explanations) *options.explanations = artifact.facts;
      throw;
    }
    artifact.entries.push_back(printer.add_kernel(function, kernel, lowering));
    artifact.facts.insert(artifact.facts.end(), lowering.facts.begin(), lowering.facts.end());
  }
  artifact.source = printer.source();
  return artifact;
}

}  // namespace tl::backend::cuda
