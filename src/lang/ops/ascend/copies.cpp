// Copies between the memories, and GEMMs.
#include "ir/build.h"
#include "ir/places.h"
#include "lang/ops/ascend/dialect.h"
#include "lang/tiles.h"
#include "lang/values/scalar.h"
#include "support/integer.h"

namespace tl::lang::ops::ascend {
namespace {

using ir::Access;
using ir::Expr;
using ir::Intrinsic;
using ir::Memory;
using ir::Region;

Expr optional_index(Builder& b, const Args& args, std::string_view name) {
  return args.has(name) ? b.pin(ir::cast(args.index(name), ir::kInt32)) : ir::index(kAbsent);
}

Expr cache_mode(const Args& args) {
  constexpr std::string_view kName = "l2_cache_ctrl";
  // For each mode, its name for loads and its name for stores.
  constexpr std::string_view kModes[][2] = {{"NORMAL_FV"},
                                            {"NORMAL_LV"},
                                            {"NORMAL_PERS"},
                                            {"NORMAL_PREF", "NORMAL_RED"},
                                            {"NOTALLOC_KEEP", "NOTALLOC_CI"},
                                            {"NOTALLOC_CLEAN", "NOTALLOC_PW"},
                                            {"NOTALLOC_DROP", "NOTALLOC_PI"},
                                            {"NOTALLOC_RED"},
                                            {"IDS_FV", "WBH_FV"},
                                            {"IDS_LV", "WBH_LV"},
                                            {"IDS_PERS", "WBH_PERS"},
                                            {"IDS_PREF", "WBH_RED"},
                                            {"EXCLUSIV_FV", "WTS_FV"},
                                            {"EXCLUSIV_LV", "WTS_LV"},
                                            {"EXCLUSIV_PERS", "WTS_PERS"},
                                            {"EXCLUSIV_PREF", "WTS_RED"},
                                            {"INVALID"}};
  if (!args.has(kName)) return ir::index(kAbsent);
  if (!args[kName].as<std::string>()) return ir::index(args.integer(kName, 0, std::ssize(kModes) - 1));
  std::string given = args.text(kName);
  for (char& letter : given) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  for (int mode = 0; mode < std::ssize(kModes); ++mode) {
    for (const std::string_view name : kModes[mode]) {
      if (!name.empty() && given.ends_with(name)) return ir::index(mode);
    }
  }
  args.refuse(kName, "the name or number of a cache mode, such as \"NORMAL_FV\"");
}

Value emit_copy(Builder& b, const Args& args, const Region& source, const Region& destination, bool pads,
                int split_axis) {
  const bool transposes = args.has("transpose") && args.flag("transpose");
  return emit(b, kCopy,
              {ir::index(transposes), ir::index(pads), ir::index(split_axis),
               optional_index(b, args, "unit_flag_ctrl"), optional_index(b, args, "sub_blockid"),
               optional_index(b, args, "l0_pitch"), cache_mode(args)},
              {{source, Access::Read}, {destination, Access::Write}});
}

Value copy_tile(Builder& b, const Args& args) {
  Operand source = to_operand(b, args, "src");
  Operand destination = to_operand(b, args, "dst");
  // A matrix in L1 is always filled up with zeros, so asking for those changes nothing.
  const ir::Buffer& filled = destination.region.buffer;
  const bool has_pad_value =
      args.has("pad_value") &&
      !(filled->scope == ir::Scope::Shared && memory_of(filled) == Memory::L1 &&
        convert(args.scalar("pad_value"), filled->dtype) == ir::number(0, filled->dtype));
  const bool pads = has_pad_value || args.flag("data_select");
  const bool transposes = args.flag("transpose");
  const auto in_registers = [](const Operand& side) { return side.region.buffer->scope > ir::Scope::Shared; };
  if (in_vector_scope(b) || in_registers(source) || in_registers(destination) ||
      (source.is_point() && destination.is_point())) {
    if (pads || transposes || args.has("l0_pitch") || args.has("unit_flag_ctrl") || args.has("sub_blockid"))
      mistake("ascend-copy", "this copy moves single elements, so it takes none of the copy engines' options")
          .raise();
    copy(b, source, destination, loop_hints(args));
    return {};
  }
  const auto seen_from = [&](Region other) {
    if (transposes && other.extents.size() >= 2) std::swap(other.extents.back(), *(other.extents.end() - 2));
    return other;
  };
  if (source.is_point()) extend_point(source, seen_from(destination.region));
  if (destination.is_point()) extend_point(destination, seen_from(source.region));
  if (has_pad_value) {
    if (args.flag("data_select")) args.refuse("data_select", "false when `pad_value` is given");
    set_padding(b, args, convert(args.scalar("pad_value"), destination.region.buffer->dtype));
  }
  return emit_copy(b, args, source.region, destination.region, pads, kAbsent);
}

Value copy_halves(Builder& b, const Args& args) {
  require_core_level(b, args.callee());
  const Region source = to_operand(b, args, "src").region;
  const Region destination = to_operand(b, args, "dst").region;
  const bool gathers = source.buffer->scope == ir::Scope::Shared && memory_of(source.buffer) == Memory::Main;
  const ir::Exprs& half = (gathers ? source : destination).extents;
  const ir::Exprs& whole = (gathers ? destination : source).extents;
  std::vector<int> halved;
  bool others_agree = true;
  for (int back = 0; back < std::min({std::ssize(half), std::ssize(whole), std::ptrdiff_t{2}}); ++back) {
    const Expr& part = half.rbegin()[back];
    if (b.facts().proves_equal(part * 2, whole.rbegin()[back])) {
      halved.push_back(back);
    } else {
      others_agree &= b.facts().proves_equal(part, whole.rbegin()[back]);
    }
  }
  if (halved.size() != 1 || !others_agree) {
    mistake("copy-shape",
            "`T.dual_copy` needs exactly one of the last two extents in UB to be half the other side's, ",
            "but copies ", shape_text(source.extents), " to ", shape_text(destination.extents))
        .raise();
  }
  return emit_copy(b, args, source, destination, false, halved[0]);
}

/// The source is the run of UB from the first element to the last that is read.
Value copy_packed(Builder& b, const Args& args) {
  require_core_level(b, args.callee());
  Region source = first_element(b, args, "src");
  Region destination = first_element(b, args, "dst");
  const ir::Buffer& tile = destination.buffer;
  if (tile->scope != ir::Scope::Shared || memory_of(tile) != Memory::L1 || tile->shape.size() < 2)
    args.refuse("dst", "an element of a matrix in L1");
  if (source.buffer->scope != ir::Scope::Shared || memory_of(source.buffer) != Memory::Main)
    args.refuse("src", "an element in UB");
  if (args.dtype("dtype") != tile->dtype) args.refuse("dtype", concat(tile->dtype, ", as `dst` is"));
  const int64_t all_rows = round_up(tile->shape.rbegin()[1]->integer, kFractalRows);
  (void)args.integer("dst_pitch", all_rows, all_rows);
  const int64_t rows = args.integer("rows", 1, all_rows);
  const int64_t columns = args.integer("cols", 1, tile->shape.back()->integer);
  const int64_t pitch = args.integer("src_pitch", rows, UINT16_MAX);
  const int64_t group = kBlockBytes * 8 / tile->dtype.bits;
  destination.extents.rbegin()[1] = ir::index(rows);
  destination.extents.back() = ir::index(columns);
  const Expr first = byte_offset(b, source) / tile->dtype.bytes();
  source = {ir::flat_view(source.buffer.storage(), tile->dtype),
            {first},
            {ir::index(((ceil_div(columns, group) - 1) * pitch + rows) * group)}};
  return emit(b, kCopy, ir::indices({0, 0, kAbsent, kAbsent, kAbsent, pitch, kAbsent}),
              {{source, Access::Read}, {destination, Access::Write}});
}

Value multiply(Builder& b, const Args& args) {
  require_core_level(b, args.callee());
  std::vector<Intrinsic::Operand> operands;
  for (const std::string_view name : {"A", "B", "C", "SFA", "SFB"}) {
    if (name.starts_with("SF") && !args.has("SFA") && !args.has("SFB")) break;
    const Region region = to_operand(b, args, name).region;
    const auto is_one = [](const Expr& e) { return ir::is_int(e, 1); };
    if (region.extents.size() < 2 || !std::all_of(region.extents.begin(), region.extents.end() - 2, is_one))
      args.refuse(name, "a matrix");
    operands.push_back({region, name == "C" ? Access::ReadWrite : Access::Read});
  }
  const bool transposed[] = {args.flag("transpose_A"), args.flag("transpose_B"), false};
  const auto shape = [&](int which) {
    const ir::Exprs& extents = operands[which].region.extents;
    return ir::Exprs{extents.rbegin()[transposed[which] ? 0 : 1],
                     extents.rbegin()[transposed[which] ? 1 : 0]};
  };
  if (!same_extents(b, {shape(0)[1], shape(0)[0], shape(1)[1]}, {shape(1)[0], shape(2)[0], shape(2)[1]})) {
    mistake("gemm-shape", "cannot multiply ", quoted(operands[0].region.buffer), ", taken as ",
            shape_text(shape(0)), ", by ", quoted(operands[1].region.buffer), ", taken as ",
            shape_text(shape(1)), ", into ", quoted(operands[2].region.buffer), ", which is ",
            shape_text(shape(2)))
        .raise();
  }
  return emit(
      b, kGemm,
      {ir::index(transposed[0]), ir::index(transposed[1]), b.pin(to_condition(args.scalar("clear_accum"))),
       args.has("unit_flag_ctrl") ? optional_index(b, args, "unit_flag_ctrl") : ir::index(0)},
      std::move(operands));
}

}  // namespace

void add_copies_and_gemms(Table& table) {
  table.push_back(
      {"ascend.copy",
       "src, dst, *, coalesced_width=None, transpose=False, l0_pitch=None, l2_cache_ctrl=None, "
       "unit_flag_ctrl=None, sub_blockid=None, pad_value=None, data_select=False, annotations=None, "
       "loop_layout=None",
       Kernel, "Copies a tile, on the pipe that joins the two memories.", copy_tile});
  table.push_back(
      {"ascend.ascend_nd2nz_post_copy", "dst, src, rows, cols, *, src_pitch, dst_pitch, dtype", Tile,
       "Copies to L1 a matrix that lies in UB as [column group][`src_pitch` rows][32 bytes].", copy_packed});
  table.push_back({"ascend.dual_copy", "src, dst, *, unit_flag_ctrl=None, l2_cache_ctrl=0", Tile,
                   "Copies a tile of which each vector core has one half.", copy_halves});
  table.push_back(
      {"ascend.gemm",
       "A, B, C, transpose_A=False, transpose_B=False, policy=0, clear_accum=False, unit_flag_ctrl=None, "
       "annotations=None",
       Tile, "Adds `A @ B` to `C` in L0C. The operands are in L0A and L0B, or both in L1.", multiply});
  table.push_back(
      {"ascend.gemm_blockscaled",
       "A, B, C, SFA, SFB, transpose_A=False, transpose_B=False, clear_accum=False, unit_flag_ctrl=None",
       Tile, "`T.gemm` with a power of two as the scale of each 32 elements along K.", multiply});
}

}  // namespace tl::lang::ops::ascend
