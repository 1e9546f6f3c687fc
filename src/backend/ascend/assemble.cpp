// Writes out the code of each side. In round `q` of a loop, a task of stage `s` does iteration `q - s`.
#include <algorithm>

#include "backend/ascend/tasks.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "passes/simplify.h"

namespace tl::backend::ascend {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Intrinsic;
using ir::Stmt;

Expr all_of(const ir::Exprs& conditions) {
  Expr all = ir::bool_const(true);
  for (const Expr& condition : conditions) all = ir::both(all, condition);
  return all;
}

/// `(clock + shift) mod size`, for a clock that is not negative.
Expr position(const Expr& clock, int64_t shift, int64_t size) {
  return size == 1 ? ir::index(0) : ir::binary(ir::Op::TruncMod, clock + (shift % size + size) % size, size);
}

/// A vector scope is a function of its own, so it is handed the values of the core's variables.
Block capture_variables(const Stmt& stmt) {
  if (!match(stmt, Family::VectorScope)) return {stmt};
  std::set<Buffer> own;
  std::set<Expr> inner;
  if (match(stmt, kSimt)) inner.insert(stmt.as<Intrinsic>()->args[2]);
  ir::walk(stmt.as<Intrinsic>()->body, [&](const Stmt& each) {
    if (const auto* alloc = each.as<ir::Alloc>()) own.insert(alloc->buffer);
    if (const auto* let = each.as<ir::Let>()) inner.insert(let->var);
    if (const auto* loop = each.as<ir::For>()) inner.insert(loop->var);
  });
  Block result;
  std::map<Expr, Expr> captured;
  const std::function<Expr(const Expr&, Span)> capture = [&](const Expr& e, Span span) {
    const bool is_outer =
        e->buffer && e->buffer->scope == ir::Scope::Local && !own.contains(e->buffer.storage());
    // The position in a ring is worth computing once.
    const bool is_slot = e->op == ir::Op::TruncMod && e->reads_memory && !ir::uses_any(e, inner) &&
                         !ir::contains(e,
                                       [&](const Expr& part) {
                                         return part->buffer && (part->buffer->scope != ir::Scope::Local ||
                                                                 own.contains(part->buffer.storage()));
                                       }) &&
                         ir::is_constant(e->args[1]);
    if (!is_outer && !is_slot) return ir::map_args(e, [&](const Expr& arg) { return capture(arg, span); });
    if (ir::uses_any(e, inner) || e->op == ir::Op::Address)
      error("ascend-scope", span, "a vector scope cannot index `", e->buffer->name,
            "`, which is in the core's registers")
          .raise();
    const auto [entry, is_new] =
        captured.try_emplace(e, ir::var(is_slot ? "slot" : e->buffer->name, e->dtype));
    if (is_new) result.emplace_back(ir::Let{entry->second, e}, stmt->span);
    return entry->second;
  };
  const Stmt scope = ir::map_blocks(stmt, [&](const Block& body) {
    return ir::rewrite(body, [&](const Stmt& each) {
      return Block{ir::map_exprs(each, [&](const Expr& e) { return capture(e, each->span); })};
    });
  });
  result.push_back(scope);
  return result;
}

class Assembler {
 public:
  Assembler(Side side, const Context& context, InstructionSelector& selector)
      : side_(side), context_(context), selector_(selector) {}

  Block run() {
    const Block body = write_list(context_.root, {}, {.known = context_.known});
    Block all = primers_;
    ir::append(all, body);
    ir::append(all, drains_);
    return with_declarations(all, false);
  }

 private:
  /// What holds for a task.
  struct Surroundings {
    arith::Analyzer known;
    InstructionSelector::Slots slots;
    ir::Substitution values;
  };
  /// A `Let` whose users are outside its block: in other stages, or under its guard again.
  struct Carried {
    Buffer ring;
    int64_t size = 1;

    [[nodiscard]] ir::Exprs at(const Expr& iteration) const {
      return size == 1 ? ir::Exprs() : ir::Exprs{iteration % size};
    }
  };

  [[nodiscard]] bool is_here(const Task& task) const { return (task.cores & cores_of(side_)) != 0; }

  void write_flag(const Handshake& h, bool sets, const Expr& position_in_ring, Span span, Block& out) const {
    const Agent own = sets ? h.from : h.to;
    if (own.side != side_) return;
    const Expr id = position_in_ring + h.first_id;
    const auto add = [&](const Opcode& opcode, ir::Exprs args) {
      args.push_back(handshake_mark(h.number));
      out.emplace_back(Intrinsic{&opcode, std::move(args)}, span);
    };
    if (h.from == h.to) return add(kSyncPipe, {word(own.pipe)});
    if (h.means == Handshake::Means::Mutex) {
      add(kLock, {word(own.pipe), id});
      return add(kUnlock, {word(own.pipe), id});
    }
    if (h.from.side == h.to.side)
      return add(sets ? kSetFlag : kWaitFlag, {word(h.from.pipe), word(h.to.pipe), id});
    for (int64_t sid = 0; sid < (side_ == Side::Cube ? context_.vector_cores : 1); ++sid)
      add(sets ? kSetCoreFlag : kWaitCoreFlag,
          {word(own.pipe), position_in_ring + (h.first_id + sid * kCrossCoreIds)});
  }

  /// The first pipe signals that all its work so far is done, once the second has taken its last signal.
  void write_channel(const Handshake& h, Span span, Block& out) {
    const Handshake signal{.from = h.from, .to = h.to, .first_id = h.first_id, .number = h.number};
    const Handshake answer{.from = h.to, .to = h.from, .first_id = h.first_id + 1, .number = h.number};
    const Expr only = ir::index(0);
    if (primed_channels_.insert(h.first_id).second) {
      write_flag(answer, true, only, span, primers_);
      write_flag(answer, false, only, span, drains_);
    }
    write_flag(answer, false, only, span, out);
    write_flag(signal, true, only, span, out);
    write_flag(signal, false, only, span, out);
    write_flag(answer, true, only, span, out);
  }

  /// Puts a task's calls between those that take and release the mutexes of its shared rings.
  [[nodiscard]] Block holding_mutexes(const Task& task, const InstructionSelector::Slots& slots,
                                      Block calls) const {
    std::set<std::pair<ir::Buffer, Pipe>> held;
    for (const Touch& touch : task.touches) {
      if (touch.storage->scope != ir::Scope::Shared || !held.emplace(touch.storage, touch.pipe).second)
        continue;
      const Tile& tile = context_.tiles.at(touch.storage);
      if (!tile.counter) continue;
      const Expr& slot = slots.at(touch.storage);
      const Expr id = (tile.mutexes == tile.placement.versions ? slot : position(slot, 0, tile.mutexes)) +
                      tile.first_mutex;
      calls.insert(calls.begin(), {Intrinsic{&kLock, {word(touch.pipe), id}}, task.span});
      calls.emplace_back(Intrinsic{&kUnlock, {word(touch.pipe), id}}, task.span);
    }
    return calls;
  }

  static Stmt advance(const Buffer& counter, Span span) {
    return {ir::Store{counter, {}, ir::load(counter, {}) + 1}, span};
  }

  Block write_calls(const Task& task, const Block& statements, Surroundings inside) {
    Block out;
    int64_t repeats = 1;
    const Expr version = ir::var("version");
    for (const auto& [storage, tile] : context_.tiles) {
      if (tile.counter)
        inside.slots[storage] = position(ir::load(tile.counter, {}), 0, tile.placement.versions);
      if (tile.counter && tile.advancing_write == &task) out.push_back(advance(tile.counter, task.span));
      if (!task.initialises.contains(storage)) continue;
      inside.slots[storage] = ir::min(version, tile.placement.versions - 1);
      repeats = std::max(repeats, tile.placement.versions);
    }
    const Block selected =
        holding_mutexes(task, inside.slots, selector_.select(statements, inside.known, inside.slots));
    const Block calls = ir::rewrite(ir::substitute(selected, inside.values), capture_variables);
    ir::append(out, task.initialises.empty()
                        ? calls
                        : Block{{ir::For{version, ir::index(repeats), calls}, task.span}});
    return out;
  }

  /// Joins the last statement if that has the same condition and cannot have changed it.
  static void add_guarded(const Expr& condition, Block body, Span span, Block& out) {
    if (ir::is_int(condition, 0) || body.empty()) return;
    if (ir::is_int(condition, 1)) return ir::append(out, body);
    if (const auto* last = out.empty() ? nullptr : out.back().as<ir::If>();
        last && last->condition == condition && last->otherwise.empty()) {
      const ir::Effects effects = ir::effects_of(last->then);
      if (!ir::contains(condition, [&](const Expr& e) {
            return e->buffer && effects.written.contains(e->buffer.storage());
          })) {
        body.insert(body.begin(), last->then.begin(), last->then.end());
        span = out.back()->span;
        out.pop_back();
      }
    }
    out.emplace_back(ir::If{condition, std::move(body)}, span);
  }

  /// The cube core does a task once for each vector core that it is about, or once if any of them wants it.
  [[nodiscard]] std::vector<std::pair<Expr, Block>> instances_of(const Task& task) const {
    const Expr guard = all_of(task.guard);
    if (side_ == Side::Vector || task.loop || context_.vector_cores == 1) return {{guard, task.body}};
    const auto guard_for = [&](int sid) {
      return context_.known.simplify(ir::substitute(guard, {{context_.sid, ir::index(sid)}}));
    };
    const auto fills_both = [](const Intrinsic* copy) {
      return copy && is_in(copy->operands[1].region.buffer, ir::Memory::Main) &&
             ir::is_int(copy->args[kSplitAxis], kAbsent) && ir::is_int(copy->args[kVectorCore], kAbsent);
    };
    const bool differs = ir::contains(task.body, [&](const Stmt& stmt) {
      bool uses = fills_both(match(stmt, kCopy));
      for_each_input(stmt, [&](const Expr& e) { uses |= ir::uses(e, context_.sid); });
      return uses;
    });
    if (!differs)
      return {{ir::uses(guard, context_.sid) ? context_.known.simplify(ir::either(guard_for(0), guard_for(1)))
                                             : guard,
               task.body}};
    std::vector<std::pair<Expr, Block>> instances;
    for (const int sid : {0, 1}) {
      const Block body = ir::rewrite(with_values(task.body, {{context_.sid, ir::index(sid)}}),
                                     [&](const Stmt& stmt) -> Block {
                                       if (!match(stmt, kCopy)) return {stmt};
                                       Intrinsic copy = *stmt.as<Intrinsic>();
                                       if (fills_both(&copy)) copy.args[kVectorCore] = ir::index(sid);
                                       // Only the last copy may tell the cube unit that L0C is free.
                                       Expr& flag = copy.args[kCopyUnitFlag];
                                       if (sid == 0) flag = ir::select(guard_for(1), ir::min(flag, 2), flag);
                                       return {{std::move(copy), stmt->span}};
                                     });
      instances.emplace_back(guard_for(sid), passes::simplify(body, context_.known));
    }
    return instances;
  }

  Block write_loop(const Loop& loop, const Surroundings& outside) {
    const Span span = loop.span;
    const Buffer clock({.name = loop.var->name + "_clock", .dtype = ir::kInt32, .scope = ir::Scope::Local});
    const Expr round = loop.last_stage == 0 ? loop.var : ir::var(loop.var->name + "_round", loop.var->dtype);
    Block result;
    Expr extent = loop.extent ? ir::substitute(loop.extent, outside.values) : Expr();
    if (extent && !ir::is_pure(extent)) {
      result.emplace_back(ir::Let{ir::var("trips", extent->dtype), extent}, span);
      extent = result.back().as<ir::Let>()->var;
    }
    Block body = write_list(loop, {ir::load(clock, {}), round, extent}, outside);
    const size_t drained = drains_.size();
    for (const Handshake& h : loop.handshakes) {
      for (int64_t back = h.rounds; back > 0 && h.means == Handshake::Means::Flag; --back) {
        write_flag(h, true, ir::index((h.ids - back) % h.ids), span, primers_);
        write_flag(h, false, position(ir::load(clock, {}), -back, h.ids), span, drains_);
      }
    }
    if (ir::effects_of(body).touches(clock) ||
        ir::effects_of({drains_.begin() + drained, drains_.end()}).touches(clock))
      body.push_back(advance(clock, span));
    for (const auto& [storage, versions] : loop.owned) {
      const Buffer& counter = context_.tiles.at(storage).counter;
      if (counter && is_in(storage, ir::Memory::Main) == (side_ == Side::Vector))
        body.push_back(advance(counter, span));
    }
    if (loop.done) {
      result.emplace_back(ir::Store{loop.done, {}, ir::bool_const(false)}, span);
      body.emplace_back(ir::If{ir::load(loop.done, {}), {{ir::Jump{ir::Jump::Kind::Break}, span}}}, span);
    }
    result.push_back(extent ? Stmt(ir::For{round, extent + loop.last_stage, std::move(body),
                                           loop.unrolled_by ? ir::For::Kind::Unrolled : ir::For::Kind::Serial,
                                           loop.unrolled_by.value_or(0)},
                                   span)
                            : Stmt(ir::While{ir::bool_const(true), std::move(body)}, span));
    return result;
  }

  struct Rounds {
    Expr clock;  ///< Counts those of every run of the loop.
    Expr number;
    Expr iterations;
  };

  [[nodiscard]] static std::map<Expr, Carried> carried_in(const Loop& loop) {
    std::map<Expr, Carried> carried;
    for (const Task& task : loop.tasks) {
      const Expr value = task.defines();
      if (!value || (task.guard.empty() && loop.last_stage == 0)) continue;
      int64_t size = 1;
      for (const Task& user : loop.tasks) {
        if (user.variables.contains(value)) size = std::max(size, user.stage - task.stage + 1);
      }
      carried[value] = {Buffer({.name = value->name,
                                .dtype = value->dtype,
                                .scope = ir::Scope::Local,
                                .shape = size == 1 ? ir::Exprs() : ir::indices({size})}),
                        size};
    }
    return carried;
  }

  void write_task(const Loop& loop, const Task& task, const Rounds& rounds,
                  const std::map<Expr, Carried>& carried, Surroundings around, Block& out) {
    Expr is_active = ir::bool_const(true);
    const Expr iteration = rounds.number ? rounds.number - task.stage : Expr();
    if (loop.last_stage > 0) {
      around.values[loop.var] = iteration;
      if (task.stage > 0) is_active = ir::ge(rounds.number, task.stage);
      if (task.stage < loop.last_stage)
        is_active = ir::both(is_active, ir::lt(rounds.number, rounds.iterations + task.stage));
    }
    for (const auto& [value, kept] : carried) around.values[value] = ir::load(kept.ring, kept.at(iteration));
    for (const auto& [storage, versions] : loop.owned) {
      if (versions > 1) around.slots[storage] = position(rounds.clock, -task.stage, versions);
    }
    if (loop.extent) around.known.bind(loop.var, loop.extent);
    for (const Expr& promise : task.assumed) around.known.assume(promise);

    for (const auto& [guard, statements] : instances_of(task)) {
      Surroundings inside = around;
      inside.known.assume(guard);
      Block body = task.loop ? write_loop(*task.loop, inside) : write_calls(task, statements, inside);
      if (const auto kept = task.defines() ? carried.find(task.defines()) : carried.end();
          kept != carried.end())
        body.back() = {
            ir::Store{kept->second.ring, kept->second.at(iteration), body.back().as<ir::Let>()->value},
            task.span};
      add_guarded(ir::both(is_active, ir::substitute(guard, inside.values)), std::move(body), task.span, out);
    }
  }

  Block write_list(const Loop& loop, const Rounds& rounds, const Surroundings& outside) {
    const std::map<Expr, Carried> carried = carried_in(loop);
    Block out;
    for (int place = 0; place < std::ssize(loop.order); ++place) {
      const Task& task = loop.tasks[loop.order[place]];
      for (const bool is_barrier : {false, true}) {
        for (const Handshake& h : loop.handshakes) {
          if (h.before != place || (h.from == h.to) != is_barrier) continue;
          if (h.means == Handshake::Means::Channel) {
            write_channel(h, task.span, out);
          } else {
            write_flag(h, false, position(rounds.clock, -h.rounds, h.ids), task.span, out);
          }
        }
      }
      if (is_here(task)) write_task(loop, task, rounds, carried, outside, out);
      for (const Handshake& h : loop.handshakes) {
        if (h.after == place && h.means != Handshake::Means::Channel)
          write_flag(h, true, position(rounds.clock, 0, h.ids), task.span, out);
      }
    }
    return out;
  }

  Side side_;
  const Context& context_;
  InstructionSelector& selector_;
  std::set<int64_t> primed_channels_;
  Block primers_;  ///< Set the flags that the first rounds wait for.
  Block drains_;   ///< Wait for those that the last rounds set.
};

}  // namespace

Block with_declarations(const Block& code, bool on_chip_too) {
  std::set<Buffer> declared;
  Block declarations;
  ir::walk(code, [&](const Stmt& stmt) {
    if (const auto* alloc = stmt.as<ir::Alloc>()) declared.insert(alloc->buffer);
    ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
      const bool is_wanted =
          buffer->scope == ir::Scope::Local || (on_chip_too && buffer->scope != ir::Scope::Global);
      if (is_wanted && declared.insert(buffer.storage()).second)
        declarations.emplace_back(ir::Alloc{buffer.storage()}, buffer->span);
    });
  });
  ir::append(declarations, code);
  return declarations;
}

Block assemble(Side side, const Context& context, InstructionSelector& selector) {
  return Assembler(side, context, selector).run();
}

}  // namespace tl::backend::ascend
