// Puts each list of tasks to the modulo scheduler, and explains what it cannot schedule.
#include <algorithm>

#include "backend/ascend/tasks.h"
#include "ir/build.h"

namespace tl::backend::ascend {
namespace {

using schedule::Problem;
using schedule::Solution;
using schedule::Verdict;

constexpr size_t kMostTasksSearched = 128;
constexpr int64_t kBudgetWithoutOverlap = 1'000'000;
constexpr uint64_t kScalarPipes = uint64_t{0x010101} << static_cast<int>(Pipe::S);

class ListScheduler {
 public:
  ListScheduler(Loop& loop, Context& context) : loop_(loop), tasks_(loop.tasks), context_(context) {}

  /// Gives the cycles that the whole loop takes.
  int64_t run() {
    if (tasks_.empty()) return 1;
    problem_.manual = loop_.manual || loop_.is_kernel();
    problem_.offset = loop_.offset;
    problem_.most_versions = loop_.most_versions;
    for (const Task& task : tasks_)
      problem_.tasks.push_back({task.latency, task.busy, task.resources & 0xFFFFFF, task.written_stage});
    list_buffers();
    add_resources();
    add_values();
    add_memory_dependencies();
    add_register_constraints(loop_, problem_, about_dependencies_, about_phases_);
    problem_.slack = 2 * std::ssize(tasks_);
    if (!loop_.manual && !loop_.offset && loop_.most_versions == 1) problem_.budget = kBudgetWithoutOverlap;
    if (!loop_.manual && tasks_.size() > kMostTasksSearched) problem_.budget = -1;
    if (loop_.is_kernel()) add_end();

    const Solution solution = problem_.budget < 0 ? in_source_order() : schedule::solve(problem_);
    if (loop_.manual && solution.verdict != Verdict::Feasible) refuse(solution);
    return adopt(solution);
  }

 private:
  void depend(int from, int to, int64_t distance, int64_t latency, const std::string& about) {
    const auto [entry, is_new] = seen_.try_emplace({from, to, distance}, problem_.dependencies.size());
    if (is_new) {
      problem_.dependencies.push_back({from, to, distance, latency});
      about_dependencies_.push_back(about);
    }
    int64_t& longest = problem_.dependencies[entry->second].latency;
    longest = std::max(longest, latency);
  }

  /// Those whose count of versions is to be chosen, and the room that they have.
  void list_buffers() {
    std::map<ir::Memory, Problem::Memory> memories;
    for (auto& [storage, versions] : loop_.owned) {
      const Tile& tile = context_.tiles.at(storage);
      if (tile.fixed_versions > 0 || tile.address || loop_.most_versions == 1) {
        versions = std::max<int64_t>(tile.fixed_versions, 1);
        continue;
      }
      memories[storage->memory].buffers.push_back(static_cast<int>(chosen_.size()));
      chosen_.push_back(storage);
      problem_.buffer_bytes.push_back(tile.placement.slot_bytes);
    }
    for (auto& [memory, group] : memories) {
      if (context_.unlimited.contains(memory)) continue;
      const bool is_staged =
          context_.multiplies_from_l1 && (memory == ir::Memory::L0A || memory == ir::Memory::L0B);
      int64_t spare = capacity_of(memory, context_) / (is_staged ? 2 : 1);
      for (const auto& [storage, tile] : context_.tiles) {
        if (tile.used && storage->memory == memory)
          spare -= tile.placement.slot_bytes * tile.placement.versions;
      }
      group.capacity = std::max<int64_t>(spare, 0);
      for (const int buffer : group.buffers) group.capacity += problem_.buffer_bytes[buffer];
      problem_.memories.push_back(std::move(group));
    }
  }

  void add_resources() {
    for (int v = 0; v < std::ssize(tasks_); ++v) {
      for (int u = 0; u < v; ++u) {
        const uint64_t shared = tasks_[u].resources & tasks_[v].resources;
        if ((shared & ~kScalarPipes) != 0) problem_.shared_resources.push_back({u, v});
        if (loop_.manual && (problem_.tasks[u].pipes & problem_.tasks[v].pipes) != 0)
          problem_.pipe_order.push_back({u, v});
      }
    }
  }

  /// A value that a later stage uses is carried there in a short ring, so only its definition matters.
  void add_values() {
    for (int u = 0; u < std::ssize(tasks_); ++u) {
      const ir::Expr value = tasks_[u].defines();
      for (int v = u + 1; value && v < std::ssize(tasks_); ++v) {
        if (tasks_[v].variables.contains(value)) depend(u, v, 0, 1, concat('`', value->name, '`'));
      }
    }
  }

  void add_memory_dependencies() {
    std::vector<int> rank(tasks_.size());
    for (int position = 0; const int task : loop_.logical_order()) rank[task] = position++;
    for (int u = 0; u < std::ssize(tasks_); ++u) {
      for (int v = 0; v < std::ssize(tasks_); ++v) {
        const bool is_forward = rank[u] < rank[v];
        if (!is_forward && (loop_.is_kernel() || (u == v && tasks_[u].loop))) continue;
        for (const Touch& x : tasks_[u].touches) {
          for (const Touch& y : tasks_[v].touches) {
            if (x.storage == y.storage || forces_conflict(loop_, x, y, context_))
              add_pair(u, x, v, y, is_forward);
          }
        }
      }
    }
  }

  void add_pair(int u, const Touch& x, int v, const Touch& y, bool is_forward) {
    const bool in_registers = x.storage->scope == ir::Scope::Local;
    if (in_registers && (x.cores & y.cores) == 0) return;
    std::optional<int64_t> distance = first_meeting(loop_, x, y, is_forward ? 0 : 1, context_);
    if (!distance && context_.vector_cores == 2 && (x.cores & y.cores & kAic) == 0)
      distance = first_meeting(loop_, x, y, is_forward ? 0 : 1, context_, true);
    if (!distance) return;
    if (loop_.offset && is_owned_inside(tasks_[u], x.storage) && is_owned_inside(tasks_[v], y.storage) &&
        x.storage == y.storage) {
      // Each of the two loops is done with the buffer when it ends, so they only must not overlap.
      if (u < v && handed_over_.emplace(u, v).second)
        problem_.owner_exclusions.push_back({u, v, tasks_[u].latency, tasks_[v].latency});
      return;
    }
    std::string about = concat('`', x.storage->name, '`');
    const auto ring = loop_.owned.find(x.storage);
    const auto tile = context_.tiles.find(x.storage);
    if (*distance > 0 && tile != context_.tiles.end() && tile->second.advancing_write &&
        x.storage == y.storage) {
      distance = tile->second.fixed_versions;
    } else if (*distance > 0 && ring != loop_.owned.end() && x.storage == y.storage) {
      const auto chosen = std::ranges::find(chosen_, x.storage);
      distance = chosen != chosen_.end() ? -1 - (chosen - chosen_.begin()) : ring->second;
      const int64_t versions = chosen != chosen_.end() ? loop_.most_versions : ring->second;
      about += concat(", which has ", chosen != chosen_.end() ? "at most " : "", versions,
                      versions == 1 ? " version" : " versions");
    } else if (*distance > 0 && x.storage->scope != ir::Scope::Global) {
      about += in_registers ? ", which is a variable and so has one version"
                            : ", which has one version since the loop may read it before writing it";
    }
    // Scalars are read when a task is issued.
    depend(u, v, *distance, in_registers && !ir::writes(x.access) ? 0 : tasks_[u].latency, about);
  }

  /// Straight-line code is one iteration of a loop whose last task waits for all the others.
  void add_end() {
    const int end = static_cast<int>(tasks_.size());
    problem_.tasks.push_back({});
    for (int u = 0; u < end; ++u) depend(u, end, 0, tasks_[u].latency, "");
  }

  [[nodiscard]] Solution in_source_order() const {
    Solution solution{
        .verdict = Verdict::OutOfBudget, .interval = 0, .versions = std::vector<int64_t>(chosen_.size(), 1)};
    for (const Problem::Task& task : problem_.tasks)
      solution.starts.push_back(std::exchange(solution.interval, solution.interval + task.latency));
    return solution;
  }

  [[nodiscard]] std::string staged(int task) const {
    return concat(tasks_[task].what, " in stage ", tasks_[task].written_stage);
  }

  void explain(const Solution::Reason& reason, Diagnostic& refusal) const {
    const auto precedes = [&](int from, int to, std::string_view when, const std::string& why) {
      if (to >= std::ssize(tasks_)) return;
      refusal.note(tasks_[from].span, concat(staged(from), " must come before ", staged(to), " (line ",
                                             tasks_[to].span.line, ')', when, why));
    };
    if (reason.kind == Solution::Reason::Kind::Dependency) {
      const auto& [from, to, distance, latency] = problem_.dependencies[reason.index];
      precedes(from, to,
               distance == 0   ? ""
               : distance == 1 ? " of the next iteration"
                               : " of a later iteration",
               ", because of " + about_dependencies_[reason.index]);
    } else if (reason.kind == Solution::Reason::Kind::PhaseOrder) {
      const auto& [from, to, wrap, gap] = problem_.phase_orders[reason.index];
      precedes(from, to, wrap == 0 ? " in each round" : " of the next round",
               ", because of " + about_phases_[reason.index]);
    } else {
      const auto& [first, second] = problem_.pipe_order[reason.index];
      precedes(first, second, " in each round", ", because they share a pipe, which keeps source order");
    }
  }

  [[noreturn]] void refuse(const Solution& solution) const {
    if (solution.verdict == Verdict::OutOfBudget) {
      error("schedule-budget", loop_.span, "the search for a schedule of these ", tasks_.size(),
            " tasks ran out of its budget; there may be one")
          .help("join tasks with `T.Task`, or fix buffers' versions with `T.annotate_buffer_versions`")
          .raise();
    }
    Diagnostic refusal =
        error("schedule-infeasible", loop_.span,
              "Manual schedule constraints are infeasible; check per-pipe source order, T.Stage values, "
              "dependencies, and resource usage");
    for (const Solution::Reason& reason : solution.conflict) explain(reason, refusal);
    if (solution.conflict.empty()) {
      Problem roomy = problem_;
      roomy.memories.clear();
      const Solution unlimited = schedule::solve(roomy);
      for (size_t buffer = 0; unlimited.verdict == Verdict::Feasible && buffer < chosen_.size(); ++buffer) {
        if (unlimited.versions[buffer] == 1) continue;
        refusal.note(chosen_[buffer]->span,
                     concat("these stages take ", unlimited.versions[buffer], " versions of `",
                            chosen_[buffer]->name, "`, of ", problem_.buffer_bytes[buffer],
                            " bytes each, in ", memory_name(chosen_[buffer])));
      }
      refusal.help(unlimited.verdict == Verdict::Feasible
                       ? "the versions do not all fit"
                       : "tasks that share a memory port or a buffer cannot take turns in these stages");
    }
    refusal.raise();
  }

  int64_t adopt(const Solution& solution) {
    constexpr int64_t kUnknownTrips = 100;
    constexpr int64_t kLongest = int64_t{1} << 40;
    loop_.order = schedule::issue_order(solution, loop_.offset);
    std::erase(loop_.order, std::ssize(tasks_));
    int64_t first_iteration = 1;
    for (size_t u = 0; u < tasks_.size(); ++u) {
      tasks_[u].stage = loop_.offset ? solution.starts[u] / solution.interval : 0;
      loop_.last_stage = std::max(loop_.last_stage, tasks_[u].stage);
      first_iteration = std::max(first_iteration, solution.starts[u] + tasks_[u].latency);
    }
    for (size_t buffer = 0; buffer < chosen_.size(); ++buffer)
      loop_.owned[chosen_[buffer]] = solution.versions[buffer];
    for (const auto& [storage, versions] : loop_.owned) {
      int64_t& most = context_.tiles.at(storage).placement.versions;
      most = std::max(most, versions);
    }
    report(solution);
    const int64_t bound = loop_.extent ? context_.known.bounds(loop_.extent).max : INT64_MAX;
    const int64_t trips = bound > INT32_MAX / 2 ? kUnknownTrips : std::max<int64_t>(bound, 1);
    return std::min(first_iteration + std::min(trips - 1, kLongest / solution.interval) * solution.interval,
                    kLongest);
  }

  void report(const Solution& solution) {
    const auto add = [&](Span span, std::string label, std::string text) {
      context_.facts.push_back({Fact::Kind::Pipeline, span, std::move(label), std::move(text)});
    };
    LoopReport report{.span = loop_.span, .problem = problem_, .solution = solution};
    for (const ir::Buffer& buffer : chosen_) report.buffers.push_back(buffer->name);
    for (size_t u = 0; u < tasks_.size(); ++u) {
      const Task& task = tasks_[u];
      report.tasks.push_back({task.span, task.what});
      const int64_t stage = loop_.manual ? task.written_stage : task.stage;
      if (task.loop || (task.pipe == Pipe::S && (task.registers.writes & (bit(kRegisters) - 1)) == 0))
        continue;
      const std::string_view where = (task.cores & kAic) == 0 ? "AIV"
                                     : task.cores == kAic     ? "AIC"
                                                              : "AIC and AIV";
      const std::string label =
          concat(where, ' ', name_of(task.pipe), loop_.is_kernel() ? "" : concat(", stage ", stage));
      add(task.span, label,
          concat(task.what, " runs on ", label, ". By estimate it starts at cycle ", solution.starts[u],
                 ", holds its pipe for ", task.busy, " and ends after ", task.latency, '.'));
    }
    if (loop_.is_kernel()) return;
    std::string text = concat("an iteration starts every ", solution.interval, " cycles, by estimate");
    if (solution.verdict == Verdict::Infeasible) text += "; its tasks cannot overlap, and run one by one";
    if (solution.verdict != Verdict::Infeasible && !solution.is_least)
      text += "; the search ran out of its budget, so a shorter interval may exist";
    for (const auto& [storage, versions] : loop_.owned) {
      if (versions > 1) text += concat("\n`", storage->name, "` has ", versions, " versions");
    }
    add(loop_.span, concat("II ", solution.is_least ? "= " : "≤ ", solution.interval), text);
    context_.compiled.loops.push_back(std::move(report));
  }

  Loop& loop_;
  std::vector<Task>& tasks_;
  Context& context_;
  Problem problem_;
  std::vector<ir::Buffer> chosen_;
  std::map<std::array<int64_t, 3>, size_t> seen_;
  std::set<std::pair<int, int>> handed_over_;
  std::vector<std::string> about_dependencies_;
  std::vector<std::string> about_phases_;
};

void check_stages(Loop& loop, const Context& context) {
  int64_t last = 0;
  for (Task& task : loop.tasks) {
    if (task.written_stage > 0 && (!loop.offset || !context.options.auto_schedule)) {
      error("ascend-stage", task.span, task.what, " is in stage ", task.written_stage,
            context.options.auto_schedule ? ", which needs a loop with enable_offset=True"
                                          : ", but scheduling is off")
          .help(R"(loop with `T.Pipelined(n, annotations={"enable_offset": True})`)")
          .raise();
    }
    last = std::max(last, task.written_stage);
    if (task.loop) check_stages(*task.loop, context);
  }
  if (loop.most_versions == 0) loop.most_versions = last + 1;
}

int64_t schedule_list(Loop& loop, Context& context) {
  for (Task& task : loop.tasks) {
    if (task.loop) task.latency = task.busy = schedule_list(*task.loop, context);
  }
  return ListScheduler(loop, context).run();
}

}  // namespace

void schedule_tasks(Context& context) {
  check_stages(context.root, context);
  assign_owners(context);
  schedule_list(context.root, context);
  assign_ring_mutexes(context);
}

void keep_source_order(Context& context) {
  check_stages(context.root, context);
  for (const auto& [storage, tile] : context.tiles) {
    if (tile.fixed_versions > 1)
      error("ascend-stage", tile.annotated_at, '`', storage->name,
            "` cannot have versions while scheduling is off")
          .raise();
  }
  context.root.order = context.root.logical_order();
  for_each_task(context.root, [](Task& task) {
    if (task.loop) task.loop->order = task.loop->logical_order();
  });
}

}  // namespace tl::backend::ascend
