// Matrix products.
#include "ir/build.h"
#include "lang/indexing.h"
#include "lang/ops/families.h"
#include "lang/scalar.h"
#include "lang/tiles.h"

namespace tl::lang::ops {
namespace {

struct Matrix {
  ir::Region region;
  int64_t rows;
  int64_t columns;
};

Matrix matrix(Builder& b, const Args& args, std::string_view name, bool transposed) {
  const ir::Region region = to_computed_tile(b, args, name, name == "C");
  const std::vector<int64_t> extents = *ir::as_ints(region.extents);
  if (extents.size() < 2 ||
      std::any_of(extents.begin(), extents.end() - 2, [](int64_t e) { return e != 1; })) {
    mistake("gemm-rank", args.role(name), " must be a matrix, but ", quoted(region.buffer), " has extents ",
            shape_text(region.extents), " here")
        .help("every axis before the last two must have extent 1")
        .raise();
  }
  const int64_t stored_rows = extents[extents.size() - 2];
  return transposed ? Matrix{region, extents.back(), stored_rows}
                    : Matrix{region, stored_rows, extents.back()};
}

Value gemm(Builder& b, const Args& args) {
  if (args.has("mbar") || args.flag("use_2cta") || as_integer(args["wg_wait"]) != 0) {
    mistake("unsupported", "Tilewright does not support asynchronous matrix products yet").raise();
  }
  const bool transpose_a = args.flag("transpose_A");
  const bool transpose_b = args.flag("transpose_B");
  const Matrix left = matrix(b, args, "A", transpose_a);
  const Matrix right = matrix(b, args, "B", transpose_b);
  const Matrix result = matrix(b, args, "C", false);
  const ir::Buffer& a = left.region.buffer;
  const ir::Buffer& other = right.region.buffer;
  const ir::Buffer& c = result.region.buffer;
  if (left.columns != right.rows) {
    mistake("gemm-depth", quoted(a), " has ", left.columns, transpose_a ? " rows" : " columns", " but ",
            quoted(other), " has ", right.rows, transpose_b ? " columns" : " rows")
        .note(a->span, "left operand allocated here")
        .note(other->span, "right operand allocated here")
        .help(left.columns == right.columns && !transpose_b
                  ? "pass `transpose_B=True` if it is stored transposed"
                  : "")
        .raise();
  }
  if (result.rows != left.rows || result.columns != right.columns) {
    mistake("gemm-shape", "the product of ", quoted(a), " and ", quoted(other), " is ", left.rows, " by ",
            right.columns, ", but ", quoted(c), " is ", result.rows, " by ", result.columns)
        .note(c->span, "allocated here")
        .raise();
  }
  if (a->dtype != other->dtype) {
    mistake("gemm-dtype", quoted(a), " is ", a->dtype, " but ", quoted(other), " is ", other->dtype)
        .help("copy one of them to a tile of the other's type first")
        .raise();
  }
  if (a->dtype.is_bool() || c->dtype.is_bool() || (a->dtype.is_float() && !c->dtype.is_float())) {
    mistake("gemm-dtype", "products of ", a->dtype, " cannot be added up in ", quoted(c), ", which is ",
            c->dtype)
        .raise();
  }
  const auto overlaps_result = [&](const ir::Region& operand) {
    return operand.buffer.storage() == c.storage() &&
           (operand.is_whole() || result.region.is_whole() || operand.origin == result.region.origin);
  };
  if (overlaps_result(left.region) || overlaps_result(right.region)) {
    mistake("gemm-alias", quoted(c), " is both an operand and the result of `T.gemm`").raise();
  }
  b.emit(ir::Gemm{left.region, right.region, result.region, transpose_a, transpose_b,
                  static_cast<ir::Gemm::Policy>(args.integer("policy", 0, 2)),
                  b.pin(to_condition(args.scalar("clear_accum")))});
  return {};
}

/// Of every four columns, `A_sparse` keeps two, and four bits of `E` say which. In 32-bit types it keeps
/// one of two, and the bits number halves of an element.
Value sparse_gemm(Builder& b, const Args& args) {
  const bool transpose_a = args.flag("transpose_A"), transpose_e = args.flag("transpose_E");
  const Matrix kept = matrix(b, args, "A_sparse", transpose_a);
  const Matrix choices = matrix(b, args, "E", transpose_e);
  const ir::DType dtype = kept.region.buffer->dtype, code_type = choices.region.buffer->dtype;
  if (dtype.bits > 32) args.refuse("A_sparse", "of a type with at most 32 bits");
  if (!code_type.is_integer()) args.refuse("E", "a tile of integers");
  const int64_t group = dtype.bits == 32 ? 2 : 4, groups_per_code = code_type.bits / 4;
  if (choices.rows != kept.rows || choices.columns * groups_per_code * group != kept.columns * 2) {
    mistake("gemm-shape", quoted(choices.region.buffer), " describes ", choices.rows, " by ",
            choices.columns * groups_per_code * group, " elements, but ", quoted(kept.region.buffer),
            " stands for ", kept.rows, " by ", kept.columns * 2)
        .raise();
  }
  const auto element = [](const Matrix& of, const ir::Expr& row, const ir::Expr& column, bool transposed) {
    ir::Exprs position(of.region.origin.size() - 2, ir::index(0));
    position.insert(position.end(), {transposed ? column : row, transposed ? row : column});
    return ir::load(of.region.buffer, of.region.at(position));
  };
  const ir::Buffer dense = b.allocate({.name = kept.region.buffer->name + "_dense",
                                       .dtype = dtype,
                                       .scope = ir::Scope::Fragment,
                                       .shape = ir::indices({kept.rows, kept.columns * 2})});
  for_each_position(b, dense->shape, false, [&](const ir::Exprs& at) {
    const ir::Expr number = at[1] / group;
    const ir::Expr code =
        ir::cast(element(choices, at[0], number / groups_per_code, transpose_e), ir::kUInt64);
    const ir::Expr bits = b.let(ir::cast(
        ir::binary(ir::Op::Shr, code, ir::cast(number % groups_per_code * 4, ir::kUInt64)) % 16, ir::kInt32));
    ir::Expr value = ir::number(0, dtype);
    for (int64_t slot = 0; slot < group / 2; ++slot) {
      value = ir::select(ir::eq((slot == 0 ? bits % 4 : bits / 4) / (4 / group), at[1] % group),
                         element(kept, at[0], number * (group / 2) + slot, transpose_a), value);
    }
    store(b, ir::load(dense, at), value);
  });
  return call(b, *find_op("gemm"),
              {dense, args["B"], args["C"], false, args["transpose_B"], args["policy"], args["clear_accum"]});
}

Value dot_product_of_four(Builder& b, const Args& args) {
  const ir::Region left = to_operand(b, args, "A").region;
  const ir::Region right = to_operand(b, args, "B").region;
  const ir::Region sum = to_operand(b, args, "C").region;
  const auto lane = [&](const ir::Region& region, std::string_view name, int offset) {
    if (region.origin.empty() || region.buffer->dtype.bits != 8)
      args.refuse(name, "the first of four 8-bit elements");
    ir::Exprs indices = region.origin;
    indices.back() = indices.back() + offset;
    return convert(ir::load(region.buffer, indices), ir::kInt32);
  };
  const ir::Expr place = ir::load(sum.buffer, sum.origin);
  ir::Expr total = place;
  for (int offset = 0; offset < 4; ++offset)
    total = apply(Binary::Add, total, lane(left, "A", offset) * lane(right, "B", offset));
  store(b, place, total);
  return {};
}

}  // namespace

void add_gemm(Table& table) {
  table.push_back(
      {"gemm",
       "A, B, C, transpose_A=False, transpose_B=False, policy=0, clear_accum=False, mbar=None, "
       "annotations=None, *, k_pack=1, wg_wait=0, use_2cta=False",
       Tile, "Adds the matrix product of `A` and `B` to `C`, which is zeroed first if `clear_accum` holds.",
       gemm});
  table.push_back({"gemm_sp",
                   "A_sparse, E, B, C, transpose_A=False, transpose_E=False, transpose_B=False, policy=0, "
                   "clear_accum=False, annotations=None, *, k_pack=1, wg_wait=0",
                   Tile,
                   "`T.gemm` of a 2:4 sparse matrix, given as the values it keeps and their positions `E`.",
                   sparse_gemm});
  add_alias(table, "gemm_sp_v2", "gemm_sp");
  add_alias(table, "gemm_v1", "gemm");
  add_alias(table, "gemm_v2", "gemm");
  table.push_back({"dp4a", "A, B, C", Kernel,
                   "Adds the dot product of four 8-bit elements of `A` and `B` to `C`.",
                   dot_product_of_four});
}

}  // namespace tl::lang::ops
