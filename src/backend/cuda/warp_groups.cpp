#include "backend/cuda/warp_groups.h"

#include "backend/cuda/bulk.h"
#include "backend/cuda/panels.h"

namespace tl::backend::cuda {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;

std::string ptx_type(ir::DType dtype, bool is_operand) {
  if (dtype.is_float8()) return dtype.kind == ir::DType::Kind::Float8E5M2 ? "e5m2" : "e4m3";
  if (dtype == ir::kFloat32 && is_operand) return "tf32";
  return concat(dtype == ir::kBFloat16 ? "bf"
                : dtype.is_float()     ? "f"
                : dtype.is_signed()    ? "s"
                                       : "u",
                static_cast<int>(dtype.bits));
}

/// Defines `name(c, a, b, accumulate)`, where `a` and `b` are low words of descriptors, or `a` points to
/// registers.
std::string define_instruction(const ir::Gemm& gemm, const WarpTiling& tiling, std::optional<uint32_t> a_high,
                               uint32_t b_high, Lowering& lowering) {
  const Mma& mma = *tiling.mma;
  const std::string shape = concat("m64n", tiling.instruction_columns(), 'k', mma.depth());
  const std::string result = ptx_type(mma.accumulator, false), operand = ptx_type(mma.operand, true);
  const bool in_floats = mma.accumulator == ir::kFloat32;
  const int64_t words = tiling.instruction_columns() / 2 * mma.accumulator.bytes() / 4;
  std::string registers, outputs;
  for (int64_t word = 0; word < words; ++word) {
    const bool wraps = word % 16 == 0 && word > 0;
    registers += concat(word ? "," : "", wraps ? "\"\n      \"" : "", '%', word);
    outputs += concat(word ? "," : "", word % 8 == 0 ? "\n        " : " ",
                      in_floats ? "\"+f\"(c[" : "\"+r\"(c[", word, "])");
  }
  const auto input = [&](int number) { return concat('%', words + number); };
  std::string flags = mma.operand.is_float() ? ", 1, 1" : "";
  if (mma.operand.bits == 16)
    flags += concat(a_high ? concat(", ", gemm.transpose_a ? 1 : 0) : "", ", ", gemm.transpose_b ? 0 : 1);

  const std::string stem = concat("wgmma_", shape, '_', result, '_', operand);
  const std::string text = concat(
      "(void* results, ", a_high ? "unsigned a" : "const void* a_words",
      ", unsigned b, int accumulate) {\n  auto* c = (", in_floats ? "float" : "unsigned", "*)results;\n",
      a_high ? "" : "  auto* a = (const unsigned*)a_words;\n",
      "  asm volatile(\"{ .reg .pred p; .reg .b64 a, b; setp.ne.b32 p, ", input(0), ", 0; mov.b64 b, {",
      input(1), ", ", b_high, "};", a_high ? concat(" mov.b64 a, {", input(2), ", ", *a_high, "};") : "",
      "\\n\"\n      \"wgmma.mma_async.sync.aligned.", shape, '.', result, '.', operand, '.', operand,
      " {\"\n      \"", registers, "}, ",
      a_high ? "a" : concat('{', input(2), ", ", input(3), ", ", input(4), ", ", input(5), '}'), ", b, p",
      flags, "; }\"\n      :", outputs, "\n      : \"r\"(accumulate), \"r\"(b), ",
      a_high ? R"("r"(a))" : R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))", ");\n}\n");
  return lowering.define(stem, text);
}

}  // namespace

ir::Stmt pin(const Buffer& registers, Span span) {
  const int64_t count = registers->shape[0]->integer;
  return call(concat("tl::pin<", count * registers->dtype.bytes() / 4, '>'),
              {ir::address(registers, {ir::index(0)}, ir::Access::ReadWrite, count)}, span);
}

Block multiply_by_warp_groups(const ir::Gemm& gemm, const WarpTiling& tiling,
                              const std::vector<Buffer>& a_words, const Buffer& c, ThreadRange team,
                              Lowering& lowering, Span span) {
  Block out;
  const Expr warp = lowering.warp - team.first / 32;
  const auto origin = [&](Operand which) {
    return team.count == 128 ? ir::index(0) : tiling.group_origin(which, warp);
  };
  std::optional<MatrixDescriptor> a;
  if (a_words.empty()) a.emplace(gemm.a, !gemm.transpose_a, origin(Operand::A), lowering, span, out);
  const MatrixDescriptor b(gemm.b, gemm.transpose_b, origin(Operand::B), lowering, span, out);
  const std::string instruction = define_instruction(
      gemm, tiling, a ? std::optional(a->high_word()) : std::nullopt, b.high_word(), lowering);

  for (const Buffer& words : a_words) out.push_back(pin(words, span));
  out.push_back(pin(c, span));
  out.push_back(call("tl::begin_products", {}, span));
  const int64_t width = tiling.instruction_columns(), columns = 8 * tiling.tiles(Operand::B);
  const int64_t a_count = 4 * tiling.mma->per_word();
  for (int64_t step = 0; step < tiling.steps(); ++step) {
    const Expr depth = ir::index(step * tiling.mma->depth());
    const Expr accumulate = step == 0 ? ir::cast(ir::negation(gemm.clear), ir::kInt32) : ir::index(1);
    for (int64_t row = 0; row < tiling.tiles(Operand::A); ++row) {
      const Expr left = a ? a->at(ir::index(row * tiling.row_pitch()), depth)
                          : ir::address(a_words[step], {ir::index(row * a_count)}, ir::Access::Read, a_count);
      for (int64_t column = 0; column < columns; column += width) {
        const Expr sums =
            ir::address(c, {ir::index((row * columns + column) / 2)}, ir::Access::ReadWrite, width / 2);
        out.push_back(call(instruction, {sums, left, b.at(ir::index(column), depth), accumulate}, span));
      }
    }
  }
  out.push_back(call("tl::commit_products", {}, span));
  if (!gemm.background) {
    out.push_back(signal(ir::Signal::Kind::WaitForProducts, {ir::index(0)}, span));
    out.push_back(pin(c, span));
  }
  lowering.facts.push_back(
      {Fact::Kind::Instruction, span, gemm.c.buffer->name,
       concat("wgmma.m64n", width, 'k', tiling.mma->depth(), " on ", tiling.warps_m, " x ", tiling.warps_n,
              " warp groups, with A from ", a ? "shared memory" : "registers")});
  return out;
}

}  // namespace tl::backend::cuda
