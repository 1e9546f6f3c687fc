#include "backend/cpu/threads/thread_loops.h"

#include "backend/cpu/buffers.h"
#include "ir/traverse.h"

namespace tl::backend::cpu {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Stmt;

struct ThreadLoops::Spills {
  std::map<Expr, Buffer> values;
  Relocations locals;
};

Stmt ThreadLoops::add(Block body, const Expr& active, const analysis::ThreadSet& threads) {
  const Span span = body.front()->span;
  const Expr number = ir::index(std::ssize(stretches_));
  stretches_.push_back({std::move(body), active, threads});
  return {ir::Lowered{{{ir::Evaluate{number}, span}}}, span};
}

ThreadLoops::Spills ThreadLoops::plan_spills() const {
  std::map<Expr, const Stretch*> value_owners;
  std::map<Buffer, const Stretch*> local_owners;
  std::set<Buffer> needs_rows;  // Each thread's elements must stay side by side.
  for (const Stretch& stretch : stretches_) {
    for (const Stmt& stmt : stretch.body) {
      if (const auto* let = stmt.as<ir::Let>()) value_owners[let->var] = &stretch;
      if (const auto* alloc = stmt.as<ir::Alloc>()) local_owners[alloc->buffer] = &stretch;
    }
    needs_rows.merge(pinned_buffers(stretch.body));
    ir::walk(stretch.body, [&](const Stmt& stmt) {
      if (!ir::is_tile_operation(stmt) || stmt.as<ir::Fill>()) return;
      ir::for_each_access(stmt,
                          [&](const Buffer& buffer, ir::Access) { needs_rows.insert(buffer.storage()); });
    });
  }

  Spills spills;
  const Expr count = ir::index(kernel_.thread_count());
  const Expr thread = kernel_.thread_number();
  for (const Stretch& stretch : stretches_) {
    const Block whole{{ir::If{stretch.active, stretch.body}, {}}};
    for_each_var(whole, [&](const Expr& var) {
      const auto owner = value_owners.find(var);
      if (owner == value_owners.end() || owner->second == &stretch || spills.values.contains(var)) return;
      spills.values[var] = Buffer(
          {.name = var->name + "_of", .dtype = var->dtype, .scope = ir::Scope::Fragment, .shape = {count}});
    });
    const ir::Effects effects = ir::effects_of(whole);
    for (const auto& [local, owner] : local_owners) {
      if (owner == &stretch || !effects.touches(local) || spills.locals.contains(local)) continue;
      ir::BufferNode node = *local;
      node.scope = ir::Scope::Fragment;
      const bool rows = needs_rows.contains(local);
      node.shape.insert(rows ? node.shape.begin() : node.shape.end(), count);
      Relocation& to = spills.locals[local] = {Buffer(std::move(node))};
      (rows ? to.prefix : to.suffix) = {thread};
    }
  }
  return spills;
}

Block ThreadLoops::with_spills(const Stretch& stretch, const Spills& spills) const {
  const Span span = stretch.body.front()->span;
  const Expr thread = kernel_.thread_number();
  Block body;
  for (const Stmt& stmt : stretch.body) {
    if (const auto* alloc = stmt.as<ir::Alloc>(); alloc && spills.locals.contains(alloc->buffer)) {
      const Buffer& local = alloc->buffer;
      if (local->shape.empty()) body.emplace_back(ir::Store{local, {}, ir::number(0, local->dtype)}, span);
      continue;
    }
    body.push_back(stmt);
    if (const auto* let = stmt.as<ir::Let>(); let && spills.values.contains(let->var)) {
      body.emplace_back(ir::Store{spills.values.at(let->var), {thread}, let->var}, span);
    }
  }
  if (!ir::is_int(stretch.active, 1)) body = {{ir::If{stretch.active, body}, span}};

  Block result;
  std::set<Expr> present = ir::bound_in(body);
  for_each_var(body, [&](const Expr& var) {
    if (!spills.values.contains(var) || !present.insert(var).second) return;
    result.emplace_back(ir::Let{var, ir::load(spills.values.at(var), {thread})}, span);
  });
  ir::append(result, body);
  return relocate(result, spills.locals);
}

Stmt ThreadLoops::loop_over(const analysis::ThreadSet& threads, Block body, Span span) const {
  const ir::Exprs shape = ir::indices({kernel_.threads[2], kernel_.threads[1], kernel_.threads[0]});
  ir::Parallel loop;
  ir::Exprs position;
  if (one_warp_) {
    loop = {.vars = {ir::var("lane")}, .extents = {ir::index(32)}};
    const Expr thread = services_.warp * 32 + loop.vars[0];
    position = ir::unflatten(thread, shape);
    if (kernel_.threads[0] == kernel_.thread_count()) position = {ir::index(0), ir::index(0), thread};
    if (kernel_.thread_count() % 32 != 0)
      body = {{ir::If{ir::lt(thread, kernel_.thread_count()), body}, span}};
  } else if (kernel_.threads[0] == kernel_.thread_count()) {
    const auto range = analysis::as_range(threads).value_or(analysis::ThreadRange{0, kernel_.thread_count()});
    loop = {.vars = {ir::var("thread")}, .extents = {ir::index(range.count)}};
    position = {ir::index(0), ir::index(0), loop.vars[0] + range.first};
  } else {
    position = {ir::var("thread_z"), ir::var("thread_y"), ir::var("thread_x")};
    loop = {.vars = position, .extents = shape};
  }
  const auto& [x, y, z] = kernel_.thread_index;
  loop.body = ir::substitute(body, ir::pair_up({z, y, x}, position));
  return {std::move(loop), span};
}

Block ThreadLoops::finish(const Block& block) const {
  const Spills spills = plan_spills();
  Block result;
  for (const auto& [var, array] : spills.values) result.emplace_back(ir::Alloc{array}, kernel_.span);
  for (const auto& [local, to] : spills.locals) result.emplace_back(ir::Alloc{to.buffer}, kernel_.span);
  ir::append(result, ir::rewrite(block, [&](const Stmt& stmt) -> Block {
               const auto* placeholder = stmt.as<ir::Lowered>();
               if (!placeholder) return {stmt};
               const Stretch& stretch =
                   stretches_.at(placeholder->body.at(0).as<ir::Evaluate>()->value->integer);
               return {loop_over(stretch.threads, with_spills(stretch, spills), stmt->span)};
             }));
  return result;
}

}  // namespace tl::backend::cpu
