// Exchanges between the threads of a warp or a block.
#include "ir/build.h"
#include "ir/instructions/hints.h"
#include "lang/ops/families.h"
#include "lang/values/scalar.h"
#include "support/integer.h"

namespace tl::lang::ops {
namespace {

using ir::Expr;
using ir::WarpOp;

constexpr int kWarpSize = 32;

Expr lane_mask(const Args& args) {
  return convert(args.has("mask") ? args.scalar("mask") : Value(-1), ir::kUInt32);
}

Value shuffle(Builder& b, const Args& args, WarpOp op, std::string_view lane) {
  const Expr value = to_expr(args.scalar("value"));
  require_computable(value->dtype);
  const int64_t width = args.integer("width", 1, kWarpSize);
  if (!is_power_of_two(width)) args.refuse("width", "a power of two");
  const Expr moved = within_limits(
      ir::warp(op, {lane_mask(args), value, convert(args.index(lane), ir::kInt32), ir::index(width)}));
  // Widening a tiny type looks at its operand more than once.
  return value->dtype.is_tiny() ? b.let(moved) : moved;
}

Expr ballot(const Args& args, const Expr& condition) {
  return within_limits(ir::warp(WarpOp::Ballot, {lane_mask(args), condition}));
}

Value reduce_warp(Builder& b, const Args& args, ir::Combiner combiner) {
  Expr value = b.pin(to_expr(args.scalar("value")));
  require_computable(value->dtype);
  if (combiner >= ir::Combiner::BitAnd && value->dtype.is_float()) args.refuse("value", "an integer");
  const auto from = [&](WarpOp op, const Expr& lane) {
    return b.let(ir::warp(op, {lane_mask(args), value, lane, ir::index(kWarpSize)}));
  };
  const int threads = b.kernel().thread_count();
  if (threads % kWarpSize == 0)
    return b.let(ir::call(ir::kReduceWarp, {value}, {static_cast<int>(combiner)}, value->dtype));
  // The last warp lacks lanes, so only its first is sure to meet all the others.
  const Expr thread = thread_number(b);
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    const Expr exists = ir::lt(thread ^ ir::index(distance), threads);
    const Expr other =
        from(WarpOp::ShuffleIndex, ir::select(exists, thread ^ ir::index(distance), thread) % kWarpSize);
    value = b.let(ir::select(exists, ir::combine(combiner, value, other), value));
  }
  return from(WarpOp::ShuffleIndex, ir::index(0));
}

/// Waits for the block and counts the threads for which `condition` holds.
Expr count_threads(Builder& b, const Expr& condition) {
  const Expr holds = b.pin(condition);
  const ir::Exprs only{ir::index(0)};
  const ir::Buffer count =
      b.allocate({.name = "votes", .dtype = ir::kInt32, .scope = ir::Scope::Shared, .shape = {ir::index(1)}});
  const Span span = b.here();
  b.emit(ir::If{ir::eq(thread_number(b), 0), {ir::Stmt(ir::Store{count, only, ir::index(0)}, span)}, {}});
  b.emit(ir::Barrier{});
  b.emit(ir::If{
      holds, {ir::Stmt(ir::Evaluate{ir::atomic(ir::AtomicOp::Add, count, only, ir::index(1))}, span)}, {}});
  b.emit(ir::Barrier{});
  Expr total = b.let(ir::load(count, only));
  b.emit(ir::Barrier{});
  return total;
}

Expr predicate(const Args& args) { return to_condition(args.scalar("predicate")); }
int64_t warp_size(const Args& args) {
  return args.has("warp_size") ? args.integer("warp_size", 1) : kWarpSize;
}

void add_shuffles(Table& table) {
  const auto add = [&](std::string_view name, WarpOp op, std::string_view doc) {
    const bool by_index = op == WarpOp::ShuffleIndex;
    table.push_back(
        {name, by_index ? "value, srcLane, width=32, mask=None" : "value, delta, width=32, mask=None", Tile,
         doc,
         [=](Builder& b, const Args& args) { return shuffle(b, args, op, by_index ? "srcLane" : "delta"); }});
  };
  add("shfl_sync", WarpOp::ShuffleIndex, "The value of lane `srcLane`.");
  add("shfl_xor", WarpOp::ShuffleXor, "The value of the lane whose number is this one's xor `delta`.");
  add("shfl_up", WarpOp::ShuffleUp, "The value of the lane `delta` below this one.");
  add("shfl_down", WarpOp::ShuffleDown, "The value of the lane `delta` above this one.");

  constexpr std::pair<std::string_view, ir::Combiner> kReductions[] = {
      {"warp_reduce_sum", ir::Combiner::Sum},
      {"warp_reduce_max", ir::Combiner::Max},
      {"warp_reduce_min", ir::Combiner::Min},
      {"warp_reduce_bitand", ir::Combiner::BitAnd},
      {"warp_reduce_bitor", ir::Combiner::BitOr}};
  for (const auto& reduction : kReductions) {
    table.push_back({reduction.first, "value", Tile,
                     "Combines the values of the warp's lanes; each gets the result.",
                     [combiner = reduction.second](Builder& b, const Args& args) {
                       return reduce_warp(b, args, combiner);
                     }});
  }
}

void add_votes(Table& table) {
  table.push_back(
      {"ballot_sync", "predicate, mask=None", Tile,
       "A uint64 with a bit for each lane where the predicate holds.",
       [](Builder&, const Args& args) { return ir::cast(ballot(args, predicate(args)), ir::kUInt64); }});
  add_alias(table, "ballot", "ballot_sync");
  table.push_back({"any_sync", "predicate, mask=None", Tile, "1 if the predicate holds in any lane, else 0.",
                   [](Builder&, const Args& args) {
                     return ir::cast(ir::ne(ballot(args, predicate(args)), 0), ir::kInt32);
                   }});
  table.push_back({"all_sync", "predicate, mask=None", Tile,
                   "1 if the predicate holds in every lane, else 0.", [](Builder&, const Args& args) {
                     return ir::cast(ir::eq(ballot(args, ir::negation(predicate(args))), 0), ir::kInt32);
                   }});
  table.push_back({"syncthreads_count", "predicate", Tile,
                   "Waits for the block; the number of threads where the predicate holds.",
                   [](Builder& b, const Args& args) { return count_threads(b, predicate(args)); }});
  table.push_back({"syncthreads_or", "predicate", Tile,
                   "Waits for the block; 1 if the predicate holds in any thread.",
                   [](Builder& b, const Args& args) {
                     return ir::cast(ir::ne(count_threads(b, predicate(args)), 0), ir::kInt32);
                   }});
  table.push_back({"syncthreads_and", "predicate", Tile,
                   "Waits for the block; 1 if the predicate holds in every thread.",
                   [](Builder& b, const Args& args) {
                     return ir::cast(ir::eq(count_threads(b, ir::negation(predicate(args))), 0), ir::kInt32);
                   }});
}

}  // namespace

void add_warp(Table& table) {
  add_shuffles(table);
  add_votes(table);
  table.push_back(
      {"sync_warp", "mask=None", Tile, "Waits for the lanes of the warp.", [](Builder& b, const Args& args) {
         b.evaluate(ir::warp(WarpOp::Sync, {lane_mask(args)}));
         return Value();
       }});
  table.push_back({"get_lane_idx", "warp_size=None", Kernel, "The thread's number in its warp.",
                   [](Builder& b, const Args& args) { return thread_number(b) % warp_size(args); }});
  table.push_back({"get_warp_idx", "warp_size=None", Kernel, "The warp's number in its block.",
                   [](Builder& b, const Args& args) { return thread_number(b) / warp_size(args); }});
  add_alias(table, "get_warp_idx_sync", "get_warp_idx");
  table.push_back({"get_warp_group_idx", "warp_size=None, warps_per_group=None", Kernel,
                   "The warp group's number in its block.", [](Builder& b, const Args& args) {
                     const int64_t warps =
                         args.has("warps_per_group") ? args.integer("warps_per_group", 1) : 4;
                     return thread_number(b) / (warp_size(args) * warps);
                   }});
}

}  // namespace tl::lang::ops
