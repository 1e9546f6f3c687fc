// What is left to do in a `T.SimdVF` once its accesses are known.
#include <algorithm>

#include "arith/addressing.h"
#include "backend/ascend/tasks.h"
#include "ir/build.h"
#include "ir/instructions/ascend_simd.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "layout/map.h"
#include "passes/expand.h"
#include "support/integer.h"

namespace tl::backend::ascend {
namespace {

using ir::Block;
using ir::Expr;
using ir::Intrinsic;
using ir::Stmt;

/// A region as runs of consecutive elements: one for each position in `extents`.
struct Runs {
  ir::Exprs counters;
  ir::Exprs extents;
  Expr first;  ///< In elements from the start of the memory.
  Expr length;
};

/// Nothing unless each run starts where a register can be stored.
std::optional<Runs> runs_of(const ir::Region& region, const Context& context) {
  const ir::Buffer& tile = region.buffer;
  if (const auto given = context.kernel.layouts.find(tile); given != context.kernel.layouts.end()) {
    const int64_t all = product(*ir::as_ints(layout::output_shape(given->second.map)));
    return region.is_whole() ? std::optional(Runs{{}, {}, ir::index(0), ir::index(all)}) : std::nullopt;
  }
  const ir::Exprs strides = ir::strides_of(tile);
  Runs runs{.extents = region.extents, .length = ir::index(1)};
  while (!runs.extents.empty() && context.known.proves_equal(strides[runs.extents.size() - 1], runs.length)) {
    runs.length = context.known.simplify(runs.length * runs.extents.back());
    runs.extents.pop_back();
  }
  arith::Analyzer known = context.known;
  ir::Exprs position = region.origin;
  runs.counters = passes::loop_vars(runs.extents);
  for (size_t axis = 0; axis < runs.extents.size(); ++axis) {
    known.bind(runs.counters[axis], runs.extents[axis]);
    if (!ir::is_int(runs.extents[axis], 1)) position[axis] = position[axis] + runs.counters[axis];
  }
  runs.first = arith::element_offset(tile, position, known);
  const bool is_aligned = known.divisor(runs.first) * tile->dtype.bytes() % kBlockBytes == 0;
  return is_aligned ? std::optional(std::move(runs)) : std::nullopt;
}

Block fill_by_registers(const ir::Fill& fill, Span span, const Context& context) {
  const Runs runs = *runs_of(fill.destination, context);
  const ir::DType dtype = fill.value->dtype;
  const ir::DType lane = dtype.is_float8() || dtype.is_bool() ? ir::kUInt8 : dtype;
  const int lanes = simd::register_of(lane).lanes;
  const Expr all = ir::var("all", kPredicate);
  const Expr value = ir::var("value", simd::register_of(lane));
  const Expr piece = ir::var("piece");
  const bool has_tail = context.known.divisor(runs.length) % lanes != 0;
  const Expr mask = has_tail ? ir::var("inside", kPredicate) : all;
  Block store;
  if (has_tail) {
    store.emplace_back(ir::Let{mask, declare_register(kPredicate)}, span);
    store.emplace_back(Intrinsic{&simd::kFirstLanes[lane.bits / 16],
                                 {mask, ir::cast(runs.length - piece * lanes, ir::kUInt32)}},
                       span);
  }
  const Expr to = ir::address(ir::flat_view(fill.destination.buffer.storage(), lane),
                              {runs.first + piece * lanes}, ir::Access::Write, lanes);
  store.emplace_back(Intrinsic{&simd::kStore, {to, value, ir::index(0), mask}}, span);
  const Expr pieces = context.known.simplify(ir::cast((runs.length + (lanes - 1)) / lanes, ir::kInt32));
  const Block each = {{ir::For{piece, pieces, std::move(store)}, span}};
  const Expr scalar = dtype.is_bool() ? ir::cast(fill.value, lane) : ir::reinterpret(fill.value, lane);
  Block out{{ir::Let{all, create_mask(lane.bits, word("PAT_ALL", lanes))}, span},
            {ir::Let{value, declare_register(value->dtype)}, span},
            {Intrinsic{&simd::kDuplicateScalar, {value, scalar, all}}, span}};
  ir::append(out, runs.counters.empty()
                      ? each
                      : passes::as_serial(ir::Parallel{runs.counters, runs.extents, each}, span));
  return out;
}

}  // namespace

bool fills_by_registers(const Stmt& stmt, const Context& context) {
  const auto* fill = stmt.as<ir::Fill>();
  if (!fill || !is_in(fill->destination.buffer, ir::Memory::Main)) return false;
  const ir::Region& region = fill->destination;
  for (size_t axis = 0; axis < region.origin.size(); ++axis) {
    const Expr& origin = region.origin[axis];
    const bool is_inside = ir::is_int(origin, 0) || context.known.proves(ir::ge(origin, 0));
    if (!is_inside ||
        !context.known.proves(ir::le(origin + region.extents[axis], region.buffer->shape[axis])))
      return false;
  }
  const int bits = fill->value->dtype.bits;
  return bits >= 8 && bits <= 32 && runs_of(region, context);
}

Block split_simd_scope(const Stmt& scope, const Context& context) {
  const Intrinsic* whole = match(scope, kSimd);
  const auto needs_threads = [&](const Stmt& stmt) {
    return ir::is_tile_operation(stmt) && !fills_by_registers(stmt, context);
  };
  if (!whole || !ir::contains<Intrinsic>(whole->body) || !ir::contains(whole->body, needs_threads))
    return {scope};
  std::vector<Block> parts;
  std::map<Expr, size_t> defined_in;
  std::map<ir::Buffer, size_t> used_in;
  bool had_threads = false;
  bool are_joined = false;
  for (const Stmt& stmt : whole->body) {
    // Each scope declares its own registers later.
    if (stmt.as<ir::Alloc>()) continue;
    const bool has_threads = ir::contains({stmt}, needs_threads);
    if (std::exchange(had_threads, has_threads) != has_threads || parts.empty()) parts.emplace_back();
    parts.back().push_back(stmt);
    if (const auto* let = stmt.as<ir::Let>()) defined_in[let->var] = parts.size();
    ir::walk(Block{stmt}, [&](const Stmt& inner) {
      for_each_input(inner, [&](const Expr& root) {
        are_joined |= ir::contains(root, [&](const Expr& e) {
          return e->op == ir::Op::Var && defined_in.contains(e) && defined_in.at(e) != parts.size();
        });
      });
      ir::for_each_access(inner, [&](const ir::Buffer& buffer, ir::Access) {
        if (buffer->scope > ir::Scope::Shared)
          are_joined |= used_in.try_emplace(buffer.storage(), parts.size()).first->second != parts.size();
      });
    });
  }
  if (are_joined) return {scope};
  Block scopes;
  for (Block& part : parts)
    scopes.emplace_back(Intrinsic{&kSimd, whole->args, {}, std::move(part)}, scope->span);
  return scopes;
}

Stmt finish_simd_scope(const Stmt& scope, const Context& context) {
  std::map<ir::Buffer, int> users;
  std::map<Expr, ir::Exprs> merges;
  ir::walk(Block{scope}, [&](const Stmt& stmt) {
    ir::for_each_access(stmt, [&](const ir::Buffer& buffer, ir::Access) { ++users[buffer.storage()]; });
    if (const auto* call = ir::issued(stmt, kMerge)) merges[stmt.as<ir::Let>()->var] = call->args;
  });
  const auto refuse_merge = [](Span span) {
    error("ascend-simd", span,
          "with `MODE_MERGING`, the result must be assigned to a variable, whose other lanes it keeps")
        .help("make one with `T.simd.alloc_var`")
        .raise();
  };
  const Block finished = ir::rewrite({scope}, [&](const Stmt& stmt) -> Block {
    const Span span = stmt->span;
    if (ir::issued(stmt, kMerge)) return {};
    if (const auto* store = stmt.as<ir::Store>(); store && merges.contains(store->value)) {
      const Expr variable = ir::load(store->buffer, store->indices);
      const ir::Exprs& merge = merges.at(store->value);
      return {{Intrinsic{&simd::kSelect, {variable, merge[0], variable, merge[1]}}, span}};
    }
    if (!merges.empty() && ir::evaluates(stmt, [&](const Expr& e) { return merges.contains(e); }))
      refuse_merge(span);
    if (const auto* division = match(stmt, simd::kUsualDiv))
      return {{Intrinsic{context.options.fast_math ? &simd::kDiv : &simd::kExactDiv, division->args}, span}};
    const auto* fill = stmt.as<ir::Fill>();
    if (!fill) return {stmt};
    Block stores = fill_by_registers(*fill, span, context);
    if (users.at(fill->destination.buffer.storage()) > 1) {
      const Stmt fence(Intrinsic{&simd::kFence, {word("VV_ALL")}}, span);
      stores.insert(stores.begin(), fence);
      stores.push_back(fence);
    }
    return stores;
  });
  return finished[0];
}

}  // namespace tl::backend::ascend
