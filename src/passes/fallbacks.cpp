#include "passes/fallbacks.h"

#include <algorithm>
#include <utility>

#include "analysis/knowledge.h"
#include "arith/hashes.h"
#include "ir/build.h"
#include "ir/instructions/hints.h"
#include "ir/instructions/warp_schedule.h"
#include "ir/traverse.h"
#include "passes/expand.h"
#include "support/text.h"

namespace tl::passes {
namespace {

using arith::Analyzer;
using ir::Block;
using ir::Expr;
using ir::Exprs;
using ir::Region;
using ir::Scope;
using ir::Stmt;
using ScaleFormat = ir::Gemm::Scales::Format;

constexpr int64_t kScaledDepth = 64;  ///< What one word of scales covers along K.

/// The statements for one position in a box, given what is known there.
using ElementBody = std::function<Block(const Exprs& position, const Analyzer& known)>;

/// A parallel loop over a box, or with `per_thread` serial loops that each thread runs for itself.
Block loop_over(const Exprs& extents, bool per_thread, Analyzer known, Span span, const ElementBody& body) {
  ir::Parallel loop{.extents = extents.empty() ? Exprs{ir::index(1)} : extents};
  for (const Expr& extent : loop.extents) {
    loop.vars.push_back(ir::var(concat('i', loop.vars.size()), extent->dtype));
    known.bind(loop.vars.back(), known.bounds(arith::without_hashes(extent, known)).max);
  }
  loop.body = body(loop.vars, known);
  return per_thread ? as_serial(loop, span) : Block{{std::move(loop), span}};
}

Block only_if(const Expr& condition, Block body, Span span) {
  if (const auto decided = ir::as_int(condition)) return *decided != 0 ? std::move(body) : Block();
  return {{ir::If{condition, std::move(body)}, span}};
}

Stmt store(const ir::Buffer& buffer, const Exprs& indices, const Expr& value, Span span) {
  return {ir::Store{buffer, indices, ir::cast(value, buffer->dtype)}, span};
}

Block as_scalar_atomics(const ir::AtomicUpdate& update, const ir::Kernel& kernel, const Analyzer& outside,
                        Span span) {
  const ir::Buffer& buffer = update.destination.buffer;
  const std::optional<Region>& source = update.source;
  const auto update_one = [&](const Exprs& position, const Analyzer& known) {
    const Exprs place = update.destination.at_squeezed(position);
    const Expr operand = source ? ir::load(source->buffer, source->at_squeezed(position)) : update.value;
    // An element outside a tensor reads as zero, which a sum can take unguarded.
    const bool skips_strays = source && source->buffer->scope == Scope::Global &&
                              update.op != ir::AtomicOp::Add && !kernel.safe_values.contains(source->buffer);
    const Expr happens = skips_strays
                             ? ir::both(update.condition, ir::within(operand->args, source->buffer->shape))
                             : update.condition;
    const Expr atomic = ir::atomic(update.op, buffer, place, ir::cast(operand, buffer->dtype), update.order);
    Block body = only_if(happens, {{ir::Evaluate{atomic}, span}}, span);
    if (buffer->scope == Scope::Global) return body;
    return only_if(arith::simplify_around_hashes(ir::within(place, buffer->shape), known), body, span);
  };
  return loop_over(update.destination.squeezed_extents(), source && source->buffer->scope == Scope::Local,
                   outside, span, update_one);
}

Block as_gather(const ir::Im2col& load, const Analyzer& outside, Span span) {
  const Region& tile = load.destination;
  const auto load_one = [&](const Exprs& position, const Analyzer& known) {
    const auto [exists, element] = load.element(position);
    const Expr value = ir::select(known.simplify(exists), element, ir::number(0, element->dtype));
    return Block{store(tile.buffer, tile.at_squeezed(position), value, span)};
  };
  return loop_over(tile.squeezed_extents(), tile.buffer->scope == Scope::Local, outside, span, load_one);
}

/// Puts the zeros back between the elements that A keeps, in a fragment.
Block as_dense_gemm(ir::Gemm gemm, Span span) {
  const ir::Buffer dense({.name = gemm.a.buffer->name + "_dense",
                          .dtype = gemm.a.buffer->dtype,
                          .scope = Scope::Fragment,
                          .shape = ir::indices({gemm.m(), gemm.k()}),
                          .span = span});
  const auto decompress_one = [&](const Exprs& at, const Analyzer&) {
    return Block{store(dense, at, element_of_a(gemm, at[0], at[1]), span)};
  };
  Block out{{ir::Alloc{dense}, span}};
  ir::append(out, loop_over(dense->shape, false, {}, span, decompress_one));
  gemm.a = Region::whole(dense);
  gemm.transpose_a = false;
  gemm.sparsity.reset();
  out.emplace_back(std::move(gemm), span);
  return out;
}

/// A 4-bit float times its scale is exact in bfloat16. Each step scales the columns that one word has scales
/// for.
Block as_bfloat16_gemm(const ir::Gemm& gemm, Span span) {
  const ir::Gemm::Scales& scales = *gemm.scales;
  ir::For steps{ir::var("i0"), ir::index(gemm.k() / kScaledDepth)};
  const Expr& step = steps.var;
  const auto scaled = [&](const Region& values, const Region& words, int64_t rows, bool k_first) {
    const ir::Buffer tile({.name = values.buffer->name + "_scaled",
                           .dtype = ir::kBFloat16,
                           .scope = Scope::Shared,
                           .shape = ir::indices({rows, kScaledDepth}),
                           .span = span});
    const auto scale_one = [&](const Exprs& at, const Analyzer&) {
      const Expr& row = at[0];
      const Expr word = scale_word(scales, words, rows, row, step);
      const Expr byte =
          ir::cast(ir::binary(ir::Op::Shr, word, ir::cast(at[1] / 16 * 8, word->dtype)), ir::kUInt8);
      const Expr scale = ir::reinterpret(byte % 128, {ir::DType::Kind::Float8E4M3FN, 8});
      const Expr value = values.matrix_element(row, step * kScaledDepth + at[1], k_first);
      return Block{store(tile, at, ir::cast(value, ir::kFloat32) * ir::cast(scale, ir::kFloat32), span)};
    };
    steps.body.emplace_back(ir::Alloc{tile}, span);
    ir::append(steps.body, loop_over(tile->shape, false, {}, span, scale_one));
    return Region::whole(tile);
  };
  const Region a = scaled(gemm.a, scales.a, gemm.m(), gemm.transpose_a);
  const Region b = scaled(gemm.b, scales.b, gemm.n(), !gemm.transpose_b);
  steps.body.emplace_back(
      ir::Gemm{a, b, gemm.c, false, true, gemm.policy, ir::both(gemm.clear, ir::eq(step, 0))}, span);
  return {{std::move(steps), span}};
}

Block as_gemm_of_bytes(ir::Gemm gemm, Span span) {
  Block out;
  for (Region* operand : {&gemm.a, &gemm.b}) {
    const Region wide = Region::whole(ir::Buffer({.name = operand->buffer->name + "_wide",
                                                  .dtype = {operand->buffer->dtype.kind, 8},
                                                  .scope = operand->buffer->scope,
                                                  .shape = operand->extents,
                                                  .span = span}));
    out.emplace_back(ir::Alloc{wide.buffer}, span);
    out.emplace_back(ir::Copy{std::exchange(*operand, wide), wide}, span);
  }
  out.emplace_back(std::move(gemm), span);
  return out;
}

Block as_shuffles(const ir::Let& let, Span span) {
  constexpr int kLanes = 32;
  const auto combiner = static_cast<ir::Combiner>(let.value->attribute(0));
  Block out;
  Expr value = let.value->args[0];
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    const Expr other = ir::var("other", value->dtype);
    const Expr both = distance > 1 ? ir::var("partial", value->dtype) : let.var;
    const Exprs operands{ir::int_const(-1, ir::kUInt32), value, ir::index(distance), ir::index(kLanes)};
    out.emplace_back(ir::Let{other, ir::warp(ir::WarpOp::ShuffleXor, operands)}, span);
    out.emplace_back(ir::Let{both, ir::combine(combiner, value, other)}, span);
    value = both;
  }
  return out;
}

bool is_hint(const Stmt& stmt) {
  return ir::issued(stmt, ir::kPrefetch) || ir::issued(stmt, ir::kPersistInL2) ||
         ir::issued(stmt, ir::kFreeTile) || ir::issued(stmt, ir::kReduceWarp);
}

}  // namespace

Expr scale_word(const ir::Gemm::Scales& scales, const Region& words, int64_t rows, const Expr& row,
                const Expr& step) {
  const Expr& per_row = words.extents.back();
  const Expr number = scales.format == ScaleFormat::Chunked
                          ? step * rows + row % 32 * (rows / 32) + row / 32
                          : row * per_row + (scales.k_start / kScaledDepth + step) % per_row;
  return ir::load(words.buffer, words.at(ir::unflatten(number, words.extents)));
}

std::string_view fallback_of(const Stmt& stmt) {
  if (const auto* copy = stmt.as<ir::Copy>(); copy && copy->transfer.async)
    return "a synchronous copy, expanded from an asynchronous one";
  if (stmt.as<ir::AtomicUpdate>()) return "element-wise atomics, expanded from an atomic update of a tile";
  if (stmt.as<ir::Im2col>()) return "a gather loop, expanded from im2col";
  const auto* gemm = stmt.as<ir::Gemm>();
  if (gemm && gemm->sparsity) return "a dense GEMM, expanded from a 2:4 sparse one";
  if (gemm && gemm->scales && gemm->scales->format != ScaleFormat::TensorMemory)
    return "a bfloat16 GEMM, expanded from a block-scaled one";
  if (gemm && gemm->a.buffer->dtype.is_sub_byte() && gemm->c.buffer->scope != Scope::TensorMemory)
    return "a GEMM of bytes, expanded from one of 4-bit integers";
  return {};
}

Block expand_operation(const Stmt& stmt, const ir::Kernel& kernel, const Analyzer& known) {
  const Span span = stmt->span;
  if (ir::issued(stmt, ir::kReduceWarp)) return as_shuffles(*stmt.as<ir::Let>(), span);
  if (is_hint(stmt) || ir::is_of_warp_schedule(stmt)) return {};
  if (const auto* update = stmt.as<ir::AtomicUpdate>())
    return as_scalar_atomics(*update, kernel, known, span);
  if (const auto* load = stmt.as<ir::Im2col>()) return as_gather(*load, known, span);
  if (const auto* gemm = stmt.as<ir::Gemm>()) {
    if (gemm->sparsity) return as_dense_gemm(*gemm, span);
    return gemm->scales ? as_bfloat16_gemm(*gemm, span) : as_gemm_of_bytes(*gemm, span);
  }
  ir::Copy copy = *stmt.as<ir::Copy>();
  copy.transfer.async = false;
  return {{std::move(copy), span}};
}

ir::Function expand_missing_operations(ir::Function function, const NativeOperations& native,
                                       std::vector<Fallback>* used) {
  const auto note = [&](Span span, std::string_view text) {
    const auto is_same = [&](const Fallback& other) { return other.span == span && other.text == text; };
    if (used && !text.empty() && std::ranges::none_of(*used, is_same)) used->push_back({span, text});
  };
  const auto unpack = [&](const Expr& root, Span span) {
    return ir::rewrite(root, [&](const Expr& e) {
      if (!ir::is_packed(e) || (native.has_packed_arithmetic && native.has_packed_arithmetic(e))) return e;
      note(span, "scalar arithmetic, expanded from packed arithmetic on pairs");
      return ir::lane_by_lane(e);
    });
  };
  const auto has_pairs = [](const Stmt& stmt) { return ir::evaluates(stmt, ir::is_packed); };
  for (ir::Kernel& kernel : function.kernels) {
    const auto is_missing = [&](const Stmt& stmt) {
      if (ir::is_of_warp_schedule(stmt)) return true;
      return (is_hint(stmt) || !fallback_of(stmt).empty()) &&
             !(native.has_statement && native.has_statement(stmt, kernel));
    };
    for (auto& [buffer, value] : kernel.safe_values) value = unpack(value, kernel.span);
    if (ir::contains(kernel.body, has_pairs)) {
      kernel.body = ir::rewrite(kernel.body, [&](const Stmt& stmt) -> Block {
        return {ir::map_exprs(stmt, [&](const Expr& e) { return unpack(e, stmt->span); })};
      });
    }
    if (!ir::contains(kernel.body, is_missing)) continue;
    kernel.body =
        analysis::rewrite_knowing(kernel.body, analysis::known_at_entry(function, kernel),
                                  [&](const Stmt& stmt, const Analyzer& known) -> std::optional<Block> {
                                    if (!is_missing(stmt)) return std::nullopt;
                                    note(stmt->span, fallback_of(stmt));
                                    return expand_operation(stmt, kernel, known);
                                  });
  }
  return function;
}

}  // namespace tl::passes
