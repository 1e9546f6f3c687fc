#include "gpu/pipeline/producer_slice.h"

#include <algorithm>
#include "ir/build.h"
#include "passes/unroll.h"

namespace tl::gpu {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Stmt;

namespace {

bool is_loop(const Stmt& stmt) { return stmt.as<ir::For>() || stmt.as<ir::While>(); }

/// Keeps tasks, and the statements that set what is `needed`, which grows with what they use in turn.
struct Slicer {
  const std::map<const ir::StmtNode*, Block>& tasks;
  const ProducerSlice& slice;
  std::set<Expr> vars;
  std::set<Buffer> locals;

  void need(const Stmt& stmt) {
    ir::for_each_expr(stmt, [&](const Expr& root) {
      ir::walk(root, [&](const Expr& e) {
        if (e->op == ir::Op::Var) vars.insert(e);
        if (e->buffer) locals.insert(e->buffer.storage());
      });
    });
  }

  /// Jumps are kept only in a loop that has something else to do.
  Block keep(const Block& block, bool with_jumps) {
    Block kept;
    for (const Stmt& stmt : block) {
      if (const auto task = tasks.find(stmt.get()); task != tasks.end()) {
        ir::walk(task->second, [&](const Stmt& each) { need(each); });
        ir::append(kept, task->second);
        continue;
      }
      if (!slice.follows(stmt) && !stmt.as<ir::Alloc>()) continue;
      bool wanted = stmt.as<ir::Assume>() || (with_jumps && stmt.as<ir::Jump>());
      if (const auto* let = stmt.as<ir::Let>()) wanted = vars.contains(let->var);
      const Buffer set = stmt.as<ir::Alloc>()   ? stmt.as<ir::Alloc>()->buffer
                         : stmt.as<ir::Store>() ? stmt.as<ir::Store>()->buffer
                                                : Buffer();
      if (set) wanted = set->scope == ir::Scope::Local && locals.contains(set.storage());
      const Stmt inner = ir::map_blocks(stmt, [&](const Block& body) {
        Block part = keep(body, with_jumps && !is_loop(stmt));
        wanted |= !part.empty();
        return is_loop(stmt) && wanted ? keep(body, true) : part;
      });
      if (!wanted) continue;
      need(stmt);
      const auto* loop = inner.as<ir::For>();
      kept.push_back(
          loop ? Stmt(ir::For{loop->var, loop->extent, loop->body, ir::For::Kind::Unrolled, 1}, stmt->span)
               : inner);
    }
    return kept;
  }
};

}  // namespace

ProducerSlice::ProducerSlice(const ir::Kernel& kernel)
    : body_(kernel.body), unknown_vars_{kernel.thread_index[0]} {
  // Where tensors may overlap, nothing is known from the first statement that writes one.
  const auto may_change_inputs = [&](const Stmt& stmt) {
    return !kernel.may_alias.empty() && ir::effects_of({stmt}).writes_tensor();
  };
  const Block known(body_.begin(), std::ranges::find_if(body_, may_change_inputs));
  for (const Buffer& written : ir::effects_of(body_).written) {
    if (written->scope != ir::Scope::Local) unknown_buffers_.insert(written);
  }
  // A variable may turn out to be unknown after it has been read, in a loop.
  for (size_t before = SIZE_MAX; before != unknown_buffers_.size() + unknown_vars_.size();) {
    before = unknown_buffers_.size() + unknown_vars_.size();
    followed_.clear();
    visit(known, true);
  }
}

bool ProducerSlice::knows(const Expr& e) const {
  return !e->has_effects && !ir::contains(e, [&](const Expr& part) {
    if (part->op == ir::Op::Var) return unknown_vars_.contains(part);
    if (!part->buffer) return false;
    const Buffer& owner = part->buffer.storage();
    const bool is_input = owner->scope == ir::Scope::Global && !owner->address;
    return unknown_buffers_.contains(owner) || (!is_input && owner->scope != ir::Scope::Local);
  });
}

bool ProducerSlice::has_unknown_jump(const Block& body, bool followed) const {
  return std::ranges::any_of(body, [&](const Stmt& stmt) {
    const auto* branch = stmt.as<ir::If>();
    if (!branch) return stmt.as<ir::Jump>() && !followed;
    const bool inside = followed && knows(branch->condition);
    return has_unknown_jump(branch->then, inside) || has_unknown_jump(branch->otherwise, inside);
  });
}

void ProducerSlice::visit(const Block& block, bool followed) {
  for (const Stmt& stmt : block) {
    bool known = followed && !stmt.as<ir::Parallel>();
    ir::for_each_expr(stmt, [&](const Expr& e) { known &= knows(e); });
    if (is_loop(stmt))
      ir::for_each_block(stmt, [&](const Block& body) { known &= !has_unknown_jump(body, true); });
    if (known) followed_.insert(stmt.get());
    if (const auto* let = stmt.as<ir::Let>(); let && !known) unknown_vars_.insert(let->var);
    ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
      if (ir::writes(access) && !(known && stmt.as<ir::Store>())) unknown_buffers_.insert(buffer.storage());
    });
    ir::for_each_block(stmt, [&](const Block& inner) { visit(inner, known); });
  }
}

Block ProducerSlice::slice(const std::map<const ir::StmtNode*, Block>& tasks) const {
  Slicer slicer{tasks, *this};
  while (true) {
    const size_t before = slicer.vars.size() + slicer.locals.size();
    Block kept = slicer.keep(body_, false);
    // No analysis may take the producer's variables for the consumers'.
    if (before == slicer.vars.size() + slicer.locals.size()) return passes::with_fresh_variables(kept);
  }
}

}  // namespace tl::gpu
