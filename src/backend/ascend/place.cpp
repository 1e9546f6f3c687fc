// Which cores run each task.
#include <algorithm>
#include <utility>

#include "backend/ascend/tasks.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::backend::ascend {
namespace {

using ir::Expr;
using ir::Stmt;

/// Scalars are not sent between cores: each computes again those that it needs.
class Placer {
 public:
  explicit Placer(Context& context) : context_(context) {}

  void run() {
    for_each_task(context_.root, [&](Task& task) {
      if (!task.loop) leaves_.push_back(&task);
    });
    find_vector_values();
    for (Task* task : leaves_) {
      if (task->cores == 0 && has_effects(*task)) task->cores = default_cores(*task);
    }
    place_setters();
    while (spread(context_.root)) {
    }
    context_.has_cube |= !needed_[0].empty() || std::ranges::any_of(leaves_, [](const Task* task) {
      return (task->cores & kAic) != 0;
    });
    // L1 is the cube core's, even if only the vector cores write to it.
    for (const Task* task : leaves_) {
      for (const Touch& touch : task->touches) context_.has_cube |= is_in(touch.storage, ir::Memory::L1);
    }
    context_.has_vector |= !context_.has_cube || std::ranges::any_of(leaves_, [](const Task* task) {
      return (task->cores & ~kAic) != 0;
    });
    sum_up(context_.root);
  }

 private:
  using Names = std::set<int64_t>;  ///< Variables by their identity, and buffers by theirs negated.
  static int64_t key(const ir::Buffer& buffer) { return -static_cast<int64_t>(buffer->id); }

  static Names inputs(const Task& task) {
    Names names;
    for (const Expr& var : task.variables) names.insert(var->integer);
    for (const Touch& touch : task.touches) {
      if (touch.storage->scope == ir::Scope::Local && ir::reads(touch.access))
        names.insert(key(touch.storage));
    }
    return names;
  }
  static Names outputs(const Task& task) {
    Names names;
    if (task.defines()) names.insert(task.defines()->integer);
    for (const Touch& touch : task.touches) {
      if (touch.storage->scope == ir::Scope::Local && ir::writes(touch.access))
        names.insert(key(touch.storage));
    }
    return names;
  }
  static bool overlap(const Names& a, const Names& b) {
    return std::ranges::any_of(a, [&](int64_t name) { return b.contains(name); });
  }

  static bool has_effects(const Task& task) {
    return (task.registers.writes >> kForeignFence) != 0 || task.pipe != Pipe::S ||
           std::ranges::any_of(task.touches,
                               [](const Touch& each) {
                                 return each.storage->scope <= ir::Scope::Shared && ir::writes(each.access);
                               }) ||
           ir::contains(task.body, [](const Stmt& stmt) { return stmt.as<ir::Assert>() || is_sync(stmt); });
  }
  [[nodiscard]] static bool reads_ub(const Task& task) {
    return std::ranges::any_of(task.touches, [](const Touch& each) {
      return each.pipe == Pipe::S && is_in(each.storage, ir::Memory::Main);
    });
  }

  void find_vector_values() {
    vector_values_ = {context_.sid->integer};
    for (size_t known = 0; std::exchange(known, vector_values_.size()) != vector_values_.size();) {
      for (const Task* task : leaves_) {
        if (reads_ub(*task) || overlap(inputs(*task), vector_values_)) vector_values_.merge(outputs(*task));
      }
    }
  }

  [[nodiscard]] Cores all_vector_cores() const {
    return context_.vector_cores == 2 ? cores_of(Side::Vector) : kAiv0;
  }

  [[nodiscard]] Cores default_cores(const Task& task) const {
    if (match(task.body[0], kSyncPipe))
      return (context_.has_cube ? kAic : 0) | (context_.has_vector ? all_vector_cores() : 0);
    return !context_.has_cube || reads_ub(task) || overlap(inputs(task), vector_values_) ? all_vector_cores()
                                                                                         : kAic;
  }

  void place_setters() {
    for (int which = 0; which < kRegisters; ++which) {
      Cores readers = 0;
      for (const Task* task : leaves_) {
        if ((task->registers.reads & bit(which)) != 0)
          readers |= (task->cores & kAic) != 0 ? kAic : task->cores;
      }
      for (Task* task : leaves_) {
        if ((task->registers.writes & bit(which)) == 0) continue;
        if (!has_effects(*task)) task->cores |= readers;
        const auto lacks = [&](Side side) {
          return (readers & cores_of(side)) != 0 && (task->cores & cores_of(side)) == 0;
        };
        if (context_.options.auto_schedule && std::ranges::any_of(kSides, lacks)) {
          error("ascend-task", task->span, "this task sets a register that the other kind of core reads too")
              .help("move the setter out of the task")
              .raise();
        }
      }
    }
  }

  /// One step towards giving every core the tasks that compute its inputs. False if nothing changed.
  bool spread(Loop& loop) {
    bool changed = false;
    for (auto task = loop.tasks.rbegin(); task != loop.tasks.rend(); ++task) {
      const Cores before = task->cores;
      if (task->loop) {
        changed |= spread(*task->loop);
        for (const Task& inner : task->loop->tasks) task->cores |= inner.cores;
      }
      for (const Side side : kSides) {
        Names& needed = needed_[static_cast<int>(side)];
        if (!task->loop && overlap(outputs(*task), needed)) {
          if ((task->cores & cores_of(side)) == 0 && has_effects(*task))
            error("ascend-task", task->span, "both kinds of core need a value from ", task->what,
                  ", which can run on only one")
                .raise();
          if (!has_effects(*task)) task->cores |= side == Side::Cube ? kAic : all_vector_cores();
        }
        if ((task->cores & cores_of(side)) == 0) continue;
        const size_t count = needed.size();
        needed.merge(inputs(*task));
        changed |= needed.size() != count;
      }
      changed |= task->cores != before;
    }
    return changed;
  }

  void check_cube_inputs(const Task& task) const {
    // The cube core does these once for each vector core.
    const bool for_each_vector_core = !task.loop && (task.pipe != Pipe::S || match(task.body[0], kSet));
    if ((task.cores & kAic) == 0 ||
        (!reads_ub(task) && (for_each_vector_core || !task.variables.contains(context_.sid))))
      return;
    error("ascend-scalar", task.span, "the cube core needs ", task.what, ", which ",
          reads_ub(task) ? "reads UB" : "differs between the vector cores")
        .help("pass the value through a buffer from `T.alloc_ss`")
        .raise();
  }

  static void note_conditions(const Loop& loop, Task& task) {
    ir::Exprs when;
    std::ranges::copy_if(task.guard, std::back_inserter(when), [&](const Expr& condition) {
      return ir::is_pure(condition) &&
             !ir::contains(condition, [&](const Expr& e) { return e->op == ir::Op::Var && e != loop.var; });
    });
    for (Touch& touch : task.touches) touch.when = when;
  }

  void sum_up(Loop& loop) {
    std::erase_if(loop.tasks, [](const Task& task) { return task.cores == 0; });
    for (Task& task : loop.tasks) {
      check_cube_inputs(task);
      for (Touch& touch : task.touches) {
        touch.cores = task.cores;
        touch.id = ++newest_touch_;
        if (touch.storage->scope == ir::Scope::Shared) context_.tiles.at(touch.storage).used = true;
      }
      if (!task.loop) {
        note_conditions(loop, task);
        for (int core = 0; core < 3; ++core)
          task.resources |= uint64_t{(task.cores >> core) & 1} << (8 * core + static_cast<int>(task.pipe));
        continue;
      }
      Loop& inner = *task.loop;
      sum_up(inner);
      std::ranges::move(touches_of(inner, context_), std::back_inserter(task.touches));
      note_conditions(loop, task);
      const bool runs = ir::as_int(inner.extent).value_or(0) > 0 && !inner.done;
      for (const int index : inner.logical_order()) {
        const Task& part = inner.tasks[index];
        task.resources |= part.resources;
        task.registers.then(part.registers, runs && part.guard.empty());
        task.variables.insert(part.variables.begin(), part.variables.end());
      }
      task.registers.writes &= ~bit(kBreakFence);
    }
  }

  Context& context_;
  std::vector<Task*> leaves_;
  Names vector_values_;
  std::array<Names, 2> needed_;
  int newest_touch_ = 0;
};

}  // namespace

void place_on_cores(Context& context) {
  Placer(context).run();
  if (context.vector_cores == 1 || context.has_cube) return;
  error("ascend-launch", context.kernel.span,
        "only a block with a cube core has two vector cores, and this kernel has no work for one")
      .help("use `T.MixedKernel`, or give each vector core a block of its own")
      .raise();
}

}  // namespace tl::backend::ascend
