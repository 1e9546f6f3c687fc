// What operations cost. No estimate can change a value: they only choose among the orders that are right.
#include <algorithm>

#include "backend/ascend/tasks.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "support/integer.h"

namespace tl::backend::ascend {
namespace {

using ir::Block;
using ir::Expr;
using ir::Intrinsic;
using ir::Memory;
using ir::Region;
using ir::Stmt;

int64_t largest(const Expr& extent, const Expr& limit, const Context& context) {
  constexpr int64_t kUnknownExtent = 100;
  const int64_t bound = std::min(context.known.bounds(extent).max, ir::as_int(limit).value_or(INT64_MAX));
  return bound > INT32_MAX / 2 ? kUnknownExtent : std::max<int64_t>(bound, 0);
}

int64_t largest(const Region& region, size_t axis, const Context& context) {
  return largest(region.extents[axis], region.buffer->shape[axis], context);
}

/// What a vector scope reads, and the cycles that its arithmetic takes.
struct VectorWork {
  const Context& context;
  double bytes = 0;
  double cycles = 0;

  static constexpr double kPlainPerCycle = 51;
  static constexpr double kDivisionsPerCycle = 13;
  static constexpr double kSpecialPerCycle = 8;

  [[nodiscard]] double elements(const Region& region) const {
    double count = 1;
    for (size_t axis = 0; axis < region.extents.size(); ++axis)
      count *= static_cast<double>(largest(region, axis, context));
    return count;
  }

  /// Index arithmetic is free, and so is `abs`, as in TileLang's estimates.
  void add(const Expr& e, double times) {
    if (e->op == ir::Op::Load && e->buffer->scope <= ir::Scope::Shared) bytes += times * e->dtype.bytes();
    if (e->op == ir::Op::Address && ir::reads(e->access())) bytes += times * kRegisterBytes;
    if (e->buffer || !e->reads_memory || e->op == ir::Op::Call) return;
    const bool divides = e->op >= ir::Op::Div && e->op <= ir::Op::TruncMod;
    const bool is_special = e->op == ir::Op::Math && e->math() != ir::Math::Fma;
    if (e->op != ir::Op::Reinterpret && !(is_special && e->math() == ir::Math::Abs))
      cycles += times / (divides ? kDivisionsPerCycle : is_special ? kSpecialPerCycle : kPlainPerCycle);
    for (const Expr& arg : e->args) add(arg, times);
  }

  /// `threads` is 1 where the threads share the work.
  void add(const Block& block, double times, double threads) {
    for (const Stmt& stmt : block) {
      double inner = times;
      if (const auto* loop = stmt.as<ir::For>())
        inner *= static_cast<double>(largest(loop->extent, {}, context));
      if (const auto* loop = stmt.as<ir::Parallel>()) {
        for (const Expr& extent : loop->extents) inner *= static_cast<double>(largest(extent, {}, context));
      } else if (const auto* copy = stmt.as<ir::Copy>()) {
        add(ir::load(copy->source.buffer, copy->source.origin), times * elements(copy->source));
      } else if (const auto* fill = stmt.as<ir::Fill>()) {
        cycles += times * elements(fill->destination) / kPlainPerCycle;
      } else if (const auto* reduce = stmt.as<ir::Reduce>()) {
        cycles += times * elements(reduce->source) / kPlainPerCycle;
      } else if (const auto* scan = stmt.as<ir::Scan>()) {
        cycles += times * elements(scan->source) / kPlainPerCycle;
      } else if (stmt.as<ir::Accumulate>()) {
        cycles += times / kPlainPerCycle;
      } else if (const auto* call = stmt.as<Intrinsic>(); call && !call->args.empty() &&
                                                          call->args.size() > 1 && !call->args[0]->buffer &&
                                                          !call->args[1]->buffer) {
        const double rate = opcode_of(*call).has(kDivides)           ? kDivisionsPerCycle
                            : opcode_of(*call).has(kSpecialFunction) ? kSpecialPerCycle
                                                                     : kPlainPerCycle;
        cycles += times * call->args[0]->dtype.lanes / rate;
      }
      ir::for_each_expr(stmt, [&](const Expr& e) { add(e, times * threads); });
      ir::for_each_block(stmt,
                         [&](const Block& body) { add(body, inner, stmt.as<ir::Parallel>() ? 1 : threads); });
    }
  }
};

std::pair<int64_t, int64_t> estimate_gemm(const Intrinsic& gemm, bool rounds_float32,
                                          const Context& context) {
  const Region& a = gemm.operands[0].region;
  const Region& c = gemm.operands[2].region;
  const int bytes = a.buffer->dtype.bytes();
  const int64_t depth =
      largest(a, a.extents.size() - (ir::is_int(gemm.args[kTransposeA], 1) ? 2 : 1), context);
  const int64_t operations = 2 * round_up(depth, group_of(a.buffer)) *
                             round_up(largest(c, c.extents.size() - 2, context), kFractalRows) *
                             round_up(largest(c, c.extents.size() - 1, context), kFractalRows);
  const int64_t rate = a.buffer->dtype.is_sub_byte() ? 32768
                       : bytes == 1                  ? 16384
                       : bytes == 2                  ? 8192
                       : rounds_float32              ? 4096
                                                     : 512;
  const int64_t busy = std::max<int64_t>(ceil_div(operations, rate), 1);
  return {busy + (bytes == 4 ? 67 : gemm.operands.size() > 3 ? 25 : 8), busy};
}

}  // namespace

std::pair<int64_t, int64_t> estimate(const Stmt& stmt, bool rounds_float32, bool on_one_core,
                                     const Context& context) {
  constexpr double kLongest = 1e9;
  const auto* work = stmt.as<Intrinsic>();
  if (!work) return {1, 1};
  if (work->is(kGemm)) return estimate_gemm(*work, rounds_float32, context);
  VectorWork vector{context};
  if (match(stmt, Family::VectorScope)) {
    vector.add(work->body, 1, work->is(kSimt) ? static_cast<double>(work->args[1]->integer) : 1);
    const auto cycles = static_cast<int64_t>(
        std::clamp(std::ceil(std::max(vector.cycles, vector.bytes / kRegisterBytes)), 1.0, kLongest));
    const int64_t declared = work->args[0]->integer;
    return {declared > 0 ? declared : cycles, declared > 0 ? declared : cycles};
  }
  if (!work->is(kCopy)) return {1, 1};
  const Route route = route_of(*work, stmt->span);
  const Region& source = work->operands[0].region;
  const Region& destination = work->operands[1].region;
  const double elements = is_in(source.buffer, Memory::L0C) && is_in(destination.buffer, Memory::Main)
                              ? vector.elements(source)
                              : std::min(vector.elements(source), vector.elements(destination));
  // The two vector cores share these paths.
  const double bytes = elements * destination.buffer->dtype.bits / 8 *
                       (route.agent.side == Side::Vector && !on_one_core ? 2 : 1);
  const int64_t cycles =
      std::max<int64_t>(ceil_div(static_cast<int64_t>(std::min(bytes, kLongest)), route.bytes_per_cycle), 1);
  return {route.base + cycles, std::max(cycles, route.least_busy) + route.more_busy};
}

}  // namespace tl::backend::ascend
