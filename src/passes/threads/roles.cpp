#include "passes/threads/roles.h"

#include <algorithm>
#include <utility>

#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "passes/expand.h"
#include "support/integer.h"

namespace tl::passes {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Stmt;

constexpr int64_t kLargestCopiedLocal = 16;

bool selects_threads(const Stmt& stmt, const analysis::Divergence& divergence) {
  const auto* branch = stmt.as<ir::If>();
  return branch && !divergence.is_uniform(branch->condition) && ir::is_pure(branch->condition);
}

Block with_own_copies(const Block& role, const std::set<Buffer>& shared_so_far,
                      const analysis::Divergence& divergence) {
  if (role.size() == 1 && selects_threads(role[0], divergence)) {
    return {ir::map_blocks(
        role[0], [&](const Block& inner) { return with_own_copies(inner, shared_so_far, divergence); })};
  }
  Block out;
  std::map<Buffer, Buffer> copies;
  for (const Buffer& local : ir::effects_of(role).written) {
    if (!shared_so_far.contains(local)) continue;
    const Span span = role[0]->span;
    const Buffer& own = copies.emplace(local, Buffer(*local)).first->second;
    out.emplace_back(ir::Alloc{own}, span);
    const int64_t count = product(ir::static_shape(local));
    for (int64_t element = 0; element < count; ++element) {
      const ir::Exprs at =
          local->shape.empty() ? ir::Exprs() : ir::unflatten(ir::index(element), local->shape);
      out.emplace_back(ir::Store{own, at, ir::load(local, at)}, span);
    }
  }
  ir::append(out, ir::replace_storage(role, std::move(copies)));
  return out;
}

Block split_variables(const Block& block, const analysis::Divergence& divergence) {
  Block out;
  std::set<Buffer> declared;
  for (auto stmt = block.begin(); stmt != block.end(); ++stmt) {
    const auto* alloc = stmt->as<ir::Alloc>();
    if (alloc && alloc->buffer->scope == ir::Scope::Local &&
        product(ir::static_shape(alloc->buffer)) <= kLargestCopiedLocal)
      declared.insert(alloc->buffer);
    if (!selects_threads(*stmt, divergence) || !has_handshakes({*stmt})) {
      out.push_back(
          ir::map_blocks(*stmt, [&](const Block& inner) { return split_variables(inner, divergence); }));
      continue;
    }
    std::set<Buffer> last_used_here = declared;
    for (const Buffer& read : ir::effects_of({stmt + 1, block.end()}).read) last_used_here.erase(read);
    ir::append(out, with_own_copies({*stmt}, last_used_here, divergence));
  }
  return out;
}

}  // namespace

Block split_variables_by_role(const ir::Kernel& kernel) {
  return has_handshakes(kernel.body) ? split_variables(kernel.body, analysis::Divergence(kernel))
                                     : kernel.body;
}

Expr leaders(const Stmt& stmt, const analysis::Divergence& divergence, const Expr& thread, int every) {
  const analysis::Reach& reach = divergence.reach(stmt);
  int first = 0;
  while (reach.threads.any() && !reach.threads[first]) ++first;
  if (every > 0 && std::cmp_less(every, reach.threads.count())) return ir::eq((thread - first) % every, 0);
  bool as_one = reach.together && analysis::as_range(reach.threads) && reach.threads.count() > 1;
  const auto check = [&](const Expr& operand) { as_one &= every > 0 || divergence.is_uniform(operand); };
  if (const ir::ExprNode* call = ir::issued(stmt)) {
    std::ranges::for_each(call->args, check);
  } else {
    ir::for_each_expr(stmt, check);
  }
  if (every > 0 && !reach.together) return ir::eq(thread % every, 0);
  return as_one ? ir::eq(thread, first) : ir::bool_const(true);
}

bool is_taken_by_warps(const Stmt& stmt, const ir::Kernel& kernel, const analysis::Divergence& divergence) {
  const auto* branch = stmt.as<ir::If>();
  if (!branch || !branch->otherwise.empty() || divergence.is_uniform(branch->condition)) return false;
  const auto team = analysis::as_range(divergence.reach(stmt).threads);
  if (!team || !divergence.reach(stmt).together || team->count != 128 || team->first % 128 != 0) return false;

  const auto has_rows = [](const ir::Exprs& extents) {
    return !extents.empty() && ir::is_int(extents[0], 128);
  };
  bool copies_tensor_memory = false;
  const bool does_more = ir::contains(branch->then, [&](const Stmt& inner) {
    if (const auto* loop = inner.as<ir::Parallel>()) return !has_rows(loop->extents);
    if (const auto* store = inner.as<ir::Store>()) return store->buffer->scope != ir::Scope::Fragment;
    const auto* copy = inner.as<ir::Copy>();
    if (!copy) return !inner.as<ir::For>() && !inner.as<ir::Let>() && !inner.as<ir::Assume>();
    const std::set scopes{copy->source.buffer->scope, copy->destination.buffer->scope};
    copies_tensor_memory |= scopes.contains(ir::Scope::TensorMemory);
    return !has_rows(copy->source.squeezed_extents()) || scopes.contains(ir::Scope::Global) ||
           scopes.contains(ir::Scope::Shared);
  });
  if (does_more || !copies_tensor_memory) return false;

  ir::Substitution values;
  ir::walk(kernel.body, [&](const Stmt& each) {
    if (const auto* let = each.as<ir::Let>()) values.emplace(let->var, let->value);
  });
  const std::function<bool(const Expr&)> is_same_in_warp = [&](const Expr& e) {
    if (e->op == ir::Op::Warp)
      return e->warp_op() == ir::WarpOp::Ballot && ir::is_int(e->args[0], UINT32_MAX);
    if (divergence.is_uniform(e)) return true;
    if (e->op == ir::Op::Var) return values.contains(e) && is_same_in_warp(values.at(e));
    return !e->buffer && e->op != ir::Op::Call && std::ranges::all_of(e->args, is_same_in_warp);
  };
  return is_same_in_warp(branch->condition);
}

bool has_handshakes(const Block& block) { return ir::issues(block, ir::kHandshake); }

bool works_in_pairs(const ir::Kernel& kernel) {
  return ir::contains(kernel.body,
                      [](const Stmt& stmt) { return stmt.as<ir::Gemm>() && stmt.as<ir::Gemm>()->paired; });
}

}  // namespace tl::passes
