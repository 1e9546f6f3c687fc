// A `T.SimtVF` as the code of one thread. The GPU layer infers the layouts and distributes the work, as it
// does for a kernel of as many threads. What it exchanges between threads goes through UB.

#include "backend/ascend/barriers.h"
#include "backend/ascend/tasks.h"
#include "gpu/chip.h"
#include "gpu/distribute/core_operations.h"
#include "gpu/distribute/distribute.h"
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "passes/simplify.h"
#include "passes/threads/scopes.h"
#include "passes/types/stored_types.h"
#include "support/integer.h"

namespace tl::backend::ascend {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Combiner;
using ir::Expr;
using ir::Stmt;

/// A vector core as a chip with threads. It has warps of 32, and no tensor cores.
class VectorCore final : public gpu::Chip {
 public:
  explicit VectorCore(const Context& context) {
    name = "a vector core";
    lanes = banks = sector_bytes = 32;
    shared_bytes = capacity_of(ir::Memory::Main, context);
  }
  [[nodiscard]] std::optional<ir::DType> accumulator_type(const ir::Gemm&) const override {
    return std::nullopt;
  }
  [[nodiscard]] gpu::GemmPlans plan_gemm(const ir::Gemm&, const gpu::Site&) const override {
    internal_error("a vector core has no tensor cores");
  }
  [[nodiscard]] Expr reduce_warp(Combiner combiner, const Expr& value) const override {
    const bool has_instruction = combiner <= Combiner::Min && value->dtype.bits == 32;
    return has_instruction ? reduce_in_warp(combiner, value) : Expr();
  }
};

/// A scope as the shared passes and analyses take it.
ir::Kernel as_kernel(const ir::Intrinsic& scope, const Context& context) {
  ir::Kernel kernel = context.kernel;
  kernel.threads = {static_cast<int>(scope.args[1]->integer), 1, 1};
  kernel.threads_declared = true;
  kernel.thread_index[0] = scope.args[2];
  kernel.body = scope.body;
  // The layouts of tiles are applied with their addresses.
  std::erase_if(kernel.layouts, [](const auto& each) { return each.first->scope == ir::Scope::Shared; });
  return kernel;
}

/// Moves the tiles that the threads have allocated for themselves to `Context::scratch`.
Block without_scratch(const Block& body, Context& context) {
  int64_t end = 0;
  return ir::rewrite(body, [&](const Stmt& stmt) -> Block {
    const Buffer buffer = stmt.as<ir::Alloc>() ? stmt.as<ir::Alloc>()->buffer : Buffer();
    if (!buffer || buffer->scope != ir::Scope::Shared) return {stmt};
    if (context.scratch.try_emplace(buffer, end).second)
      end += round_up(product(ir::static_shape(buffer)) * buffer->dtype.bytes(), kBlockBytes);
    return {};
  });
}

}  // namespace

Block settle_thread_scopes(const Block& body, const Context& context) {
  return ir::rewrite(body, [&](const Stmt& stmt) -> Block {
    if (!match(stmt, kSimt)) return {stmt};
    ir::Intrinsic scope = *stmt.as<ir::Intrinsic>();
    const ir::Function alone = passes::unfold_vectors({.kernels = {as_kernel(scope, context)}});
    scope.body = passes::settle_scopes(alone, true).kernels[0].body;
    return {{std::move(scope), stmt->span}};
  });
}

Stmt distribute_over_threads(const Stmt& scope, Context& context) {
  ir::Intrinsic lowered = *scope.as<ir::Intrinsic>();
  ir::Kernel kernel = as_kernel(lowered, context);
  VectorCore chip(context);
  gpu::Context threads = gpu::make_context({}, kernel, chip, context.options, context.facts);
  threads.known = context.known;
  threads.known.bind(threads.warp, ceil_div(kernel.thread_count(), chip.lanes));
  gpu::Storage storage;
  kernel.body = gpu::reduce_to_core_operations(kernel, threads);
  kernel.body = ir::substitute(gpu::distribute_over_threads(kernel, storage, threads),
                               {{threads.warp, threads.thread / chip.lanes}});

  std::map<Buffer, Buffer> registers;
  ir::walk(kernel.body, [&](const Stmt& stmt) {
    if (const auto* alloc = stmt.as<ir::Alloc>(); alloc && alloc->buffer->scope == ir::Scope::Fragment)
      registers.emplace(alloc->buffer, ir::with_scope(alloc->buffer, ir::Scope::Local));
  });
  kernel.body = passes::simplify(ir::replace_storage(kernel.body, registers), context.known);
  const auto as_ballot = [](const Expr& e) {
    return ir::calls(e, ir::kActiveMask)
               ? ir::warp(ir::WarpOp::Ballot, {ir::int_const(UINT32_MAX, ir::kUInt32), ir::bool_const(true)})
               : e;
  };
  kernel.body = ir::rewrite(kernel.body, [&](const Stmt& stmt) -> Block {
    return {ir::map_exprs(stmt, [&](const Expr& root) { return ir::rewrite(root, as_ballot); })};
  });
  // `with_barriers` plans again if any of these is used.
  chip.named_barriers = INT32_MAX;
  lowered.body = without_scratch(with_barriers(kernel, threads, context), context);
  return {std::move(lowered), scope->span};
}

}  // namespace tl::backend::ascend
