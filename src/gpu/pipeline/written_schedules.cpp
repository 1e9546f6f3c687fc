#include "gpu/pipeline/written_schedules.h"
#include <algorithm>
#include "gpu/memory/whole_tiles.h"

#include <climits>
#include <utility>

namespace tl::gpu {

namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Scope;
using ir::Stmt;

/// One statement of the loop, and when it is to run.
struct Task {
  Stmt stmt;
  ir::Effects effects;
  int stage = -1;
  int order = -1;
  size_t position = 0;  ///< In the new body.

  [[nodiscard]] bool is_load() const {
    const auto all_in = [](const std::set<Buffer>& buffers, Scope scope) {
      return std::ranges::all_of(buffers, [&](const Buffer& buffer) { return buffer->scope == scope; });
    };
    return !effects.read.empty() && all_in(effects.read, Scope::Global) &&
           all_in(effects.written, Scope::Shared);
  }
  [[nodiscard]] bool uses_result_of(const Task& other) const {
    return std::ranges::any_of(other.effects.written,
                               [&](const Buffer& buffer) { return effects.touches(buffer); });
  }
  /// Whether it runs before `other` of an iteration that is `distance` later.
  [[nodiscard]] bool precedes(const Task& other, int distance) const {
    return std::pair(stage, position) < std::pair(other.stage + distance, other.position);
  }
};

class Skewer {
 public:
  Skewer(ir::Kernel& kernel, const Stmt& loop)
      : kernel_(kernel), stmt_(loop), loop_(*loop.as<ir::For>()), span_(loop->span) {}

  /// Why the schedule cannot be followed; empty if it can.
  std::string plan() {
    if (std::string obstacle = find_tasks(); !obstacle.empty()) return obstacle;
    place_tasks();
    if (!changes_anything()) return "";
    const ir::Effects effects = ir::effects_of(loop_.body);
    if (ir::has_jump(loop_.body)) return "the loop jumps";
    for (const Stmt& stmt : names_) {
      const auto* alloc = stmt.as<ir::Alloc>();
      const auto changes = [&](const Expr& e) {
        return e->has_effects || (e->buffer && effects.written.contains(e->buffer.storage()));
      };
      const bool is_address = stmt.as<ir::Let>() && stmt.as<ir::Let>()->var->dtype == ir::kPointer;
      if (alloc ? alloc->buffer->shape.empty() : is_address || ir::evaluates(stmt, changes))
        return concat("line ", stmt->span.line, " names a value that only one stage could have");
    }
    for (auto later = tasks_.begin(); later != tasks_.end(); ++later) {
      for (auto earlier = tasks_.begin(); earlier != later; ++earlier) {
        if (!can_order(*earlier, *later))
          return concat("it would reorder lines ", earlier->stmt->span.line, " and ", later->stmt->span.line,
                        ", which depend on each other");
      }
    }
    return "";
  }

  /// Whether any statement but a load moves.
  [[nodiscard]] bool changes_anything() const {
    std::vector<Task> rest = tasks_;
    std::erase_if(rest, std::mem_fn(&Task::is_load));
    return last_stage_ > 0 || !std::ranges::is_sorted(rest, {}, &Task::position);
  }

  Block emit() {
    const Expr round = ir::var(loop_.var->name, loop_.var->dtype);
    Block out, body, assumptions;
    ir::Substitution values;
    for (const Stmt& stmt : names_) {
      if (const auto* let = stmt.as<ir::Let>()) {
        values.emplace(let->var, ir::substitute(let->value, values));
      } else {
        (stmt.as<ir::Alloc>() ? out : assumptions).push_back(stmt);
      }
    }
    for (const auto& [buffer, readers] : late_readers_) {
      if (buffer->scope == Scope::Shared) {
        give_versions(buffer, readers, out);
      } else {
        keep_old_values(buffer, readers, round, out, body);
      }
    }
    std::ranges::sort(tasks_, {}, &Task::position);
    for (auto task = tasks_.begin(); task != tasks_.end();) {
      const int stage = task->stage;
      Block part = assumptions;
      for (; task != tasks_.end() && task->stage == stage; ++task) part.push_back(task->stmt);
      const Expr iteration = round - stage;
      part = ir::substitute(ir::substitute(part, values), {{loop_.var, iteration}});
      const Expr has_begun = stage > 0 ? ir::ge(iteration, 0) : ir::bool_const(true);

      const Expr runs =
          ir::both(has_begun, stage < last_stage_ ? ir::lt(iteration, loop_.extent) : ir::bool_const(true));
      ir::append(body, last_stage_ == 0 ? part : Block{{ir::If{runs, part}, span_}});
    }
    out.emplace_back(ir::For{round, loop_.extent + last_stage_, body, loop_.kind, loop_.factor}, span_);
    return out;
  }

 private:
  std::string find_tasks() {
    const ir::For::Schedule& schedule = *loop_.schedule;
    std::vector<const ir::For::Schedule::Step*> steps(schedule.places.size());
    for (const auto& step : schedule.steps) {
      for (const size_t number : step.statements) {
        if (number >= steps.size() || std::exchange(steps[number], &step)) steps.clear();
      }
    }
    if (steps.empty() || std::ranges::count(steps, nullptr) > 0)
      return concat("it does not name each of the loop's ", schedule.places.size(), " statements once");
    // What a pass has added goes with the statement before it.
    auto next = schedule.places.begin();
    for (const Stmt& stmt : loop_.body) {
      if (stmt.as<ir::Let>() || stmt.as<ir::Alloc>() || stmt.as<ir::Assume>()) {
        names_.push_back(stmt);
        continue;
      }
      if (const auto found = std::find(next, schedule.places.end(), stmt->span);
          found != schedule.places.end())
        next = found + 1;
      const auto* step = steps[std::max<ptrdiff_t>(next - schedule.places.begin(), 1) - 1];
      tasks_.push_back({stmt, ir::effects_of({stmt}), step->stage, step->order});
    }
    return "";
  }

  void place_tasks() {
    for (auto task = tasks_.rbegin(); task != tasks_.rend(); ++task) {
      if (!task->is_load() && task->stage >= 0 && task->order >= 0) continue;
      auto user = std::find_if(task.base(), tasks_.end(),
                               [&](const Task& other) { return other.uses_result_of(*task); });
      if (user == tasks_.end()) user = task.base();
      std::tie(task->stage, task->order) = user == tasks_.end() ? std::pair(std::max(task->stage, 0), INT_MAX)
                                                                : std::pair(user->stage, user->order);
    }
    if (tasks_.empty()) return;
    const int first_stage = std::ranges::min(tasks_, {}, &Task::stage).stage;
    std::vector<Task*> ordered;
    for (Task& task : tasks_) {
      last_stage_ = std::max(last_stage_, task.stage -= first_stage);
      ordered.push_back(&task);
    }
    std::ranges::stable_sort(ordered, {}, &Task::order);
    for (size_t position = 0; position < ordered.size(); ++position) ordered[position]->position = position;
  }

  /// Whether it may depend on more than the buffers that it names.
  [[nodiscard]] bool is_opaque(const Task& task) const {
    const auto may_be_any = [&](const Buffer& buffer) {
      return buffer->address || (buffer->scope == Scope::Global && !kernel_.may_alias.empty());
    };
    return std::ranges::any_of(task.effects.read, may_be_any) ||
           std::ranges::any_of(task.effects.written, may_be_any) ||
           ir::contains({task.stmt}, [](const Stmt& stmt) {
             const auto* gemm = stmt.as<ir::Gemm>();
             const auto* copy = stmt.as<ir::Copy>();
             return stmt.as<ir::Barrier>() || (gemm && (gemm->async || gemm->barrier)) ||
                    (copy && (copy->transfer.async || copy->transfer.block ||
                              copy->transfer.mode == ir::Transfer::Mode::Started)) ||
                    ir::evaluates(stmt, [](const Expr& e) { return e->has_effects; });
           });
  }

  bool can_order(const Task& earlier, const Task& later) {
    const bool opaque = is_opaque(earlier) || is_opaque(later);
    if (!opaque && !later.uses_result_of(earlier) && !earlier.uses_result_of(later)) return true;
    if (!earlier.precedes(later, 0)) return false;
    // The pipeliner needs a load and all the uses of its tile in one block.
    if (earlier.is_load() && later.uses_result_of(earlier)) {
      return std::ranges::none_of(tasks_,
                                  [&](const Task& task) {
                                    return earlier.position <= task.position &&
                                           task.position <= later.position && task.stage != earlier.stage;
                                  }) &&
             later.stage == earlier.stage;
    }
    if (later.precedes(earlier, 1)) return true;
    if (opaque || earlier.uses_result_of(later)) return false;
    return std::ranges::all_of(earlier.effects.written, [&](const Buffer& buffer) {
      if (!later.effects.touches(buffer)) return true;
      late_readers_[buffer].insert(&later - tasks_.data());
      return can_keep(buffer, earlier, later);
    });
  }

  /// Whether `reader` can be given what the buffer held once the stage of `writer` was done with it.
  [[nodiscard]] bool can_keep(const Buffer& buffer, const Task& writer, const Task& reader) const {
    if (buffer->scope == Scope::Shared) {
      const auto* copy = writer.stmt.as<ir::Copy>();
      Block later;
      for (const Task& task : std::span(tasks_).subspan(&writer - tasks_.data() + 1))
        later.push_back(task.stmt);
      return (copy ? copy->destination.is_whole() : whole_tile_store(writer.stmt) != nullptr) &&
             !ir::effects_of(later).written.contains(buffer) &&
             can_have_versions(kernel_, stmt_, buffer, later);
    }
    return (buffer->scope == Scope::Fragment || buffer->scope == Scope::Local) &&
           std::ranges::none_of(tasks_, [&](const Task& task) {
             return task.effects.written.contains(buffer) && (task.stage != writer.stage || &task > &reader);
           });
  }

  [[nodiscard]] int stage_that_writes(const Buffer& buffer) const {
    return std::ranges::find_if(tasks_,
                                [&](const Task& task) { return task.effects.written.contains(buffer); })
        ->stage;
  }

  void give_versions(const Buffer& tile, const std::set<size_t>& readers, Block& out) {
    int count = 0;
    for (const size_t reader : readers)
      count = std::max(count, tasks_[reader].stage - stage_that_writes(tile) + 1);
    const Buffer ring = with_versions(kernel_, tile, count);
    out.emplace_back(ir::Alloc{ring}, tile->span);
    for (Task& task : tasks_)
      task.stmt = in_versions({task.stmt}, {{tile, {ring, {ir::cast(loop_.var % count, ir::kInt32)}}}})[0];
  }

  /// Registers have no run-time index, so each round begins by passing the values down a line of copies.
  void keep_old_values(const Buffer& buffer, const std::set<size_t>& readers, const Expr& round, Block& out,
                       Block& body) {
    const int first = stage_that_writes(buffer);
    std::vector<Buffer> line{buffer};
    for (const size_t number : readers) {
      Task& reader = tasks_[number];
      for (int age = static_cast<int>(line.size()); age <= reader.stage - first; ++age) {
        const Buffer newer = line.back(), older = line.emplace_back(*buffer);
        out.emplace_back(ir::Alloc{older}, buffer->span);
        const Stmt copy = buffer->shape.empty()
                              ? Stmt(ir::Store{older, {}, ir::load(newer, {})}, span_)
                              : Stmt(ir::Copy{ir::Region::whole(newer), ir::Region::whole(older)}, span_);
        body.insert(body.begin(), {ir::If{ir::ge(round, first + age), {copy}}, span_});
      }
      reader.stmt = ir::replace_storage({reader.stmt}, {{buffer, line[reader.stage - first]}})[0];
    }
  }

  ir::Kernel& kernel_;
  const Stmt& stmt_;
  const ir::For& loop_;
  Span span_;
  std::vector<Task> tasks_;
  Block names_;  ///< The declarations among them.
  int last_stage_ = 0;
  std::map<Buffer, std::set<size_t>>
      late_readers_;  ///< The tasks that read it after the next iteration has written it.
};

Block follow_in(const Block& block, ir::Kernel& kernel, const Context& context) {
  Block out;
  for (const Stmt& stmt : block) {
    Block done{stmt};
    if (stmt.as<ir::For>() && stmt.as<ir::For>()->schedule) {
      Skewer skewer(kernel, stmt);
      if (const std::string obstacle = skewer.plan(); !obstacle.empty()) {
        context.facts.push_back(
            {Fact::Kind::Pipeline, stmt->span, "", "`order` and `stage` are not followed: " + obstacle});
      } else if (skewer.changes_anything()) {
        context.facts.push_back(
            {Fact::Kind::Pipeline, stmt->span, "", "its statements run as `order` and `stage` say"});
        done = skewer.emit();
      }
    }
    for (const Stmt& each : done)
      out.push_back(
          ir::map_blocks(each, [&](const Block& inner) { return follow_in(inner, kernel, context); }));
  }
  return out;
}

}  // namespace

ir::Kernel follow_written_schedules(ir::Kernel kernel, const Context& context) {
  const auto has_schedule = [](const Stmt& stmt) {
    return stmt.as<ir::For>() && stmt.as<ir::For>()->schedule;
  };
  if (ir::contains(kernel.body, has_schedule)) kernel.body = follow_in(Block(kernel.body), kernel, context);
  return kernel;
}

}  // namespace tl::gpu
