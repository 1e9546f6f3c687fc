#include "lang/values/vectors.h"

#include "ir/build.h"
#include "ir/instructions/ascend.h"
#include "ir/instructions/gpu.h"
#include "lang/values/scalar.h"

namespace tl::lang {
namespace {

using ir::Expr;

ir::DType unsigned_type(int bits) { return {ir::DType::Kind::UInt, static_cast<uint8_t>(bits)}; }

}  // namespace

bool is_vector(const Value& value) {
  const auto* buffer = value.as<ir::Buffer>();
  const auto* e = value.as<Expr>();
  const ir::Buffer held = buffer ? *buffer : e ? (*e)->buffer : ir::Buffer();
  // One of Ascend's vector registers is never taken apart.
  if (held && held->scope == ir::Scope::Local && held->dtype.bytes() == ir::ascend::kRegisterBytes)
    return false;
  if (buffer) return is_variable(*buffer) && (*buffer)->dtype.lanes > 1;
  return e && (*e)->dtype.lanes > 1 && ((*e)->op == ir::Op::Load || ir::calls(*e, ir::kVector));
}

Expr make_vector(ir::Exprs lanes) {
  if (lanes.empty() || std::ssize(lanes) > kMaxLanes)
    mistake("vector-lanes", "a vector has 1 to ", kMaxLanes, " lanes, not ", lanes.size()).raise();
  if (lanes.size() == 1) return lanes[0];
  ir::DType dtype = lanes[0]->dtype;
  require_computable(dtype);
  dtype.lanes = static_cast<uint16_t>(lanes.size());
  return within_limits(ir::call(ir::kVector, std::move(lanes), {}, dtype));
}

ir::Exprs lanes_of(const Value& value) {
  if (is_vector(value)) {
    const Expr vector = to_expr(value);
    if (vector->op != ir::Op::Load) return vector->args;
    ir::Exprs lanes;
    for (int lane = 0; lane < vector->dtype.lanes; ++lane) {
      ir::Exprs indices = vector->args;
      indices.push_back(ir::index(lane));
      lanes.push_back(ir::load(vector->buffer, std::move(indices)));
    }
    return lanes;
  }
  const auto* slice = value.as<ir::Region>();
  if (!slice) return {to_expr(value)};
  const ir::Exprs extents = slice->squeezed_extents();
  const int64_t count = extents.size() == 1 ? ir::as_int(extents[0]).value_or(0) : 0;
  if (count < 2 || count > kMaxLanes) {
    mistake("vector-lanes", describe(value), " is not a vector, which is one row of 2 to ", kMaxLanes,
            " elements")
        .raise();
  }
  ir::Exprs lanes;
  for (int lane = 0; lane < count; ++lane)
    lanes.push_back(ir::load(slice->buffer, slice->at_squeezed({ir::index(lane)})));
  return lanes;
}

Expr lanewise(const List& operands, const std::function<Expr(const List&)>& each) {
  std::vector<ir::Exprs> columns;
  size_t count = 1;
  for (const Value& operand : operands) {
    const size_t own = columns.emplace_back(lanes_of(operand)).size();
    if (own > 1 && count > 1 && own != count)
      mistake("vector-lanes", "a vector of ", count, " lanes meets one of ", own).raise();
    count = std::max(count, own);
  }
  ir::Exprs results;
  for (size_t lane = 0; lane < count; ++lane) {
    List scalars = operands;
    for (size_t n = 0; n < operands.size(); ++n) {
      if (columns[n].size() > 1) scalars[n] = columns[n][lane];
    }
    // An index for each of several vectors gives all their lanes.
    const Expr result = each(scalars);
    std::ranges::copy(is_vector(result) ? lanes_of(result) : ir::Exprs{result}, std::back_inserter(results));
  }
  return make_vector(std::move(results));
}

Expr reinterpret_lanes(const Expr& value, ir::DType dtype) {
  const ir::Exprs from = lanes_of(value);
  const ir::DType lane_type = dtype.lane();
  if (from[0]->dtype.bits == 6 || dtype.bits == 6)
    mistake("reinterpret-size", "vectors of 6-bit floats are not packed, so they have no bits to give")
        .raise();
  require_computable(from[0]->dtype);
  require_computable(lane_type);
  const int from_bits = from[0]->dtype.bits;
  const ir::DType word = unsigned_type(std::max<int>(from_bits, dtype.bits));
  ir::Exprs lanes;
  for (int start = 0; start < dtype.bits * dtype.lanes; start += dtype.bits) {
    Expr bits = ir::number(0, word);
    for (int at = start; at < start + dtype.bits; at += from_bits) {
      const Expr part = ir::cast(ir::reinterpret(from[at / from_bits], unsigned_type(from_bits)), word);
      const Expr placed = ir::binary(ir::Op::Shl, ir::binary(ir::Op::Shr, part, at % from_bits), at - start);
      bits = ir::binary(ir::Op::BitOr, bits, placed);
    }
    lanes.push_back(ir::reinterpret(ir::cast(bits, unsigned_type(dtype.bits)), lane_type));
  }
  return make_vector(std::move(lanes));
}

}  // namespace tl::lang
