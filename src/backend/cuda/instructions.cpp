// The PTX of the instructions that have too many forms to keep in a device header.
#include "backend/cuda/instructions.h"

#include "backend/cuda/print/inline_asm.h"
#include "layout/tensor_memory.h"
#include "support/text.h"

namespace tl::backend::cuda {
namespace {

using ir::MmaType;

struct PtxType {
  std::string_view name;
  int bits;
};
/// In the order of `MmaType`.
constexpr PtxType kMmaTypes[] = {{"f16", 16}, {"bf16", 16}, {"tf32", 32}, {"f32", 32},
                                 {"f64", 64}, {"e4m3", 8},  {"e5m2", 8},  {"s8", 8},
                                 {"u8", 8},   {"s4", 4},    {"u4", 4},    {"s32", 32}};

/// A thread's `elements` of a matrix, which `array` points to, as a vector of registers.
std::string registers(std::string_view array, int type, int elements, std::string_view access = "") {
  const bool is_double = MmaType(type) == MmaType::F64, is_single = MmaType(type) == MmaType::F32;
  return vector_operand(concat(access, is_double   ? 'd'
                                       : is_single ? 'f'
                                                   : 'r'),
                        concat("((",
                               is_double   ? "double"
                               : is_single ? "float"
                                           : "unsigned",
                               "*)", array, ')'),
                        elements * kMmaTypes[type].bits / (is_double ? 64 : 32));
}

/// Opens the scope of a `wgmma` or `tcgen05.mma`, with the predicate `p` and the descriptors `a` and `b`.
std::string with_descriptors(bool has_a, int a_high, int b_high) {
  return concat("{ .reg .pred p; .reg .b64 a, b; setp.ne.b32 p, $r(accumulate), 0; mov.b64 b, {$r(b), ",
                static_cast<uint32_t>(b_high), "}; ",
                has_a ? concat("mov.b64 a, {$r(a), ", static_cast<uint32_t>(a_high), "}; ") : "");
}

/// What a sparse instruction adds.
constexpr const char* kMetadataParameter = ", unsigned metadata";
std::string metadata_operands(int selector) { return concat(", $r(metadata), ", selector); }

/// Nothing says that a program's metadata names each pair in ascending order, as `.sp::ordered_metadata`
/// needs.
std::string mma_function(Form form, bool sparse) {
  const int m = form[0], k = form[1], a = form[2], b = form[3], c = form[4];
  const std::string shape = concat('m', m, "n8k", k), sums = registers("c", c, m / 4, "+");
  const auto name = [](int type) { return kMmaTypes[type].name; };
  return ptx_function(concat(shape, '_', name(a), '_', name(c)),
                      concat("void* c, void* a, void* b", sparse ? kMetadataParameter : ""),
                      concat("mma", sparse ? ".sp" : "", ".sync.aligned.", shape, ".row.col.",
                             form[5] ? "satfinite." : "", name(c), '.', name(a), '.', name(b), '.', name(c),
                             ' ', sums, ", ", registers("a", a, m * k / (sparse ? 64 : 32)), ", ",
                             registers("b", b, k / 4), ", ", sums, sparse ? metadata_operands(0) : "", ';'),
                      false);
}

std::string wgmma_function(Form form, bool sparse) {
  const int n = form[0], k = form[1];
  const PtxType &operand = kMmaTypes[form[2]], &sum = kMmaTypes[form[3]];
  const bool a_is_shared = !form[4];
  const std::string shape = concat("m64n", n, 'k', k);
  // Floats take a sign for each operand, and 16-bit ones may also be transposed in shared memory.
  std::string flags = MmaType(form[3]) == MmaType::S32 ? "" : ", 1, 1";
  if (operand.bits == 16) flags += concat(a_is_shared ? concat(", ", form[7]) : "", ", ", form[8]);
  return ptx_function(concat(shape, '_', sum.name, '_', operand.name),
                      concat("void* c, ", a_is_shared ? "unsigned" : "const void*",
                             " a, unsigned b, int accumulate", sparse ? kMetadataParameter : ""),
                      concat(with_descriptors(a_is_shared, form[5], form[6]), "wgmma.mma_async",
                             sparse ? ".sp" : "", ".sync.aligned.", shape, '.', sum.name, '.', operand.name,
                             '.', operand.name, ' ', registers("c", form[3], n / 2, "+"), ", ",
                             a_is_shared ? "a" : registers("a", form[2], k / (sparse ? 4 : 2)), ", b",
                             sparse ? metadata_operands(form[9]) : "", ", p", flags, "; }"),
                      false);
}

/// The encodings of `createpolicy` for a whole fraction, in the order of `Transfer::Eviction`.
constexpr std::string_view kPolicies[] = {"", "0x12f0000000000000ull", "0x14f0000000000000ull"};

std::string define_tma(Form form, bool loads) {
  const int axes = form[0], coordinates = form[1], eviction = form[2], multicast = loads ? form[3] : 0;
  const bool in_first_block = loads && form[4], adds = !loads && form[3];
  std::string parameters =
      concat("const tl::TensorMap* map, const void* tile, int bytes", loads ? ", void* mbarrier" : "");
  std::string box = "[$l(map), {";
  for (int axis = 0; axis < coordinates; ++axis) {
    parameters += concat(", int c", axis);
    box += concat(axis ? ", " : "", "$r(c", axis, ')');
  }
  box += "}]";
  const std::string_view tile = "[$r(shared(tile) + bytes)]";
  std::string opcode = concat(adds ? "cp.reduce" : "cp", ".async.bulk.tensor.", axes, 'd'), operands;
  if (loads) {
    // On sm_120, ptxas turns a load that may go to another block into a call, and spills around it.
    opcode += concat(multicast || in_first_block ? ".shared::cluster" : ".shared::cta", ".global",
                     coordinates > axes ? ".tile::gather4" : "", ".mbarrier::complete_tx::bytes");
    operands = concat(tile, ", ", box,
                      in_first_block ? ", [$r(shared_in_block(mbarrier, 0))]" : ", [$r(shared(mbarrier))]");
  } else {
    opcode += concat(".global.shared::cta", adds ? ".add" : "", coordinates > axes ? ".tile::scatter4" : "",
                     ".bulk_group");
    operands = concat(box, ", ", tile);
  }
  if (multicast) {
    opcode += ".multicast::cluster";
    operands += concat(", $h((unsigned short)", multicast, ')');
  }
  if (in_first_block) opcode += ".cta_group::2";
  if (eviction) {
    opcode += ".L2::cache_hint";
    operands += concat(", $l(", kPolicies[eviction], ')');
  }
  return ptx_function(concat(adds ? "add_" : "", axes, 'd'), parameters, concat(opcode, ' ', operands, ';'));
}

std::string define_tcgen05_copy(Form form, bool loads) {
  const std::string_view shape = layout::tcgen05_atoms()[form[0]].ptx_shape, address = "[$r(tile + offset)]";
  const std::string words = vector_operand(loads ? "=r" : "r", "((unsigned*)words)", form[2]);
  return ptx_function(concat(shape, "_x", form[1]), "unsigned tile, int offset, void* words",
                      concat("tcgen05.", loads ? "ld" : "st", ".sync.aligned.", shape, ".x", form[1], ".b32 ",
                             loads ? concat(words, ", ", address) : concat(address, ", ", words), ';'));
}

}  // namespace

std::string ptx_function(std::string_view suffix, std::string_view parameters, std::string_view ptx,
                         bool touches_memory) {
  return concat('_', suffix, '(', parameters, ") {\n", inline_asm(ptx, touches_memory), "}\n");
}

int mma_type(ir::DType dtype, bool is_operand) {
  using enum MmaType;
  MmaType type = dtype.bits == 32 ? S32 : dtype.is_signed() ? S8 : U8;
  if (dtype.bits == 4) type = dtype.is_signed() ? S4 : U4;
  if (dtype.is_float8()) type = dtype.kind == ir::DType::Kind::Float8E5M2 ? E5m2 : E4m3;
  if (dtype == ir::kFloat16) type = F16;
  if (dtype == ir::kBFloat16) type = Bf16;
  if (dtype == ir::kFloat32) type = is_operand ? Tf32 : F32;
  return static_cast<int>(type);
}

std::string define_ldmatrix(Form form) {
  return ptx_function(concat('x', form[0], form[1] ? "_trans" : ""), "void* to, unsigned row",
                      concat("ldmatrix.sync.aligned.m8n8.x", form[0], form[1] ? ".trans" : "", ".shared.b16 ",
                             vector_operand("=r", "((unsigned*)to)", form[0]), ", [$r(row)];"));
}

std::string define_mma(Form form) { return mma_function(form, false); }
std::string define_sparse_mma(Form form) { return mma_function(form, true); }
std::string define_wgmma(Form form) { return wgmma_function(form, false); }
std::string define_sparse_wgmma(Form form) { return wgmma_function(form, true); }
std::string define_tma_load(Form form) { return define_tma(form, true); }
std::string define_tma_store(Form form) { return define_tma(form, false); }
std::string define_tcgen05_load(Form form) { return define_tcgen05_copy(form, true); }
std::string define_tcgen05_store(Form form) { return define_tcgen05_copy(form, false); }

std::string define_tma_im2col(Form form) {
  return ptx_function(
      "4d",
      "const tl::TensorMap* map, const void* tile, int bytes, void* mbarrier, int c, int w, int h, int n, "
      "int s, int r",
      concat("cp.async.bulk.tensor.4d.shared::cta.global.im2col.mbarrier::complete_tx::bytes",
             form[0] ? ".L2::cache_hint" : "",
             " [$r(shared(tile) + bytes)], [$l(map), {$r(c), $r(w), $r(h), $r(n)}], [$r(shared(mbarrier))], "
             "{$h((unsigned short)s), $h((unsigned short)r)}",
             form[0] ? concat(", $l(", kPolicies[form[0]], ')') : "", ';'));
}

std::string define_scaled_mma(Form form) {
  constexpr int kSingle = static_cast<int>(MmaType::F32), kByte = static_cast<int>(MmaType::U8);
  const std::string sums = registers("c", kSingle, 4, "+");
  return ptx_function(concat("m16n8k64_e2m1_", form[0], '_', form[1]),
                      "void* c, void* a, void* b, unsigned a_scales, unsigned b_scales",
                      concat("mma.sync.aligned.m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32."
                             "e2m1.e2m1.f32.ue4m3 ",
                             sums, ", ", registers("a", kByte, 16), ", ", registers("b", kByte, 8), ", ",
                             sums, ", $r(a_scales), {0, ", form[0], "}, $r(b_scales), {0, ", form[1], "};"),
                      false);
}

std::string define_tcgen05_mma(Form form) {
  constexpr std::string_view kKinds[] = {"f16", "tf32", "f8f6f4", "i8", "mxf8f6f4"};
  const bool is_scaled = Tcgen05Kind(form[0]) == Tcgen05Kind::BlockScaled, a_is_shared = !form[2];
  return ptx_function(
      kKinds[form[0]],
      concat("unsigned c, unsigned a, unsigned b, unsigned shape, int accumulate",
             is_scaled ? ", unsigned a_scales, unsigned b_scales" : ""),
      concat(with_descriptors(a_is_shared, form[3], form[4]), "tcgen05.mma.cta_group::", form[1], ".kind::",
             kKinds[form[0]], is_scaled ? ".block_scale" : "", " [$r(c)], ", a_is_shared ? "a" : "[$r(a)]",
             ", b, $r(shape), ", is_scaled ? "[$r(a_scales)], [$r(b_scales)], " : "", "p; }"));
}

}  // namespace tl::backend::cuda
