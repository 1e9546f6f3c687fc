// Which loops may give a buffer versions.
#include <algorithm>

#include "backend/ascend/tasks.h"
#include "ir/build.h"

namespace tl::backend::ascend {
namespace {

/// The rest are kept for the handshakes that find no flag.
constexpr int kMutexesForRings = kMutexes - 6;

bool touches(const Task& task, const ir::Buffer& storage) {
  return std::ranges::count(task.touches, storage, &Touch::storage) > 0;
}

/// Whether at least one of the guards certainly holds where `known` does, as one of `c` and `not c` does.
bool one_holds(const std::vector<const ir::Exprs*>& guards, const ir::Exprs& known, int splits_left = 3) {
  const auto is_known = [&](const ir::Expr& e) { return std::ranges::count(known, e) > 0; };
  if (std::ranges::any_of(guards,
                          [&](const ir::Exprs* each) { return std::ranges::all_of(*each, is_known); }))
    return true;
  for (const ir::Exprs* guard : guards) {
    const auto open = std::ranges::find_if_not(*guard, is_known);
    if (splits_left == 0 || is_known(ir::negation(*open))) continue;
    return std::ranges::all_of(std::array{*open, ir::negation(*open)}, [&](const ir::Expr& side) {
      ir::Exprs more = known;
      more.push_back(side);
      return one_holds(guards, more, splits_left - 1);
    });
  }
  return false;
}

class Owners {
 public:
  Owners(const ir::Buffer& storage, Context& context)
      : storage_(storage), tile_(context.tiles.at(storage)), context_(context) {}

  /// False if no loop owns the buffer.
  bool assign() {
    if (tile_.keeps_values && tile_.fixed_versions > 1 && count_writes()) return true;
    for (const bool allows_initialisers : {false, true}) {
      if (allows_initialisers && tile_.fixed_versions <= 1) break;
      allows_initialisers_ = allows_initialisers;
      for (const bool wants_versions : {tile_.fixed_versions != 1, false}) {
        wants_versions_ = wants_versions;
        for (const bool is_shared : {false, true}) {
          is_shared_ = is_shared;
          Found found;
          if (!find(context_.root, found) || found.owners.empty()) break;
          if (found.owners.size() > 1 && !is_shared) continue;
          for (Loop* owner : found.owners) owner->owned[storage_] = 1;
          for (Task* task : found.initialisers) task->initialises.insert(storage_);
          const bool has_stages = std::ranges::any_of(found.owners, &Loop::offset);
          if (found.owners.size() > 1 && !has_stages && can_use_mutexes()) add_counter();
          return true;
        }
      }
    }
    return false;
  }

 private:
  struct Found {
    std::vector<Loop*> owners;
    std::vector<Task*> initialisers;
  };

  /// Mutexes join the pipes of one core, and unit flags would order the same accesses a second time.
  [[nodiscard]] bool can_use_mutexes() const {
    Cores cores = 0;
    bool can = true;
    for_each_task(context_.root, [&](const Task& task) {
      for (const Touch& touch : task.touches) {
        if (touch.storage != storage_) continue;
        cores |= touch.cores;
        can &= touch.pipe != Pipe::S && !touch.unit_flag;
      }
    });
    return can && (cores == kAic || ((cores & kAic) == 0 && is_in(storage_, ir::Memory::Main)));
  }

  void add_counter() {
    tile_.counter =
        ir::Buffer({.name = storage_->name + "_clock", .dtype = ir::kInt32, .scope = ir::Scope::Local});
  }

  /// In the mode "write_counter", a buffer goes on to its next version each time that it is written.
  bool count_writes() {
    std::vector<const Task*> writers;
    bool has_stages = false;
    for_each_task(context_.root, [&](const Task& task) {
      has_stages |= task.loop && task.loop->offset && touches(task, storage_);
      for (const Touch& touch : task.touches) {
        if (!task.loop && touch.storage == storage_ && ir::writes(touch.access))
          writers.push_back(ir::reads(touch.access) ? nullptr : &task);
      }
    });
    if (writers.size() != 1 || !writers[0] || has_stages || !can_use_mutexes()) return false;
    tile_.advancing_write = writers[0];
    add_counter();
    return true;
  }

  /// Whether it only writes on-chip buffers, this one among them, and so can be repeated for each version.
  [[nodiscard]] bool only_initialises(const Task& task) const {
    return !task.loop && std::ranges::all_of(task.touches, [&](const Touch& each) {
      if (!ir::writes(each.access)) return each.storage != storage_;
      return (each.storage->scope == ir::Scope::Shared &&
              std::ranges::none_of(task.touches, [&](const Touch& other) {
                return other.storage == each.storage && ir::reads(other.access);
              }));
    });
  }

  bool find(Loop& loop, Found& found) const {
    const Found before = found;
    const bool is_inside =
        std::ranges::all_of(loop.tasks,
                            [&](Task& task) {
                              if (!touches(task, storage_)) return true;
                              if (task.loop) return find(*task.loop, found);
                              if (!allows_initialisers_ || !found.owners.empty() || !only_initialises(task))
                                return false;
                              found.initialisers.push_back(&task);
                              return true;
                            }) &&
        found.owners.size() > before.owners.size();
    if (is_inside && !loop.eligible.contains(storage_)) return true;
    const bool is_of_use = !wants_versions_ || loop.most_versions > 1 || tile_.fixed_versions > 1;
    if (loop.is_kernel() || !is_of_use || !writes_before_reading(loop)) return is_inside;
    // Loops in different stages that are each done with the buffer when they end can take turns with it.
    if (Found inner = before; wants_versions_ && stages_are_self_contained(loop, inner)) {
      found = std::move(inner);
      return true;
    }
    found = before;
    found.owners.push_back(&loop);
    return true;
  }

  bool stages_are_self_contained(Loop& loop, Found& found) const {
    Owners plain = *this;
    plain.wants_versions_ = false;
    plain.is_shared_ = true;
    std::set<int64_t> stages;
    return !loop.eligible.contains(storage_) && std::ranges::all_of(loop.tasks, [&](Task& task) {
      if (!touches(task, storage_)) return true;
      stages.insert(task.written_stage);
      return task.loop && plain.find(*task.loop, found);
    }) && stages.size() > 1;
  }

  /// The guard of each task, with names replaced by their values. The cube core sees what either vector core
  /// writes, so there a condition on which of them does it is none.
  [[nodiscard]] std::vector<ir::Exprs> guards_in(const Loop& loop) const {
    const auto chooses_a_core = [&](const ir::Expr& condition) {
      return storage_->memory == ir::Memory::L1 && std::ranges::any_of(std::array{0, 1}, [&](int sid) {
               return ir::is_int(
                   context_.known.simplify(ir::substitute(condition, {{context_.sid, ir::index(sid)}})), 1);
             });
    };
    ir::Substitution values;
    std::vector<ir::Exprs> guards;
    for (const Task& task : loop.tasks) {
      std::erase_if(guards.emplace_back(ir::substitute(task.guard, values)), chooses_a_core);
      if (task.defines() && ir::is_pure(task.body[0].as<ir::Let>()->value))
        values[task.defines()] = ir::substitute(task.body[0].as<ir::Let>()->value, values);
    }
    return guards;
  }

  /// A read is safe if a write has covered it. It also is if each iteration writes the same elements first
  /// and nothing else writes at all, for then the other elements never hold anything. A count that the
  /// program gives is taken as its word that an earlier write is enough, and `multi_buffer_eligible` that
  /// the version holds what is read.
  [[nodiscard]] bool writes_before_reading(const Loop& loop) const {
    if (loop.eligible.contains(storage_) && !tile_.keeps_values) return true;
    const bool is_trusted = !tile_.keeps_values && tile_.fixed_versions > 1;
    std::vector<const Touch*> writes;
    std::vector<const ir::Exprs*> guards;
    const std::vector<ir::Exprs> all_guards = guards_in(loop);
    bool relies_on_steadiness = false;
    for (const int index : loop.logical_order()) {
      const ir::Exprs& own = all_guards[index];
      for (const Touch& touch : loop.tasks[index].touches) {
        if (touch.storage != storage_) continue;
        std::vector<const ir::Exprs*> of_covers;
        for (size_t which = 0; which < writes.size() && ir::reads(touch.access); ++which) {
          if (writes[which]->covers && contains(*writes[which], touch, context_))
            of_covers.push_back(guards[which]);
        }
        if (ir::reads(touch.access) && !ir::is_int(touch.clears, 1) && !one_holds(of_covers, own) &&
            !(is_trusted && one_holds(guards, own))) {
          const auto has_run = [&](const ir::Exprs* guard) { return one_holds({guard}, own, 0); };
          if (writes.empty() || is_shared_ || !std::ranges::all_of(guards, has_run) ||
              !std::ranges::all_of(writes, &Touch::steady))
            return false;
          relies_on_steadiness = true;
        }
        if (!ir::writes(touch.access)) continue;
        if (relies_on_steadiness) return false;
        writes.push_back(&touch);
        guards.push_back(&own);
      }
    }
    return true;
  }

  const ir::Buffer& storage_;
  Tile& tile_;
  Context& context_;
  bool wants_versions_ = true;
  bool is_shared_ = false;
  bool allows_initialisers_ = false;
};

}  // namespace

bool is_owned_inside(const Task& task, const ir::Buffer& storage) {
  return task.loop &&
         (task.loop->owned.contains(storage) || std::ranges::any_of(task.loop->tasks, [&](const Task& inner) {
            return is_owned_inside(inner, storage);
          }));
}

void assign_owners(Context& context) {
  for (auto& [storage, tile] : context.tiles) {
    if (!tile.used) continue;
    if (Owners(storage, context).assign()) {
      tile.placement.versions = std::max<int64_t>(tile.fixed_versions, 1);
    } else if (tile.fixed_versions > 1) {
      context.facts.push_back({Fact::Kind::Access, tile.annotated_at, storage->name,
                               "it has one version, since no loop writes it anew in each iteration"});
    }
  }
}

void assign_ring_mutexes(Context& context) {
  std::array<int64_t, 2> next{context.first_free_mutex, context.first_free_mutex};
  for (auto& [storage, tile] : context.tiles) {
    if (tile.placement.versions == 1) tile.counter = {};
    if (!tile.counter) continue;
    int64_t& first = next[is_in(storage, ir::Memory::Main) ? 1 : 0];
    // Versions may share a mutex, which only keeps them in order.
    tile.first_mutex = first;
    tile.mutexes = std::min(tile.placement.versions, kMutexesForRings - first);
    while (tile.mutexes > 0 && tile.placement.versions % tile.mutexes != 0) --tile.mutexes;
    if (tile.mutexes == 0)
      error("ascend-flags", storage->span, "no mutex is left for `", storage->name,
            "`, whose versions several loops share")
          .help("give it, or the other such buffers, fewer versions")
          .raise();
    first += tile.mutexes;
  }
  context.first_free_mutex = std::ranges::max(next);
}

}  // namespace tl::backend::ascend
