// The operations of `T.simd` that move data: between UB and registers, and between lanes.
#include "ir/build.h"
#include "ir/places.h"
#include "lang/ops/ascend/simd_call.h"
#include "lang/tiles.h"
#include "lang/values/indexing.h"
#include "lang/values/scalar.h"
#include "support/integer.h"

namespace tl::lang::ops::ascend {
namespace {

using ir::Access;
using ir::DType;
using ir::Expr;

std::string pointer_key(const ir::Buffer& variable) { return concat("ascend.pointer.", variable->id); }

/// The tile that a variable from `make_ubuf_ptr` counts the elements of. Null for other values.
ir::Buffer pointee(const Call& c, std::string_view name) {
  const Expr variable = is_scalar(c.args[name]) ? to_expr(c.args[name]) : Expr();
  if (!variable || variable->op != ir::Op::Load) return {};
  const auto* tile = c.b.attributes()[pointer_key(variable->buffer)].as<ir::Buffer>();
  return tile ? *tile : ir::Buffer();
}

ir::Region place(const Call& c, std::string_view name) {
  if (const ir::Buffer tile = pointee(c, name)) return {tile, {to_expr(c.args[name])}};
  const ir::Region region = first_element(c.b, c.args, name);
  if (region.buffer->scope != ir::Scope::Shared || memory_of(region.buffer) != ir::Memory::Main)
    c.args.refuse(name, "an element of a buffer in UB");
  if (region.buffer->dtype.is_bool() || region.buffer->dtype == ir::kFloat64)
    c.args.refuse(name, "of a type that a vector register can hold");
  return region;
}

/// With 0 `bytes`, it may reach any part of the buffer.
Expr address(const Call& c, std::string_view name, Access access, int64_t bytes) {
  const ir::Region region = place(c, name);
  return ir::address(region.buffer, region.origin, access, ceil_div(bytes * 8, region.buffer->dtype.bits));
}

/// The width that a distribution such as `BRC_B32` ends with, or 0.
int width_in(std::string_view distribution) {
  return distribution.ends_with("_B8")    ? 8
         : distribution.ends_with("_B16") ? 16
         : distribution.ends_with("_B32") ? 32
                                          : 0;
}

Value load(const Call& c) {
  struct Distribution {
    std::string_view name;
    const Opcode& function;
    int bytes;  ///< That it reads, or if it is negative, elements.
  };
  constexpr Distribution kDistributions[] = {{"NORM", simd::kLoad, kRegisterBytes},
                                             {"BLK", simd::kLoadBlock, kBlockBytes},
                                             {"BRC", simd::kLoadElement, -1},
                                             {"E2B", simd::kLoadPerBlock, -8},
                                             {"UNPK", simd::kLoadUnpack, kRegisterBytes / 2},
                                             {"UNPK4", simd::kLoadUnpack4, kRegisterBytes / 4},
                                             {"US", simd::kLoadEachTwice, kRegisterBytes / 2},
                                             {"DS", simd::kLoadEveryOther, 2 * kRegisterBytes}};
  (void)c.args.choice("dist", {"NORM", "NORM_B8", "NORM_B16", "NORM_B32", "BLK", "BRC_B8", "BRC_B16",
                               "BRC_B32", "UNPK_B8", "UNPK_B16", "UNPK_B32", "UNPK4_B8", "E2B_B16", "E2B_B32",
                               "US_B8", "US_B16", "DS_B8", "DS_B16"});
  const std::string_view name = c.args.text("dist");
  const auto& [kind, function, size] =
      *std::ranges::find(kDistributions, name.substr(0, name.find('_')), &Distribution::name);
  DType dtype = place(c, "addr").buffer->dtype;
  const int width = width_in(name);
  if (&function == &simd::kLoadElement && width > std::max<int>(dtype.bits, 8)) dtype = unsigned_of(width);
  if (width != 0 && width != dtype.bytes() * 8)
    c.args.refuse("dist", concat("one for elements of ", dtype.bytes() * 8, " bits"));
  const Expr loaded =
      c.result(function, register_of(dtype),
               {address(c, "addr", Access::Read, size < 0 ? -size * dtype.bytes() : size), ir::index(0)});
  if (!c.args.has("post_inc")) return loaded;
  if (!pointee(c, "addr"))
    c.args.refuse("addr", "a pointer from `T.simd.make_ubuf_ptr` when `post_inc` is given");
  return List{loaded, c.b.let(to_expr(c.args["addr"]) + c.args.index("post_inc"))};
}

Value load_two(const Call& c) {
  ir::Region first = place(c, "addr");
  const DType dtype = first.buffer->dtype;
  (void)c.args.choice("dist", {intern(concat("DINTLV_B", dtype.bytes() * 8))});
  if (c.args.has("off")) first.origin.back() = first.origin.back() + c.args.index("off");
  return c.two_results(simd::kLoadTwo, register_of(dtype), register_of(dtype),
                       {ir::address(first.buffer, first.origin, Access::Read, 2 * register_of(dtype).lanes)});
}

Value store_register(const Call& c) {
  (void)c.args.choice("dist", {"NORM_B8", "NORM_B16", "NORM_B32", "ONEPT_B8", "ONEPT_B16", "ONEPT_B32",
                               "PK_B16", "PK_B32", "PK4_B32"});
  const std::string& name = c.args.text("dist");
  const Expr value = c.data("src");
  const Expr mask = c.mask(value->dtype.bits);
  const auto to = [&](int bytes) {
    const int64_t declared = c.args.has("extent") ? c.args.integer("extent", 1, kRegisterBytes) : 0;
    return address(c, "addr", Access::Write,
                   declared ? declared * place(c, "addr").buffer->dtype.bytes() : bytes);
  };
  if (name.starts_with("NORM")) {
    c.emit(simd::kStore, {to(kRegisterBytes), value, ir::index(0), mask});
  } else if (name.starts_with("ONEPT")) {
    c.emit(simd::kStoreFirst, {to(value->dtype.bytes()), value, ir::index(0)});
  } else {
    const bool quarters = name == "PK4_B32";
    c.emit(quarters ? simd::kStoreQuarters : simd::kStoreHalves,
           {to(kRegisterBytes / (quarters ? 4 : 2)),
            ir::reinterpret(value, register_of(unsigned_of(width_in(name)))), ir::index(0), mask});
  }
  return {};
}

Value store_blocks(const Call& c) {
  const Expr value = c.data("src");
  const Expr strides = c.b.pin(ir::cast(c.args.index("stride"), ir::kInt32));
  c.emit(simd::kStore, {address(c, "base", Access::Write, 0), value,
                        ir::cast(ir::binary(ir::Op::Shr, strides, 16), ir::kUInt16),
                        ir::number(0, ir::kUInt16), c.mask(value->dtype.bits)});
  if (!c.args.flag("update")) return {};
  const ir::Buffer tile = pointee(c, "base");
  if (!tile) c.args.refuse("base", "a pointer from `T.simd.make_ubuf_ptr` when `update` is true");
  return to_expr(c.args["base"]) +
         ir::binary(ir::Op::BitAnd, strides, 0xFFFF) * (kBlockBytes / tile->dtype.bytes());
}

/// A pointer is a variable that counts elements from the start of its tile's memory.
Value make_pointer(const Call& c) {
  const ir::Region start = place(c, "buf_access");
  const DType dtype = c.element_type("dtype", "s8 u8 s16 u16 s32 u32 f8 f16 b16 f32");
  const ir::Buffer variable = c.b.allocate({.dtype = ir::kInt32, .scope = ir::Scope::Local});
  store(c.b, ir::load(variable, {}), byte_offset(c.b, start) / dtype.bytes());
  c.b.attributes()[pointer_key(variable)] = ir::flat_view(start.buffer.storage(), dtype);
  return variable;
}

/// The argument `index`, as the unsigned lanes that the interface takes.
Expr indices(const Call& c, int bits) {
  return ir::reinterpret(c.data("index", intern(concat('s', bits, " u", bits))),
                         register_of(unsigned_of(bits)));
}

ir::Buffer allocate(const Call& c, ir::Exprs shape) {
  const DType dtype = c.args.dtype("dtype").is_bool() ? kPredicate : register_of(c.element_type("dtype"));
  return c.b.allocate({.dtype = dtype, .scope = ir::Scope::Local, .shape = std::move(shape)});
}

}  // namespace

void add_loads_and_stores(Table& table) {
  add(table, "alloc_var", "dtype", "A vector register that can be assigned again.",
      [](const Call& c) { return allocate(c, {}); });
  add(table, "alloc_local", "shape, dtype", "An array of vector registers.", [](const Call& c) {
    if (!ir::as_ints(c.args.shape("shape"))) c.args.refuse("shape", "constant");
    return allocate(c, c.args.shape("shape"));
  });
  add(table, "make_ubuf_ptr", "buf_access, dtype", "A pointer into UB that `vld` and `vsstb` can advance.",
      make_pointer);
  add(table, "vld", "addr, dist='NORM', *, post_inc=None", "Loads a register from UB, spread as `dist` says.",
      load);
  add(table, "vld2", "addr, dist='DINTLV_B16', off=None",
      "Loads 512 bytes as the even elements and the odd ones.", load_two);
  add(table, "vsts", "addr, src, mask=None, dist='NORM_B32', extent=None",
      "Stores a register's active lanes to UB.", store_register);
  add(table, "vst2", "addr, src0, src1", "Stores the lanes of two registers in turn.", [](const Call& c) {
    const Expr x = c.data("src0");
    const DType bits = register_of(unsigned_of(std::max<int>(x->dtype.bits, 8)));
    c.emit(simd::kStoreTwo, {address(c, "addr", Access::Write, 2 * kRegisterBytes), ir::reinterpret(x, bits),
                             ir::reinterpret(c.data_like("src1", x), bits)});
    return Value();
  });
  add(table, "vsstb", "src, base, stride, mask=None, update=False",
      "Stores each 32 bytes of a register `stride >> 16` blocks after the last.", store_blocks);
  add(table, "pld", "addr, dist='NORM'",
      "Loads a predicate's 256 bits, or each of 128 twice, or every other of 512.", [](const Call& c) {
        const auto [function, bytes] = std::array{
            std::pair(&simd::kLoadMask, kBlockBytes), std::pair(&simd::kLoadMaskEachTwice, kBlockBytes / 2),
            std::pair(&simd::kLoadMaskEveryOther,
                      kBlockBytes * 2)}[c.args.choice("dist", {"NORM", "US", "DS"})];
        return c.result(*function, kPredicate, {address(c, "addr", Access::Read, bytes), ir::index(0)});
      });
  add(table, "pst", "addr, src, dist='NORM'", "Stores a predicate's 256 bits, or every other one.",
      [](const Call& c) {
        const bool packs = c.args.choice("dist", {"NORM", "PK"}) == 1;
        c.emit(packs ? simd::kStoreMaskEveryOther : simd::kStoreMask,
               {address(c, "addr", Access::Write, kBlockBytes / (packs ? 2 : 1)), c.predicate("src"),
                ir::index(0)});
        return Value();
      });
  add(table, "vgather2", "base, index, mask=None", "Loads `base[index[i]]` into lane `i`.",
      [](const Call& c) {
        DType dtype = place(c, "base").buffer->dtype;
        if (dtype.bits == 8 && dtype.is_integer()) dtype.bits = 16;
        if (dtype.bits != 16 && dtype.bits != 32)
          c.args.refuse("base", "an integer of 8 to 32 bits, or a float of 16 or 32");
        return c.result(simd::kGather, register_of(dtype),
                        {address(c, "base", Access::Read, 0), indices(c, dtype.bits), c.mask(dtype.bits)});
      });
  add(table, "vgatherb", "base, index, mask=None",
      "Loads the 32 bytes from byte `index[j]` of `base` on into block `j`.", [](const Call& c) {
        const DType dtype = place(c, "base").buffer->dtype;
        return c.result(simd::kGatherBlocks, register_of(dtype),
                        {address(c, "base", Access::Read, 0), indices(c, 32), c.mask(dtype.bits)});
      });
  add(table, "vscatter", "src, base, index, mask=None",
      "Stores lane `i` to `base[index[i]]`. Of bytes, it stores every other lane.", [](const Call& c) {
        const Expr x = c.data("src", "s8 u8 s16 u16 s32 u32 f16 b16 f32");
        const int bits = std::max<int>(x->dtype.bits, 16);
        c.emit(simd::kScatter, {address(c, "base", Access::Write, 0), x, indices(c, bits), c.mask(bits)});
        return Value();
      });
  add(table, "mem_bar", "mem_type", "Orders the scope's earlier and later accesses to UB.",
      [](const Call& c) {
        (void)c.args.choice("mem_type", {"VST_VLD", "VLD_VST", "VST_VST", "VV_ALL"});
        c.emit(simd::kFence, {word(c.args.text("mem_type"))});
        return Value();
      });
}

void add_lane_moves(Table& table) {
  add(table, "vdup", "src, dtype_str, mask=None, mode='MODE_ZEROING'", "A scalar in every lane.",
      [](const Call& c) {
        const DType dtype = c.element_type("dtype_str", "s8 u8 s16 u16 s32 u32 f8 f16 b16 f32");
        // Scalar code has 8-bit floats as their bytes.
        const DType made = dtype.is_float8() ? ir::kUInt8 : dtype;
        const Expr mask = c.mask(dtype.bits);
        const Expr all = c.result(simd::kDuplicateScalar, register_of(made),
                                  {ir::reinterpret(convert(c.args.scalar("src"), dtype), made), mask});
        return c.merged(ir::reinterpret(all, register_of(dtype)), mask);
      });
  add(table, "vdupv", "src, mask=None, pos='POS_LOWEST', mode='MODE_ZEROING'",
      "The first or last lane in every lane.", [](const Call& c) {
        const Expr x = c.data("src");
        const Expr mask = c.mask(x->dtype.bits);
        const bool is_last = c.args.choice("pos", {"POS_LOWEST", "POS_HIGHEST"}) == 1;
        return c.merged(c.result(is_last ? simd::kDuplicateLast : simd::kDuplicateFirst, x->dtype, {x, mask}),
                        mask);
      });
  add(table, "vci", "index, dtype_str, order='INC_ORDER'",
      "`index + i` in lane `i`, or those in reverse order.", [](const Call& c) {
        const DType dtype = c.element_type("dtype_str", "s8 u8 s16 u16 s32 u32 f16 f32");
        const DType made = dtype.is_unsigned() ? DType{DType::Kind::Int, dtype.bits} : dtype;
        const Opcode& function =
            c.args.choice("order", {"INC_ORDER", "DEC_ORDER"}) ? simd::kArangeDown : simd::kArange;
        return ir::reinterpret(
            c.result(function, register_of(made), {ir::cast(convert(c.args.scalar("index"), dtype), made)}),
            register_of(dtype));
      });
  for (const bool undoes : {false, true}) {
    add(table, undoes ? "vdintlv" : "vintlv", "src0, src1",
        undoes ? "The even lanes of both, and the odd ones."
               : "The two halves of the lanes of both, taken in turn.",
        [=](const Call& c) {
          const Expr x = c.data("src0");
          return c.two_results(undoes ? simd::kDeinterleave : simd::kInterleave, x->dtype, x->dtype,
                               {x, c.data_like("src1", x)});
        });
  }
  add(table, "pair_get", "pair, index", "One of the two results of an operation.", [](const Call& c) {
    const auto* pair = c.args["pair"].as<List>();
    if (!pair || pair->size() != 2) c.args.refuse("pair", "the two results of an operation");
    return (*pair)[c.args.integer("index", 0, 1)];
  });
  add(table, "vpack", "src, part=0", "The low half of each lane, in the low or high half of a register.",
      [](const Call& c) {
        const Expr x = c.data("src", "s16 u16 s32 u32");
        return c.result(c.means_high_half() ? simd::kPackHigh : simd::kPackLow,
                        register_of(unsigned_of(x->dtype.bits / 2)), {x});
      });
  add(table, "vunpack", "src, part=0", "The lanes of the low or high half of a register, twice as wide.",
      [](const Call& c) {
        const Expr x = c.data("src", "s8 u8 s16 u16");
        return c.result(c.means_high_half() ? simd::kUnpackHigh : simd::kUnpackLow,
                        register_of({x->dtype.kind, static_cast<uint8_t>(x->dtype.bits * 2)}), {x});
      });
  add(table, "vselr", "src, index", "Lane `index[i]` of `src` in lane `i`.", [](const Call& c) {
    const Expr x = c.data("src", "s8 u8 s16 u16 s32 u32 f8 f16 b16 f32");
    const DType bits = register_of(unsigned_of(x->dtype.bits));
    return ir::reinterpret(
        c.result(simd::kGatherLanes, bits, {ir::reinterpret(x, bits), indices(c, bits.bits)}), x->dtype);
  });
  add(table, "vsqz", "src, mask=None, mode='MODE_STORED'",
      "The active lanes, moved to the start, and then zeros.", [](const Call& c) {
        (void)c.args.choice("mode", {"MODE_STORED", "MODE_NO_STORED"});
        const Expr x = c.data("src");
        return c.result(simd::kSqueeze, x->dtype, {x, c.mask(x->dtype.bits)});
      });
  add(table, "vusqz", "mask, dtype='int32'", "In each lane, how many of the lanes before it are active.",
      [](const Call& c) {
        return c.result(simd::kUnsqueeze, register_of(c.element_type("dtype", "s8 u8 s16 u16 s32 u32")),
                        {c.predicate("mask")});
      });
}

}  // namespace tl::lang::ops::ascend
