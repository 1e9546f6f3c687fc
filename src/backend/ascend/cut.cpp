// From statements to tasks.
#include <algorithm>
#include <utility>

#include "backend/ascend/tasks.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::backend::ascend {
namespace {

using ir::Block;
using ir::Expr;
using ir::Intrinsic;
using ir::Stmt;

constexpr size_t kMostTasks = 1000;
constexpr int kFirstPortBit = 24;

/// Calls `visit` on the statements that a core issues, without those inside its vector scopes.
void for_each_issued(const Block& block, const std::function<void(const Stmt&)>& visit) {
  for (const Stmt& stmt : block) {
    visit(stmt);
    if (!match(stmt, Family::VectorScope))
      ir::for_each_block(stmt, [&](const Block& inner) { for_each_issued(inner, visit); });
  }
}

std::string describe(const Stmt& stmt) {
  const auto* work = stmt.as<Intrinsic>();
  if (const auto* let = stmt.as<ir::Let>()) return concat("the value `", let->var->name, '`');
  if (const auto* store = stmt.as<ir::Store>()) return concat("the store to `", store->buffer->name, '`');
  if (!work) return "the statement";
  const auto operand = [&](size_t which) {
    return concat('`', work->operands[which].region.buffer->name, '`');
  };
  if (work->is(kCopy)) return concat("the copy from ", operand(0), " to ", operand(1));
  if (work->is(kGemm)) return "the GEMM into " + operand(2);
  if (work->is(kSet)) return "the setter";
  return is_sync(stmt) ? "the synchronisation" : concat("the `T.", work->instruction->name, '`');
}

/// Adds the variables that an expression uses, with those in the shapes of its buffers.
void collect_variables(const Expr& root, std::set<Expr>& variables) {
  ir::walk(root, [&](const Expr& e) {
    if (e->op == ir::Op::Var) variables.insert(e);
    if (!e->buffer) return;
    for (const Expr& extent : e->buffer->shape) collect_variables(extent, variables);
  });
}

class Cutter {
 public:
  explicit Cutter(Context& context) : context_(context) {}

  void run(const Block& body) {
    context_.root.span = context_.kernel.span;
    cut(body, {.loop = &context_.root, .around = {&context_.root}});
    for (const auto& [name, hint] : unpaired_)
      error("ascend-hint", hint.span, "the group \"", name, "\" needs exactly two declarations").raise();
  }

 private:
  struct Place {
    Loop* loop = nullptr;
    std::set<const Loop*> around;
    ir::Exprs guard;
    ir::Exprs assumed;
    std::optional<int64_t> stage;
    std::optional<Side> side;
    ir::Buffer skips;  ///< Stands for `continue`.
  };

  [[nodiscard]] Cores cores_under(const ir::Exprs& guard, Side side) const {
    if (side == Side::Cube) return kAic;
    Cores cores = 0;
    for (int sid = 0; sid < context_.vector_cores; ++sid) {
      const auto fails = [&](const Expr& condition) {
        return ir::uses(condition, context_.sid) &&
               ir::is_int(
                   context_.known.simplify(ir::substitute(condition, {{context_.sid, ir::index(sid)}})), 0);
      };
      if (std::ranges::none_of(guard, fails)) cores |= sid == 0 ? kAiv0 : kAiv1;
    }
    return cores;
  }

  Task& add_task(const Place& place, Span span, std::string what) {
    if (place.loop->tasks.size() >= kMostTasks) {
      error("program-too-large", span, "this list of statements has more than ", kMostTasks, " tasks")
          .help("loop with `T.serial`, which is not unrolled")
          .raise();
    }
    Task& task = place.loop->tasks.emplace_back(Task{.span = span,
                                                     .what = std::move(what),
                                                     .guard = place.guard,
                                                     .assumed = place.assumed,
                                                     .written_stage = place.stage.value_or(0)});
    for (const Expr& condition : task.guard) {
      collect_variables(condition, task.variables);
      std::ranges::move(touches_of({{ir::Evaluate{condition}, span}}, context_),
                        std::back_inserter(task.touches));
    }
    return task;
  }

  /// The copy engines overlap their own work, so statements of one task that meet need a barrier.
  Block with_barriers(const Block& block, bool repeats, std::vector<Touch>& earlier,
                      const std::vector<Touch>& all) {
    Block result;
    for (const Stmt& stmt : block) {
      const auto agent = agent_of(stmt);
      if (!agent || agent->pipe == Pipe::V || agent->pipe == Pipe::M) {
        const bool loops = stmt.as<ir::For>() || stmt.as<ir::While>();
        result.push_back(agent ? stmt : ir::map_blocks(stmt, [&](const Block& inner) {
          return with_barriers(inner, repeats || loops, earlier, all);
        }));
        continue;
      }
      bool meets = false;
      for (const Touch& y : all) {
        if (y.span != stmt->span) continue;
        for (const Touch& x : repeats ? all : earlier)
          meets |= x.pipe == y.pipe && first_meeting(Loop(), x, y, 0, context_).has_value();
      }
      std::ranges::copy_if(all, std::back_inserter(earlier),
                           [&](const Touch& each) { return each.span == stmt->span; });
      if (meets) result.emplace_back(Intrinsic{&kSyncPipe, {word(agent->pipe)}}, stmt->span);
      result.push_back(stmt);
    }
    return result;
  }

  void find_pipe(Task& task, const Place& place) {
    std::optional<Agent> agent;
    int64_t busy = 0;
    int64_t tail = 0;
    for_each_issued(task.body, [&](const Stmt& stmt) {
      const auto* work = stmt.as<Intrinsic>();
      if (work && work->is(kSet) && ir::is_int(work->args[0], static_cast<int>(Register::Hf32)))
        rounds_float32_ = ir::is_int(work->args[1], 1) &&
                          (rounds_float32_ || (place.guard.empty() && task.body[0].get() == stmt.get()));
      if (is_sync(stmt)) check_sync(*work, stmt->span);
      if (is_sync(stmt) && !agent) task.pipe = std::min(static_cast<Pipe>(work->args[0]->integer), Pipe::S);
      const auto own = agent_of(stmt);
      if (!own) return;
      if (agent && agent != own) {
        const auto name = [](Agent each) {
          return concat(each.side == Side::Cube ? "AIC " : "AIV ", name_of(each.pipe));
        };
        error("ascend-task", stmt->span,
              "a task's statements must be for one pipe of one kind of core, but this is for ", name(*own),
              " and an earlier one for ", name(*agent))
            .note(task.span, "the task")
            .raise();
      }
      agent = own;
      const bool on_one_core =
          context_.vector_cores == 2 && cores_under(place.guard, Side::Vector) != cores_of(Side::Vector);
      const auto [latency, held] = estimate(stmt, rounds_float32_, on_one_core, context_);
      busy = match(task.body[0], kPerCoreTask) ? std::max(busy, held) : busy + held;
      tail = std::max(tail, latency - held);
      if (work && work->is(kCopy))
        task.resources |= uint64_t{route_of(*work, stmt->span).ports} << kFirstPortBit;
    });
    if (agent && place.side && agent->side != place.side)
      error("ascend-scope", task.span, task.what,
            " is for the other kind of core than the scope that it is in")
          .raise();
    if (agent) task.pipe = agent->pipe;
    if (const auto side = agent ? agent->side : place.side) {
      task.cores = cores_under(place.guard, *side);
      (side == Side::Cube ? context_.has_cube : context_.has_vector) = true;
    }
    task.busy = std::max<int64_t>(busy, 1);
    task.latency = task.busy + tail;
    if (const auto* costs = match(task.body[0], kTask)) {
      if (costs->args[0]->integer > 0) task.latency = costs->args[0]->integer;
      task.busy = costs->args[1]->integer > 0 ? costs->args[1]->integer : std::min(task.busy, task.latency);
      task.latency = std::max(task.latency, task.busy);
    }
  }

  void check_sync(const Intrinsic& call, Span span) const {
    const Family family = opcode_of(call).family;
    if ((family != Family::Flag && family != Family::Mutex) || !context_.options.auto_schedule) return;
    error("ascend-flags", span, "the compiler places the flags and mutexes between a core's pipes")
        .help("to place them by hand, set `tl.enable_auto_schedule` to false in `pass_configs`")
        .raise();
  }

  void add_leaf(const Stmt& stmt, const Place& place) {
    if (has_jump({stmt}, ir::Jump::Kind::Break) || has_jump({stmt}, ir::Jump::Kind::Continue))
      error("ascend-task", stmt->span, "`break` and `continue` cannot leave a task or a vector scope")
          .raise();
    Task& task = add_task(place, stmt->span, describe(stmt));
    task.body = {stmt};
    find_pipe(task, place);
    task.registers = registers_of(task.body);
    ir::walk(task.body, [&](const Stmt& inner) {
      for_each_input(inner, [&](const Expr& e) { collect_variables(e, task.variables); });
    });
    std::vector<Touch> touches = touches_of(task.body, context_);
    for (const Touch& scalar : touches) {
      if (scalar.pipe != Pipe::S || scalar.storage->scope > ir::Scope::Shared) continue;
      if (scalar.storage->scope == ir::Scope::Shared && !is_in(scalar.storage, ir::Memory::Main) &&
          !is_in(scalar.storage, ir::Memory::Scalars))
        error("ascend-memory", scalar.span, "single elements of `", scalar.storage->name,
              "` cannot be reached, since it is in ", memory_name(scalar.storage))
            .raise();
      for (const Touch& other : touches) {
        if (other.pipe != Pipe::S && first_meeting(Loop(), scalar, other, 0, context_))
          error("ascend-task", scalar.span, "the scalar pipe and ", name_of(other.pipe), " both use `",
                scalar.storage->name, "` in one task")
              .raise();
      }
    }
    std::vector<Touch> earlier;
    if (match(stmt, kTask) && context_.options.auto_schedule)
      task.body = with_barriers(task.body, false, earlier, touches);
    std::ranges::move(touches, std::back_inserter(task.touches));
    task.body = ir::rewrite(task.body, [&](const Stmt& inner) -> Block {
      if (match(inner, kSimt)) return {distribute_over_threads(inner, context_)};
      if (match(inner, kSimd)) return {finish_simd_scope(inner, context_)};
      if (match(inner, kConflict)) add_hint(*inner.as<Intrinsic>(), inner->span, place);
      if (match(inner, kConflict) || match(inner, kOffset) || match(inner, kEligible)) return {};
      const bool only_groups = match(inner, kTask) || match(inner, kPerCoreTask) || match(inner, kCubeOnly) ||
                               match(inner, kVectorOnly);
      return {only_groups ? Stmt(ir::Lowered{inner.as<Intrinsic>()->body}, inner->span) : inner};
    });
  }

  void add_hint(const Intrinsic& note, Span span, const Place& place) {
    ConflictHint hint{note.operands.front().region, note.operands.back().region, note.args, place.around,
                      span};
    if (const std::string& group = note.args[kGroup]->name; !group.empty()) {
      const auto [half, is_first] = unpaired_.try_emplace(group, hint);
      if (is_first) return;
      hint.first = half->second.first;
      std::erase_if(hint.loops, [&](const Loop* loop) { return !half->second.loops.contains(loop); });
      unpaired_.erase(half);
    }
    if (note.args[kLevel]->integer + 1 >= std::ssize(hint.loops))
      error("ascend-hint", span, "there is no loop of level ", note.args[kLevel], " around this").raise();
    context_.hints.push_back(std::move(hint));
  }

  /// A condition that is the same for all the tasks that it guards.
  Expr settled(const Expr& condition, Span span, const Place& place) {
    if (ir::is_pure(condition)) return condition;
    Expr value = ir::var("condition", ir::kBool);
    add_leaf({ir::Let{value, condition}, span}, place);
    return value;
  }

  void add_loop(const Stmt& stmt, Place outside) {
    const auto* counted = stmt.as<ir::For>();
    const Span span = stmt->span;
    Block body = counted ? counted->body : stmt.as<ir::While>()->body;
    if (!counted && !ir::is_int(stmt.as<ir::While>()->condition, 1))
      body.insert(body.begin(), {ir::If{ir::negation(stmt.as<ir::While>()->condition),
                                        {{ir::Jump{ir::Jump::Kind::Break}, span}}},
                                 span});
    const auto loop = std::make_shared<Loop>(Loop{.span = span, .depth = outside.loop->depth + 1});
    loop->var = counted ? counted->var : ir::var("pass");
    if (counted) loop->extent = counted->extent;
    if (counted && counted->kind == ir::For::Kind::Unrolled) loop->unrolled_by = counted->factor;
    if (counted && counted->kind == ir::For::Kind::Pipelined) loop->most_versions = counted->factor;

    Place inside{.loop = loop.get(), .around = outside.around, .side = outside.side};
    inside.around.insert(loop.get());
    bool has_cube_work = false;
    for_each_issued(body, [&](const Stmt& inner) {
      has_cube_work |= agent_of(inner) && agent_of(inner)->side == Side::Cube;
      const auto* setter = match(inner, kSet);
      if (setter && ir::is_int(setter->args[0], static_cast<int>(Register::Hf32)))
        rounds_float32_ &= ir::is_int(setter->args[1], 1);
    });
    // The cube core runs a loop once for both vector cores, so it is its tasks that depend on which.
    std::erase_if(outside.guard, [&](const Expr& condition) {
      const bool moves = has_cube_work && ir::uses(condition, context_.sid);
      if (moves) inside.guard.push_back(condition);
      return moves;
    });
    const auto variable = [&](std::string name) {
      return ir::Buffer(
          {.name = std::move(name), .dtype = ir::kBool, .scope = ir::Scope::Local, .span = span});
    };
    if (has_jump(body, ir::Jump::Kind::Break))
      inside.guard.push_back(ir::negation(ir::load(loop->done = variable("done"), {})));
    if (has_jump(body, ir::Jump::Kind::Continue)) {
      inside.skips = variable("skips");
      add_leaf({ir::Store{inside.skips, {}, ir::bool_const(false)}, span}, inside);
      inside.guard.push_back(ir::negation(ir::load(inside.skips, {})));
    }
    const bool rounded_before = rounds_float32_;
    cut(body, inside);
    rounds_float32_ &= rounded_before;
    Task& task = add_task(outside, span, "the loop");
    task.loop = loop;
    if (counted) collect_variables(loop->extent, task.variables);
  }

  void add_jump(const Stmt& stmt, const Place& place) {
    const bool breaks = stmt.as<ir::Jump>()->kind == ir::Jump::Kind::Break;
    add_leaf({ir::Store{breaks ? place.loop->done : place.skips, {}, ir::bool_const(true)}, stmt->span},
             place);
    Task& task = place.loop->tasks.back();
    task.what = breaks ? "the `break`" : "the `continue`";
    task.registers.writes |= bit(kBreakFence);
    task.registers.opaque = true;
  }

  void cut(const Block& block, Place place) {
    for (const Stmt& stmt : block) {
      Place inner = place;
      const auto* note = stmt.as<Intrinsic>();
      if (const auto* branch = stmt.as<ir::If>()) {
        inner.guard.push_back(settled(branch->condition, stmt->span, place));
        cut(branch->then, inner);
        inner.guard.back() = ir::negation(inner.guard.back());
        cut(branch->otherwise, inner);
      } else if (stmt.as<ir::For>() || stmt.as<ir::While>()) {
        add_loop(stmt, place);
      } else if (const auto* promise = stmt.as<ir::Assume>()) {
        place.assumed.push_back(promise->condition);
      } else if (stmt.as<ir::Jump>()) {
        add_jump(stmt, place);
      } else if (match(stmt, kStage)) {
        inner.stage = note->args[0]->integer;
        if (place.stage && place.stage != inner.stage)
          error("ascend-scope", stmt->span, "these tasks are already in stage ", *place.stage).raise();
        place.loop->manual = true;
        cut(note->body, inner);
      } else if (match(stmt, kCubeOnly) || match(stmt, kVectorOnly)) {
        inner.side = match(stmt, kCubeOnly) ? Side::Cube : Side::Vector;
        if (match(stmt, kVectorOnly) && note->args[0]->integer < context_.vector_cores)
          inner.guard.push_back(ir::eq(context_.sid, 0));
        cut(note->body, inner);
      } else if (match(stmt, kOffset)) {
        place.loop->offset = true;
      } else if (match(stmt, kEligible)) {
        for (const auto& operand : note->operands)
          place.loop->eligible.insert(operand.region.buffer.storage());
      } else if (match(stmt, kConflict)) {
        add_hint(*note, stmt->span, place);
      } else {
        add_leaf(stmt, place);
      }
    }
  }

  Context& context_;
  bool rounds_float32_ = false;  ///< HF32 is certainly on.
  std::map<std::string, ConflictHint> unpaired_;
};

}  // namespace

Expr Task::defines() const {
  const auto* let = body.empty() ? nullptr : body[0].as<ir::Let>();
  return let ? let->var : Expr();
}

std::vector<int> Loop::logical_order() const {
  std::vector<int> logical(tasks.size());
  std::iota(logical.begin(), logical.end(), 0);
  std::ranges::stable_sort(logical, {}, [&](int task) { return tasks[task].written_stage; });
  return logical;
}

void for_each_task(Loop& loop, const std::function<void(Task&)>& visit) {
  for (Task& task : loop.tasks) {
    visit(task);
    if (task.loop) for_each_task(*task.loop, visit);
  }
}

void cut_into_tasks(const Block& body, Context& context) { Cutter(context).run(body); }

}  // namespace tl::backend::ascend
