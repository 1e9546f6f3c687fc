#include "backend/cpu/gemm.h"

#include "analysis/knowledge.h"
#include "arith/addressing.h"
#include "backend/common/printer.h"
#include "backend/cpu/buffers.h"
#include "backend/cpu/device/tl_abi.h"
#include "ir/traverse.h"
#include "support/integer.h"
#include "support/text.h"

namespace tl::backend::cpu {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Region;
using ir::Stmt;
using target::CpuLevel;

constexpr int64_t kCacheLine = 64;

struct Format {
  abi::Format id;
  ir::DType operands;
  ir::DType sums;
  std::string_view name;
  std::string_view description;
};

std::optional<Format> choose_format(const ir::Gemm& gemm, CpuLevel level) {
  const ir::DType a = gemm.a.buffer->dtype;
  const ir::DType b = gemm.b.buffer->dtype;
  const ir::DType c = gemm.c.buffer->dtype;
  const bool pairs = gemm.k() % 2 == 0;
  if (!c.is_float() && !a.is_float() && !b.is_float()) {
    const auto fits = [](ir::DType dtype) { return dtype.bits == 8 || dtype == ir::kInt16; };
    if (!pairs || !fits(a) || !fits(b) || c.bits > 32) return std::nullopt;
    return Format{abi::kInt16Pairs, ir::kInt16, ir::kInt32, "kInt16Pairs", "int16 dot products"};
  }
  if (a == ir::kFloat64 || b == ir::kFloat64 || c == ir::kFloat64) {
    return Format{abi::kFloat64, ir::kFloat64, ir::kFloat64, "kFloat64", "float64 multiply-adds"};
  }
  if (pairs && a == ir::kBFloat16 && b == ir::kBFloat16 && level >= CpuLevel::Avx512Bf16) {
    return Format{abi::kBFloat16Pairs, ir::kBFloat16, ir::kFloat32, "kBFloat16Pairs",
                  "bfloat16 dot products"};
  }
  return Format{abi::kFloat32, ir::kFloat32, ir::kFloat32, "kFloat32", "float32 multiply-adds"};
}

/// Whether the micro-kernel reads an operand of this type without a copy before it.
bool takes(const Format& format, ir::DType stored, bool is_transposed_a) {
  return stored == format.operands ||
         (format.id == abi::kFloat32 && is_narrow_float(stored) && !is_transposed_a);
}

/// Whether every value of `from` is one of `to`, so that storing it as `to` changes nothing.
bool holds_exactly(ir::DType to, ir::DType from) {
  return to == from || (to.bits > from.bits && to.is_float() == from.is_float() && !from.is_bool());
}

/// Rows start on cache lines, and a column of them spreads over the cache's sets.
int64_t padded_length(int64_t length, ir::DType dtype) {
  if (length * dtype.bytes() <= kCacheLine) return length;
  const int64_t lines = ceil_div(length * dtype.bytes(), kCacheLine);
  return (lines + (lines % 8 == 0)) * kCacheLine / dtype.bytes();
}

Expr pitch_of(const Region& region) {
  const ir::Exprs strides = ir::strides_of(region.buffer);
  return strides[strides.size() - 2];
}

Expr element(const Region& region, const Expr& row, const Expr& column, bool transposed) {
  ir::Exprs position(region.origin.size() - 2, ir::index(0));
  position.insert(position.end(), {transposed ? column : row, transposed ? row : column});
  return ir::load(region.buffer, region.at(position));
}

Block as_loops(const ir::Gemm& gemm, Span span) {
  const Expr i = ir::var("i");
  const Expr j = ir::var("j");
  const Expr k = ir::var("k");
  const Expr c = element(gemm.c, i, j, false);
  const Buffer sum = make_local("sum", c->dtype);
  const Expr term = ir::cast(element(gemm.a, i, k, gemm.transpose_a), c->dtype) *
                    ir::cast(element(gemm.b, k, j, gemm.transpose_b), c->dtype);
  const Block body{
      {ir::Alloc{sum}, span},
      {ir::Store{sum, {}, ir::select(gemm.clear, ir::number(0, c->dtype), c)}, span},
      {ir::For{k, ir::index(gemm.k()), {{ir::Store{sum, {}, ir::load(sum, {}) + term}, span}}}, span},
      {ir::Store{c->buffer, c->args, ir::load(sum, {})}, span}};
  return {{ir::Parallel{{i, j}, ir::indices({gemm.m(), gemm.n()}), body}, span}};
}

Block lower(ir::Gemm gemm, const std::optional<Format>& format, const Services& services, Span span) {
  Block result;
  const auto stage = [&](Region& region, ir::DType dtype, bool read) {
    const ir::Exprs shape(region.extents.end() - 2, region.extents.end());
    const Region staged = Region::whole(make_local(region.buffer->name + "_staged", dtype, shape));
    result.emplace_back(ir::Alloc{staged.buffer}, span);
    if (read) result.emplace_back(ir::Copy{region, staged}, span);
    region = staged;
  };
  for (Region* operand : {&gemm.a, &gemm.b}) {
    const ir::DType stored = operand->buffer->dtype;
    const bool as_it_is = !format || takes(*format, stored, operand == &gemm.a && gemm.transpose_a);
    if (!as_it_is || operand->buffer.storage() == gemm.c.buffer.storage())
      stage(*operand, as_it_is ? stored : format->operands, true);
  }
  if (!format) {
    ir::append(result, as_loops(gemm, span));
    return result;
  }

  const Region c = gemm.c;
  if (c.buffer->dtype != format->sums) stage(gemm.c, format->sums, !ir::is_int(gemm.clear, 1));
  const int64_t bytes = abi::spare_bytes(format->id, gemm.m(), gemm.n(), gemm.k(), gemm.transpose_a);
  const Buffer packed = make_local("packed", ir::kUInt8, {ir::index(bytes)});
  result.emplace_back(ir::Alloc{packed}, span);
  const Expr spare = ir::address(packed, {ir::index(0)}, ir::Access::ReadWrite);
  const auto first = [](const Region& region, ir::Access access) {
    return ir::address(region.buffer, region.origin, access);
  };
  result.push_back(
      services.run(concat("gemm<tl::abi::", format->name, ">"),
                   {ir::index(gemm.m()), ir::index(gemm.n()), ir::index(gemm.k()),
                    first(gemm.a, ir::Access::Read), pitch_of(gemm.a), ir::bool_const(gemm.transpose_a),
                    first(gemm.b, ir::Access::Read), pitch_of(gemm.b), ir::bool_const(gemm.transpose_b),
                    first(gemm.c, ir::Access::ReadWrite), pitch_of(gemm.c), gemm.clear, spare},
                   span));
  if (c.buffer != gemm.c.buffer) result.emplace_back(ir::Copy{gemm.c, c}, span);
  return result;
}

/// The stride between the rows of a region of global memory, if they could stand in for a tile's.
Expr row_pitch(const Region& source, const Buffer& tile) {
  const ir::Exprs strides = ir::strides_of(source.buffer);
  ir::Exprs kept;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (!ir::is_int(source.extents[axis], 1)) kept.push_back(strides[axis]);
  }
  const bool fits = source.buffer->scope == ir::Scope::Global && source.buffer->dtype == tile->dtype &&
                    tile->shape.size() == 2 && kept.size() == 2 && ir::is_int(kept[1], 1);
  return fits ? kept[0] : Expr();
}

/// Points `operand` at the copy's source, and appends what decides at run time whether it can be.
void read_in_place(const Stmt& stmt, Region& operand, const arith::Analyzer& known, Block& before) {
  const auto& [source, tile, width] = *stmt.as<ir::Copy>();
  const Expr inside = ir::both(
      arith::in_bounds(source.buffer, source.origin, known),
      arith::in_bounds(source.buffer,
                       source.at(ir::map_all(source.extents, [](const Expr& e) { return e - 1; })), known));
  const Expr first = ir::var(tile.buffer->name + "_at", ir::kPointer);
  if (!ir::is_int(inside, 1))
    before.emplace_back(ir::If{ir::negation(inside), {{ir::Lowered{{stmt}}, stmt->span}}}, stmt->span);
  before.emplace_back(
      ir::Let{first, ir::select(inside, ir::address(source.buffer, source.origin, ir::Access::Read),
                                ir::address(tile.buffer, tile.origin, ir::Access::Read))},
      stmt->span);
  const Expr pitch = ir::select(inside, row_pitch(source, tile.buffer), tile.buffer->shape[1]);
  operand.buffer = Buffer({.name = tile.buffer->name,
                           .dtype = tile.buffer->dtype,
                           .shape = tile.buffer->shape,
                           .strides = {pitch, ir::index(1)},
                           .address = first});
}

Block skip_copies(const Block& block, arith::Analyzer known, CpuLevel level,
                  const std::function<bool(const ir::Copy&)>& is_only_a_relay) {
  Block result;
  for (const Stmt& stmt : block) {
    const auto* original = stmt.as<ir::Gemm>();
    const auto format = original ? choose_format(*original, level) : std::nullopt;
    if (!format) {
      result.push_back(
          analysis::map_blocks_knowing(stmt, known, [&](const Block& inner, const arith::Analyzer& inside) {
            return skip_copies(inner, inside, level, is_only_a_relay);
          }));
      analysis::learn_from(stmt, known);
      continue;
    }
    ir::Gemm gemm = *original;
    for (Region* operand : {&gemm.a, &gemm.b}) {
      // Going down a column of A in global memory would thrash the cache.
      if ((operand == &gemm.a && gemm.transpose_a) || !takes(*format, operand->buffer->dtype, false))
        continue;
      const auto filling = std::ranges::find_if(result, [&](const Stmt& earlier) {
        const auto* copy = earlier.as<ir::Copy>();
        return copy && copy->destination.buffer == operand->buffer && is_only_a_relay(*copy);
      });
      if (filling == result.end()) continue;
      const Stmt copy = *filling;
      result.erase(filling);
      read_in_place(copy, *operand, known, result);
    }
    result.emplace_back(std::move(gemm), stmt->span);
  }
  return result;
}

}  // namespace

Block multiply_in_place(const Block& block, const arith::Analyzer& known, CpuLevel level) {
  std::map<Buffer, int> uses;
  bool writes_through_pointers = false;
  ir::walk(block, [&](const Stmt& stmt) {
    ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
      ++uses[buffer.storage()];
      writes_through_pointers |= writes(access) && buffer.storage()->address;
    });
  });
  const std::set<Buffer> written = ir::effects_of(block).written;
  return skip_copies(block, known, level, [&](const ir::Copy& copy) {
    const Buffer& source = copy.source.buffer.storage();
    return copy.destination.is_whole() && uses[copy.destination.buffer] == 2 && !written.contains(source) &&
           !(source->address && writes_through_pointers) && row_pitch(copy.source, copy.destination.buffer);
  });
}

Block store_tiles_for_gemm(const Block& block, CpuLevel level) {
  std::map<Buffer, ir::DType> types;
  const auto want = [&](const Buffer& buffer, ir::DType dtype) {
    if (!holds_exactly(dtype, buffer->dtype)) dtype = buffer->dtype;
    if (const auto [at, is_new] = types.emplace(buffer, dtype); at->second != dtype)
      at->second = buffer->dtype;
  };
  ir::walk(block, [&](const Stmt& stmt) {
    const auto* gemm = stmt.as<ir::Gemm>();
    const auto format = gemm ? choose_format(*gemm, level) : std::nullopt;
    if (!format) return;
    want(gemm->a.buffer, format->operands);
    want(gemm->b.buffer, format->operands);
    want(gemm->c.buffer, gemm->c.buffer->dtype);  // Each product must round its sums.
  });
  if (types.empty()) return block;

  std::set<Buffer> fixed = pinned_buffers(block);
  ir::walk(block, [&](const Stmt& stmt) {
    if (const auto* sum = stmt.as<ir::Accumulate>(); sum && types.contains(sum->reducer))
      want(sum->reducer, sum->reducer->dtype);
  });
  Relocations moves;
  for (const auto& [buffer, dtype] : types) {
    if (fixed.contains(buffer.storage()) || buffer->scope == ir::Scope::Global) continue;
    ir::BufferNode node = *buffer;
    node.dtype = dtype;
    node.shape.back() = ir::index(padded_length(node.shape.back()->integer, dtype));
    moves[buffer] = {Buffer(std::move(node))};
  }
  return relocate(block, std::move(moves));
}

std::set<Buffer> dot_product_operands(const Block& block, CpuLevel level) {
  std::set<Buffer> operands;
  std::set<Buffer> read_otherwise;
  ir::walk(block, [&](const Stmt& stmt) {
    const auto* gemm = stmt.as<ir::Gemm>();
    const auto format = gemm ? choose_format(*gemm, level) : std::nullopt;
    const bool is_dot = format && format->id == abi::kBFloat16Pairs;
    ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
      if (reads(access)) (is_dot && !writes(access) ? operands : read_otherwise).insert(buffer.storage());
    });
  });
  std::erase_if(operands, [&](const Buffer& buffer) { return read_otherwise.contains(buffer); });
  return operands;
}

Block lower_gemms(const Block& block, CpuLevel level, const Services& services, std::vector<Fact>& facts) {
  return ir::rewrite(block, [&](const Stmt& stmt) -> Block {
    const auto* gemm = stmt.as<ir::Gemm>();
    if (!gemm) return {stmt};
    if (gemm->m() == 0 || gemm->n() == 0) return {};
    const auto format = choose_format(*gemm, level);
    facts.push_back({backend::Fact::Kind::Instruction, stmt->span, gemm->c.buffer->name,
                     format ? concat("a micro-kernel of ", format->description) : "a plain vector loop"});
    return lower(*gemm, format, services, stmt->span);
  });
}

}  // namespace tl::backend::cpu
