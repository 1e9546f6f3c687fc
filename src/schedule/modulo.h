#pragma once
#include <cstdint>
#include <vector>

/// Modulo scheduling: the least interval at which a loop's iterations can start.
///
/// Task `u` starts at `t[u] = stage[u] * interval + phase[u]`, with the phase from 0 to below the interval.
/// For one interval, every constraint is a bound on some `t[v] - t[u]` or a choice between two such bounds.
/// The search keeps the tightest bound for every pair, takes the earliest times that they allow, and
/// branches on a choice only when those times break it. It is exact and deterministic.
namespace tl::schedule {

struct Problem {
  struct Task {
    int64_t latency = 1;  ///< From issue to result.
    int64_t busy = 1;     ///< For how long it holds its pipe.
    uint64_t pipes = 0;
    int64_t stage = 0;  ///< Only for a manual loop.
  };
  struct Pair {
    int first = 0;
    int second = 0;
  };
  /// `t[to] - t[from] >= latency - distance * interval`. Distance `-1 - b` is buffer `b`'s version count.
  struct Dependency {
    int from = 0;
    int to = 0;
    int64_t distance = 0;
    int64_t latency = 0;
  };
  /// `phase[to] + wrap * interval >= phase[from] + gap`.
  struct PhaseOrder {
    int from = 0;
    int to = 0;
    int64_t wrap = 0;
    int64_t gap = 0;
    bool operator==(const PhaseOrder&) const = default;
  };
  /// Two tasks take turns, each holding the other off for a time after it starts.
  struct Exclusion {
    int first = 0;
    int second = 0;
    int64_t first_holds = 0;
    int64_t second_holds = 0;
  };
  struct Memory {
    int64_t capacity = 0;
    std::vector<int> buffers;
  };

  std::vector<Task> tasks;
  std::vector<Dependency> dependencies;
  std::vector<PhaseOrder> phase_orders;  ///< Only for a manual loop with `offset`.
  std::vector<Pair> shared_resources;    ///< Exclusions for as long as each task is busy.
  std::vector<Exclusion> owner_exclusions;
  std::vector<Pair> pipe_order;   ///< The first's phase is not later; it is earlier if its manual stage is.
  std::vector<Pair> stage_order;  ///< The first's stage is not later.
  std::vector<int64_t> buffer_bytes;
  std::vector<Memory> memories;
  int64_t most_versions = 1;
  bool offset = false;  ///< Otherwise the tasks of one pipe start less than an interval apart.
  bool manual = false;
  int64_t slack = 0;  ///< The longest interval tried is this plus that of running the tasks one by one.
  int64_t budget = 30'000'000;  ///< Steps for each interval tried; a step is one pair's bound looked at.
};

enum class Verdict : uint8_t { Feasible, Infeasible, OutOfBudget };

struct Solution {
  struct Trial {
    int64_t interval;
    Verdict verdict;
  };
  /// A constraint of the problem, by its place in its list.
  struct Reason {
    enum class Kind : uint8_t { Dependency, PhaseOrder, PipeOrder, Window };
    Kind kind = Kind::Window;
    int index = 0;
  };

  /// Unless it is `Feasible`, the rest describes running the tasks one by one.
  Verdict verdict = Verdict::Infeasible;
  bool is_least = false;  ///< Every shorter interval was proved infeasible.
  int64_t interval = 1;
  std::vector<int64_t> starts;    ///< The lowest stage is 0.
  std::vector<int64_t> versions;  ///< The fewest that `starts` allows.
  std::vector<Trial> trials;
  /// If it is `Infeasible`: constraints that form a cycle which no times satisfy. Empty if the cause lies
  /// in a choice: the memories' capacity, or tasks that take turns.
  std::vector<Reason> conflict;
};

[[nodiscard]] Solution solve(const Problem& problem);

/// The tasks in the order in which one pass through the loop's body issues them.
[[nodiscard]] std::vector<int> issue_order(const Solution& solution, bool offset);

}  // namespace tl::schedule
