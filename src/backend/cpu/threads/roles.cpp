#include "backend/cpu/threads/roles.h"

#include <algorithm>

#include "analysis/footprint.h"
#include "backend/cpu/buffers.h"
#include "ir/build.h"
#include "ir/instructions/gpu.h"

namespace tl::backend::cpu {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Scope;
using ir::Stmt;
using JumpKind = ir::Jump::Kind;

bool is_loop(const Stmt& stmt) {
  return stmt.as<ir::For>() || stmt.as<ir::While>() || stmt.as<ir::Parallel>();
}

bool is_control_flow(const Stmt& stmt) {
  return stmt.as<ir::If>() || stmt.as<ir::For>() || stmt.as<ir::While>() || stmt.as<ir::Lowered>();
}

bool any_block(const Stmt& stmt, const std::function<bool(const Block&)>& matches) {
  bool found = false;
  ir::for_each_block(stmt, [&](const Block& block) { found = found || matches(block); });
  return found;
}

/// Whether one thread may read or overwrite what another writes to a tile within the statement.
bool exchanges_through_tiles(const Stmt& stmt) {
  std::map<Buffer, int> writers;
  std::set<Buffer> read;
  ir::walk({stmt}, [&](const Stmt& inner) {
    const auto* evaluate = inner.as<ir::Evaluate>();
    const Buffer updated = evaluate ? evaluate->value->buffer : Buffer();
    ir::for_each_access(inner, [&](const Buffer& buffer, ir::Access access) {
      if (buffer->scope != Scope::Shared && buffer->scope != Scope::Fragment) return;
      if (writes(access)) ++writers[buffer.storage()];
      if (reads(access) && (buffer != updated || !writes(access))) read.insert(buffer.storage());
    });
  });
  return std::ranges::any_of(writers,
                             [&](const auto& each) { return each.second > 1 || read.contains(each.first); });
}

}  // namespace

Roles::Roles(const ir::Kernel& kernel) : Divergence(kernel), thread_(kernel.thread_index[0]) {
  linear_ = kernel.thread_indices_of(thread_);
  known_.bind(thread_, kernel.thread_count());
}

bool Roles::overwrites_other_threads(const Stmt& stmt) const {
  std::vector<analysis::Footprint::Repeat> repeats;
  bool repeats_stores = false;
  return ir::contains({stmt}, [&](const Stmt& inner) {
    repeats_stores |= is_loop(inner);
    if (is_loop(inner) || inner.as<ir::Let>()) {
      for (const auto& repeat : analysis::repeats_of(inner)) {
        if (std::ranges::count(repeats, repeat.var, &analysis::Footprint::Repeat::var) == 0)
          repeats.push_back(repeat);
      }
    }
    const auto* store = inner.as<ir::Store>();
    if (!store || !repeats_stores || store->buffer->scope != Scope::Shared) return false;
    const analysis::Footprint stores{
        .buffer = store->buffer,
        .access = ir::Access::Write,
        .element = ir::substitute(ir::flatten(store->indices, store->buffer->shape), linear_),
        .repeats = repeats,
        .threads = reach(inner).threads};
    return analysis::overlap_across_threads(stores, stores, thread_, *this, known_) !=
           analysis::Overlap::None;
  });
}

bool Roles::has_varying_operand(const Stmt& stmt) const {
  bool varies = false;
  ir::for_each_expr(stmt, [&](const Expr& e) { varies = varies || !is_uniform(e); });
  ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
    const Expr& address = buffer.storage()->address;
    varies = varies || (address && !is_uniform(address));
  });
  return varies;
}

bool Roles::touches_varying_local(const Stmt& stmt) const {
  bool varies = false;
  ir::for_each_access(stmt,
                      [&](const Buffer& buffer, ir::Access) { varies = varies || !is_uniform(buffer); });
  return varies;
}

bool Roles::is_per_thread(const Stmt& stmt) const {
  if (const auto* alloc = stmt.as<ir::Alloc>()) return !is_uniform(alloc->buffer);
  if (stmt.as<ir::Parallel>() || stmt.as<ir::Barrier>() || ir::issued(stmt, ir::kSync)) return false;
  if (stmt.as<ir::Accumulate>() || touches_varying_local(stmt)) return true;
  const bool may_repeat = !ir::is_tile_operation(stmt) || stmt.as<ir::Copy>() || stmt.as<ir::Fill>();
  return may_repeat && has_varying_operand(stmt);
}

bool Roles::depends_on_thread(const Stmt& stmt) const {
  if (!stmt.as<ir::Parallel>()) return has_varying_operand(stmt);
  const std::set<Expr> inner_vars = ir::bound_in({stmt});
  const std::set<Buffer> inner_buffers = allocated_in({stmt});
  bool depends = false;
  for_each_var(
      {stmt}, [&](const Expr& var) { depends = depends || (!is_uniform(var) && !inner_vars.contains(var)); });
  ir::walk({stmt}, [&](const Stmt& inner) {
    depends = depends || warp_operation(inner);
    ir::for_each_access(inner, [&](const Buffer& buffer, ir::Access) {
      depends = depends || (!is_uniform(buffer) && !inner_buffers.contains(buffer.storage()));
    });
  });
  return depends;
}

bool Roles::needs_lockstep(const Stmt& stmt) const {
  const std::set<Buffer> own = allocated_in({stmt});
  const std::function<bool(const Stmt&)> is_collective = [&](const Stmt& each) {
    if (each.as<ir::Barrier>() || ir::issued(each, ir::kSync) || each.as<ir::Lowered>() ||
        warp_operation(each))
      return true;
    if (const auto* jump = each.as<ir::Jump>()) return jump->kind == JumpKind::Return;
    if (is_control_flow(each)) {
      return any_block(each, [&](const Block& block) { return std::ranges::any_of(block, is_collective); });
    }
    if (const auto* alloc = each.as<ir::Alloc>()) return alloc->buffer->scope != Scope::Local;
    if (is_per_thread(each)) return false;
    // There is one copy of a fragment, and of a local that is the same in every thread.
    return std::ranges::any_of(ir::effects_of({each}).written, [&](const Buffer& buffer) {
      if (buffer->scope == Scope::Local) return !own.contains(buffer) || each.as<ir::Parallel>();
      return buffer->scope == Scope::Fragment || ir::is_tile_operation(each);
    });
  };
  return is_collective(stmt) || (reach(stmt).threads.count() > 1 &&
                                 (exchanges_through_tiles(stmt) || overwrites_other_threads(stmt)));
}

bool Roles::is_uniform_loop(const Stmt& loop) const {
  return !has_varying_operand(loop) && !any_block(loop, [&](const Block& body) {
    return jumps_apart(body, JumpKind::Break) || jumps_apart(body, JumpKind::Continue);
  });
}

bool Roles::jumps_apart(const Block& body, JumpKind kind) const {
  return std::ranges::any_of(body, [&](const Stmt& stmt) {
    if (stmt.as<ir::Jump>() || !has_jump({stmt}, kind)) return false;
    const bool uniform =
        is_loop(stmt) ? !stmt.as<ir::Parallel>() && is_uniform_loop(stmt) : !has_varying_operand(stmt);
    return !uniform || any_block(stmt, [&](const Block& inner) { return jumps_apart(inner, kind); });
  });
}

bool Roles::waits_across_branches(const Stmt& stmt) const {
  const std::function<bool(const Stmt&, bool)> search = [&](const Stmt& each, bool in_branch) {
    if (const auto* barrier = each.as<ir::Barrier>()) {
      const analysis::Reach& here = reach(each);
      if (barrier->threads && here.together)
        return !ir::is_int(barrier->threads, static_cast<int64_t>(here.threads.count()));
      return in_branch;
    }
    if (ir::issued(each, ir::kBarrierArrive)) return true;
    if (ir::issued(each, ir::kMbarrierWait)) return in_branch;
    const bool branches = in_branch || (each.as<ir::If>() && has_varying_operand(each));
    return any_block(each, [&](const Block& block) {
      return std::ranges::any_of(block, [&](const Stmt& inner) { return search(inner, branches); });
    });
  };
  return search(stmt, false);
}

const ir::ExprNode* warp_operation(const Stmt& stmt) {
  const auto* let = stmt.as<ir::Let>();
  const auto* evaluate = stmt.as<ir::Evaluate>();
  const Expr value = let ? let->value : evaluate ? evaluate->value : Expr();
  return value && value->op == ir::Op::Warp ? &*value : nullptr;
}

ir::Effects tile_effects(const Block& block) {
  ir::Effects effects = ir::effects_of(block);
  const auto is_other = [](const Buffer& buffer) {
    return buffer->scope == Scope::Global || buffer->scope == Scope::Local;
  };
  std::erase_if(effects.read, is_other);
  std::erase_if(effects.written, is_other);
  return effects;
}

bool conflict(const ir::Effects& a, const ir::Effects& b) {
  return std::ranges::any_of(a.written, [&](const Buffer& buffer) { return b.touches(buffer); }) ||
         std::ranges::any_of(b.written, [&](const Buffer& buffer) { return a.touches(buffer); });
}

}  // namespace tl::backend::cpu
