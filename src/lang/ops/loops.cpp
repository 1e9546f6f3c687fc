// Run-time loops. Every one counts from 0 in the IR; starts and steps become arithmetic on the index.
#include <algorithm>
#include "arith/hashes.h"
#include "ir/build.h"
#include "ir/instructions/warp_schedule.h"
#include "ir/traverse.h"
#include "lang/ops/families.h"
#include "lang/tiles.h"
#include "lang/values/scalar.h"
#include "support/integer.h"

namespace tl::lang::ops {
namespace {

using ir::Expr;
using Kind = ir::For::Kind;
using Schedule = ir::For::Schedule;
using Steps = std::vector<Schedule::Step>;

constexpr int64_t kMaxHostIterations = 4096;
constexpr int64_t kMaxStages = 64;

/// `order=`, `stage=` and `group=`, or the keys of `annotations=` for them. Without `group`, each statement
/// is a step of its own.
Steps schedule_steps(const Args& args) {
  const auto entries = [&](std::string_view name) {
    for (const std::string_view prefix : {"tl_pipeline_", "software_pipeline_"}) {
      if (const Value given = args.hint(name, concat(prefix, name)); !given.is_none()) return items_of(given);
    }
    return List();
  };
  const auto refuse = [&](std::string_view name, std::string_view expected) {
    mistake("bad-argument", args.role(name), " must be ", expected).raise();
  };
  const auto number = [&](std::string_view name, const Value& entry, int least) {
    const auto given = as_integer(entry);
    if (!given || *given < least || *given > INT16_MAX)
      refuse(name, concat("made of constant integers from ", least, " to ", INT16_MAX, ", but has ",
                          describe(entry)));
    return static_cast<int>(*given);
  };
  const List order = entries("order"), stage = entries("stage"), groups = entries("group");
  if (stage.size() != order.size())
    refuse(order.empty() ? "order" : "stage", concat("as long as `", order.empty() ? "stage" : "order", '`'));
  if (!groups.empty() && !order.empty() && groups.size() != order.size())
    refuse("group", "as long as `order`");
  Steps steps;
  for (int step = 0; step < std::ssize(order); ++step) {
    steps.push_back({{}, number("order", order[step], -1), number("stage", stage[step], -1)});
    for (const Value& statement : groups.empty() ? List(1, Value(step)) : items_of(groups[step]))
      steps.back().statements.push_back(number("group", statement, 0));
  }
  return steps;
}

std::shared_ptr<const Schedule> schedule_of(const Steps& steps, const ir::Block& body) {
  if (steps.empty()) return nullptr;
  Schedule schedule{steps};
  for (const ir::Stmt& stmt : body) {
    if (!stmt.as<ir::Let>() && !stmt.as<ir::Alloc>() && !stmt.as<ir::Assume>() &&
        !ir::is_of_warp_schedule(stmt))
      schedule.places.push_back(stmt->span);
  }
  return std::make_shared<const Schedule>(std::move(schedule));
}

/// Opens a loop of `trips` iterations and gives its counter.
Expr open_counted_loop(Builder& b, const Expr& trips, Kind kind, int factor, const Steps& steps,
                       const std::function<Expr(const Expr&)>& guard = nullptr) {
  Expr extent = trips->args.empty() ? trips : arith::simplify_around_hashes(trips, b.facts());
  if (extent->op == ir::Op::Int) extent = ir::index(extent->integer);
  b.use(extent);
  Expr counter = ir::var("", extent->dtype);
  b.bound_counter(counter, extent);
  if (factor == 0) {
    for (const Schedule::Step& step : steps)
      factor = std::clamp(step.stage + 1, factor, static_cast<int>(kMaxStages));
  }
  if (kind == Kind::Pipelined && b.in_parallel()) std::tie(kind, factor) = std::pair(Kind::Serial, 0);
  b.open(Builder::ScopeKind::Loop, {counter}, [=](ir::Block body, Span span) {
    if (counter->name.empty()) counter->name = "i";
    if (guard) body = {ir::Stmt(ir::If{guard(counter), std::move(body), {}}, span)};
    auto schedule = kind == Kind::Pipelined ? schedule_of(steps, body) : nullptr;
    return ir::Block{
        ir::Stmt(ir::For{counter, extent, std::move(body), kind, factor, std::move(schedule)}, span)};
  });
  return counter;
}

Expr trip_count(Expr start, const Expr& stop, const Expr& step) {
  // The distance between two constants need not fit their type.
  if (ir::is_constant(start) && ir::is_constant(stop) && ir::is_constant(step))
    start = ir::cast(start, ir::kInt64);
  const auto forward = [&] { return (stop - start + (step - 1)) / step; };
  const auto backward = [&] { return (start - stop - (step + 1)) / ir::unary(ir::Op::Neg, step); };
  if (const auto constant = ir::as_int(step)) return *constant > 0 ? forward() : backward();
  const Expr zero = ir::number(0, step->dtype);
  return ir::select(ir::lt(zero, step), forward(), ir::select(ir::lt(step, zero), backward(), zero));
}

/// Fixes what a bound reads. A name for the whole of it would wrap, as any named value does.
Expr pin_operands(Builder& b, const Expr& bound) {
  if (ir::is_pure(bound) || bound->op < ir::Op::Add || bound->op > ir::Op::Max) return b.pin(bound);
  return ir::map_args(bound, [&](const Expr& operand) { return pin_operands(b, operand); });
}

ir::Exprs pin_operands(Builder& b, const ir::Exprs& bounds) {
  return ir::map_all(bounds, [&](const Expr& bound) { return pin_operands(b, bound); });
}

Value range_loop(const Args& args, std::string_view name, Kind kind, int64_t factor,
                 const Steps& steps = {}) {
  const Expr first = args.has("stop") ? args.index("start") : ir::index(0);
  const Expr last = args.index(args.has("stop") ? "stop" : "start");
  const Expr stride = args.has("step") ? args.index("step") : ir::index(1);
  if (ir::is_int(stride, 0)) args.refuse("step", "other than zero");
  Construct loop{Construct::Statement::For, name, [=](Builder& b) -> Value {
                   const Expr start = pin_operands(b, first);
                   const Expr stop = pin_operands(b, last);
                   const Expr step = b.pin(stride);
                   Expr trips = trip_count(start, stop, step);
                   if (!ir::is_constant(step) && b.facts().proves(ir::lt(ir::index(0), step)))
                     trips = (stop - start + (step - 1)) / step;
                   const Expr counter = open_counted_loop(b, trips, kind, static_cast<int>(factor), steps);
                   const bool is_long = ir::is_constant(stop) && !ir::is_int(step, 1) &&
                                        ir::index(stop->integer)->dtype == ir::kInt64;
                   return (is_long ? ir::cast(counter, ir::kInt64) : counter) * step + start;
                 }};
  if (const auto trips = ir::as_int(trip_count(first, last, stride)); trips && ir::is_constant(first)) {
    loop.unroll = [=] {
      if (*trips > kMaxHostIterations) {
        mistake("program-too-large", "a loop outside `T.Kernel` can have at most ", kMaxHostIterations,
                " iterations")
            .raise();
      }
      List indices;
      for (int64_t trip = 0; trip < *trips; ++trip)
        indices.emplace_back(first->integer + trip * stride->integer);
      return indices;
    };
  }
  return loop;
}

/// A count that is given by a parameter, or else by a key of `annotations=`. It is 0 if neither is there.
int64_t hinted(const Args& args, std::string_view name, std::string_view key, int64_t most) {
  const Value given = args.hint(name, key);
  const auto count = given.is_none() ? 0 : as_integer(given);
  if (!count || *count < 0 || *count > most)
    mistake("bad-argument", '`', args.has(name) ? name : key, "` must be a constant integer from 0 to ", most)
        .raise();
  return *count;
}

Value indices_as_target(const ir::Exprs& indices) {
  return indices.size() == 1 ? Value(indices[0]) : Value(List(indices.begin(), indices.end()));
}

ir::Exprs box_extents(const Args& args, std::string_view name) {
  ir::Exprs extents = args.indices(name);
  if (extents.empty()) args.refuse(name, "at least one extent");
  for (Expr& extent : extents) {
    if (ir::as_int(extent).value_or(0) < 0) extent = ir::index(0);
  }
  return extents;
}

Value parallel(Builder&, const Args& args) {
  return Construct{Construct::Statement::For, "Parallel",
                   [extents = box_extents(args, "extents"), hints = loop_hints(args)](Builder& b) {
                     return indices_as_target(open_parallel_loop(b, pin_operands(b, extents), hints));
                   }};
}

Value grid(Builder&, const Args& args) {
  return Construct{Construct::Statement::For, "grid", [extents = box_extents(args, "extents")](Builder& b) {
                     return indices_as_target(open_serial_loops(b, pin_operands(b, extents)));
                   }};
}

/// Tiles are numbered across a strip of the last axis, then through the other axes, then strip by strip.
Value open_persistent(Builder& b, const ir::Exprs& domain, const Expr& wave_size, const Expr& block,
                      const Expr& group_size, int stages) {
  const Expr width = ir::max(ir::min(group_size, domain.back()), 1);
  ir::Exprs numbering{(domain.back() + width - 1) / width};
  numbering.insert(numbering.end(), domain.begin(), domain.end() - 1);
  numbering.push_back(width);
  Expr total = ir::index(1);
  for (const Expr& extent : numbering) total = total * extent;

  const auto tile_at = [=](const Expr& wave) {
    const ir::Exprs digits = ir::unflatten(wave * wave_size + block, numbering);
    ir::Exprs tile(digits.begin() + 1, digits.end() - 1);
    tile.push_back(digits.front() * width + digits.back());
    return tile;
  };
  // A number past the last tile falls in a strip past the last, so one test covers it and the padding.
  const auto exists = [=](const Expr& wave) { return ir::lt(tile_at(wave).back(), domain.back()); };
  b.use(block);
  const Expr wave = open_counted_loop(b, (total + wave_size - 1) / wave_size,
                                      stages > 0 ? Kind::Pipelined : Kind::Serial, stages, {}, exists);
  wave->name = "wave";
  const ir::Exprs tile = tile_at(wave);
  return indices_as_target(tile);
}

Value persistent(Builder&, const Args& args) {
  if (as_integer(args["wave_size"]).value_or(1) < 1) args.refuse("wave_size", "positive");
  const ir::Exprs scalars{args.index("wave_size"), args.index("index"),
                          args.has("group_size") ? args.index("group_size") : ir::index(INT32_MAX)};
  const int stages = static_cast<int>(args.integer("num_stages", 0, kMaxStages));
  return Construct{Construct::Statement::For, "Persistent",
                   [=, domain = box_extents(args, "domain")](Builder& b) {
                     const ir::Exprs pinned = b.pin(scalars);
                     return open_persistent(b, b.pin(domain), pinned[0], pinned[1], pinned[2], stages);
                   }};
}

void add_jump(Table& table, std::string_view name, ir::Jump::Kind kind, std::string_view doc) {
  table.push_back({name, "", Kernel, doc, [kind](Builder& b, const Args& args) {
                     if (!b.jump_from_innermost(kind))
                       mistake("outside-loop", args.callee(), " must be inside a loop").raise();
                     return Value();
                   }});
}

}  // namespace

void add_loops(Table& table) {
  table.push_back({"serial", "start, stop=None, step=None, *, annotations=None", Anywhere,
                   "A loop that each thread runs in order, like `range`.", [](Builder&, const Args& args) {
                     // These annotations are what TileLang's own `T.Pipelined` comes down to.
                     const int64_t stages = hinted(args, "", "num_stages", kMaxStages);
                     const Steps steps = schedule_steps(args);
                     const Kind kind = stages > 0 || !steps.empty() ? Kind::Pipelined : Kind::Serial;
                     return range_loop(args, "serial", kind, stages, steps);
                   }});
  table.push_back({"unroll",
                   "start, stop=None, step=None, *, explicit=False, unroll_factor=None, annotations=None",
                   Anywhere, "A serial loop that is unrolled, fully or by `unroll_factor`.",
                   [](Builder&, const Args& args) {
                     const int64_t factor = hinted(args, "unroll_factor", "pragma_unroll_factor", INT32_MAX);
                     return range_loop(args, "unroll", Kind::Unrolled, factor);
                   }});
  table.push_back(
      {"vectorized", "start, stop=None, *, annotations=None", Anywhere,
       "A loop of independent iterations that each thread runs with vector instructions.",
       [](Builder&, const Args& args) { return range_loop(args, "vectorized", Kind::Vectorized, 0); }});
  table.push_back(
      {"Pipelined",
       "start, stop=None, num_stages=0, order=None, stage=None, sync=None, group=None, annotations=None",
       Anywhere, "A serial loop whose loads may be issued up to `num_stages` iterations early.",
       [](Builder&, const Args& args) {
         const int64_t stages = std::max<int64_t>(args.integer("num_stages", -1, kMaxStages), 0);
         return range_loop(args, "Pipelined", Kind::Pipelined, stages, schedule_steps(args));
       }});
  table.push_back({"Parallel",
                   "*extents, coalesced_width=None, loop_layout=None, prefer_async=None, annotations=None",
                   Anywhere, "Independent iterations, shared out among the block's threads.", parallel});
  table.push_back({"grid", "*extents", Anywhere, "Nested serial loops.", grid});
  table.push_back({"Persistent", "domain, wave_size, index, group_size=8, num_stages=0, *, annotations=None",
                   Anywhere, "The tiles of `domain` that fall to block `index` of `wave_size` blocks.",
                   persistent});
  add_alias(table, "Serial", "serial");
  add_alias(table, "parallel", "serial");
  add_alias(table, "Unroll", "unroll");
  add_alias(table, "Vectorized", "vectorized");
  add_jump(table, "loop_break", ir::Jump::Kind::Break, "Leaves the innermost run-time loop.");
  add_alias(table, "break_loop", "loop_break");
  add_jump(table, "continue_loop", ir::Jump::Kind::Continue,
           "Goes on to the innermost run-time loop's next iteration.");
}

}  // namespace tl::lang::ops
