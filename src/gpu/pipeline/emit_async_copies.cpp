#include <algorithm>
#include <ranges>
#include <utility>
#include "gpu/memory/whole_tiles.h"
#include "gpu/pipeline/emitters.h"

namespace tl::gpu {
namespace {

using ir::Block;
using ir::Expr;
using ir::Stmt;

/// Where the threads stand in the rings of one depth. Counting round is cheaper than a remainder.
struct Counter {
  ir::Buffer next{{.name = "next_stage", .dtype = ir::kInt32, .scope = ir::Scope::Local}};
  Expr stage = ir::var("stage");
  Expr freed = ir::var("freed_stage");  ///< The version that the iteration before has read.

  [[nodiscard]] Block advance(int stages, Span span) const {
    const Expr current = ir::load(next, {});
    return {{ir::Let{stage, current}, span},
            {ir::Let{freed, ir::select(ir::eq(current, 0), ir::index(stages - 1), current - 1)}, span},
            {ir::Store{next, {}, ir::select(ir::eq(stage, stages - 1), ir::index(0), stage + 1)}, span}};
  }
};

/// The statement with the loop's `values` written out. One that is loaded stays apart, so that the
/// statement's indices can still be reasoned about.
Block with_values(const Stmt& stmt, ir::Substitution values) {
  Block out;
  for (auto& entry : values) {
    const Expr& var = entry.first;
    const auto uses_it = [&](const Stmt& each) {
      return ir::evaluates(each, [&](const Expr& e) { return e == var; });
    };
    if (!entry.second->reads_memory || !ir::contains({stmt}, uses_it)) continue;
    const Expr name = ir::var(var->name, var->dtype);
    out.emplace_back(ir::Let{name, std::exchange(entry.second, name)}, stmt->span);
  }
  ir::append(out, ir::substitute(Block{stmt}, values));
  return out;
}

class Emitter {
 public:
  Emitter(const Stmt& loop, const std::vector<RingLoad>& loads)
      : loop_(*loop.as<ir::For>()), span_(loop->span), loads_(loads) {}

  Block run() {
    ir::Substitution values;
    std::vector<Block> rest;
    for (const Stmt& stmt : loop_.body) rest.push_back(take_loads({stmt}, ir::bool_const(true), values));
    return loads_[0].stages == 1 ? with_one_version(rest) : with_rings(rest);
  }

 private:
  /// The loads at each place are one group of copies, which is awaited just before any of its tiles is used.
  Block with_one_version(const std::vector<Block>& rest) {
    std::map<ir::Buffer, ir::Place> current;
    std::map<size_t, std::set<size_t>> awaited;  // The places of the groups that each statement needs.

    std::map<ir::Buffer, size_t> first_uses;
    Block out, body;
    for (const RingLoad& load : loads_) {
      first_uses[load.tile] = first_use_of(load, loop_.body);
      current[load.tile] = {load.ring, {ir::index(0)}};
      out.emplace_back(ir::Alloc{load.ring}, load.tile->span);
      awaited[first_uses[load.tile]].insert(load.order);
    }
    const Stmt commit = ir::issue(ir::kAsyncCommit, {}, span_);
    for (size_t at = 0; at <= rest.size(); ++at) {
      if (awaited.contains(at)) {
        // Going back round the loop from here, these groups come before the newest one that is needed.
        const auto age = [&](size_t place) { return (at + rest.size() - place) % (rest.size() + 1); };
        const size_t newest = std::ranges::min(awaited[at] | std::views::transform(age));
        std::set<size_t> newer;
        for (const RingLoad& load : loads_) {
          if (age(load.order) < newest) newer.insert(load.order);
        }
        ir::append(body, {ir::issue(ir::kAsyncWait, {}, span_, {static_cast<int>(newer.size())}),
                          {ir::Barrier{}, span_}});
      }
      bool starts = false;
      for (const RingLoad& load : loads_) {
        if (load.order != at) continue;
        const bool ahead = first_uses.at(load.tile) < at;
        const Block& copy = taken_.at(load.stmt.get());
        if (ahead) out.push_back(start(copy, ir::number(0, loop_.var->dtype), ir::index(0)));
        body.push_back(start(copy, loop_.var + (ahead ? 1 : 0), ir::index(0)));

        starts = true;
      }
      // The first iteration must find as many groups before it as the others do.
      for (Block* block : {&out, &body}) {
        if (starts) block->push_back(commit);
      }
      if (at < rest.size()) ir::append(body, in_versions(rest[at], current));
    }
    out.emplace_back(ir::For{loop_.var, loop_.extent, body, ir::For::Kind::Pipelined, 1}, span_);
    return out;
  }

  Block with_rings(const std::vector<Block>& rest) {
    std::map<std::pair<size_t, int>, Block> groups;  // The loads that start together, by order and stages.
    for (const RingLoad& load : loads_)
      ir::append(groups[{load.order, load.stages}], taken_.at(load.stmt.get()));
    std::map<int, Counter> counters;
    std::map<ir::Buffer, ir::Place> current;
    for (const RingLoad& load : loads_) current[load.tile] = {load.ring, {counters[load.stages].stage}};
    const int fewest = counters.begin()->first, most = counters.rbegin()->first;
    const Stmt commit = ir::issue(ir::kAsyncCommit, {}, span_);

    // Each iteration commits one group of copies, and so does each of the steps before the loop.
    Block out, prologue, body;
    const Expr early = ir::var("early", loop_.var->dtype);
    for (const auto& [stages, counter] : counters) {
      out.emplace_back(ir::Alloc{counter.next}, span_);
      ir::append(body, counter.advance(stages, span_));
    }
    for (const auto& [tile, place] : current) out.emplace_back(ir::Alloc{place.buffer}, tile->span);
    // The barrier both publishes this iteration's tiles and frees the versions that the last one read.
    ir::append(body, {ir::issue(ir::kAsyncWait, {}, span_, {fewest - 2}), {ir::Barrier{}, span_}});
    size_t done = 0;
    const auto run_until = [&](size_t end) {
      for (; done < std::min(end, rest.size()); ++done) ir::append(body, in_versions(rest[done], current));
    };
    for (const auto& [key, group] : groups) {
      const auto [order, stages] = key;
      const Expr first = early - (most - stages);
      const Stmt started = start(group, first, first);
      prologue.push_back(stages == most ? started : Stmt(ir::If{ir::ge(first, 0), {started}}, span_));
      run_until(order);
      body.push_back(start(group, loop_.var + (stages - 1), counters.at(stages).freed));
    }
    prologue.push_back(commit);
    body.push_back(commit);
    run_until(rest.size());
    out.emplace_back(ir::For{early, ir::int_const(most - 1, early->dtype), prologue, ir::For::Kind::Unrolled},
                     span_);
    out.emplace_back(ir::For{loop_.var, loop_.extent, body, ir::For::Kind::Pipelined, most}, span_);
    return out;
  }

  /// The block without its scheduled loads. Each is kept with the conditions around it and with
  /// the loop's `values` written out, so that it can run in another iteration.
  Block take_loads(const Block& block, const Expr& condition, ir::Substitution& values) {
    Block rest;
    for (const Stmt& stmt : block) {
      const auto load =
          std::ranges::find(loads_, stmt.get(), [](const RingLoad& each) { return each.stmt.get(); });
      if (load != loads_.end()) {
        taken_[stmt.get()].emplace_back(ir::If{condition, with_values(stmt, values)}, stmt->span);
      } else if (const auto* branch = stmt.as<ir::If>()) {
        const Expr holds = ir::substitute(branch->condition, values);
        rest.emplace_back(
            ir::If{branch->condition, take_loads(branch->then, ir::both(condition, holds), values),
                   take_loads(branch->otherwise, ir::both(condition, ir::negation(holds)), values)},
            stmt->span);
      } else {
        const auto* let = stmt.as<ir::Let>();
        if (let && !let->value->has_effects)
          values.insert_or_assign(let->var, ir::substitute(let->value, values));
        rest.push_back(stmt);
      }
    }
    return rest;
  }

  [[nodiscard]] Stmt start(const Block& group, const Expr& iteration, const Expr& version) const {
    std::map<ir::Buffer, ir::Place> places;
    for (const RingLoad& load : loads_) places[load.tile] = {load.ring, {version}};
    const Block loads = in_versions(ir::substitute(group, {{loop_.var, iteration}}), places);
    return {ir::If{ir::lt(iteration, loop_.extent), {{ir::Lowered{loads, true}, span_}}}, span_};
  }

  const ir::For& loop_;
  Span span_;
  const std::vector<RingLoad>& loads_;
  std::map<const ir::StmtNode*, Block> taken_;
};

}  // namespace

Block emit_async_copies(const Stmt& loop, const std::vector<RingLoad>& loads) {
  return Emitter(loop, loads).run();
}

}  // namespace tl::gpu
