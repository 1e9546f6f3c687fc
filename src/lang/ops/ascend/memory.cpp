// The memories of the chip, and what a program can say about its buffers there.
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/ops/ascend/dialect.h"
#include "lang/tiles.h"
#include "layout/map.h"

namespace tl::lang::ops::ascend {
namespace {

using ir::Expr;
using ir::Intrinsic;
using ir::Memory;
using ir::Region;

constexpr int64_t kMostVersions = 64;

Value allocate(Builder& b, const Args& args, Memory memory, ir::Exprs shape, ir::DType dtype) {
  require_core_level(b, args.callee());
  if (std::ranges::any_of(shape, [](const Expr& e) { return ir::is_int(e, 0); }))
    mistake("empty-tile", "a tile of shape ", shape_text(shape), " has no elements").raise();
  if (memory >= Memory::Scalars && !ir::as_ints(shape))
    args.refuse(memory == Memory::Scalars ? "shape" : "sf_shape", "constant");
  return allocate_on_chip(
      b, {.dtype = dtype, .scope = ir::Scope::Shared, .shape = std::move(shape), .memory = memory});
}

void add_memory(Table& table, std::string_view name, std::string_view parameters, Memory memory,
                std::string_view scope, std::string_view doc) {
  table.push_back({name, parameters, Tile, doc, [memory, scope](Builder& b, const Args& args) {
                     const ir::DType dtype = args.dtype("dtype");
                     if (args.has("scope")) (void)args.choice("scope", {scope});
                     if (args.has("layout") && !args.flag("layout")) args.refuse("layout", "true");
                     if (memory == Memory::Scalars && dtype != ir::kUInt32 && dtype != ir::kUInt64)
                       args.refuse("dtype", "uint32 or uint64");
                     return allocate(b, args, memory, args.shape("shape"), dtype);
                   }});
}

Value allocate_scales(Builder& b, const Args& args, Memory data, Memory scales) {
  const ir::Buffer& tile = args.buffer("buf");
  if (tile->scope != ir::Scope::Shared || memory_of(tile) != data)
    args.refuse("buf", data == Memory::L0A ? "a tile in L0A" : "a tile in L0B");
  const ir::DType dtype = args.dtype("sf_dtype");
  if (!dtype.is_integer() || dtype.bits != 16)
    args.refuse("sf_dtype", "uint16 or int16, which holds two scales");
  ir::Exprs shape = tile->shape;
  shape.back() = (shape.back() + (kScaleDepth - 1)) / kScaleDepth;
  if (args.has("sf_shape")) shape = args.shape("sf_shape");
  if (shape.size() != tile->shape.size()) args.refuse("sf_shape", "of the tile's rank");
  const ir::Buffer handle = *allocate(b, args, scales, shape, dtype).as<ir::Buffer>();
  emit(b, kScalesOf, {}, {{Region::whole(handle)}, {Region::whole(tile)}});
  return handle;
}

void for_each_tile(const Args& args, std::string_view name,
                   const std::function<void(const Region&, const Args& with_value)>& visit) {
  const Dict entries = args.dict(name);
  for (size_t entry = 0; entry < entries.keys.size(); ++entry) {
    const auto* part = entries.keys[entry].as<Region>();
    const auto* buffer = part ? &part->buffer : entries.keys[entry].as<ir::Buffer>();
    if (!buffer || (*buffer)->scope != ir::Scope::Shared)
      args.with(name, entries.keys[entry]).refuse(name, "keyed by on-chip buffers");
    visit(Region::whole(*buffer), args.with(name, entries.values[entry]));
  }
}

Value annotate_versions(Builder& b, const Args& args) {
  constexpr std::string_view kName = "buffer_versions_map";
  for_each_tile(args, kName, [&](const Region& tile, const Args& entry) {
    int64_t count = 0;
    bool keeps_values = false;
    const List parts = items_of(entry[kName]);
    if (parts.empty() || parts.size() > 2) entry.refuse(kName, "a count, a mode, or both");
    for (const Value& part : parts) {
      const Args one = entry.with(kName, part);
      if (part.as<std::string>()) {
        keeps_values = one.choice(kName, {"write_counter", "auto", "iteration", "counter"}) == 0;
      } else {
        count = whole_number(one, kName, 1, kMostVersions);
      }
    }
    if (keeps_values && count == 0) entry.refuse(kName, "a count along with \"write_counter\"");
    emit(b, kVersions, ir::indices({count, keeps_values}), {{tile}});
  });
  return {};
}

/// The indices of such a ring are analysed as any others are, so it only must not be given versions too.
Value annotate_manual_rings(Builder& b, const Args& args) {
  for (const Value& item : *args["items"].as<List>()) {
    const Value ring = item.as<Dict>() ? item : Value(Dict{{item}, {1}});
    for_each_tile(args.with("items", ring), "items", [&](const Region& tile, const Args& entry) {
      (void)whole_number(entry, "items", 1, INT32_MAX);
      emit(b, kVersions, ir::indices({1, 0}), {{tile}});
    });
  }
  return {};
}

Value annotate_unlimited(Builder& b, const Args& args) {
  for (const Value& scope : *args["scopes"].as<List>()) {
    const int choice = args.with("scopes", scope)
                           .choice("scopes", {"shared", "shared.dyn", "shared.l1", "shared.l0a", "shared.l0b",
                                              "shared.l0c", "shared.ss"});
    emit(b, kUnlimited, {ir::index(std::max(choice - 1, 0))});
  }
  return {};
}

Value conflict_hint(Builder& b, const Args& args, bool forces) {
  require_core_level(b, args.callee());
  if (args.has("group") && args.has("b")) args.refuse("b", "left out when `group` pairs two declarations");
  std::vector<Intrinsic::Operand> regions{{to_operand(b, args, "a").region}};
  if (args.has("b")) regions.push_back({to_operand(b, args, "b").region});
  const auto applies = [&](bool across) {
    return ir::index(!args.has("cross") || args.flag("cross") == across);
  };
  return emit(
      b, kConflict,
      {ir::index(forces), ir::index(args.has("level") ? whole_number(args, "level", -1, INT32_MAX) : kAbsent),
       applies(false), applies(true), word(args.has("group") ? args.text("group") : "")},
      std::move(regions));
}

}  // namespace

void add_memories(Table& table) {
  add_memory(table, "ascend.alloc_l1", "shape, dtype, scope='shared.l1'", Memory::L1, "shared.l1",
             "A matrix in the cube core's L1.");
  add_memory(table, "ascend.alloc_l0a", "shape, dtype, scope='shared.l0a'", Memory::L0A, "shared.l0a",
             "A left operand of `T.gemm`.");
  add_memory(table, "ascend.alloc_l0b", "shape, dtype, scope='shared.l0b'", Memory::L0B, "shared.l0b",
             "A right operand of `T.gemm`.");
  add_memory(table, "ascend.alloc_l0c", "shape, dtype, scope='shared.l0c', layout=True", Memory::L0C,
             "shared.l0c", "An accumulator of `T.gemm`.");
  add_memory(table, "ascend.alloc_ss", "shape, dtype='uint32'", Memory::Scalars, "shared.ss",
             "Words that all the cores of a block can read and write.");
  constexpr std::string_view kScales = "buf, sf_dtype='uint16', sf_shape=None";
  table.push_back(
      {"ascend.alloc_l0a_sf", kScales, Tile, "The scales of a tile in L0A, for `T.gemm_blockscaled`.",
       [](Builder& b, const Args& args) { return allocate_scales(b, args, Memory::L0A, Memory::ScalesA); }});
  table.push_back(
      {"ascend.alloc_l0b_sf", kScales, Tile, "The scales of a tile in L0B, for `T.gemm_blockscaled`.",
       [](Builder& b, const Args& args) { return allocate_scales(b, args, Memory::L0B, Memory::ScalesB); }});
  table.push_back({"ascend.annotate_buffer_versions", "buffer_versions_map", Tile,
                   "Fixes how many versions of each buffer its loop rotates through.", annotate_versions});
  table.push_back({"ascend.annotate_manual_multi_buffer", "*items", Tile,
                   "Says that the program rotates through parts of these buffers itself.",
                   annotate_manual_rings});
  table.push_back({"ascend.annotate_buffer_addresses", "buffer_addresses", Tile,
                   "Puts buffers at given bytes of their memories.", [](Builder& b, const Args& args) {
                     for_each_tile(args, "buffer_addresses", [&](const Region& tile, const Args& entry) {
                       emit(b, kAddress, {ir::index(whole_number(entry, "buffer_addresses", 0, INT32_MAX))},
                            {{tile}});
                     });
                     return Value();
                   }});
  table.push_back({"ascend.annotate_unlimit_memory", "*scopes", Tile,
                   "Lifts the check that the buffers fit in these memories.", annotate_unlimited});
  constexpr std::string_view kHint = "a, b=None, *, level=None, cross=None, group=None";
  table.push_back({"ascend.assume_no_conflict", kHint, Tile,
                   "Promises that accesses to two regions never meet.",
                   [](Builder& b, const Args& args) { return conflict_hint(b, args, false); }});
  table.push_back({"ascend.assume_conflict", kHint, Tile, "Orders accesses to two regions as if they met.",
                   [](Builder& b, const Args& args) { return conflict_hint(b, args, true); }});
}

Region first_element(Builder& b, const Args& args, std::string_view name) {
  const auto* pointer = args[name].as<Expr>();
  if (!pointer || (*pointer)->op != ir::Op::Address) return to_operand(b, args, name).region;
  return {(*pointer)->buffer, b.pin((*pointer)->args), ir::Exprs((*pointer)->args.size(), ir::index(1))};
}

Expr byte_offset(Builder& b, const Region& first) {
  const ir::Buffer& tile = first.buffer;
  Expr elements = ir::index(0);
  if (const auto given = b.kernel().layouts.find(tile); given != b.kernel().layouts.end()) {
    const ir::LayoutMap& map = given->second.map;
    elements = ir::substitute(layout::linearized(map), ir::pair_up(map.vars, first.origin));
  } else {
    for (size_t axis = 0; const Expr& stride : ir::strides_of(tile))
      elements = elements + first.origin[axis++] * stride;
  }
  return tile->dtype.is_sub_byte() ? elements / 2 : elements * tile->dtype.bytes();
}

}  // namespace tl::lang::ops::ascend
