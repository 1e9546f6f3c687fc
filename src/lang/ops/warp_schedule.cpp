// Puts a `T.WSSchedule`, and the names that it refers to, among the statements of a kernel.
#include "lang/ops/warp_schedule.h"

#include "ir/instructions/warp_schedule.h"
#include "ir/places.h"
#include "lang/ops/families.h"

namespace tl::lang::ops {
namespace {

using ir::mark;

/// A schedule gives whole statements to its roles, so a name inside a parallel loop is of no use.
bool takes_names(Builder& b) { return b.in_kernel() && !b.in_parallel(); }

Value name_statements(Builder&, const Args& args) {
  return Construct{Construct::Statement::With, "ws_op", [name = args.text("op_id")](Builder& b) {
                     const bool is_kept = takes_names(b);
                     b.open(Builder::ScopeKind::Plain, {}, [=](ir::Block body, Span span) {
                       if (!is_kept) return body;
                       body.insert(body.begin(), mark(ir::kBeginNamed, name, span));
                       body.push_back(mark(ir::kEndNamed, name, span));
                       return body;
                     });
                     return Value();
                   }};
}

/// Each entry of the three lists is a name, followed by what its instruction takes.
Value record_schedule(Builder& b, const Args& args) {
  const auto record = [&](const ir::Instruction& kind, const List& entry) {
    const auto* name = entry.at(0).as<std::string>();
    if (!name)
      mistake("bad-argument", "a name in a warp schedule must be a string, but is ", describe(entry[0]))
          .raise();
    ir::Attributes numbers;
    ir::Exprs tiles;
    for (const Value& item : std::span(entry).subspan(1)) {
      const auto* tile = item.as<ir::Buffer>();
      if (const auto number = as_integer(item); number && *number >= 0 && *number <= INT16_MAX) {
        numbers.push_back(static_cast<int>(*number));
      } else if (tile && &kind == &ir::kDeclarePipeline && !numbers.empty()) {
        tiles.push_back(ir::start_of(tile->storage(), ir::Access::Read));
      } else {
        mistake("bad-argument", '`', *name, "` in the warp schedule cannot take ", describe(item)).raise();
      }
    }
    b.emit(mark(kind, *name, b.here(), numbers, tiles));
  };
  b.emit(
      mark(ir::kWarpSchedule, "warp_schedule", b.here(), {static_cast<int>(args.integer("warps", 1, 32))}));
  for (const Value& role : items_of(args["roles"])) record(ir::kDeclareRole, items_of(role));
  for (const Value& pipeline : items_of(args["pipelines"])) record(ir::kDeclarePipeline, items_of(pipeline));
  constexpr const ir::Instruction* kByLength[] = {&ir::kRunStep, &ir::kStepsInScope, &ir::kHandoverStep};
  for (const Value& step : items_of(args["steps"])) {
    const List entry = items_of(step);
    if (entry.empty() || entry.size() > std::size(kByLength))
      args.refuse("steps", "made by `T.annotate_ws_schedule`");
    record(*kByLength[entry.size() - 1], entry);
  }
  return {};
}

}  // namespace

Value build_named(Builder& b, const Op& op, const Args& args) {
  const Value given = args["annotations"].as<Dict>() ? args.hint("", "tl.ws_op_id") : Value();
  const auto* name = given.as<std::string>();
  if (!name || !takes_names(b)) return op.build(b, args);
  const Span span = b.here();
  b.emit(mark(ir::kBeginNamed, *name, span));
  Value result = op.build(b, args);
  b.emit(mark(ir::kEndNamed, *name, span));
  if (!result.as<Construct>()) return result;
  Construct loop = *result.as<Construct>();
  loop.open = [open = loop.open, name = *name](Builder& inner) {
    inner.emit(mark(ir::kNameLoop, name, inner.here()));
    return open(inner);
  };
  return loop;
}

void add_warp_schedule(Table& table) {
  table.push_back({"ws_op", "op_id", Kernel, "Names the statements of a `with` body for a `T.WSSchedule`.",
                   name_statements});
  table.push_back({"_record_ws_schedule", "warps, roles, pipelines, steps", Tile,
                   "What `T.annotate_ws_schedule` calls, with the schedule as lists.", record_schedule});
}

}  // namespace tl::lang::ops
