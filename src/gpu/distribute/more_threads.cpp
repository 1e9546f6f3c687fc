#include "gpu/distribute/more_threads.h"
#include <algorithm>
#include "support/integer.h"

namespace tl::gpu {

namespace {

using ir::Expr;
using ir::Stmt;

/// Whether it means the same on any number of threads.
bool is_for_any_threads(const ir::Block& block, const Expr& thread, bool in_parallel) {
  return std::ranges::all_of(block, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<ir::Parallel>();
    const auto* barrier = stmt.as<ir::Barrier>();
    const auto* gemm = stmt.as<ir::Gemm>();
    // Outside a parallel loop, each thread makes an atomic update of its own.
    bool is_free = !(loop && loop->layout) && !(barrier && barrier->id) && !(gemm && gemm->async) &&
                   !ir::touches(stmt, ir::Scope::Local) && !ir::evaluates(stmt, [&](const Expr& e) {
                     return e == thread || e->op == ir::Op::Warp || e->op == ir::Op::Call ||
                            (e->op == ir::Op::Atomic && !in_parallel);
                   });
    ir::for_each_block(stmt, [&](const ir::Block& inner) {
      is_free &= is_for_any_threads(inner, thread, in_parallel || loop);
    });
    return is_free;
  });
}

/// The most registers, over all threads, that the accumulators of one loop take.
int64_t accumulator_registers(const ir::Block& body) {
  int64_t most = 0;
  ir::walk(body, [&](const Stmt& loop) {
    if (!loop.as<ir::For>()) return;
    std::set<ir::Buffer> counted;
    int64_t bytes = 0;
    for (const Stmt& stmt : loop.as<ir::For>()->body) {
      const auto* gemm = stmt.as<ir::Gemm>();
      if (gemm && gemm->c.buffer->scope == ir::Scope::Fragment &&
          counted.insert(gemm->c.buffer.storage()).second)
        bytes += gemm->m() * gemm->n() * gemm->c.buffer->dtype.bytes();
    }
    most = std::max(most, bytes / 4);
  });
  return most;
}

}  // namespace

ir::Kernel with_enough_threads(ir::Kernel kernel, const Chip& chip, std::vector<Fact>& facts) {
  const int64_t needed = accumulator_registers(kernel.body);
  const int written = kernel.thread_count();
  int threads = written;
  while (needed > int64_t{threads} * chip.thread_registers &&
         2 * threads * chip.thread_registers <= chip.block_registers)
    threads *= 2;
  const auto names_threads = [](const auto& each) { return static_cast<bool>(each.second.map.thread); };
  if (threads == written || written % chip.lanes != 0 || kernel.min_blocks_per_sm > 1 ||
      kernel.role_registers || !kernel.mbarriers.empty() ||
      std::ranges::any_of(kernel.layouts, names_threads) ||
      !is_for_any_threads(kernel.body, kernel.thread_index[0], false))
    return kernel;
  facts.push_back(
      {Fact::Kind::Instruction, kernel.span, "",
       concat("runs on ", threads, " threads: on ", written, ", its accumulators alone would take ",
              ceil_div(needed, written), " registers of each")});
  kernel.threads[0] = threads;
  return kernel;
}

}  // namespace tl::gpu
