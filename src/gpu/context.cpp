#include "gpu/context.h"
#include "analysis/knowledge.h"
#include "gpu/chip.h"
#include "passes/threads/roles.h"
#include "support/integer.h"

namespace tl::gpu {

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

Context make_context(const ir::Function& function, const ir::Kernel& kernel, const Chip& chip,
                     const Options& options, std::vector<Fact>& facts) {
  Context context{chip,
                  options,
                  facts,
                  analysis::known_at_entry(function, kernel),
                  kernel.thread_index[0],
                  ir::var("warp"),
                  passes::has_handshakes(kernel.body)};
  context.known.bind(context.warp, ceil_div(kernel.thread_count(), chip.lanes));
  return context;
}

}  // namespace tl::gpu
