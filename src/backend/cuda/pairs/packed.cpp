#include "backend/cuda/pairs/packed.h"

#include "ir/build.h"
#include "ir/instructions/calls.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tl::backend::cuda {
namespace {

using ir::DType;
using ir::Expr;
using ir::Op;

struct Format {
  DType dtype;
  std::string_view name;
  int first_sm;  ///< That converts it.
};

constexpr Format kFormats[] = {
    {ir::kFloat16, "f16", 80},
    {ir::kBFloat16, "bf16", 80},
    {{DType::Kind::Float8E4M3, 8}, "e4m3", 89},
    {{DType::Kind::Float8E4M3FN, 8}, "e4m3", 89},
    {{DType::Kind::Float8E5M2, 8}, "e5m2", 89},
    {{DType::Kind::Float4E2M1Unpacked, 8}, "e2m1", 100},
};

const Format* format_of(DType dtype) {
  for (const Format& format : kFormats) {
    if (format.dtype == dtype) return &format;
  }
  return nullptr;
}

std::string_view ptx_name(DType lane) { return lane == ir::kFloat32 ? "f32" : format_of(lane)->name; }

DType word_type(DType lane) { return {DType::Kind::UInt, static_cast<uint8_t>(2 * lane.bits)}; }

/// A function of `device/tl_pairs.cuh` that does the work of two operations, named as a helper's call is.
constexpr ir::Instruction kPackedCall{"", {ir::Operand::Values}};

Expr call_packed(std::string name, ir::Exprs args, DType lane) {
  return ir::call_foreign(std::move(name), std::move(args), word_type(lane), kPackedCall);
}

Expr lower(const Expr& e) {
  if (e->op != Op::Lane && e->dtype.lanes != 2) return ir::map_args(e, lower);
  ir::Exprs args = ir::map_all(e->args, lower);
  if (e->op == Op::Lane) return lane_in(args[0], e->dtype, e->code);
  return e->op == Op::Pack ? word_of(args[0], args[1]) : compute_words(e, std::move(args));
}

Expr without_pairs(const Expr& root) {
  return ir::rewrite(root, [](const Expr& e) { return ir::is_packed(e) ? ir::lane_by_lane(e) : e; });
}

}  // namespace

std::string_view converted_as(DType dtype, const target::Target& target) {
  const Format* format = format_of(dtype);
  return format && target.sm >= format->first_sm ? format->name : "";
}

bool computes_in_pairs(DType lane, const target::Target& target) {
  // Later chips accept f32x2, but run it as two instructions.
  if (lane == ir::kFloat32) return target.sm >= 100 && target.sm < 110;
  return lane == ir::kFloat16 || lane == ir::kBFloat16;
}

std::string_view packed_operation(const Expr& e) {
  switch (e->op) {
    case Op::Add:
      return "add";
    case Op::Sub:
      return "sub";
    case Op::Mul:
      return "mul";
    case Op::Min:
      return "min";
    case Op::Max:
      return "max";
    case Op::Neg:
      return "neg";
    case Op::Math:
      return e->math() == ir::Math::Abs ? "abs" : ir::is_fma(e) ? "fma" : "";
    default:
      return "";
  }
}

Expr word_of(const Expr& low, const Expr& high) {
  const bool are_nibbles = low->dtype.kind == DType::Kind::Float4E2M1Unpacked;
  return ir::call_helper(are_nibbles ? "tl::pair_e2m1" : "tl::pair", {low, high}, word_type(low->dtype));
}

Expr lane_in(const Expr& word, DType lane, int number) {
  return ir::call_helper(concat("tl::lane_", ptx_name(lane)), {word, ir::index(number)}, lane);
}

Expr compute_words(const Expr& e, ir::Exprs words) {
  const DType lane = e->dtype.lane();
  return call_packed(concat("tl::", packed_operation(e), '_', ptx_name(lane), "x2"), std::move(words), lane);
}

Expr compute_fusible_words(const Expr& e, ir::Exprs words) {
  if (e->dtype != ir::kFloat32 || ir::is_fma(e)) return compute_words(e, std::move(words));
  return call_packed(concat("tl::fusible_", packed_operation(e)), std::move(words), ir::kFloat32);
}

Expr multiply_add_words(ir::Exprs words) {
  return call_packed("tl::fusible_mad", std::move(words), ir::kFloat32);
}

Expr narrow_to_word(ir::Exprs operands, DType lane) {
  return call_packed(concat("tl::to_", ptx_name(lane), "x2"), std::move(operands), lane);
}

Expr widen_word(const Expr& word, DType lane) {
  return call_packed(concat("tl::from_", ptx_name(lane), "x2"), {word}, ir::kFloat16);
}

bool is_packed_call(const Expr& e) { return ir::calls(e, kPackedCall); }

ir::Block lower_packed_arithmetic(const ir::Block& body) {
  const auto has_pairs = [](const ir::Stmt& stmt) { return ir::evaluates(stmt, ir::is_packed); };
  if (!ir::contains(body, has_pairs)) return body;
  return ir::rewrite(body, [](const ir::Stmt& stmt) -> ir::Block {
    // A loop's extent may hold no call.
    return {ir::map_exprs(stmt, stmt.as<ir::For>() ? without_pairs : lower)};
  });
}

}  // namespace tl::backend::cuda
