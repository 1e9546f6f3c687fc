#include "backend/ascend/generate.h"

#include "analysis/knowledge.h"
#include "backend/ascend/tasks.h"
#include "backend/common/arguments.h"
#include "backend/common/names.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::backend::ascend {
namespace {

Compiled lower(const ir::Function& function, const ir::Kernel& kernel, const Options& options,
               std::vector<Fact>& facts) {
  Context context{.kernel = kernel,
                  .options = options,
                  .facts = facts,
                  .known = analysis::known_at_entry(function, kernel),
                  .sid = kernel.thread_index[0],
                  .other_sid = ir::var("other_sid"),
                  .some_iterations = ir::var("distance")};
  context.known.bind(context.some_iterations, arith::Interval{1, 1 << 20});
  for (const ir::Stmt& stmt : kernel.body) {
    if (const auto* fact = stmt.as<ir::Assume>()) context.known.assume(fact->condition);
  }

  cut_into_tasks(prepare(context), context);
  place_on_cores(context);
  if (context.vector_cores == 2 && !context.has_cube) {
    error("ascend-launch", kernel.span,
          "only a block with a cube core has two vector cores, and this kernel has no work for one")
        .help("use `T.MixedKernel`, or give each vector core a block of its own")
        .raise();
  }
  measure_tiles(context);
  if (options.auto_schedule) {
    schedule_tasks(context);
    pack_memory(context);
    insert_handshakes(context);
  } else {
    keep_source_order(context);
    pack_memory(context);
  }
  assemble(context);
  return std::move(context.compiled);
}

}  // namespace

Artifact generate(const ir::Function& function, const Options& options) {
  Artifact artifact{.source = "#include \"tl_ascend.h\"\n", .headers = embedded::backend_ascend()};
  std::vector<Fact>& facts = options.explanations ? *options.explanations : artifact.facts;
  Names symbols;
  std::set<std::string> preludes;
  for (const ir::Kernel& kernel : function.kernels) {
    Entry& entry = artifact.entries.emplace_back();
    entry.symbol = symbols.fresh(kernel.name.empty() ? function.name + "_kernel" : kernel.name);
    entry.ascend = std::make_shared<const Compiled>(lower(function, kernel, options, facts));
    entry.arguments = arguments_of(function, kernel);
    if (!kernel.prelude.empty() && preludes.insert(kernel.prelude).second)
      artifact.source += '\n' + kernel.prelude + '\n';
    artifact.source += '\n' + print_kernel(kernel, entry);
  }
  if (options.explanations) artifact.facts = facts;
  return artifact;
}

}  // namespace tl::backend::ascend
