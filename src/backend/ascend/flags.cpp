// Makes the pipes keep the dependencies of the scheduled program. No estimate of time is trusted here.
//
// Each loop is taken as it will be written out: a sequence of rounds, each with its tasks in issue order. The
// rounds of all the times that a loop is entered count as one sequence, so its flags need to be primed only
// when the kernel starts, and an inner loop's loads can start before its last run has drained.
#include <algorithm>

#include "backend/ascend/tasks.h"
#include "ir/traverse.h"
#include "support/integer.h"

namespace tl::backend::ascend {
namespace {

constexpr int64_t kNever = INT64_MAX;
/// How many rounds further than it has to a producer may run ahead before a flag back is worth its ids.
constexpr int64_t kLongestLead = 3;
/// Waiting for a more recent round than needed is right too, and keeps the counts of flags small.
constexpr int64_t kMostRoundsBetweenCores = 8;

int number_of(Agent agent) { return static_cast<int>(agent.side) * kPipes + static_cast<int>(agent.pipe); }
bool runs_in_order(Pipe pipe) { return pipe == Pipe::S || pipe == Pipe::V || pipe == Pipe::M; }

/// Time counts two steps for each task: its waits are at the first and its sets at the second.
class Timeline {
 public:
  explicit Timeline(const Loop& loop) : loop_(loop), round_(2 * std::ssize(loop.order)) {}

  [[nodiscard]] static int64_t set_time(const Handshake& h) {
    return h.from == h.to && h.after < 0 ? 2 * h.before : 2 * h.after + 1;
  }
  [[nodiscard]] int64_t wait_time(const Handshake& h) const { return h.rounds * round_ + 2 * h.before; }

  /// From when on the work of `to` is known to follow all that `from` had before `time`.
  [[nodiscard]] int64_t reach(Agent from, int64_t time, Agent to) const {
    std::array<int64_t, 2 * kPipes> after;
    after.fill(kNever);
    for (bool changed = true; std::exchange(changed, false);) {
      for (const Handshake& h : loop_.handshakes) {
        const int64_t start = std::min(after[number_of(h.from)], h.from == from ? time : kNever);
        if (start == kNever) continue;
        const int64_t round = std::max<int64_t>(ceil_div(start - set_time(h), round_), 0);
        if ((loop_.is_kernel() && round > 0) || round * round_ + wait_time(h) >= after[number_of(h.to)])
          continue;
        after[number_of(h.to)] = round * round_ + wait_time(h);
        changed = true;
      }
    }
    return after[number_of(to)];
  }

  [[nodiscard]] bool implies(const Handshake& h) const {
    return reach(h.from, set_time(h), h.to) <= wait_time(h);
  }

  /// After how many rounds its flag is known to have been waited for when it is set again.
  [[nodiscard]] int64_t rounds_until_free(const Handshake& h) const {
    const int64_t back = reach(h.to, wait_time(h), h.from);
    return back == kNever ? kNever : ceil_div(back - set_time(h), round_);
  }

 private:
  const Loop& loop_;
  int64_t round_;
};

class Synchroniser {
 public:
  explicit Synchroniser(Context& context) : context_(context) {}

  void run() {
    synchronise(context_.root);
    std::ranges::stable_sort(loops_, {}, [](const Loop* loop) { return -loop->depth; });
    for (size_t known = SIZE_MAX; std::exchange(known, channels_.size()) != channels_.size();) {
      taken_.clear();
      next_mutex_.fill(context_.first_free_mutex);
      newest_ = 0;
      for_each_task(context_.root, [&](const Task& task) {
        ir::walk(task.body, [&](const ir::Stmt& stmt) { reserve_users_ids(stmt); });
      });
      for (auto& [ends, channel] : channels_) {
        if (take_ids(channel)) continue;
        error("ascend-flags", context_.kernel.span, "this kernel needs more than the ", kCrossCoreIds,
              " flags between its cube and vector cores")
            .help(
                "each pair of pipes that hand over data takes two, besides the flags that the program sets "
                "itself")
            .raise();
      }
      for (Loop* loop : loops_) give_ids(*loop);
    }
    if (channels_.empty()) return;
    context_.facts.push_back(
        {Fact::Kind::Pipeline, context_.kernel.span, "shared flags",
         "flags between the cube and vector cores are short, so some hand-overs share one, and wait for all "
         "the earlier work of the other pipe"});
  }

 private:
  struct Need {
    Handshake handshake;
    const Touch* first;
    const Touch* second;
  };

  [[nodiscard]] bool share_memory(const ir::Buffer& a, const ir::Buffer& b) const {
    if (a->scope != ir::Scope::Shared || b->scope != ir::Scope::Shared || a->memory != b->memory)
      return false;
    const Placement& first = context_.tiles.at(a).placement;
    const Placement& second = context_.tiles.at(b).placement;
    return first.offset < second.end() && second.offset < first.end();
  }

  /// How many rounds after `x` it is that `y` may first meet it.
  std::optional<int64_t> rounds_apart(const Loop& loop, int after, const Touch& x, int before, const Touch& y,
                                      bool across) {
    const int64_t least = after < before ? 0 : 1;
    if (x.storage != y.storage && share_memory(x.storage, y.storage)) {
      const bool meet = (ir::writes(x.access) || ir::writes(y.access)) &&
                        (!across || x.storage->memory != ir::Memory::Main);
      if (meet && !across) ordered_.emplace(x.id, y.id);
      return meet ? std::optional(least) : std::nullopt;
    }
    if (x.storage != y.storage && !forces_conflict(loop, x, y, context_)) return std::nullopt;
    const int64_t lag = loop.tasks[loop.order[before]].stage - loop.tasks[loop.order[after]].stage;
    const auto ring = x.storage == y.storage ? loop.owned.find(x.storage) : loop.owned.end();
    const int64_t versions = ring == loop.owned.end() ? 1 : ring->second;
    const int64_t nearest = round_up(least - lag, versions);
    const auto distance = first_meeting(loop, x, y, nearest, context_, across);
    if (!distance) return std::nullopt;
    // At any greater distance they might still meet sooner across two runs of the loop, as the loop around it
    // sees.
    if (*distance == nearest) (across ? ordered_across_ : ordered_).emplace(x.id, y.id);
    return round_up(*distance, versions) + lag;
  }

  /// The tiles of UB that may hold other values on one vector core than on the other.
  [[nodiscard]] std::set<ir::Buffer> differing_tiles() const {
    std::set<ir::Buffer> found;
    for (size_t known = SIZE_MAX; std::exchange(known, found.size()) != found.size();) {
      for_each_task(context_.root, [&](const Task& task) {
        const auto splits = [](const ir::Stmt& stmt) {
          return match(stmt, kCopy) && !ir::is_int(stmt.as<ir::Intrinsic>()->args[kSplitAxis], kAbsent);
        };
        if (task.loop || (!has_differing_input(task, found) && !ir::contains(task.body, splits))) return;
        for (const Touch& touch : task.touches) {
          if (ir::writes(touch.access) && is_in(touch.storage, ir::Memory::Main)) found.insert(touch.storage);
        }
      });
    }
    return found;
  }
  [[nodiscard]] bool has_differing_input(const Task& task, const std::set<ir::Buffer>& tiles) const {
    return task.variables.contains(context_.sid) ||
           std::ranges::any_of(task.touches, [&](const Touch& touch) {
             return ir::reads(touch.access) && tiles.contains(touch.storage);
           });
  }

  /// Whether both vector cores certainly store to one place, and not just the same values or atomically.
  bool race_for_certain(const Loop& loop, int after, const Touch& x, int before, const Touch& y) {
    const Task& first = loop.tasks[loop.order[after]];
    const Task& second = loop.tasks[loop.order[before]];
    const auto is_certain = [&](const Task& task) {
      // Under any other condition, the program may see to it that only one of them stores.
      return !task.loop && std::ranges::all_of(task.guard, [&](const ir::Expr& condition) {
        return ir::is_pure(condition) && !ir::contains(condition, [&](const ir::Expr& e) {
                 return e->op == ir::Op::Var && e != context_.sid;
               });
      });
    };
    if (guarded_.contains(&loop) || before < after || !is_certain(first) || !is_certain(second) ||
        !certainly_collide(loop, x, y, context_))
      return false;
    bool may_be_atomic = false;
    for_each_task(context_.root, [&](const Task& task) {
      may_be_atomic |= (task.registers.writes & bit(Register::Atomic)) != 0;
    });
    const std::set<ir::Buffer> tiles = differing_tiles();
    return !may_be_atomic && (has_differing_input(first, tiles) || has_differing_input(second, tiles));
  }

  [[noreturn]] static void refuse_unordered(const Touch& x, const Touch& y) {
    const bool both_store = !ir::reads(x.access) && !ir::reads(y.access);
    Diagnostic refusal = error("ascend-vector-cores", y.span, "one vector core ",
                               both_store             ? "overwrites"
                               : ir::writes(y.access) ? "may overwrite"
                                                      : "may read",
                               " here a part of `", y.storage->name, "` that the other ",
                               ir::writes(x.access) ? "writes" : "reads", ", and no flag joins the two");
    if (&x != &y) refusal.note(x.span, "the other's access");
    refusal
        .help(both_store ? "give each core a part of its own, or let only one of them store"
                         : "if their parts never meet, say so with `T.assume_no_conflict`")
        .raise();
  }

  void add_needs(const Loop& loop, int after, const Touch& x, int before, const Touch& y) {
    if (x.storage->scope == ir::Scope::Local || y.storage->scope == ir::Scope::Local) return;
    if (x.unit_flag && y.unit_flag && x.pipe != y.pipe) return;
    if (x.storage == y.storage && x.storage->scope == ir::Scope::Shared &&
        context_.tiles.at(x.storage).counter)
      return;
    const bool in_one_loop = after == before && loop.tasks[loop.order[after]].loop;
    for (const bool across : {false, true}) {
      if (across && (context_.vector_cores == 1 || x.cores == kAic || y.cores == kAic)) break;
      if (in_one_loop && (across ? ordered_across_ : ordered_).contains({x.id, y.id})) continue;
      // Two stores that may or may not meet are the program's affair, as they are between blocks.
      if (across && !ir::reads(x.access) && !ir::reads(y.access) &&
          !race_for_certain(loop, after, x, before, y))
        break;
      const auto rounds = rounds_apart(loop, after, x, before, y, across);
      if (!rounds) continue;
      if (across)
        between_vector_cores_.push_back(
            {{after, before, {Side::Vector, x.pipe}, {Side::Vector, y.pipe}, *rounds}, &x, &y});
      for (const Side from : kSides) {
        for (const Side to : kSides) {
          const Handshake need{after,
                               before,
                               {from, x.pipe},
                               {to, y.pipe},
                               from == to ? *rounds : std::min(*rounds, kMostRoundsBetweenCores)};
          if (across || (x.cores & cores_of(from)) == 0 || (y.cores & cores_of(to)) == 0) continue;
          if (need.from != need.to || !runs_in_order(x.pipe)) needs_.push_back(need);
        }
      }
    }
  }

  void check_vector_cores(const Loop& loop) {
    const Timeline timeline(loop);
    for (const auto& [need, x, y] : between_vector_cores_) {
      bool is_ordered = false;
      for (int pipe = 0; pipe < kPipes; ++pipe) {
        const Agent through{Side::Cube, static_cast<Pipe>(pipe)};
        const int64_t there = timeline.reach(need.from, Timeline::set_time(need), through);
        is_ordered |= there != kNever && timeline.reach(through, there, need.to) <= timeline.wait_time(need);
      }
      if (!is_ordered) refuse_unordered(*x, *y);
    }
  }

  void synchronise(Loop& loop) {
    for (Task& task : loop.tasks) {
      if (!task.loop) continue;
      if (!task.guard.empty() || guarded_.contains(&loop)) guarded_.insert(task.loop.get());
      synchronise(*task.loop);
    }
    loops_.push_back(&loop);
    loop.handshakes.clear();
    needs_.clear();
    between_vector_cores_.clear();
    for (int after = 0; after < std::ssize(loop.order); ++after) {
      for (const Touch& x : loop.tasks[loop.order[after]].touches) {
        if (x.cores == cores_of(Side::Vector) && !ir::reads(x.access) &&
            race_for_certain(loop, after, x, after, x))
          refuse_unordered(x, x);
      }
      for (int before = loop.is_kernel() ? after + 1 : 0; before < std::ssize(loop.order); ++before) {
        for (const Touch& x : loop.tasks[loop.order[after]].touches) {
          for (const Touch& y : loop.tasks[loop.order[before]].touches) add_needs(loop, after, x, before, y);
        }
      }
    }
    // Whatever implies a need lies within it, so taking the shortest first leaves none that is implied.
    const Timeline timeline(loop);
    std::ranges::stable_sort(
        needs_, {}, [&](const Handshake& h) { return timeline.wait_time(h) - Timeline::set_time(h); });
    for (const Handshake& need : needs_) {
      if (need.from != need.to && !timeline.implies(need)) loop.handshakes.push_back(need);
    }
    for (size_t which = 0; which < loop.handshakes.size() && !loop.is_kernel(); ++which) {
      const Handshake h = loop.handshakes[which];
      const int64_t least_back = h.before < h.after ? 0 : 1;
      const bool counts = pool_of(h) == kCrossCore;
      if (timeline.rounds_until_free(h) > (counts ? kMostArrivals : h.rounds + least_back + kLongestLead))
        loop.handshakes.push_back(
            {h.before, h.after, h.to, h.from, least_back + (counts ? kLongestLead : 1)});
    }
    for (Handshake& h : loop.handshakes)
      h.ids = loop.is_kernel() || pool_of(h) == kCrossCore ? 1 : timeline.rounds_until_free(h);
    for (const Handshake& need : needs_) {
      if (need.from == need.to && !timeline.implies(need))
        loop.handshakes.push_back({-1, need.before, need.from, need.to});
    }
    check_vector_cores(loop);
  }

  void reserve_users_ids(const ir::Stmt& stmt) {
    if (!match(stmt, Family::CoreFlag) && !match(stmt, Family::BlockBarrier)) return;
    const arith::Interval ids = context_.known.bounds(stmt.as<ir::Intrinsic>()->args[1]);
    for (int id = 0; id < kCrossCoreIds; ++id) {
      if (ids.inside(0, 2 * kCrossCoreIds - 1)
              ? (ids.min <= id && id <= ids.max) ||
                    (ids.min <= id + kCrossCoreIds && id + kCrossCoreIds <= ids.max)
              : true)
        taken_[kCrossCore] |= bit(id);
    }
  }

  static constexpr int kCrossCore = -1;
  static int pool_of(const Handshake& h) {
    return h.from.side != h.to.side ? kCrossCore : number_of(h.from) * 2 * kPipes + number_of(h.to);
  }

  bool take_ids(Handshake& h) {
    const int size = pool_of(h) == kCrossCore ? kCrossCoreIds : kEventIds;
    unsigned& taken = taken_[pool_of(h)];
    for (h.first_id = 0; h.first_id + h.ids <= size; ++h.first_id) {
      const unsigned wanted = (bit(h.ids) - 1) << h.first_id;
      if ((taken & wanted) != 0) continue;
      taken |= wanted;
      return true;
    }
    return false;
  }

  /// Inner loops choose first. Straight-line code uses an id again once it has certainly been waited for.
  void give_ids(Loop& loop) {
    const Timeline timeline(loop);
    std::ranges::stable_sort(loop.handshakes, {}, &Handshake::after);
    std::vector<const Handshake*> holders;
    for (Handshake& h : loop.handshakes) {
      h.number = ++newest_;
      if (h.from == h.to) continue;
      if (h.means == Handshake::Means::Channel) h.means = Handshake::Means::Flag;
      const auto freed = std::ranges::find_if(holders, [&](const Handshake* old) {
        return old->from == h.from && old->to == h.to &&
               timeline.reach(old->to, timeline.wait_time(*old), h.from) <= Timeline::set_time(h);
      });
      if (freed != holders.end()) {
        h.first_id = std::exchange(*freed, &h)->first_id;
      } else if (h.means == Handshake::Means::Flag && take_ids(h)) {
        if (loop.is_kernel()) holders.push_back(&h);
      } else if (pool_of(h) != kCrossCore) {
        // Mutexes are granted in issue order, so sharing one only adds order that the program has anyway.
        h.means = Handshake::Means::Mutex;
        h.ids = std::min<int64_t>(h.ids, kMutexes - context_.first_free_mutex);
        int64_t& next = next_mutex_[static_cast<int>(h.from.side)];
        if (next + h.ids > kMutexes) next = context_.first_free_mutex;
        h.first_id = std::exchange(next, next + h.ids);
      } else {
        h.means = Handshake::Means::Channel;
        h.first_id = channels_.try_emplace({h.from, h.to}, Handshake{.from = h.from, .to = h.to, .ids = 2})
                         .first->second.first_id;
      }
    }
  }

  Context& context_;
  std::map<std::pair<Agent, Agent>, Handshake> channels_;
  std::vector<Loop*> loops_;
  std::set<const Loop*> guarded_;
  std::vector<Handshake> needs_;
  std::vector<Need> between_vector_cores_;
  /// Pairs of touches that an inner loop keeps in order at every distance.
  std::set<std::pair<int, int>> ordered_;
  std::set<std::pair<int, int>> ordered_across_;
  std::map<int, unsigned> taken_;
  std::array<int64_t, 2> next_mutex_{};
  int newest_ = 0;
};

}  // namespace

void insert_handshakes(Context& context) { Synchroniser(context).run(); }

}  // namespace tl::backend::ascend
