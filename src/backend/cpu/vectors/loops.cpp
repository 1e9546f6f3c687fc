#include "backend/cpu/vectors/loops.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "backend/cpu/buffers.h"
#include "backend/cpu/threads/roles.h"
#include "ir/build.h"

namespace tl::backend::cpu {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Exprs;
using ir::Stmt;

/// Whether the block only computes and stores, so that its parts may be reordered by their accesses alone.
bool is_plain(const Block& block) {
  return !ir::contains(block, [](const Stmt& stmt) {
    bool other = stmt.as<ir::While>() || stmt.as<ir::Jump>() || stmt.as<ir::Assert>() ||
                 stmt.as<ir::Assume>() || stmt.as<ir::Gemm>();
    ir::for_each_expr(stmt, [&](const Expr& e) { other |= e->has_effects; });
    ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
      other |= static_cast<bool>(buffer.storage()->address);
    });
    return other;
  });
}

/// Whether `indices` differ whenever `var` does, whatever the other variables of `changing` are.
bool tells_apart(const Exprs& indices, const Expr& var, std::set<Expr> changing) {
  changing.erase(var);
  return std::ranges::any_of(indices, [&](const Expr& index) {
    return ir::is_pure(index) && !ir::uses_any(index, changing) &&
           arith::Analyzer().stride(index, var).value_or(0) != 0;
  });
}

/// Whether each iteration over `vars` has elements of its own in `storage`: one of them, in all of
/// `accesses`.
bool owns_elements(const std::vector<ElementAccess>& accesses, const Buffer& storage, const Exprs& vars,
                   const std::set<Expr>& changing) {
  const ElementAccess* first = nullptr;
  for (const ElementAccess& access : accesses) {
    if (access.buffer.storage() != storage) continue;
    if (!first) first = &access;
    if (access.buffer != first->buffer || access.indices != first->indices) return false;
  }
  return std::ranges::all_of(vars,
                             [&](const Expr& var) { return tells_apart(first->indices, var, changing); });
}

bool has_independent_iterations(const ir::For& loop) {
  if (!is_plain(loop.body) || ir::contains<ir::Accumulate>(loop.body)) return false;
  const std::vector<ElementAccess> accesses = element_accesses(loop.body);
  const std::set<Buffer> own = allocated_in(loop.body);
  const std::set<Expr> changing = ir::bound_in(loop.body);
  return std::ranges::all_of(ir::effects_of(loop.body).written, [&](const Buffer& storage) {
    return own.contains(storage) ? storage->scope == ir::Scope::Local && storage->shape.empty()
                                 : owns_elements(accesses, storage, {loop.var}, changing);
  });
}

Stmt tidied(ir::Parallel loop, Span span) {
  if (const auto* inner = loop.body.size() == 1 ? loop.body[0].as<ir::Parallel>() : nullptr) {
    const std::set<Expr> outer(loop.vars.begin(), loop.vars.end());
    if (std::ranges::none_of(inner->extents,
                             [&](const Expr& extent) { return ir::uses_any(extent, outer); })) {
      loop.vars.insert(loop.vars.end(), inner->vars.begin(), inner->vars.end());
      loop.extents.insert(loop.extents.end(), inner->extents.begin(), inner->extents.end());
      loop.body = Block(inner->body);
    }
  }
  ir::Parallel kept;
  ir::Substitution dropped;
  for (size_t axis = 0; axis < loop.vars.size(); ++axis) {
    if (ir::is_int(loop.extents[axis], 1)) {
      dropped[loop.vars[axis]] = ir::index(0);
    } else {
      kept.vars.push_back(loop.vars[axis]);
      kept.extents.push_back(loop.extents[axis]);
    }
  }
  kept.body = dropped.empty() ? loop.body : ir::substitute(loop.body, dropped);
  return {std::move(kept), span};
}

/// The second loop's body, in the first one's variables, if it may join the first one's.
std::optional<Block> joinable_body(const ir::Parallel& first, const ir::Parallel& second) {
  if (first.extents != second.extents || !is_plain(first.body)) return std::nullopt;
  const auto has_loop = [](const Block& body) {
    return ir::contains(body, [](const Stmt& s) { return s.as<ir::For>() || s.as<ir::Parallel>(); });
  };
  if (has_loop(first.body) || has_loop(second.body)) return std::nullopt;
  Block body = ir::substitute(second.body, ir::pair_up(second.vars, first.vars));
  Block both = first.body;
  ir::append(both, body);
  std::set<Expr> changing = ir::bound_in(both);
  if (changing.size() != ir::bound_in(first.body).size() + ir::bound_in(body).size()) return std::nullopt;
  changing.insert(first.vars.begin(), first.vars.end());

  const std::vector<ElementAccess> accesses = element_accesses(both);
  const ir::Effects before = ir::effects_of(first.body);
  const ir::Effects after = ir::effects_of(body);
  bool related = false;
  for (const Buffer& storage : ir::effects_of(both).written) {
    if (!before.touches(storage) || !after.touches(storage)) continue;
    if (!owns_elements(accesses, storage, first.vars, changing)) return std::nullopt;
    related = true;
  }
  related |=
      std::ranges::any_of(before.read, [&](const Buffer& storage) { return after.read.contains(storage); });
  // A loop that runs along another axis of some buffer, as half of a transposition does, is better alone.
  const bool same_direction =
      first.vars.empty() || std::ranges::all_of(accesses, [&](const ElementAccess& access) {
        return access.indices.empty() ||
               std::none_of(access.indices.begin(), access.indices.end() - 1,
                            [&](const Expr& index) { return ir::uses(index, first.vars.back()); });
      });
  return related && same_direction ? std::optional(std::move(body)) : std::nullopt;
}

/// Joins the last statement to an earlier loop, if nothing between them stands in the way.
void join_backwards(Block& block) {
  const Stmt last = block.back();
  const auto* loop = last.as<ir::Parallel>();
  if (!loop || !is_plain(loop->body)) return;
  const ir::Effects effects = ir::effects_of({last});
  for (size_t at = block.size() - 1; at-- > 0;) {
    const Stmt other = block[at];
    if (other.as<ir::Alloc>()) continue;
    const auto* earlier = other.as<ir::Parallel>();
    if (!earlier || !is_plain(earlier->body)) return;
    if (const auto body = joinable_body(*earlier, *loop)) {
      ir::Parallel joined = *earlier;
      ir::append(joined.body, *body);
      block[at] = {std::move(joined), other->span};
      block.pop_back();
      std::stable_partition(block.begin() + at, block.end(),
                            [](const Stmt& stmt) { return stmt.as<ir::Alloc>(); });
      return;
    }
    if (conflict(effects, ir::effects_of({other}))) return;
  }
}

/// Lets a loop that fills a reduction's totals go ahead of its neighbours, so that they become adjacent.
void move_fill_backwards(Block& block) {
  const Stmt last = block.back();
  const auto* loop = last.as<ir::Parallel>();
  const ir::Effects effects = ir::effects_of({last});
  if (!loop || !effects.read.empty() || !is_plain(loop->body)) return;
  size_t at = block.size() - 1;
  while (at > 0 && block[at - 1].as<ir::Parallel>() && is_plain({block[at - 1]}) &&
         !conflict(effects, ir::effects_of({block[at - 1]}))) {
    --at;
  }
  std::rotate(block.begin() + at, block.end() - 1, block.end());
}

Block fuse(const Block& block) {
  Block result;
  for (const Stmt& stmt : block) {
    result.push_back(stmt.as<ir::Parallel>() ? stmt : ir::map_blocks(stmt, fuse));
    const size_t size = result.size();
    join_backwards(result);
    if (result.size() == size) move_fill_backwards(result);
  }
  return result;
}

/// A GPU cannot fuse a product with a sum once it has been through shared memory.
bool is_rounded_by_storing(const ir::Store& store) {
  const Expr& value = store.value->op == ir::Op::Neg ? store.value->args[0] : store.value;
  return store.buffer->scope == ir::Scope::Shared && value->dtype.is_float() &&
         (value->op == ir::Op::Mul || value->op == ir::Op::Var);
}

/// Within one iteration, reads of an element of a tile that was just stored use the stored value.
Block forward_stores(const Block& body) {
  Block result;
  std::map<Expr, Expr> stored;
  for (const Stmt& original : body) {
    const bool simple = original.as<ir::Store>() || original.as<ir::Let>() || original.as<ir::Accumulate>();
    const Stmt stmt = !simple ? original : ir::map_exprs(original, [&](const Expr& root) {
      return ir::rewrite(root, [&](const Expr& e) {
        const auto found = e->op == ir::Op::Load ? stored.find(e) : stored.end();
        return found == stored.end() ? e : found->second;
      });
    });
    const ir::Effects effects = ir::effects_of({stmt});
    std::erase_if(stored,
                  [&](const auto& each) { return effects.written.contains(each.first->buffer.storage()); });
    const auto* store = stmt.as<ir::Store>();
    if (!store || store->buffer->scope == ir::Scope::Global || store->indices.empty() ||
        is_rounded_by_storing(*store) || !std::ranges::all_of(store->indices, ir::is_pure)) {
      result.push_back(stmt);
      continue;
    }
    const Expr element = ir::load(store->buffer, store->indices);
    const bool read_again = std::any_of(&original + 1, body.data() + body.size(), [&](const Stmt& later) {
      return ir::effects_of({later}).read.contains(store->buffer.storage());
    });
    Expr value = store->value;
    if (read_again && !ir::is_constant(value)) {
      value = ir::var(store->buffer->name, value->dtype);
      result.emplace_back(ir::Let{value, store->value}, stmt->span);
    }
    result.emplace_back(ir::Store{store->buffer, store->indices, value}, stmt->span);
    if (read_again) stored[element] = value;
  }
  return result;
}

Block drop_unread_tiles(const Block& block) {
  std::set<Buffer> needed = ir::effects_of(block).read;
  needed.merge(pinned_buffers(block));
  return ir::rewrite(block, [&](const Stmt& stmt) -> Block {
    const auto* store = stmt.as<ir::Store>();
    const auto* alloc = stmt.as<ir::Alloc>();
    const Buffer buffer = store ? store->buffer.storage() : alloc ? alloc->buffer : Buffer();
    const bool unread = buffer && buffer->scope != ir::Scope::Global && !needed.contains(buffer);
    const auto* loop = stmt.as<ir::Parallel>();
    return unread || (loop && loop->body.empty()) ? Block{} : Block{stmt};
  });
}

}  // namespace

Block find_parallel_loops(const Block& block) {
  return ir::rewrite(block, [&](const Stmt& stmt) -> Block {
    if (const auto* loop = stmt.as<ir::Parallel>()) return {tidied(*loop, stmt->span)};
    const auto* loop = stmt.as<ir::For>();
    if (!loop || !loop->var->dtype.is_index() || !has_independent_iterations(*loop)) return {stmt};
    return {tidied({{loop->var}, {loop->extent}, loop->body}, stmt->span)};
  });
}

Block fuse_parallel_loops(const Block& block) {
  return drop_unread_tiles(ir::rewrite(fuse(block), [](const Stmt& stmt) -> Block {
    return {stmt.as<ir::Parallel>() && is_plain({stmt}) ? ir::map_blocks(stmt, forward_stores) : stmt};
  }));
}

}  // namespace tl::backend::cpu
