#include "analysis/written.h"

#include <algorithm>

#include "analysis/coverage.h"
#include "analysis/knowledge.h"
#include "analysis/unwritten.h"
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"

namespace tl::analysis {
namespace {

using arith::Analyzer;
using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Exprs;
using ir::Region;
using ir::Stmt;

/// A name with a larger value stays a name, or a chain of them could double at every step.
constexpr uint32_t kLargestSpelledValue = 64;
/// The most rounds of a loop that are followed one by one, to see the stages of a ring filled.
constexpr int64_t kMostStages = 8;
/// Of the writes that depend on a condition or a counter, a read looks at only the latest, to keep time
/// linear.
constexpr size_t kMostWritesTried = 64;

bool is_among(const Expr& e, const Exprs& list) { return std::ranges::find(list, e) != list.end(); }

/// Whether the statement tells other roles of its progress, or waits for theirs.
bool synchronises(const Stmt& stmt) {
  const auto* copy = stmt.as<ir::Copy>();
  return ir::issued(stmt, ir::kSync) || stmt.as<ir::Barrier>() ||
         (copy && copy->transfer.mode == ir::Transfer::Mode::Started);
}

bool returns(const Stmt& stmt) {
  return stmt.as<ir::Jump>() && stmt.as<ir::Jump>()->kind == ir::Jump::Kind::Return;
}

/// How many stages the deepest ring has that the loop goes round: a tile indexed by `counter % stages`.
int64_t stages_in(const ir::For& loop, const std::set<Buffer>& staged) {
  int64_t stages = 0;
  ir::walk(loop.body, [&](const Stmt& stmt) {
    ir::for_each_expr(stmt, [&](const Expr& root) {
      ir::walk(root, [&](const Expr& e) {
        if ((e->op != ir::Op::FloorMod && e->op != ir::Op::BitAnd) || !ir::uses(e->args[0], loop.var)) return;
        const int64_t count = ir::as_int(e->args[1]).value_or(0) + (e->op == ir::Op::BitAnd);
        const auto is_ring = [&](const Buffer& tile) { return ir::is_int(tile->shape[0], count); };
        if (count <= kMostStages && std::ranges::any_of(staged, is_ring)) stages = std::max(stages, count);
      });
    });
  });
  return stages;
}

/// Goes through a kernel in order, and keeps what is sure to have been written.
class Writes {
 public:
  /// With `rings`, the first rounds of the loops that go round those tiles are followed one by one.
  Writes(const ir::Kernel& kernel, std::set<Buffer> rings)
      : changed_(ir::effects_of(kernel.body).written),
        rings_(std::move(rings)),
        has_cluster_(kernel.cluster_size() > 1) {
    for (int axis = 0; axis < 3; ++axis) threads_.emplace(kernel.thread_index[axis], kernel.threads[axis]);
  }

  /// Counts what roles and other blocks write to the block's tiles as done from the start.
  void hand_over(const Block& body, const Analyzer& known) {
    in_any_order_ = true;
    visit(body, known);
    in_any_order_ = has_returned_ = false;
    handed_over_ = true;
  }

  void visit(const Block& block, Analyzer known) {
    const size_t outer_conditions = conditions_.size();
    for (const Stmt& stmt : block) {
      visit_own(stmt, known);
      if (const auto* branch = stmt.as<ir::If>())
        visit_branch(*branch, known);
      else if (const auto* loop = stmt.as<ir::For>())
        visit_serial(*loop, known);
      else if (const auto* parallel = stmt.as<ir::Parallel>())
        visit_rounds(parallel->vars, parallel->extents, parallel->body, known, false);
      else
        ir::for_each_block(stmt, [&](const Block& body) { visit_if(unknown_condition(), body, known); });
      has_returned_ |= ir::contains({stmt}, returns);
      const bool skips_rest =
          ir::has_jump({stmt}, ir::Jump::Kind::Break) || ir::has_jump({stmt}, ir::Jump::Kind::Continue);
      if (skips_rest && !in_any_order_) conditions_.push_back(unknown_condition());
      learn_from(stmt, known);
      if (const auto* assumption = stmt.as<ir::Assume>()) known.assume(spelled(assumption->condition));
    }
    conditions_.resize(outer_conditions);
  }

  std::set<Buffer> unproved;

 private:
  struct Write {
    Sweep sweep;
    Coverage coverage;
    size_t age;
  };
  struct Tile {
    Runs settled;               ///< Written whatever the conditions and counters are.
    std::vector<Write> others;  ///< These still depend on some.
    size_t loops_outside = 0;
  };
  struct Loop {
    Expr counter;
    int64_t rounds;  ///< 0 if they are not a constant.
    bool is_serial;
  };

  static bool is_the_blocks(const Buffer& buffer) {
    return buffer->scope == ir::Scope::Shared || buffer->scope == ir::Scope::TensorMemory;
  }

  /// A condition that nothing outside its own branch can be shown to meet.
  Expr unknown_condition() { return *opaque_.insert(ir::var("condition", ir::kBool)).first; }

  /// Whether it has one value for as long as its variables do.
  [[nodiscard]] bool is_stable(const Expr& e) const {
    return !e->has_effects && (!e->reads_memory || !ir::contains(e, [&](const Expr& part) {
      return part->buffer && changed_.contains(part->buffer.storage());
    }));
  }

  /// With names replaced by their values. A load that is the same all through the block becomes a variable,
  /// about which things can be proved.
  [[nodiscard]] Expr spelled(const Expr& root) {
    const auto varies = [&](const Expr& e) {
      return threads_.contains(e) || std::ranges::find(loops_, e, &Loop::counter) != loops_.end();
    };
    return ir::rewrite(ir::substitute(root, values_), [&](const Expr& e) {
      if (e->op != ir::Op::Load || !is_stable(e) || ir::contains(e, varies)) return e;
      return loaded_.try_emplace(e, ir::var("loaded", e->dtype)).first->second;
    });
  }
  [[nodiscard]] Region spelled(const Region& region) {
    const auto each = [&](const Expr& e) { return spelled(e); };
    return {region.buffer, ir::map_all(region.origin, each), ir::map_all(region.extents, each)};
  }

  // ---- Accesses ----

  void visit_own(const Stmt& stmt, const Analyzer& known) {
    if (const auto* let = stmt.as<ir::Let>()) {
      values_.erase(let->var);
      opaque_.insert(let->var);
      const Expr value = let->var->dtype.is_float() ? Expr() : spelled(let->value);
      if (value && is_stable(value) && value->size <= kLargestSpelledValue) values_[let->var] = value;
    }
    const auto* alloc = stmt.as<ir::Alloc>();
    if (alloc && !(handed_over_ && is_the_blocks(alloc->buffer)))
      tiles_[alloc->buffer] = {.loops_outside = loops_.size()};
    visit_accesses(stmt, known);
  }

  /// Whether the statement's writes may come before reads that stand above it. An update starts nothing.
  [[nodiscard]] bool writes_for_others(const Stmt& stmt) const {
    if (const auto* store = stmt.as<ir::Store>()) {
      const Expr old = ir::load(store->buffer, store->indices);
      return in_role_ && !ir::contains(store->value, [&](const Expr& e) { return e == old; });
    }
    if (const auto* gemm = stmt.as<ir::Gemm>()) return !ir::is_int(gemm->clear, 0);
    if (const auto* reduce = stmt.as<ir::Reduce>()) return in_role_ && reduce->clear;
    const auto* copy = stmt.as<ir::Copy>();
    return in_role_ || synchronises(stmt) || stmt.as<ir::Evaluate>() ||
           (copy && (copy->transfer.block || copy->transfer.multicast != 0));
  }

  void visit_accesses(const Stmt& stmt, const Analyzer& known) {
    is_for_others_ = in_any_order_ && writes_for_others(stmt);
    const auto element = [](const Buffer& buffer, Exprs at) {
      at.resize(buffer->shape.size());
      return Region{buffer, at, Exprs(at.size(), ir::index(1))};
    };
    ir::for_each_expr(stmt, [&](const Expr& root) {
      ir::walk(root, [&](const Expr& e) {
        if (!e->buffer || !is_tile(e->buffer)) return;
        if (e->op != ir::Op::Address) return read(element(e->buffer, e->indices()), known);
        if (ir::writes(e->access())) write(Region::whole(e->buffer.storage()), known);
      });
    });
    const auto transfer = [&](const Region& source, const Region& destination, bool keeps_old = false) {
      read(source, known);
      if (keeps_old) read(destination, known);
      write(destination, known);
    };
    if (const auto* s = stmt.as<ir::Store>()) write(element(s->buffer, s->indices), known, true);
    if (const auto* s = stmt.as<ir::Fill>()) write(s->destination, known);
    if (const auto* s = stmt.as<ir::Scan>()) transfer(s->source, s->destination);
    if (const auto* s = stmt.as<ir::Reduce>()) transfer(s->source, s->destination, !s->clear);
    if (const auto* s = stmt.as<ir::FinishReducer>()) write(Region::whole(s->destination), known);
    if (const auto* s = stmt.as<ir::Copy>()) {
      // The other blocks of a multicast bring the other parts.
      transfer(s->source, s->transfer.multicast != 0 ? Region::whole(s->destination.buffer) : s->destination);
    }
    if (const auto* s = stmt.as<ir::Im2col>()) write(s->destination, known);
    if (const auto* s = stmt.as<ir::AtomicUpdate>()) {
      if (s->source) read(*s->source, known);
      read(s->destination, known);
    }
    if (const auto* s = stmt.as<ir::Gemm>()) {
      const size_t outer_conditions = conditions_.size();
      if (!in_any_order_) add_condition(spelled(s->clear));
      if (!ir::is_int(s->clear, 0)) write(s->c, known);
      conditions_.resize(outer_conditions);
      read(s->a, known);
      if (s->sparsity) read(s->sparsity->metadata, known);
      if (s->scales && s->scales->format != ir::Gemm::Scales::Format::TensorMemory) {
        read(s->scales->a, known);
        read(s->scales->b, known);
      }
      transfer(s->b, s->c, !ir::is_int(s->clear, 1));
    }
  }

  void read(const Region& as_written, const Analyzer& known) {
    const Buffer& storage = as_written.buffer.storage();
    if (in_any_order_ || !is_tile(as_written.buffer) || unproved.contains(storage)) return;
    const Region region = spelled(as_written);
    const auto is_proved = [&](const Sweep& sweep) {
      const std::optional<Coverage> needed = coverage_of(sweep);
      return needed && covers(tiles_[storage], *needed, conditions_, known);
    };
    if (is_proved(Sweep::around(region, known))) return;
    const auto extents = ir::as_ints(region.extents);
    // The writes of this round serve, or else those before this loop, or before the one around it.
    for (const bool by_all_threads : {true, false}) {
      if (!extents) break;
      Sweep sweep = Sweep::of_box(region.buffer, region.origin, *extents, known);
      if (by_all_threads) sweep.repeats.insert(threads_.begin(), threads_.end());
      for (size_t depth = loops_.size();; --depth) {
        if (is_proved(narrowed(sweep))) return;
        if (depth == 0) break;
        if (const Loop& loop = loops_[depth - 1]; loop.rounds > 0) sweep.repeats[loop.counter] = loop.rounds;
      }
    }
    unproved.insert(storage);
  }

  /// With the conditions in force that its repeats decide.
  [[nodiscard]] Sweep narrowed(Sweep sweep) const {
    const auto is_open = [&](const Expr& e) {
      return e->buffer || (e->op == ir::Op::Var && !sweep.repeats.contains(e));
    };
    for (const Expr& condition : conditions_) {
      if (!ir::contains(condition, is_open)) sweep.guards.push_back(condition);
    }
    return sweep;
  }

  [[nodiscard]] static bool covers(const Tile& tile, const Coverage& needed, const Exprs& conditions,
                                   const Analyzer& known) {
    const bool is_fixed = needed.base.is_constant();
    if (is_fixed && tile.settled.contains(needed.runs)) return true;
    const auto holds = [&](const Expr& guard) { return is_among(guard, conditions) || known.proves(guard); };
    Runs written = is_fixed ? tile.settled : Runs();
    for (size_t back = 1; back <= std::min(tile.others.size(), kMostWritesTried); ++back) {
      const Write& each = tile.others[tile.others.size() - back];
      if (each.coverage.base != needed.base || !std::ranges::all_of(each.coverage.guards, holds)) continue;
      written.add(each.coverage.runs);
      if (written.contains(needed.runs)) return true;
    }
    return written.contains(needed.runs);
  }

  void write(const Region& as_written, const Analyzer& known, bool by_each_thread = false) {
    const Buffer& buffer = as_written.buffer;
    if (!is_tile(buffer) || unproved.contains(buffer.storage())) return;
    if (in_any_order_ && !(is_the_blocks(buffer) && is_for_others_)) return;
    Tile& tile = tiles_[buffer.storage()];
    const Region region = spelled(as_written);
    if (in_any_order_) return keep(tile, guarded(Sweep::around(region, known), tile));
    if (!std::ranges::all_of(region.origin, [&](const Expr& e) { return is_stable(e); })) return;
    std::vector<int64_t> least;
    for (const Expr& extent : region.extents) least.push_back(known.bounds(extent).min);
    const Sweep own = guarded(Sweep::of_box(buffer, region.origin, least, known), tile);
    Sweep of_all = own;
    of_all.repeats.insert(threads_.begin(), threads_.end());
    // Threads that store in a fragment at one index have one each, as of a local.
    const auto tells_threads_apart = [&](const auto& term) {
      return ir::contains(term.atom, [&](const Expr& e) { return threads_.contains(e); });
    };
    const bool is_private =
        buffer->scope == ir::Scope::Local || (buffer->scope == ir::Scope::Fragment && by_each_thread &&
                                              std::ranges::all_of(loops_, &Loop::is_serial) &&
                                              std::ranges::none_of(own.offset.terms, tells_threads_apart));
    const auto is_opaque = [&](const Expr& e) { return ir::uses_any(e, opaque_); };
    const bool threads_may_differ = has_returned_ || std::ranges::any_of(own.guards, is_opaque) ||
                                    std::ranges::any_of(region.origin, is_opaque);
    const bool others_help = !is_private && !(by_each_thread && threads_may_differ) && coverage_of(of_all);
    keep(tile, others_help ? of_all : own);
  }

  /// With the conditions in force, but for those that only wait for the first round of a loop.
  [[nodiscard]] Sweep guarded(Sweep sweep, const Tile& tile) const {
    sweep.guards.insert(sweep.guards.end(), conditions_.begin(), conditions_.end());
    for (size_t depth = tile.loops_outside; depth < loops_.size(); ++depth) {
      if (!loops_[depth].is_serial || !sweep.uses(loops_[depth].counter)) continue;
      const Expr& counter = loops_[depth].counter;
      Sweep rest = sweep;
      for (Expr& guard : rest.guards) {
        if (!ir::uses(guard, counter)) continue;
        guard = Analyzer().simplify(ir::substitute(guard, {{counter, ir::int_const(0, counter->dtype)}}));
      }
      std::erase_if(rest.guards, [](const Expr& guard) { return ir::is_int(guard, 1); });
      const auto is_as_it_was = [&](const Expr& guard) { return is_among(guard, sweep.guards); };
      if (!rest.uses(counter) && std::ranges::all_of(rest.guards, is_as_it_was)) sweep = std::move(rest);
    }
    return sweep;
  }

  void keep(Tile& tile, Sweep sweep) {
    std::optional<Coverage> coverage = coverage_of(sweep);
    if (!coverage) return;
    if (coverage->base.is_constant() && tile.settled.contains(coverage->runs)) return;
    if (coverage->base.is_constant() && coverage->guards.empty()) return tile.settled.add(coverage->runs);
    tile.others.push_back({std::move(sweep), *std::move(coverage), age_++});
  }

  /// Takes out the writes from the age `first` on.
  static std::vector<Write> take_since(Tile& tile, size_t first) {
    const auto start = std::ranges::lower_bound(tile.others, first, {}, &Write::age);
    std::vector<Write> taken(std::make_move_iterator(start), std::make_move_iterator(tile.others.end()));
    tile.others.erase(start, tile.others.end());
    return taken;
  }

  // ---- Control flow ----

  void add_condition(const Expr& condition) {
    if (condition->op == ir::Op::And) {
      for (const Expr& part : condition->args) add_condition(part);
    } else if (!ir::is_int(condition, 1)) {
      conditions_.push_back(is_stable(condition) ? condition : unknown_condition());
    }
  }

  /// Gives the conditions that it has added for the block.
  Exprs visit_if(const Expr& condition, const Block& block, Analyzer known) {
    const size_t outer = conditions_.size();
    // A role that skips a write along with its arrival leaves no one to read it. In a cluster, a block that
    // skips it may be written to by one that does not.
    if (!in_any_order_ || !(has_cluster_ || ir::contains(block, synchronises))) add_condition(condition);
    const Exprs added(conditions_.begin() + static_cast<ptrdiff_t>(outer), conditions_.end());
    known.assume(condition);
    const bool outer_role = in_role_;
    in_role_ |= ir::contains(condition, [&](const Expr& e) {
      return threads_.contains(e) || opaque_.contains(e) || e->has_effects || e->op == ir::Op::Warp;
    });
    if (!block.empty()) visit(block, std::move(known));
    in_role_ = outer_role;
    conditions_.resize(outer);
    return added;
  }

  void visit_branch(const ir::If& branch, const Analyzer& known) {
    const Expr condition = known.simplify(spelled(branch.condition));
    const size_t first = age_;
    const Exprs taken = ir::is_int(condition, 0) ? Exprs() : visit_if(condition, branch.then, known);
    const size_t first_of_else = age_;
    if (branch.otherwise.empty() || ir::is_int(condition, 1)) return;
    const Exprs skipped = visit_if(ir::negation(condition), branch.otherwise, known);

    // What both sides write is written whatever the condition.
    for (auto& [storage, tile] : tiles_) {
      std::vector<Sweep> either_way;
      for (auto each = std::ranges::lower_bound(tile.others, first, {}, &Write::age);
           each != tile.others.end(); ++each) {
        const bool is_then = each->age < first_of_else;
        Sweep sweep = each->sweep;
        std::erase_if(sweep.guards, [&](const Expr& e) { return is_among(e, is_then ? taken : skipped); });
        Exprs other_side = is_then ? skipped : taken;
        other_side.insert(other_side.end(), sweep.guards.begin(), sweep.guards.end());
        const std::optional<Coverage> whole = coverage_of(sweep);
        if (whole && each->coverage.runs.contains(whole->runs) && covers(tile, *whole, other_side, known))
          either_way.push_back(std::move(sweep));
      }
      for (Sweep& sweep : either_way) keep(tile, std::move(sweep));
    }
  }

  void visit_serial(const ir::For& loop, const Analyzer& known) {
    const int64_t stages = ir::has_jump(loop.body) || is_following_ ? 0 : stages_in(loop, rings_);
    if (stages == 0) return visit_rounds({loop.var}, {loop.extent}, loop.body, known, true);
    const Expr extent = spelled(loop.extent);
    is_following_ = true;
    for (int64_t round = 0; round < stages; ++round) {
      const Expr runs = ir::lt(values_[loop.var] = ir::int_const(round, loop.var->dtype), extent);
      if (!ir::is_int(runs, 0)) visit_if(runs, loop.body, known);
    }
    is_following_ = false;
    values_.erase(loop.var);
    const Expr is_later = ir::ge(loop.var, stages), gets_there = ir::ge(extent, stages + 1);
    const Block later_rounds{{ir::If{ir::both(is_later, gets_there), loop.body, {}}, Span()}};
    visit_rounds({loop.var}, {loop.extent}, later_rounds, known, true);
  }

  void visit_rounds(const Exprs& counters, const Exprs& extents, const Block& body, Analyzer known,
                    bool is_serial) {
    const size_t first = age_, outer_conditions = conditions_.size(), outer_loops = loops_.size();
    const bool may_stop_early = ir::has_jump(body, ir::Jump::Kind::Break);
    std::map<Expr, int64_t> least_rounds;
    for (size_t axis = 0; axis < counters.size(); ++axis) {
      const Expr extent = spelled(extents[axis]);
      const int64_t least = known.bounds(extent).min;
      if (least <= 0 && !in_any_order_) add_condition(known.simplify(ir::ge(extent, 1)));
      least_rounds[counters[axis]] = may_stop_early ? 1 : std::max<int64_t>(least, 1);
      loops_.push_back({counters[axis], ir::as_int(extent).value_or(0), is_serial});
      known.bind(counters[axis], extent);
      known.assume(ir::ge(extent, 1));
    }
    visit(body, std::move(known));
    conditions_.resize(outer_conditions);
    loops_.resize(outer_loops);
    if (age_ == first) return;
    for (auto& [storage, tile] : tiles_) {
      for (Write& each : take_since(tile, first)) {
        each.sweep.repeats.insert(least_rounds.begin(), least_rounds.end());
        keep(tile, std::move(each.sweep));
      }
    }
  }

  std::set<Buffer> changed_;
  std::set<Buffer> rings_;
  bool has_cluster_;
  std::map<Expr, int64_t> threads_;
  std::map<Buffer, Tile> tiles_;
  ir::Substitution values_;
  ir::Substitution loaded_;
  std::set<Expr> opaque_;  ///< Variables whose values are not known, and may differ between threads.
  Exprs conditions_;
  std::vector<Loop> loops_;
  size_t age_ = 0;
  bool has_returned_ = false;
  bool is_following_ = false;
  bool in_any_order_ = false;
  bool in_role_ = false;
  bool is_for_others_ = false;
  bool handed_over_ = false;
};

}  // namespace

std::set<Buffer> may_be_read_unwritten(const ir::Kernel& kernel, const Analyzer& known) {
  const bool has_roles = hands_over(kernel);
  const auto unproved = [&](std::set<Buffer> rings) {
    Writes writes(kernel, std::move(rings));
    if (has_roles) writes.hand_over(kernel.body, known);
    writes.visit(kernel.body, known);
    return std::move(writes.unproved);
  };
  std::set<Buffer> at_first = unproved({});
  std::set<Buffer> rings = at_first;
  std::erase_if(rings, [](const Buffer& tile) { return tile->shape[0]->integer > kMostStages; });
  if (rings.empty()) return at_first;
  std::set<Buffer> left = unproved(rings);
  std::erase_if(left, [&](const Buffer& tile) { return !at_first.contains(tile); });
  return left;
}

}  // namespace tl::analysis
