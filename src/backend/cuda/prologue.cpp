#include "backend/cuda/prologue.h"
#include <algorithm>
#include "gpu/sync/barriers.h"
#include "gpu/sync/mbarriers.h"
#include "support/integer.h"

namespace tl::backend::cuda {
namespace {

using ir::Block;
using ir::Expr;
using ir::Stmt;

int64_t fragment_registers(const ir::Kernel& kernel) {
  int64_t registers = 0;
  ir::walk(kernel.body, [&](const Stmt& stmt) {
    const auto* alloc = stmt.as<ir::Alloc>();
    if (alloc && alloc->buffer->scope == ir::Scope::Fragment)
      registers += ceil_div(product(ir::static_shape(alloc->buffer)) * alloc->buffer->dtype.bytes(), 4);
  });
  return registers;
}

/// With one warp group to a block, only a second block can use the tensor cores while it does other work.
bool wants_second_block(const ir::Kernel& kernel, int64_t shared_bytes, const target::CudaLimits& limits) {
  // Two blocks leave each thread 128 registers, or each consumer 232 if the producer gives its own up.
  const int roomy_registers = kernel.role_registers && kernel.role_registers->first == 0 ? 72 : 176;

  return kernel.thread_count() == kWarpGroupThreads && fragment_registers(kernel) <= roomy_registers &&
         2 * shared_bytes + limits.reserved_bytes <= limits.shared_bytes;
}

/// The producer's branch. `setmaxnreg` gives the registers that its warp group does not need to the others.
Block branch_off(const ir::Producer& producer, const ir::Kernel& kernel, const Context& context) {
  const Span span = kernel.span;
  const int consumers = kernel.thread_count(), threads = consumers + producer.threads,
            first_warp = consumers / 32;
  const int at_launch = target::cuda_limits(context.target.sm).registers /
                        (std::max(1, kernel.min_blocks_per_sm) * threads) / 8 * 8;
  const bool reads_memory =
      std::ranges::any_of(ir::effects_of(producer.body).read,
                          [](const ir::Buffer& read) { return read->scope == ir::Scope::Global; });
  const auto [own, most] = kernel.role_registers.value_or(std::pair(reads_memory ? 40 : 24, 240));
  const int left = std::min(most, (at_launch * threads - own * producer.threads) / consumers / 8 * 8);
  // A kernel that moves registers is launched with all that it may have, which keeps other blocks off the SM.
  const bool needs_few = !kernel.role_registers && 3 * fragment_registers(kernel) <= at_launch;
  const bool moves_registers = left > at_launch && own > 0 && !needs_few;

  Block branch;
  if (moves_registers) branch.push_back(ir::issue(ir::kSetRegisters, {}, span, {own, false}));
  const Expr leads = context.options.elect_leaders
                         ? ir::both(ir::eq(context.warp, first_warp), ir::call(kElect, {}))
                         : ir::eq(context.thread, consumers);
  branch.emplace_back(ir::If{leads, producer.body}, span);
  branch.emplace_back(ir::Jump{ir::Jump::Kind::Return}, span);
  Block out{
      {ir::If{ir::ge(context.warp, first_warp), branch}, span},
      {ir::Assume{ir::both(ir::lt(context.thread, consumers), ir::lt(context.warp, first_warp))}, span}};
  if (moves_registers) out.push_back(ir::issue(ir::kSetRegisters, {}, span, {left, true}));
  return out;
}

/// Gives each barrier and wait the form that this kernel needs.
struct Synchroniser {
  bool has_tensor_memory;
  bool in_cluster;
  int consumers = 0;  ///< If not 0, a plain barrier is for these threads alone.

  Block operator()(const Stmt& stmt) const {
    const Span span = stmt->span;
    const auto* barrier = stmt.as<ir::Barrier>();
    const auto* wait = ir::issued(stmt, ir::kMbarrierWait);
    Block out{stmt};
    if (barrier && !barrier->id && consumers)
      out = {{ir::Barrier{ir::index(gpu::kConsumerBarrier), ir::index(consumers)}, span}};
    if (wait && in_cluster) out = {ir::issue(kMbarrierWaitInCluster, wait->args, span)};
    if (!has_tensor_memory) return out;
    // A barrier orders work on tensor memory only between these two fences.
    if (barrier || ir::issued(stmt, ir::kMbarrierArrive) || ir::issued(stmt, ir::kBarrierArrive) ||
        ir::issued(stmt, ir::kClusterArrive))
      out.insert(out.begin(), ir::issue(kTcgen05FenceBefore, {}, span));
    if (barrier || wait || ir::issued(stmt, ir::kClusterWait))
      out.push_back(ir::issue(kTcgen05FenceAfter, {}, span));
    return out;
  }
};

/// What one thread does for the block, before any other may use an mbarrier.
Block initialise(const ir::Kernel& kernel, const TensorMaps& maps) {
  Block steps;
  for (const auto& [pointer, map] : maps.all)
    steps.push_back(ir::issue(kPrefetchTensorMap, {pointer}, kernel.span));
  for (const auto& [array, barriers] : kernel.mbarriers) {
    for (int number = 0; number < std::ssize(barriers.arrivals); ++number) {
      const Expr address =
          ir::address(array, ir::unflatten(ir::index(number), array->shape), ir::Access::ReadWrite, 1);
      steps.push_back(ir::issue(kMbarrierInit, {address, ir::index(barriers.arrivals[number])}, kernel.span));
    }
  }
  steps.push_back(ir::issue(kMbarrierInitFence, {}, kernel.span));
  return steps;
}

}  // namespace

ir::Kernel add_prologue(ir::Kernel kernel, const gpu::SharedMemory& shared, const AsyncTiles& async,
                        const TensorMaps& maps, const TensorMemory& tensor_memory, const Context& context) {
  const Span span = kernel.span;
  const ir::Buffer& slot = tensor_memory.slot;
  const int threads = kernel.thread_count(), blocks = context.paired ? 2 : 1;
  const bool in_cluster = kernel.cluster_size() > 1;
  // A block's shared and tensor memory exist only while it runs, so it must outlast their use by others.
  const bool reaches_other_blocks =
      in_cluster && (!kernel.mbarriers.empty() || !async.written_by_peers.empty() || context.paired);
  const Block cluster_barrier{ir::issue(ir::kClusterArrive, {}, span), ir::issue(ir::kClusterWait, {}, span)};
  const Block block_barrier{{ir::Barrier{}, span}};
  const auto in_first_warp = [&](const Stmt& stmt) {
    return Stmt(ir::If{ir::eq(context.warp, 0), {stmt}}, span);
  };

  Block out;
  if (!kernel.mbarriers.empty() || slot || reaches_other_blocks) {
    Synchroniser synchroniser{static_cast<bool>(slot), in_cluster};
    // A pair allocates tensor memory together, so each block must know that the other is running.
    if (slot && context.paired) out.push_back(ir::issue(kClusterArriveRelaxed, {}, span));
    out.emplace_back(ir::If{ir::eq(context.thread, 0), initialise(kernel, maps)}, span);
    if (slot && context.paired) out.push_back(cluster_barrier[1]);
    const Expr columns = ir::index(tensor_memory.columns);
    if (slot) {
      out.emplace_back(ir::Alloc{slot}, span);
      out.push_back(in_first_warp(
          ir::issue(kTmemAllocate, {start_of(slot, ir::Access::Write), columns}, span, {blocks})));
    }
    ir::append(out, ir::rewrite(in_cluster ? cluster_barrier : block_barrier, synchroniser));

    const bool frees_early = ir::issues(kernel.body, kTmemDone);
    if (slot && !frees_early) kernel.body.push_back(ir::issue(kTmemDone, {}, span));
    if (reaches_other_blocks && (!slot || frees_early)) ir::append(kernel.body, cluster_barrier);
    kernel.body = ir::rewrite(kernel.body, [&](const Stmt& stmt) -> Block {
      if (!ir::issued(stmt, kTmemDone)) return {stmt};
      Block freeing = reaches_other_blocks ? cluster_barrier : block_barrier;
      freeing.push_back(
          in_first_warp(ir::issue(kTmemFree, {tensor_memory.base, columns}, stmt->span, {blocks})));
      return freeing;
    });
    if (ir::contains<ir::Producer>(kernel.body)) synchroniser.consumers = threads;
    kernel.body = ir::rewrite(kernel.body, synchroniser);
  }
  auto rest = std::ranges::find_if(kernel.body, [](const Stmt& stmt) { return stmt.as<ir::Producer>(); });
  if (rest == kernel.body.end()) {
    rest = kernel.body.begin();
  } else {
    if (kernel.min_blocks_per_sm == 0 &&
        wants_second_block(kernel, shared.bytes, target::cuda_limits(context.target.sm)))
      kernel.min_blocks_per_sm = 2;
    const ir::Producer& producer = *rest->as<ir::Producer>();
    out.insert(out.end(), kernel.body.begin(), rest++);
    ir::append(out, branch_off(producer, kernel, context));
    kernel.threads[0] += producer.threads;
  }
  if (slot) out.emplace_back(ir::Let{tensor_memory.base, ir::load(slot, {ir::index(0)})}, span);
  out.insert(out.end(), rest, kernel.body.end());
  const auto is_warp = [&](const Expr& e) { return e.is(context.warp); };
  if (ir::contains(out, [&](const Stmt& stmt) { return ir::evaluates(stmt, is_warp); })) {
    const Expr warp = threads % 32 == 0 ? ir::call(kWarpOf, {context.thread}) : context.thread / 32;
    out.insert(out.begin(), {ir::Let{context.warp, warp}, span});
  }
  kernel.body = std::move(out);
  return kernel;
}

}  // namespace tl::backend::cuda
