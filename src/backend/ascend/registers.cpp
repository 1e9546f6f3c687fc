// Keeps each reader of a configuration register with its own setter.
//
// A core has one value for each register, which an operation takes when it is issued. *Logical* order keeps
// setters and readers as they are in the source, iteration by iteration. In a manual loop with offset that
// would forbid two setters in different stages, so there the *phases* within a round are ordered instead:
// each reader comes after the setter whose value it needs, and before the next one.
#include <algorithm>
#include <utility>

#include "backend/ascend/tasks.h"
#include "ir/traverse.h"

namespace tl::backend::ascend {
namespace {

using schedule::Problem;

constexpr unsigned kConfiguration = bit(kRegisters) - 1;

std::string name_of_register(int which) {
  constexpr std::string_view kNames[] = {"the HF32 mode", "the MMAD direction",
                                         "the pad value", "the atomic mode",
                                         "`break`",       "the calls of C code"};
  return which < kPipeFences ? std::string(kNames[which])
                             : concat("the flags of pipe ", name_of(static_cast<Pipe>(which - kPipeFences)));
}

RegisterUse own_use(const ir::Stmt& stmt) {
  RegisterUse use;
  ir::for_each_expr(stmt, [&](const ir::Expr& e) {
    if (!ir::contains(e, ir::is_foreign)) return;
    use.opaque = true;
    use.writes |= bit(kForeignFence);
  });
  const auto* work = stmt.as<ir::Intrinsic>();
  if (!work) return use;
  if (work->is(kSet)) use.writes = use.certainly_sets = bit(work->args[0]->integer);
  if (work->is(kGemm)) use.reads |= bit(Register::Hf32) | bit(Register::Direction);
  if (work->is(kCopy) && ir::is_int(work->args[kPads], 1)) use.reads |= bit(Register::Padding);
  if (work->is(kCopy) && work->operands[1].region.buffer->scope == ir::Scope::Global)
    use.reads |= bit(Register::Atomic);
  if (opcode_of(*work).is_sync() && opcode_of(*work).family != Family::Mutex) {
    // What holds up the scalar pipe holds up all that it would issue.
    const bool stops_issue = work->args[0]->integer >= static_cast<int>(Pipe::S);
    use.writes |= (stops_issue ? bit(kPipes) - 1 : bit(work->args[0]->integer)) << kPipeFences;
  }
  use.opaque |= work->is(kPerCoreTask);
  use.reads_first = use.reads;
  return use;
}

class Constraints {
 public:
  Constraints(const Loop& loop, Problem& problem, std::vector<std::string>& about_dependencies,
              std::vector<std::string>& about_phases)
      : loop_(loop),
        tasks_(loop.tasks),
        problem_(problem),
        about_dependencies_(about_dependencies),
        about_phases_(about_phases) {}

  void add() {
    const bool by_phases = loop_.manual && loop_.offset && std::ranges::none_of(tasks_, [](const Task& task) {
                             return task.registers.opaque;
                           });
    for (which_ = 0; which_ < kAllRegisters; ++which_) {
      if (std::ranges::none_of(tasks_, [&](const Task& task) { return sets(task); })) continue;
      const bool all_certain = std::ranges::all_of(tasks_, [&](const Task& task) {
        return !sets(task) || (task.guard.empty() && (task.registers.certainly_sets & bit(which_)) != 0);
      });
      if (!by_phases || which_ >= kRegisters || !all_certain) {
        add_logical(!loop_.manual || !loop_.offset || which_ >= kRegisters ? ""
                    : by_phases ? ", which stays in logical order since one of its setters may not run"
                                : ", which stays in logical order since the loop has a `break`, a "
                                  "`T.PerCoreTask` or a call of C code");
        continue;
      }
      for (const Cores core : {kAiv0, kAic, kAiv1}) add_phases(core);
    }
  }

 private:
  [[nodiscard]] bool sets(const Task& task) const { return (task.registers.writes & bit(which_)) != 0; }

  [[nodiscard]] bool reads(const Task& task) const {
    if (which_ == kBreakFence) return true;
    if (which_ < kPipeFences)
      return (task.registers.reads & bit(which_)) != 0 || (task.registers.writes & bit(kForeignFence)) != 0;
    constexpr uint64_t kOnEachCore = 0x010101;
    return (task.resources & (kOnEachCore << (which_ - kPipeFences))) != 0 ||
           std::ranges::count(task.touches, static_cast<Pipe>(which_ - kPipeFences), &Touch::pipe) > 0;
  }

  void add_logical(std::string_view why) {
    const auto depend = [&](int from, int to, int64_t distance) {
      if (distance > 0 && loop_.is_kernel()) return;
      problem_.dependencies.push_back({from, to, distance, sets(tasks_[from]) ? tasks_[from].latency : 0});
      about_dependencies_.push_back(concat(name_of_register(which_), why));
    };
    for (int later = 0; later < std::ssize(tasks_); ++later) {
      for (int earlier = 0; earlier < later; ++earlier) {
        const Task& first = tasks_[earlier];
        const Task& second = tasks_[later];
        if (which_ != kBreakFence && (first.cores & second.cores) == 0) continue;
        if (!(sets(first) && (sets(second) || reads(second))) && !(reads(first) && sets(second))) continue;
        depend(earlier, later, 0);
        depend(later, earlier, 1);
      }
    }
  }

  void order(int from, int to, int64_t wrap, int64_t gap) {
    const int64_t first = tasks_[from].written_stage;
    const int64_t second = tasks_[to].written_stage;
    // At equal phases the later stage is issued first, and then the earlier statement.
    if (wrap == 0 && (first < second || (first == second && from > to))) gap = std::max<int64_t>(gap, 1);
    problem_.phase_orders.push_back({from, to, wrap, gap});
    about_phases_.push_back(name_of_register(which_));
  }

  [[noreturn]] void refuse_crossing(int reader, int setter, int overwriter) const {
    const auto about = [&](int task) {
      return concat(tasks_[task].what, " in stage ", tasks_[task].written_stage);
    };
    Diagnostic refusal =
        error("schedule-crossing", tasks_[reader].span,
              "Manual schedule constraints are infeasible: a register read would cross a physical "
              "overwrite; check T.Stage values");
    refusal.note(tasks_[reader].span, concat(about(reader), " reads ", name_of_register(which_)))
        .note(tasks_[setter].span, concat("it needs the value from ", about(setter)))
        .note(tasks_[overwriter].span, concat("but ", about(overwriter), " sets it again before then",
                                              overwriter == setter ? ", for a later iteration" : ""))
        .help("a core has one value for each register, so set it in its reader's stage")
        .raise();
  }

  void add_phases(Cores core) {
    std::vector<int> setters;
    for (int task = 0; task < std::ssize(tasks_); ++task) {
      if (sets(tasks_[task]) && (tasks_[task].cores & core) != 0) setters.push_back(task);
    }
    if (setters.empty()) return;
    const auto next = [&](int setter) {
      const auto following = std::ranges::upper_bound(setters, setter);
      return following == setters.end() ? setters.front() : *following;
    };
    const auto wraps = [&](int setter) { return next(setter) <= setter ? 1 : 0; };
    for (const int setter : setters) order(setter, next(setter), wraps(setter), tasks_[setter].latency);

    const std::vector<int> logical = loop_.logical_order();
    int reaching = *std::find_if(logical.rbegin(), logical.rend(),
                                 [&](int task) { return std::ranges::count(setters, task) > 0; });
    int distance = 1;
    for (const int reader : logical) {
      const Task& task = tasks_[reader];
      if ((task.cores & core) == 0) continue;
      if ((task.registers.reads_first & bit(which_)) != 0) {
        const int64_t rounds = distance + task.written_stage - tasks_[reaching].written_stage;
        const int64_t until_overwrite = wraps(reaching) - rounds;
        if (rounds < 0 || rounds > 1 || until_overwrite < 0)
          refuse_crossing(reader, reaching, next(reaching));
        order(reaching, reader, rounds, tasks_[reaching].latency);
        order(reader, next(reaching), until_overwrite, 0);
        // Its first iteration needs the value from before the loop. Later stages have not started by then.
        for (const int setter : setters) {
          if (distance == 1 && tasks_[setter].written_stage == task.written_stage)
            order(reader, setter, 0, 0);
        }
      }
      if (sets(task)) std::tie(reaching, distance) = std::pair(reader, 0);
    }
  }

  const Loop& loop_;
  const std::vector<Task>& tasks_;
  Problem& problem_;
  std::vector<std::string>& about_dependencies_;
  std::vector<std::string>& about_phases_;
  int which_ = 0;
};

}  // namespace

void RegisterUse::then(const RegisterUse& next, bool certain) {
  reads |= next.reads;
  writes |= next.writes;
  reads_first |= next.reads_first & ~certainly_sets;
  if (certain) certainly_sets |= next.certainly_sets & kConfiguration;
  opaque |= next.opaque;
}

RegisterUse registers_of(const ir::Block& task) {
  RegisterUse use;
  for (const ir::Stmt& stmt : task) {
    use.then(own_use(stmt), true);
    if (const auto* branch = stmt.as<ir::If>()) {
      RegisterUse either = registers_of(branch->then);
      const RegisterUse other = registers_of(branch->otherwise);
      const unsigned both = std::exchange(either.certainly_sets, 0) & other.certainly_sets;
      either.then(other, false);
      either.certainly_sets = both;
      use.then(either, true);
      continue;
    }
    const auto* loop = stmt.as<ir::For>();
    const bool runs = stmt.as<ir::Intrinsic>() || (loop && ir::as_int(loop->extent).value_or(0) > 0 &&
                                                   !ir::contains<ir::Jump>(loop->body));
    ir::for_each_block(stmt, [&](const ir::Block& body) { use.then(registers_of(body), runs); });
  }
  return use;
}

void add_register_constraints(const Loop& loop, Problem& problem,
                              std::vector<std::string>& about_dependencies,
                              std::vector<std::string>& about_phases) {
  Constraints(loop, problem, about_dependencies, about_phases).add();
}

}  // namespace tl::backend::ascend
