#include "schedule/modulo.h"

#include <algorithm>
#include <utility>

#include "support/integer.h"

namespace tl::schedule {
namespace {

using Exclusion = Problem::Exclusion;
using Reason = Solution::Reason;
using Times = std::vector<int64_t>;

constexpr int64_t kUnbounded = INT64_MIN / 4;
constexpr bool is_bounded(int64_t bound) { return bound > kUnbounded / 2; }

/// `t[to] - t[from] >= least`.
struct Edge {
  int from;
  int to;
  int64_t least;
  Reason reason;
};

/// The greatest known lower bound on `t[v] - t[u]`, for all pairs.
class Bounds {
 public:
  explicit Bounds(int size) : size_(size), cells_(static_cast<size_t>(size) * size, kUnbounded) {
    for (int u = 0; u < size; ++u) at(u, u) = 0;
  }

  int64_t& at(int u, int v) { return cells_[static_cast<size_t>(u) * size_ + v]; }
  [[nodiscard]] int64_t least(int u, int v) const { return cells_[static_cast<size_t>(u) * size_ + v]; }
  [[nodiscard]] int64_t most(int u, int v) const { return -least(v, u); }

  /// Derives all that follows from the cells. False on a contradiction.
  bool close() {
    for (int via = 0; via < size_; ++via) {
      for (int u = 0; u < size_; ++u) {
        if (is_bounded(least(u, via))) relax_row(u, least(u, via), via);
        if (least(u, u) > 0) return false;
      }
    }
    return true;
  }

  /// Adds one bound to closed ones. False on a contradiction.
  bool require(int from, int to, int64_t bound, int64_t& steps) {
    if (bound <= least(from, to)) return true;
    if (bound > most(from, to)) return false;
    steps -= size_;
    for (int u = 0; u < size_; ++u) {
      if (!is_bounded(least(u, from)) || least(u, from) + bound <= least(u, to)) continue;
      relax_row(u, least(u, from) + bound, to);
      steps -= size_;
    }
    return true;
  }

 private:
  void relax_row(int u, int64_t to_via, int via) {
    int64_t* row = &at(u, 0);
    const int64_t* onward = &at(via, 0);
    for (int v = 0; v < size_; ++v) {
      if (is_bounded(onward[v])) row[v] = std::max(row[v], to_via + onward[v]);
    }
  }

  int size_;
  std::vector<int64_t> cells_;
};

int buffer_of(const Problem::Dependency& dependency) { return static_cast<int>(-1 - dependency.distance); }

std::vector<Exclusion> exclusions_of(const Problem& problem) {
  std::vector<Exclusion> all = problem.owner_exclusions;
  for (const auto& [a, b] : problem.shared_resources)
    all.push_back({a, b, problem.tasks[a].busy, problem.tasks[b].busy});
  std::erase_if(all, [](const Exclusion& each) { return each.first == each.second; });
  return all;
}

/// The search at one interval. Time 0 is an extra node, the origin, which comes after the tasks.
class Search {
 public:
  Search(const Problem& problem, int64_t interval)
      : problem_(problem),
        interval_(interval),
        origin_(static_cast<int>(problem.tasks.size())),
        exclusions_(exclusions_of(problem)),
        steps_(problem.budget) {
    list_edges();
  }

  Verdict run() {
    State state{Bounds(origin_ + 1), Times(problem_.buffer_bytes.size(), 1)};
    for (const Edge& edge : edges_) {
      int64_t& cell = state.bounds.at(edge.from, edge.to);
      cell = std::max(cell, edge.least);
    }
    if (!fits(state.fewest) || !state.bounds.close()) return Verdict::Infeasible;
    separate_components(state.bounds);
    if (!tie_components(state.bounds) || !explore(std::move(state)))
      return steps_ < 0 ? Verdict::OutOfBudget : Verdict::Infeasible;
    shift_components();
    return Verdict::Feasible;
  }

  [[nodiscard]] const Times& times() const { return times_; }

  [[nodiscard]] Times versions_for(const Times& times, bool across_components) const {
    Times versions(problem_.buffer_bytes.size(), 1);
    for (const auto& each : problem_.dependencies) {
      if (each.distance >= 0 || (!across_components && component_[each.from] != component_[each.to]))
        continue;
      int64_t& count = versions[buffer_of(each)];
      count = std::max(count, ceil_div(each.latency + times[each.from] - times[each.to], interval_));
    }
    return versions;
  }

  /// A cycle of positive length, by Bellman and Ford's method.
  [[nodiscard]] std::vector<Reason> conflict() const {
    Times reach(origin_ + 1, 0);
    std::vector<const Edge*> arrival(origin_ + 1, nullptr);
    int last = -1;
    for (int round = 0; round <= origin_ + 1; ++round) {
      last = -1;
      for (const Edge& edge : edges_) {
        if (reach[edge.from] + edge.least <= reach[edge.to]) continue;
        reach[last = edge.to] = reach[edge.from] + edge.least;
        arrival[edge.to] = &edge;
      }
      if (last < 0) return {};
    }
    for (int step = 0; step <= origin_; ++step) last = arrival[last]->from;
    std::vector<Reason> cycle;
    int node = last;
    do {
      if (arrival[node]->reason.kind != Reason::Kind::Window) cycle.push_back(arrival[node]->reason);
      node = arrival[node]->from;
    } while (node != last);
    std::ranges::reverse(cycle);
    return cycle;
  }

 private:
  struct State {
    Bounds bounds;
    Times fewest;  ///< Versions that each buffer has been granted.
  };

  void list_edges() {
    const auto& tasks = problem_.tasks;
    const auto stages_apart = [&](int u, int v) { return (tasks[v].stage - tasks[u].stage) * interval_; };
    for (int index = 0; const auto& each : problem_.dependencies) {
      const int64_t distance = each.distance >= 0 ? each.distance : problem_.most_versions;
      edges_.push_back(
          {each.from, each.to, each.latency - distance * interval_, {Reason::Kind::Dependency, index++}});
    }
    for (const auto& [u, w] : problem_.stage_order) edges_.push_back({u, w, 1 - interval_});
    for (int u = 0; u < origin_ && !problem_.offset; ++u) {
      for (int v = 0; v < origin_; ++v) {
        if (u != v && (tasks[u].pipes & tasks[v].pipes) != 0) edges_.push_back({u, v, 1 - interval_});
      }
    }
    if (!problem_.manual) return;
    for (int u = 0; u < origin_; ++u) {
      edges_.push_back({origin_, u, tasks[u].stage * interval_});
      edges_.push_back({u, origin_, 1 - (tasks[u].stage + 1) * interval_});
    }
    for (int index = 0; const auto& [u, v, wrap, gap] : problem_.phase_orders)
      edges_.push_back(
          {u, v, stages_apart(u, v) + gap - wrap * interval_, {Reason::Kind::PhaseOrder, index++}});
    for (int index = 0; const auto& [u, v] : problem_.pipe_order) {
      const int64_t gap = tasks[u].stage < tasks[v].stage ? 1 : 0;
      edges_.push_back({u, v, stages_apart(u, v) + gap, {Reason::Kind::PipeOrder, index++}});
    }
  }

  /// A bound that lies on no cycle can be met afterwards, by moving tasks by whole intervals. Leaving those
  /// out keeps the search from trying the same phases again at each distance.
  void separate_components(Bounds& bounds) {
    component_.resize(origin_ + 1);
    for (int u = 0; u <= origin_; ++u) {
      component_[u] = u;
      for (int v = 0; v < u; ++v) {
        if (is_bounded(bounds.least(u, v)) && is_bounded(bounds.least(v, u))) {
          component_[u] = component_[v];
        } else {
          bounds.at(u, v) = bounds.at(v, u) = kUnbounded;
        }
      }
    }
  }

  /// Only phases matter between components, so the first constraint that joins two may fix their distance.
  bool tie_components(Bounds& bounds) {
    const auto tie = [&](int u, int v, int64_t least, int64_t most) {
      return is_bounded(bounds.least(u, v)) ||
             (bounds.require(u, v, least, steps_) && bounds.require(v, u, -most, steps_));
    };
    for (const auto& [a, b, a_holds, b_holds] : exclusions_) {
      if (a_holds + b_holds > interval_ || !tie(a, b, a_holds, interval_ - b_holds)) return false;
    }
    for (const auto* pairs : {&problem_.pipe_order, &problem_.stage_order}) {
      for (const auto& [u, v] : *pairs) {
        if (!tie(origin_, u, 0, interval_ - 1) || !tie(origin_, v, 0, interval_ - 1)) return false;
      }
    }
    return true;
  }

  void shift_components() {
    const auto shift = [&](int member, int64_t periods) {
      for (int u = 0; u < origin_; ++u)
        times_[u] += component_[u] == component_[member] ? periods * interval_ : 0;
    };
    times_.pop_back();
    Times earliest(origin_ + 1, INT64_MAX);
    for (int u = 0; u < origin_; ++u) earliest[component_[u]] = std::min(earliest[component_[u]], times_[u]);
    for (int u = 0; u < origin_; ++u) times_[u] -= stage_of(earliest[component_[u]]) * interval_;
    for (bool moved = true; std::exchange(moved, false);) {
      const auto delay = [&](int from, int to, int64_t periods) {
        if (component_[from] == component_[to] || periods <= 0) return;
        shift(to, periods);
        moved = true;
      };
      for (const auto& [from, to, distance, latency] : problem_.dependencies)
        delay(from, to,
              ceil_div(times_[from] + latency - times_[to], interval_) - (distance < 0 ? 1 : distance));
      for (const auto& [u, w] : problem_.stage_order) delay(u, w, stage_of(times_[u]) - stage_of(times_[w]));
      for (const Edge& edge : edges_) {
        if (edge.from != origin_ && edge.to != origin_)
          delay(edge.from, edge.to, ceil_div(times_[edge.from] + edge.least - times_[edge.to], interval_));
      }
    }
  }

  [[nodiscard]] int64_t stage_of(int64_t time) const { return floor_div(time, interval_); }

  /// The least difference from `wanted` on at which the second may start after the first.
  [[nodiscard]] int64_t next_allowed(int64_t wanted, int64_t first_holds, int64_t second_holds) const {
    const int64_t period = ceil_div(wanted + second_holds, interval_) - 1;
    return std::max(wanted, period * interval_ + first_holds);
  }

  /// Moves each bound out of the gap that it lies in.
  bool propagate(Bounds& bounds) {
    for (bool changed = true; std::exchange(changed, false);) {
      steps_ -= 4 * std::ssize(exclusions_);
      for (const auto& [a, b, a_holds, b_holds] : exclusions_) {
        for (const Exclusion& side : {Exclusion{a, b, a_holds, b_holds}, Exclusion{b, a, b_holds, a_holds}}) {
          const int64_t least = bounds.least(side.first, side.second);
          const int64_t allowed = next_allowed(least, side.first_holds, side.second_holds);
          if (allowed == least) continue;
          if (!bounds.require(side.first, side.second, allowed, steps_)) return false;
          changed = true;
        }
      }
      if (steps_ < 0) return false;
    }
    return true;
  }

  [[nodiscard]] Times earliest_times(const Bounds& bounds) const {
    Times times(origin_ + 1, 0);
    for (int u = 0; u <= origin_; ++u) {
      for (int v = 0; v <= origin_; ++v) times[v] = std::max(times[v], bounds.least(u, v));
    }
    for (int64_t& time : times) time -= times[origin_];
    return times;
  }

  [[nodiscard]] bool overflows(const Problem::Memory& memory, const Times& versions) const {
    int64_t bytes = 0;
    for (const int buffer : memory.buffers) bytes += versions[buffer] * problem_.buffer_bytes[buffer];
    return !memory.buffers.empty() && bytes > memory.capacity;
  }
  [[nodiscard]] bool fits(const Times& versions) const {
    return std::ranges::none_of(problem_.memories,
                                [&](const auto& each) { return overflows(each, versions); });
  }

  bool explore_with(State state, const Edge& edge) {
    return state.bounds.require(edge.from, edge.to, edge.least, steps_) && explore(std::move(state));
  }
  bool explore_either(State state, const Edge& first, const Edge& second) {
    return explore_with(state, first) || explore_with(std::move(state), second);
  }

  /// Either the buffer makes do with fewer versions than `needed`, or it is granted them.
  bool choose_versions(State state, int buffer, int64_t needed) {
    State fewer = state;
    const auto shorten = [&](const Problem::Dependency& each) {
      return each.distance != -1 - buffer || component_[each.from] != component_[each.to] ||
             fewer.bounds.require(each.from, each.to, each.latency - (needed - 1) * interval_, steps_);
    };
    if (std::ranges::all_of(problem_.dependencies, shorten) && explore(std::move(fewer))) return true;
    state.fewest[buffer] = needed;
    return fits(state.fewest) && explore(std::move(state));
  }

  bool choose_turns(State state, const Exclusion& turns, int64_t apart) {
    const int64_t later = next_allowed(apart, turns.first_holds, turns.second_holds);
    const int64_t together = later - turns.first_holds;
    const Edge first_leads{turns.first, turns.second, later};
    const Edge second_leads{turns.second, turns.first, turns.second_holds - together};
    return apart >= together ? explore_either(std::move(state), first_leads, second_leads)
                             : explore_either(std::move(state), second_leads, first_leads);
  }

  /// An order of phases or of stages is a plain bound once both stages are settled, so those come first.
  bool choose_stages(State state, Problem::Pair pair, bool orders_phases) {
    for (const int u : {pair.first, pair.second}) {
      const int64_t boundary = (stage_of(state.bounds.least(origin_, u)) + 1) * interval_;
      if (boundary <= state.bounds.most(origin_, u))
        return explore_either(std::move(state), {u, origin_, 1 - boundary}, {origin_, u, boundary});
    }
    const auto stage = [&](int u) { return stage_of(state.bounds.least(origin_, u)); };
    const Edge in_order{pair.first, pair.second, (stage(pair.second) - stage(pair.first)) * interval_};
    return orders_phases && explore_with(std::move(state), in_order);
  }

  /// Of the exclusions that the times break, the one with the least room for its size.
  [[nodiscard]] const Exclusion* tightest_broken(const Bounds& bounds, const Times& times) const {
    const Exclusion* tightest = nullptr;
    double least_room = 0;
    for (const Exclusion& each : exclusions_) {
      const int64_t apart = times[each.second] - times[each.first];
      if (next_allowed(apart, each.first_holds, each.second_holds) == apart) continue;
      const int64_t range = bounds.most(each.first, each.second) - bounds.least(each.first, each.second);
      const double room =
          static_cast<double>(range) / static_cast<double>(1 + std::min(each.first_holds, each.second_holds));
      if (tightest && room >= least_room) continue;
      tightest = &each;
      least_room = room;
    }
    return tightest;
  }

  bool explore(State state) {
    steps_ -= 2 * int64_t{origin_} * origin_;
    if (steps_ < 0 || !propagate(state.bounds)) return false;
    Times times = earliest_times(state.bounds);

    Times needed = versions_for(times, false);
    for (const Problem::Memory& memory : problem_.memories) {
      if (!overflows(memory, needed)) continue;
      const int buffer = *std::ranges::max_element(memory.buffers, {}, [&](int each) {
        return (needed[each] - state.fewest[each]) * problem_.buffer_bytes[each];
      });
      return choose_versions(std::move(state), buffer, needed[buffer]);
    }
    if (const Exclusion* turns = tightest_broken(state.bounds, times))
      return choose_turns(std::move(state), *turns, times[turns->second] - times[turns->first]);
    for (const auto& pair : problem_.pipe_order) {
      if (floor_mod(times[pair.first], interval_) > floor_mod(times[pair.second], interval_))
        return choose_stages(std::move(state), pair, true);
    }
    for (const auto& pair : problem_.stage_order) {
      const bool is_bound = component_[pair.first] == component_[pair.second];
      if (is_bound && stage_of(times[pair.first]) > stage_of(times[pair.second]))
        return choose_stages(std::move(state), pair, false);
    }
    times_ = std::move(times);
    return true;
  }

  const Problem& problem_;
  int64_t interval_;
  int origin_;
  std::vector<Exclusion> exclusions_;
  int64_t steps_;
  std::vector<Edge> edges_;
  std::vector<int> component_;
  Times times_;
};

/// Each task must fit in one interval, and so must tasks that all exclude each other.
int64_t shortest_by_resources(const Problem& problem) {
  const size_t count = problem.tasks.size();
  std::vector<char> excludes(count * count);
  for (const auto& [a, b] : problem.shared_resources)
    excludes[a * count + b] = excludes[b * count + a] = static_cast<char>(a != b);
  std::vector<size_t> longest_first(count);
  std::iota(longest_first.begin(), longest_first.end(), 0);
  std::ranges::stable_sort(longest_first, {}, [&](size_t u) { return -problem.tasks[u].busy; });

  int64_t shortest = 1;
  for (const Problem::Task& task : problem.tasks) shortest = std::max(shortest, task.busy);
  for (const auto& [a, b] : problem.shared_resources) {
    if (a == b) continue;
    std::vector<size_t> members{static_cast<size_t>(a), static_cast<size_t>(b)};
    int64_t busy = problem.tasks[a].busy + problem.tasks[b].busy;
    if (excludes[a * count + b] == 2) continue;
    for (const size_t u : longest_first) {
      if (!std::ranges::all_of(members, [&](size_t v) { return excludes[u * count + v] != 0; })) continue;
      members.push_back(u);
      busy += problem.tasks[u].busy;
    }
    // A pair that has been in a set starts no other.
    for (const size_t u : members) {
      for (const size_t v : members) excludes[u * count + v] = u == v ? 0 : 2;
    }
    shortest = std::max(shortest, busy);
  }
  return shortest;
}

}  // namespace

Solution solve(const Problem& problem) {
  Solution solution{.versions = Times(problem.buffer_bytes.size(), 1)};
  int64_t latencies = 0;
  int64_t busy = 0;
  for (const Problem::Task& task : problem.tasks) {
    solution.starts.push_back(latencies);
    latencies += task.latency;
    busy += task.busy;
  }
  solution.interval = std::max<int64_t>(latencies, 1);

  // A schedule stays valid at a longer interval, with the same stages and phases.
  int64_t low = shortest_by_resources(problem);
  int64_t high = std::max({latencies, busy, low}) + problem.slack;
  const int64_t longest = high;
  int64_t proved = low;
  for (int64_t interval = low; low <= high;) {
    Search search(problem, interval);
    const Verdict verdict = search.run();
    solution.trials.push_back({interval, verdict});
    if (verdict == Verdict::Feasible) {
      solution.verdict = verdict;
      solution.interval = interval;
      solution.starts = search.times();
      solution.versions = search.versions_for(solution.starts, true);
      high = interval - 1;
    } else {
      low = interval + 1;
      if (verdict == Verdict::Infeasible) proved = low;
      if (interval == longest) solution.verdict = verdict;
      if (interval == longest && verdict == Verdict::Infeasible) solution.conflict = search.conflict();
    }
    interval = solution.trials.size() == 1 ? high : low + (high - low) / 2;
  }
  solution.is_least = solution.verdict == Verdict::Feasible && proved == solution.interval;
  return solution;
}

std::vector<int> issue_order(const Solution& solution, bool offset) {
  std::vector<int> order(solution.starts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int u) {
    const int64_t stage = offset ? solution.starts[u] / solution.interval : 0;
    return std::pair(solution.starts[u] - stage * solution.interval, -stage);
  });
  return order;
}

}  // namespace tl::schedule
