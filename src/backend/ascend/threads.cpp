// A `T.SimtVF` as the code of one thread. The GPU layer infers the layouts and distributes the work, as it
// does for a kernel of as many threads. What it exchanges between threads goes through UB.
#include <algorithm>

#include "analysis/threads.h"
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

bool has_divergent_jump(const Stmt& stmt, const analysis::Divergence& divergence) {
  bool jumps = false;
  bool parts = false;
  ir::walk(Block{stmt}, [&](const Stmt& inner) {
    jumps |= inner.as<ir::Jump>() != nullptr;
    if (const auto* branch = inner.as<ir::If>()) parts |= !divergence.is_uniform(branch->condition);
  });
  return jumps && parts;
}

class Barriers {
 public:
  explicit Barriers(const ir::Kernel& kernel) : divergence_(kernel) {}

  [[nodiscard]] static ir::Effects shared_effects(ir::Effects effects) {
    const auto is_private = [](const Buffer& buffer) { return buffer->scope > ir::Scope::Shared; };
    std::erase_if(effects.read, is_private);
    std::erase_if(effects.written, is_private);
    return effects;
  }

  /// A barrier goes before each statement that may meet one since the last barrier.
  Block add(const Block& block, ir::Effects& pending) const {
    Block result;
    for (const Stmt& stmt : with_reads_first(block)) {
      bool is_uniform = stmt.as<ir::If>() || stmt.as<ir::For>() || stmt.as<ir::While>();
      ir::for_each_expr(stmt, [&](const Expr& e) { is_uniform &= divergence_.is_uniform(e); });
      if (is_uniform) is_uniform = !has_divergent_jump(stmt, divergence_);
      const bool has_barrier = ir::contains<ir::Barrier>({stmt}) && !stmt.as<ir::Barrier>();
      if (!is_uniform && has_barrier && !stmt.as<ir::Lowered>()) refuse_divergence(stmt->span);

      const ir::Effects own = shared_effects(
          ir::effects_of({is_uniform ? ir::map_blocks(stmt, [](const Block&) { return Block(); }) : stmt}));
      const bool meets = meet(pending, own);
      if (meets) result.emplace_back(ir::Barrier{}, stmt->span);
      if (meets || stmt.as<ir::Barrier>()) pending = {};
      const auto merge = [](ir::Effects& to, const ir::Effects& more) {
        to.read.insert(more.read.begin(), more.read.end());
        to.written.insert(more.written.begin(), more.written.end());
      };
      merge(pending, own);
      if (!is_uniform) {
        if (!stmt.as<ir::Lowered>()) check_team(stmt);
        result.push_back(stmt);
        continue;
      }
      const ir::Effects before = pending;
      result.push_back(ir::map_blocks(stmt, [&](const Block& inner) {
        ir::Effects inside = before;
        if (!stmt.as<ir::If>()) merge(inside, shared_effects(ir::effects_of(inner)));
        Block planned = add(inner, inside);
        if (stmt.as<ir::While>() && !own.read.empty()) planned.emplace_back(ir::Barrier{}, stmt->span);
        merge(pending, inside);
        return planned;
      }));
    }
    return result;
  }

 private:
  /// `x[i] = x[j]` becomes two statements, so that a barrier can stand between them.
  static Block with_reads_first(const Block& block) {
    Block result;
    for (const Stmt& stmt : block) {
      const auto* store = stmt.as<ir::Store>();
      const auto reads_another = [&](const Expr& e) {
        return e->op == ir::Op::Load && e->buffer.storage() == store->buffer.storage() &&
               (e->buffer != store->buffer || e->args != store->indices);
      };
      if (!store || store->buffer->scope != ir::Scope::Shared || !ir::contains(store->value, reads_another)) {
        result.push_back(stmt);
        continue;
      }
      ir::Store later = *store;
      later.value = ir::var("value", store->value->dtype);
      result.emplace_back(ir::Let{later.value, store->value}, stmt->span);
      result.emplace_back(std::move(later), stmt->span);
    }
    return result;
  }

  [[noreturn]] static void refuse_divergence(Span span) {
    error("divergent-operation", span,
          "all the threads of `T.SimtVF` must reach the tile operations in here, but they may part")
        .help("a vector core has no barrier for only some of its threads")
        .raise();
  }

  /// Some of the threads may share a tile operation, unless it hands them values from each other.
  void check_team(const Stmt& stmt) const {
    std::vector<ir::Effects> operations;
    ir::walk(Block{stmt}, [&](const Stmt& inner) {
      const auto* operation = inner.as<ir::Lowered>();
      if (!operation || divergence_.reach(inner).threads.count() == 1) return;
      const ir::Effects own = shared_effects(ir::effects_of(operation->body));
      for (const ir::Effects& earlier : operations) {
        if (meet(earlier, own)) refuse_divergence(stmt->span);
      }
      operations.push_back(own);
    });
  }

  static bool meet(const ir::Effects& earlier, const ir::Effects& later) {
    return std::ranges::any_of(later.written, [&](const Buffer& each) { return earlier.touches(each); }) ||
           std::ranges::any_of(later.read,
                               [&](const Buffer& each) { return earlier.written.contains(each); });
  }

  analysis::Divergence divergence_;
};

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
  const VectorCore chip(context);
  gpu::Context threads = gpu::make_context({}, kernel, chip, context.options, context.facts);
  threads.known = context.known;
  threads.known.bind(threads.warp, ceil_div(kernel.thread_count(), chip.lanes));
  gpu::Storage storage;
  kernel.body = gpu::reduce_to_core_operations(kernel, threads);
  kernel.body = ir::substitute(gpu::distribute_over_threads(kernel, storage, threads),
                               {{threads.warp, threads.thread / chip.lanes}});

  std::map<Buffer, Buffer> registers;
  int64_t scratch_end = 0;
  kernel.body = ir::rewrite(kernel.body, [&](const Stmt& stmt) -> Block {
    const Buffer buffer = stmt.as<ir::Alloc>() ? stmt.as<ir::Alloc>()->buffer : Buffer();
    if (buffer && buffer->scope == ir::Scope::Fragment)
      registers.emplace(buffer, ir::with_scope(buffer, ir::Scope::Local));
    if (!buffer || buffer->scope != ir::Scope::Shared) return {stmt};
    if (context.scratch.try_emplace(buffer, scratch_end).second)
      scratch_end += round_up(product(ir::static_shape(buffer)) * buffer->dtype.bytes(), kBlockBytes);
    return {};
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
  ir::Effects pending;
  lowered.body = Barriers(kernel).add(kernel.body, pending);
  return {std::move(lowered), scope->span};
}

}  // namespace tl::backend::ascend
