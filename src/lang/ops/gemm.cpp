// GEMMs: dense, sparse and block-scaled.
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "lang/ops/families.h"
#include "lang/tiles.h"
#include "lang/values/indexing.h"
#include "lang/values/scalar.h"

namespace tl::lang::ops {
namespace {

struct Matrix {
  ir::Region region;
  int64_t rows;
  int64_t columns;
};

Matrix matrix(Builder& b, const Args& args, std::string_view name, bool transposed) {
  // GEMMs with scales, into tensor memory, or of one integer type take operands of fewer than 8 bits as they
  // are.
  const auto buffer_of = [&](std::string_view operand) { return to_operand(b, args, operand).region.buffer; };
  const auto is_nibbles = [&](const ir::DType& a) {
    return a.is_sub_byte() && !a.is_float() && a == buffer_of("B")->dtype;
  };
  const bool as_stored = args.has("k_start") || buffer_of("C")->scope == ir::Scope::TensorMemory ||
                         (name != "C" && args.has("A") && is_nibbles(buffer_of("A")->dtype));
  const ir::Region region = as_stored ? to_tile(b, args, name) : to_computed_tile(b, args, name, name == "C");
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

void check_tensor_memory(Builder& b, const Args& args, const ir::Gemm& gemm) {
  const auto is_in = [](const ir::Region& region, ir::Scope scope) { return region.buffer->scope == scope; };
  if (is_in(gemm.c, ir::Scope::TensorMemory)) {
    if (!is_in(gemm.b, ir::Scope::Shared))
      args.refuse("B", "in shared memory, since `C` is in tensor memory");
    if (!is_in(gemm.a, ir::Scope::Shared) && !is_in(gemm.a, ir::Scope::TensorMemory))
      args.refuse("A", "in shared or tensor memory, since `C` is in tensor memory");
  } else if (gemm.paired || is_in(gemm.a, ir::Scope::TensorMemory) ||
             is_in(gemm.b, ir::Scope::TensorMemory)) {
    args.refuse("C", "a tile from `T.alloc_tmem`");
  }
  if (gemm.paired && b.kernel().cluster_size() != 2)
    mistake("cluster-shape", "`use_2cta` needs `T.ClusterKernel` with `cluster_dims` of two blocks").raise();
}

/// What all kinds of GEMM share. Those that only Blackwell has may multiply two narrow types.
/// `sparse_a` stands in for `A`, with the columns that it would have if it were dense.
ir::Gemm gemm_of(Builder& b, const Args& args, const std::optional<Matrix>& sparse_a = {}) {
  const bool paired = args.flag("use_2cta");
  const bool transpose_a = args.flag("transpose_A");
  const bool transpose_b = args.flag("transpose_B");
  const Matrix left = sparse_a ? *sparse_a : matrix(b, args, "A", transpose_a);
  const Matrix right = matrix(b, args, "B", transpose_b);
  const Matrix result = matrix(b, args, "C", false);
  const ir::Buffer& a = left.region.buffer;
  const ir::Buffer& other = right.region.buffer;
  const ir::Buffer& c = result.region.buffer;
  if (left.columns != right.rows) {
    mistake("gemm-depth", quoted(a), sparse_a ? " stands for " : " has ", left.columns,
            transpose_a ? " rows" : " columns", " but ", quoted(other), " has ", right.rows,
            transpose_b ? " columns" : " rows")
        .note(a->span, "left operand allocated here")
        .note(other->span, "right operand allocated here")
        .help(left.columns == right.columns && !transpose_b
                  ? "pass `transpose_B=True` if it is stored transposed"
                  : "")
        .raise();
  }
  if (result.rows != left.rows || result.columns != right.columns * (paired ? 2 : 1)) {
    mistake("gemm-shape", "the product of ", quoted(a), " and ", quoted(other), " is ", left.rows, " by ",
            right.columns * (paired ? 2 : 1), ", but ", quoted(c), " is ", result.rows, " by ",
            result.columns)
        .note(c->span, "allocated here")
        .raise();
  }
  if (a->dtype != other->dtype && !(a->dtype.is_tiny() && other->dtype.is_tiny() &&
                                    (args.has("k_start") || c->scope == ir::Scope::TensorMemory))) {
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
  ir::Gemm gemm{left.region, right.region, result.region, transpose_a, transpose_b};
  if (args.has("policy")) gemm.policy = static_cast<ir::Gemm::Policy>(args.integer("policy", 0, 2));
  gemm.clear = b.pin(to_condition(args.scalar("clear_accum")));
  gemm.paired = paired;
  if (args.has("mbar") && c->scope == ir::Scope::TensorMemory) gemm.barrier = to_barrier(b, args, "mbar");
  check_tensor_memory(b, args, gemm);
  return gemm;
}

Value dense_gemm(Builder& b, const Args& args) {
  ir::Gemm gemm = gemm_of(b, args);
  const Value annotated = args.hint("", "wg_wait");
  const int64_t pending =
      (annotated.is_none() ? args : args.with("wg_wait", annotated)).integer("wg_wait", -1, 7);
  gemm.async = pending != 0;
  b.emit(gemm);
  if (pending > 0) issue(b, ir::kMmaWait, {}, {static_cast<int>(pending)});
  return {};
}

Value wgmma_gemm(Builder& b, const Args& args) {
  ir::Gemm gemm = gemm_of(b, args);
  if (gemm.c.buffer->scope != ir::Scope::Fragment) args.refuse("C", "a fragment");
  gemm.by_warp_groups = gemm.async = true;
  b.emit(gemm);
  return {};
}

Value tcgen05_gemm(Builder& b, const Args& args, bool async) {
  ir::Gemm gemm = gemm_of(b, args);
  if (gemm.c.buffer->scope != ir::Scope::TensorMemory) args.refuse("C", "a tile from `T.alloc_tmem`");
  gemm.async = async;
  const auto scales = [&](std::string_view name, std::string_view other_name, int64_t rows) {
    const std::string_view given = args.has(name) ? name : other_name;
    const ir::Region words = to_tile(b, args, given);
    if (words.buffer->scope != ir::Scope::TensorMemory || words.buffer->dtype.bits != 32 ||
        words.extents.back()->integer * 32 < rows)
      args.refuse(given, concat("32-bit words in tensor memory, in a column for each 32 of ", rows, " rows"));
    return words;
  };
  const auto granularity = [&](std::string_view name) {
    if (args.integer(name, 1) % 32 != 0) args.refuse(name, "a multiple of 32");
    return static_cast<int>(args.integer(name));
  };
  if (args.has("k_start")) {
    gemm.scales = {scales("SFA", "SFA_tmem", gemm.m()), scales("SFB", "SFB_tmem", gemm.n()),
                   b.pin(args.index("k_start")), granularity("sf_a_granularity_k"),
                   granularity("sf_b_granularity_k")};
  }
  b.emit(gemm);
  return {};
}

/// With the accumulator in a fragment, each 16 elements along K have a float8_e4m3fn scale, four to a word.
Value scaled_gemm_in_registers(Builder& b, const Args& args) {
  using Format = ir::Gemm::Scales::Format;
  ir::Gemm gemm = gemm_of(b, args);
  if (gemm.c.buffer->scope != ir::Scope::Fragment) args.refuse("C", "a fragment or in tensor memory");
  if (gemm.k() % 64 != 0) args.refuse("A", "a multiple of 64 deep");
  const auto scales = [&](std::string_view name, const ir::Region& values) {
    if (values.buffer->dtype.kind != ir::DType::Kind::Float4E2M1FN) args.refuse(name, "float4_e2m1fn");
    const std::string scales_name = concat("SF", name);
    const ir::Region words = to_tile(b, args, scales_name);
    if (words.buffer->dtype.bits != 32 || words.squeezed_extents().empty())
      args.refuse(scales_name, "a tile of 32-bit words");
    return words;
  };
  const auto granularity = [&](std::string_view name) {
    return static_cast<int>(args.integer(name, 16, 16));
  };
  const bool in_chunks =
      args.has("sf_layout") && args.choice("sf_layout", {"rowmajor", "blockscaled_chunk_kmajor"}) == 1;
  gemm.scales = {scales("A", gemm.a),
                 scales("B", gemm.b),
                 b.pin(args.index("k_start")),
                 granularity("sf_a_granularity_k"),
                 granularity("sf_b_granularity_k"),
                 in_chunks ? Format::Chunked : Format::RowMajor};
  b.emit(gemm);
  return {};
}

Value sparse_gemm(Builder& b, const Args& args) {
  if (to_operand(b, args, "C").region.buffer->scope == ir::Scope::TensorMemory)
    args.refuse("C", "outside tensor memory");
  const bool transpose_e = args.flag("transpose_E");
  Matrix a = matrix(b, args, "A_sparse", args.flag("transpose_A"));
  const Matrix metadata = matrix(b, args, "E", transpose_e);
  const ir::DType dtype = a.region.buffer->dtype, word = metadata.region.buffer->dtype;
  if (dtype.bits > 32) args.refuse("A_sparse", "of a type with at most 32 bits");
  if (!word.is_integer()) args.refuse("E", "a tile of integers");
  a.columns *= 2;
  const int64_t described = metadata.columns * (word.bits / 4) * (dtype.bits == 32 ? 2 : 4);
  if (metadata.rows != a.rows || described != a.columns) {
    mistake("gemm-shape", quoted(metadata.region.buffer), " describes ", metadata.rows, " by ", described,
            " elements, but ", quoted(a.region.buffer), " stands for ", a.rows, " by ", a.columns)
        .raise();
  }
  ir::Gemm gemm = gemm_of(b, args, a);
  gemm.sparsity = {metadata.region, transpose_e};
  b.emit(gemm);
  return {};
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
       dense_gemm});
  table.push_back({"gemm_sp",
                   "A_sparse, E, B, C, transpose_A=False, transpose_E=False, transpose_B=False, policy=0, "
                   "clear_accum=False, annotations=None, *, k_pack=1, wg_wait=0",
                   Tile,
                   "`T.gemm` of a 2:4 sparse matrix, given as the values it keeps and their positions `E`.",
                   sparse_gemm});
  add_alias(table, "gemm_sp_v2", "gemm_sp");
  add_alias(table, "gemm_v1", "gemm");
  add_alias(table, "gemm_v2", "gemm");
#define TL_OPERANDS "transpose_A=False, transpose_B=False, policy=0, clear_accum=False, "
#define TL_SCALING "*, k_start, sf_a_granularity_k, sf_b_granularity_k, "
  const auto start = [](Builder& b, const Args& args) { return tcgen05_gemm(b, args, true); };
  table.push_back({"wgmma_gemm", "A, B, C, " TL_OPERANDS "annotations=None", Tile,
                   "Starts a GEMM with Hopper's `wgmma`; `T.wait_wgmma` awaits it.", wgmma_gemm});
  table.push_back({"tcgen05_gemm", "A, B, C, " TL_OPERANDS "*, mbar, use_2cta=False, annotations=None", Tile,
                   "Starts a GEMM into tensor memory, which arrives at `mbar` when it is complete.", start});
  table.push_back({"tcgen05_gemm_blockscaled",
                   "A, B, C, SFA_tmem, SFB_tmem, transpose_A=False, transpose_B=False, clear_accum=False, "
                   "wg_wait=0, mbar=None, " TL_SCALING "use_2cta=False",
                   Tile, "Like `T.tcgen05_gemm`, with a power of two for each run of elements along K.",
                   start});
  table.push_back({"mma_gemm_blockscaled", "A, B, C, SFA, SFB, " TL_OPERANDS TL_SCALING "sf_layout=None",
                   Tile, "Multiplies 4-bit floats into a fragment, with a float8 scale for each 16 along K.",
                   scaled_gemm_in_registers});
  table.push_back({"gemm_blockscaled",
                   "A, B, C, SFA, SFB, " TL_OPERANDS TL_SCALING
                   "mbar=None, use_2cta=False, sf_layout=None, annotations=None",
                   Tile, "Like `T.gemm`, with a scale for each run of elements along K.",
                   [](Builder& b, const Args& args) {
                     return to_operand(b, args, "C").region.buffer->scope == ir::Scope::TensorMemory
                                ? tcgen05_gemm(b, args, false)
                                : scaled_gemm_in_registers(b, args);
                   }});
#undef TL_OPERANDS
#undef TL_SCALING
  table.push_back({"dp4a", "A, B, C", Kernel,
                   "Adds the dot product of four 8-bit elements of `A` and `B` to `C`.",
                   dot_product_of_four});
}

}  // namespace tl::lang::ops
