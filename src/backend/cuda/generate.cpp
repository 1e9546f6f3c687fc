#include "backend/cuda/generate.h"

#include <algorithm>

#include "analysis/knowledge.h"
#include "backend/common/arguments.h"
#include "backend/cuda/printer.h"
#include "backend/cuda/tensor_memory.h"
#include "backend/cuda/whole_tiles.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "passes/guard.h"
#include "passes/roles.h"
#include "passes/simplify.h"
#include "passes/unroll.h"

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

void guard_accesses(Lowering& lowering) {
  const auto guard = [&](ir::Block& body) {
    ir::Kernel part = lowering.kernel;
    part.body = body;
    if (lowering.options.guard_global_accesses) body = passes::guard_global_accesses(part, lowering.known);
    body = passes::simplify(body, lowering.known);
  };
  guard(lowering.kernel.body);
  if (lowering.background.producer) guard(lowering.background.producer->body);
}

/// Fast paths that cost shared memory. They are given up one by one until the kernel fits.
enum Ambition : uint8_t { kPlain, kProducer, kStagedResults };

bool lower(Lowering& lowering, int ambition) {
  ir::walk(lowering.kernel.body, [&](const ir::Stmt& stmt) {
    if (const auto* alloc = stmt.as<ir::Alloc>(); alloc && alloc->buffer->scope == ir::Scope::Shared)
      lowering.declared_tiles.push_back(alloc->buffer->span);
  });
  simplify(lowering);
  lowering.kernel.body = passes::unroll_fragment_slices(lowering.kernel.body);
  check_instructions(lowering);
  lowering.kernel.body = passes::split_variables_by_role(lowering.kernel);
  choose_fast_paths(lowering, ambition >= kStagedResults);
  if (ambition >= kProducer) specialise_warps(lowering);
  reduce_to_core_operations(lowering);
  pipeline_loops(lowering);
  lowering.kernel.body = sink_shared_allocations(lowering.kernel.body);
  choose_storage_layouts(lowering);
  lower_bulk_copies(lowering);
  lower_tensor_products(lowering);
  distribute_over_threads(lowering);
  simplify(lowering);
  if (!pack_shared_memory(lowering, ambition == kPlain)) return false;
  plan_barriers(lowering);
  vectorize_accesses(lowering);
  fence_proxies(lowering);
  balance_roles(lowering);
  if (lowering.options.explanations) explain_accesses(lowering);
  guard_accesses(lowering);
  return true;
}

Lowering lower(const ir::Function& function, const ir::Kernel& kernel, const target::Target& target,
               const Options& options, Definitions& definitions, const std::vector<Fact>& earlier_facts) {
  const Definitions earlier_definitions = definitions;
  for (int ambition = target.has_bulk_copies() ? kStagedResults : kPlain;; --ambition) {
    definitions = earlier_definitions;
    Lowering lowering{target, options, &definitions, with_linear_threads(kernel)};
    lowering.known = analysis::known_at_entry(function, lowering.kernel);
    for (const ir::Expr& symbol : symbols_of(function)) lowering.symbols.insert(symbol);
    lowering.known.bind(lowering.warp, (kernel.thread_count() + 31) / 32);
    if (target.has_bulk_copies() && ambition == kPlain)
      lowering.facts.push_back(
          {Fact::Kind::Pipeline, kernel.span, "", "no producer: its tiles would not fit"});
    try {
      if (lower(lowering, ambition)) return lowering;
    } catch (...) {
      if (std::vector<Fact>* facts = options.explanations) {
        *facts = earlier_facts;
        facts->insert(facts->end(), lowering.facts.begin(), lowering.facts.end());
      }
      throw;
    }
  }
}

}  // namespace

std::string Lowering::define(const std::string& stem, const std::string& text) {
  const auto alike =
      std::ranges::count_if(*definitions, [&](const auto& each) { return each.second.starts_with(stem); });
  return "tl::" + definitions->emplace(text, alike == 0 ? stem : concat(stem, '_', alike)).first->second;
}

Artifact generate(const ir::Function& function, const target::Target& target, const Options& options) {
  Artifact artifact{.headers = embedded::backend_cuda()};
  CudaPrinter printer;
  Definitions definitions;
  for (const ir::Kernel& kernel : function.kernels) {
    const Lowering lowering = lower(function, kernel, target, options, definitions, artifact.facts);
    artifact.entries.push_back(printer.add_kernel(function, kernel, lowering));
    artifact.facts.insert(artifact.facts.end(), lowering.facts.begin(), lowering.facts.end());
    if (ir::is_int(lowering.background.strides_suit, 1)) continue;

    // Each call takes the version that its tensors allow.
    artifact.entries.back().condition = lowering.background.strides_suit;
    Options by_threads = options;
    by_threads.bulk_copies = false;
    artifact.entries.push_back(printer.add_kernel(
        function, kernel, lower(function, kernel, target, by_threads, definitions, artifact.facts)));
  }
  artifact.source = printer.source(target, definitions);
  return artifact;
}

}  // namespace tl::backend::cuda
