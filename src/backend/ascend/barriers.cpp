// The barriers of a `T.SimtVF`. The GPU layer plans them, but a vector core has only the one that all of its
// threads meet at, and that one takes no vote.
#include "backend/ascend/barriers.h"

#include "analysis/threads.h"
#include "backend/ascend/tasks.h"
#include "gpu/sync/barriers.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::backend::ascend {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Stmt;

void refuse_divergent_barriers(const Block& block, const ir::Kernel& kernel,
                               const analysis::Divergence& divergence) {
  for (const Stmt& stmt : block) {
    if (!ir::contains<ir::Barrier>({stmt})) continue;
    if (!stmt.as<ir::Barrier>() && !stmt.as<ir::Lowered>()) {
      ir::for_each_block(stmt,
                         [&](const Block& inner) { refuse_divergent_barriers(inner, kernel, divergence); });
      continue;
    }
    const analysis::Reach& reach = divergence.reach(stmt);
    if (reach.together && static_cast<int>(reach.threads.count()) == kernel.thread_count()) continue;
    error("divergent-operation", stmt->span,
          "this needs a barrier, but not all the threads of `T.SimtVF` may get here")
        .help("move it out of the branch or loop, since a vector core has no barrier for only some threads")
        .raise();
  }
}

/// The planner compares row-major positions, which for two views of one tile must be those in its memory.
Block with_comparable_indices(const Block& body, const Context& context) {
  std::map<Buffer, std::set<Buffer>> views;
  ir::walk(body, [&](const Stmt& stmt) {
    ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
      if (buffer->scope == ir::Scope::Shared) views[buffer.storage()].insert(buffer);
    });
  });
  std::erase_if(views, [](const auto& each) { return each.second.size() == 1; });
  if (views.empty()) return body;
  return ir::map_places(body, [&](ir::Place place) {
    const Buffer& view = place.buffer;
    if (!views.contains(view.storage()) || (view->strides.empty() && !context.kernel.layouts.contains(view)))
      return place;
    return ir::Place{ir::flat_view(view.storage(), view->dtype),
                     {offset_in_memory(view, place.indices, context.known, context)}};
  });
}

bool needs_group(const Stmt& stmt) {
  if (const auto* loop = stmt.as<ir::While>()) return ir::calls(loop->condition, ir::kAnyInGroup);
  return stmt.as<ir::Barrier>() && stmt.as<ir::Barrier>()->id;
}

/// The planner gives a group of whole warps a barrier of its own. Where it cannot tell which threads take a
/// branch, it splits the branch instead, so that they all meet between its statements.
Block with_hidden_conditions(const Block& block, const analysis::Divergence& divergence) {
  Block result;
  for (const Stmt& stmt : block) {
    const auto hide = [&](const Block& inner) { return with_hidden_conditions(inner, divergence); };
    const Stmt done = stmt.as<ir::Lowered>() ? stmt : ir::map_blocks(stmt, hide);
    const auto* branch = done.as<ir::If>();
    if (!branch || divergence.is_uniform(branch->condition)) {
      result.push_back(done);
      continue;
    }
    const Buffer taken({.name = "taken", .dtype = ir::kBool, .scope = ir::Scope::Local, .span = stmt->span});
    result.emplace_back(ir::Alloc{taken}, stmt->span);
    result.emplace_back(ir::Store{taken, {}, branch->condition}, stmt->span);
    result.emplace_back(ir::If{ir::load(taken, {}), branch->then, branch->otherwise}, stmt->span);
  }
  return result;
}

/// A loop that goes on while any thread wants to takes its vote in a word of UB.
Block with_votes_in_memory(const Block& body) {
  return ir::rewrite(body, [](const Stmt& stmt) -> Block {
    const auto* loop = stmt.as<ir::While>();
    if (!loop || !ir::calls(loop->condition, ir::kAnyInBlock)) return {stmt};
    const Span span = stmt->span;
    const Buffer any(
        {.name = "any", .dtype = ir::kInt32, .scope = ir::Scope::Shared, .shape = {ir::index(1)}});
    const auto set = [&](int value) { return Stmt(ir::Store{any, {ir::index(0)}, ir::index(value)}, span); };
    const Stmt barrier(ir::Barrier{}, span);
    const Stmt leave(ir::Jump{ir::Jump::Kind::Break}, span);
    Block round{barrier, set(0),
                barrier, {ir::If{loop->condition->args[0], {set(1)}}, span},
                barrier, {ir::If{ir::eq(ir::load(any, {ir::index(0)}), 0), {leave}}, span}};
    ir::append(round, loop->body);
    return {{ir::Alloc{any}, span}, {ir::While{ir::bool_const(true), std::move(round)}, span}};
  });
}

}  // namespace

Block with_barriers(ir::Kernel scope, const gpu::Context& threads, const Context& context) {
  constexpr auto kIgnored = analysis::Divergence::Returns::Ignored;
  if (ir::contains<ir::Barrier>(scope.body))
    refuse_divergent_barriers(scope.body, scope, analysis::Divergence(scope, kIgnored));
  std::vector<Span> declared;
  declared.reserve(context.tiles.size());
  for (const auto& [tile, about] : context.tiles) declared.push_back(tile->span);
  scope.body = with_comparable_indices(scope.body, context);
  Block planned = gpu::plan_barriers(scope, {}, declared, threads);
  if (ir::contains(planned, needs_group)) {
    scope.body = with_hidden_conditions(scope.body, analysis::Divergence(scope, kIgnored));
    planned = gpu::plan_barriers(scope, {}, declared, threads);
  }
  return with_votes_in_memory(planned);
}

}  // namespace tl::backend::ascend
