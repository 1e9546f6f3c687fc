#include "gpu/context.h"
#include "analysis/knowledge.h"
#include "gpu/chip.h"
#include "passes/threads/roles.h"
#include "support/integer.h"

namespace tl::gpu {

ir::Kernel with_linear_threads(const ir::Kernel& original) {
  ir::Kernel kernel = original;
  kernel.threads = {original.thread_count(), 1, 1};
  const ir::Expr thread = kernel.thread_index[0] = ir::var("thread");
  kernel.body = ir::substitute(original.body, original.thread_indices_of(thread));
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
