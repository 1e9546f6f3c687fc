#include <algorithm>

#include "gpu/distribute/distributor.h"
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tl::gpu {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Exprs;
using ir::Scope;
using ir::Stmt;

constexpr int64_t kWidestVector = 16;
/// Loops over memory alone are unrolled up to this many steps, to have their loads in flight together.
constexpr int64_t kLongestUnrolled = 32;
constexpr int64_t kUnrolledAtOnce = 24;  ///< For longer ones.
constexpr int64_t kFewestAcross = 8;     ///< Vectors that fill a cache line.

/// Whether the statement does something that must happen once for each iteration, not once for each replica.
bool must_happen_once(const Stmt& stmt) {
  const auto* store = stmt.as<ir::Store>();
  return stmt.as<ir::Accumulate>() || stmt.as<ir::Evaluate>() || (store && is_memory(store->buffer));
}

/// Whether replicas of an iteration can all compute its fragment elements while one of them does the rest.
bool replicas_can_share(const Block& body) {
  const ir::Effects effects = ir::effects_of(body);
  if (std::ranges::any_of(effects.written,
                          [&](const Buffer& b) { return is_memory(b) && effects.read.contains(b); }))
    return false;
  std::set<Buffer> declared;
  return !ir::contains(body, [&](const Stmt& stmt) {
    if (const auto* alloc = stmt.as<ir::Alloc>()) declared.insert(alloc->buffer);
    bool has_effects = false;
    ir::for_each_expr(stmt, [&](const Expr& e) { has_effects |= e->has_effects; });
    const auto* store = stmt.as<ir::Store>();
    const bool tallies = store && store->buffer->scope == Scope::Local && !declared.contains(store->buffer) &&
                         ir::effects_of({stmt}).read.contains(store->buffer);
    return tallies || (has_effects && !stmt.as<ir::Evaluate>());
  });
}

Block accumulate_in_place(const Block& body) {
  return ir::rewrite(body, [](const Stmt& stmt) -> Block {
    const auto* add = stmt.as<ir::Accumulate>();
    if (!add) return {stmt};
    return {{ir::Store{add->reducer, add->indices,
                       ir::combine(add->combiner, ir::load(add->reducer, add->indices), add->value)},
             stmt->span}};
  });
}

/// Whether the body's own loops have so few iterations that it is still worth repeating.
bool is_short(const Block& body) {
  constexpr int64_t kMostIterations = 4;
  int64_t iterations = 0;
  return !ir::contains(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<ir::For>();
    if (loop) iterations += std::clamp<int64_t>(ir::as_int(loop->extent).value_or(INT32_MAX), 1, INT32_MAX);
    return stmt.as<ir::While>() || iterations > kMostIterations ||
           (loop && ir::contains<ir::For>(loop->body));
  });
}

Block only_if(const Expr& condition, Block body, Span span) {
  return ir::is_int(condition, 1) ? body : Block{{ir::If{condition, std::move(body)}, span}};
}

}  // namespace

Block Distributor::distribute_loop(const ir::Parallel& loop, const Site& site) {
  const std::vector<FragmentAccess> accesses = fragment_accesses({loop, site.span}, site.around, true);
  const auto extents = ir::as_ints(loop.extents);
  if (extents && std::ranges::any_of(*extents, [](int64_t extent) { return extent <= 0; })) return {};
  const bool can_have_layout = extents && product(*extents) <= kLargestFragment;
  const auto accumulates = [](const Stmt& stmt) { return stmt.as<ir::Accumulate>() != nullptr; };
  const bool wants_layout = loop.layout || ir::contains(loop.body, accumulates);
  if (accesses.empty() && !(wants_layout && can_have_layout)) return {run_in_order(loop, site)};

  std::set<Buffer> fewest_staged;
  for (const FragmentAccess& access : accesses) fewest_staged.insert(access.buffer.storage());
  if (!can_have_layout) return stage(loop, fewest_staged, site);

  const auto size = [](const std::set<Buffer>& buffers) {
    int64_t elements = 0;
    for (const Buffer& buffer : buffers) elements += product(ir::static_shape(buffer));
    return elements;
  };
  const bool writes = std::ranges::any_of(accesses, &FragmentAccess::writes);
  const bool may_replicate = !writes || replicas_can_share(loop.body);
  const Guess plain = [&] { return in_order(loop, site.team, context_.chip); };
  for (const Fragment& layout : candidate_layouts(loop, accesses, layouts_, site, plain)) {
    const bool cannot_write =
        !may_replicate && !context_.known.proves(layout.is_primary(context_.thread, Fragment::reg()));
    Served served;
    std::set<Buffer> staged;
    for (const FragmentAccess& access : accesses) {
      const auto reg =
          access.writes && cannot_write ? std::nullopt : layouts_.find_register(access, loop.vars, layout);
      if (reg) served.emplace(std::pair(access.buffer, access.indices), *reg);
      if (!reg) staged.insert(access.buffer.storage());
    }
    if (staged.empty()) return {run_in_layout(loop, layout, served, writes, site)};
    if (size(staged) < size(fewest_staged)) fewest_staged = staged;
  }
  return stage(loop, fewest_staged, site);
}

/// Runs the loop on shared copies of the fragments that it cannot reach in registers.
Block Distributor::stage(const ir::Parallel& loop, const std::set<Buffer>& staged, const Site& site) {
  Block out;
  // A layout that cannot serve even the copy of its own fragment leaves it no place but shared memory.
  for (const Buffer& fragment : staged) {
    if (!being_staged_.insert(fragment).second) demoted_.emplace(fragment, site.span);
  }
  if (!demoted_.empty()) return out;
  std::map<Buffer, Buffer> moves;
  const ir::Effects effects = ir::effects_of(loop.body);
  for (const Buffer& fragment : staged) {
    const auto* store = loop.body.size() == 1 ? loop.body[0].as<ir::Store>() : nullptr;
    const bool overwritten = store && store->buffer == fragment && store->indices == loop.vars &&
                             loop.extents == fragment->shape && !effects.read.contains(fragment);
    Block spilling;
    moves.emplace(fragment,
                  spill_early(fragment, "this loop needs its elements in other threads", site, spilling));
    // Its old contents may be uninitialised, and are of no use.
    if (overwritten) spilling.erase(spilling.begin() + 1, spilling.end());
    ir::append(out, spilling);
  }
  if (!demoted_.empty()) return out;
  ir::Parallel moved = loop;
  moved.body = ir::replace_storage(loop.body, moves);
  ir::append(out, distribute_loop(moved, site));
  for (const auto& [fragment, tile] : moves) {
    if (effects.written.contains(fragment))
      copy(ir::Region::whole(tile), ir::Region::whole(fragment), site, out);
    being_staged_.erase(fragment);
  }
  return out;
}

Stmt Distributor::run_in_layout(const ir::Parallel& loop, const Fragment& layout, Served served,
                                bool writes_fragments, const Site& site) {
  serve_reducers({loop.vars, loop.extents, accumulate_in_place(loop.body)}, layout, site, served);
  if (context_.options.explanations)
    context_.facts.push_back({.kind = Fact::Kind::Layout, .span = site.span, .holders = layout});
  const auto serve = [&](const Block& block, const Expr& reg) { return in_registers(block, served, reg); };
  if (const auto native = context_.chip.emit_loop(loop, layout, serve, site))
    return lowered({*native}, layout.threads(), site);
  const ir::Effects effects = ir::effects_of(loop.body);
  const bool uses_memory =
      std::ranges::any_of(effects.read, is_memory) || std::ranges::any_of(effects.written, is_memory);
  const int64_t width = uses_memory ? layout.vector_width(kWidestVector) : 1;
  // The outermost vector loop is taken for a whole iteration, and may become an asynchronous copy.
  const bool has_lanes = width > 1 || ir::contains(loop.body, [](const Stmt& stmt) {
                           return stmt.as<ir::For>() && stmt.as<ir::For>()->kind == ir::For::Kind::Vectorized;
                         });
  const Expr& thread = context_.thread;
  const Stmt steps = each_register(layout.registers() / width, site.span, [&](const Expr& step) -> Block {
    const Expr lane = ir::var("lane");
    const Expr reg = width > 1 ? step * width + lane : step;
    const Exprs coordinates = layout.at(thread, reg);
    Expr runs = ir::within(coordinates, loop.extents);
    Block body = loop.body;
    if (!writes_fragments) {
      runs = ir::both(runs, layout.is_primary(thread, reg));
    } else if (ir::contains(body, must_happen_once)) {
      const Expr primary = layout.is_primary(thread, reg);
      body = ir::rewrite(body, [&](const Stmt& stmt) {
        return must_happen_once(stmt) ? only_if(primary, {stmt}, stmt->span) : Block{stmt};
      });
    }
    body = in_registers(accumulate_in_place(body), served, reg);
    body = only_if(runs, ir::substitute(body, ir::pair_up(loop.vars, coordinates)), site.span);
    return has_lanes ? Block{{ir::For{lane, ir::index(width), body, ir::For::Kind::Vectorized}, site.span}}
                     : body;
  });
  return lowered({steps}, layout.threads(), site);
}

/// Deals the iterations to the threads in row-major order, a vector at a time.
Stmt Distributor::run_in_order(const ir::Parallel& loop, const Site& site) {
  const int64_t width = preferred_vector_width(loop, site.team, context_.chip);
  if (const auto shape = ir::as_ints(loop.extents);
      context_.options.explanations && shape && product(*shape) <= kLargestFragment) {
    context_.facts.push_back({.kind = Fact::Kind::Layout,
                              .span = site.span,
                              .holders = Fragment::spread(*shape, site.team, width)});
  }
  Exprs runs = ir::map_all(loop.extents, [](const Expr& extent) { return ir::max(extent, 0); });
  runs.back() = runs.back() / width;
  const bool is_huge = ir::as_ints(runs) && product(*ir::as_ints(runs)) > INT32_MAX / 2;
  const Expr total = std::accumulate(
      runs.begin(), runs.end(), ir::int_const(1, is_huge ? ir::kInt64 : ir::kInt32), std::multiplies<>());
  const Expr steps = (total + (site.team.count - 1)) / site.team.count;

  const Expr step = ir::var("r", steps->dtype);
  const Expr lane = ir::var("lane");
  const Expr position = step * site.team.count + (context_.thread - site.team.first);
  Exprs coordinates = ir::unflatten(position, runs);
  if (const auto shape = ir::as_ints(runs); shape && !is_huge) {
    // Where rows end in the middle of the team, each step would divide. A narrower grid of threads need not.
    const int64_t across = std::gcd(shape->back(), site.team.count), down = site.team.count / across;
    const int64_t strips = shape->back() / across;
    if (across >= kFewestAcross && strips > 1 && down > 1 && product(*shape) / shape->back() % down == 0 &&
        product(*shape) <= kLongestUnrolled * site.team.count) {
      const Expr thread = context_.thread - site.team.first;
      coordinates = ir::unflatten(step / strips * down + thread / across, {runs.begin(), runs.end() - 1});
      coordinates.push_back(step % strips * across + thread % across);
    }
  }
  coordinates.back() = coordinates.back() * width + lane;
  const ir::Parallel updating{loop.vars, loop.extents, accumulate_in_place(loop.body)};
  Served served;
  serve_reducers(updating, std::nullopt, site, served);
  const Block body =
      ir::substitute(in_registers(updating.body, served, ir::index(0)), ir::pair_up(loop.vars, coordinates));
  const Block vector{{ir::For{lane, ir::index(width), body, ir::For::Kind::Vectorized}, site.span}};
  const Block each_step = only_if(ir::lt(position, total), vector, site.span);
  if (steps->op != ir::Op::Int || !is_short(loop.body))
    return lowered({{ir::For{step, steps, each_step}, site.span}}, site.team, site);
  if (steps->integer <= kLongestUnrolled)
    return lowered({{ir::For{step, steps, each_step, ir::For::Kind::Unrolled}, site.span}}, site.team, site);
  int64_t at_once = kUnrolledAtOnce;
  while (steps->integer % at_once != 0) --at_once;
  return lowered({ir::in_strips({step, steps, each_step}, at_once, ir::For::Kind::Unrolled, site.span)},
                 site.team, site);
}

}  // namespace tl::gpu
