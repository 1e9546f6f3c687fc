// The operations of `T.simd` that compute: on lanes, across them, and on predicates.
#include "ir/build.h"
#include "lang/ops/ascend/simd_call.h"
#include "lang/values/scalar.h"

namespace tl::lang::ops::ascend {
namespace {

using ir::DType;
using ir::Expr;

// The types for which Huawei's interface has a function.
constexpr std::string_view kNumbers = "s8 u8 s16 u16 s32 u32 f16 b16 f32";
constexpr std::string_view kWideNumbers = "s16 u16 s32 u32 f16 b16 f32";
constexpr std::string_view kWideButBfloat = "s16 u16 s32 u32 f16 f32";
constexpr std::string_view kIntegers = "s8 u8 s16 u16 s32 u32";
constexpr std::string_view kSigned = "s8 s16 s32 f16 f32";
constexpr std::string_view kFloats = "f16 f32";
constexpr std::string_view kWords = "s32 u32";

constexpr std::string_view kLaneByLane =
    "Works lane by lane. Inactive lanes become zero, or with `MODE_MERGING` keep the variable's value.";

struct Spelling {
  std::string_view name;
  const Opcode& function;
  std::string_view types;
  std::string_view doc = kLaneByLane;
};

/// The instruction takes only the controls that its pair of types can need, and knows only some pairs.
Value convert_register(const Call& c) {
  struct Pair {
    std::string_view from;
    std::string_view to;
    std::string_view controls;  ///< Rounding, saturation and part, in their order.
  };
  constexpr Pair kPairs[] = {{"f32", "s32", "rs"},
                             {"f32", "s64", "rsp"},
                             {"s64", "f32", "rp"},
                             {"s64", "s32", "sp"},
                             {"s32", "s64", "p"},
                             {"b16", "f4", "rp"},
                             {"f4", "b16", "p"},
                             {"f32", "s16 f16 b16 f8", "rsp"},
                             {"f16", "s32", "rp"},
                             {"f16", "s16", "rs"},
                             {"f16", "s8 u8", "rsp"},
                             {"b16", "s32", "rsp"},
                             {"f16", "b16", "r"},
                             {"b16", "f16", "sr"},
                             {"f16 b16 f8 s16", "f32", "p"},
                             {"s8 u8", "f16", "p"},
                             {"s16", "f16", "r"},
                             {"s32", "f32", "r"},
                             {"s32 u32", "s16 u16 u8", "sp"},
                             {"s16 u16", "u8", "sp"},
                             {"s16", "s32 u32", "p"},
                             {"u16", "u32", "p"},
                             {"s8", "s16 s32", "p"},
                             {"u8", "u16 u32", "p"}};
  const Expr value = c.data("src");
  const DType from = value->dtype.lane();
  const DType to = c.element_type("target_dtype");
  const Pair* pair = std::ranges::find_if(
      kPairs, [&](const Pair& each) { return is_among(from, each.from) && is_among(to, each.to); });
  if (pair == std::end(kPairs))
    mistake("ascend-simd", "`T.simd.vcvt` cannot convert ", from, " to ", to).raise();
  const int ratio = std::max(from.bits, to.bits) / std::min(from.bits, to.bits);
  const int part = static_cast<int>(c.args.integer("part", 0, ratio - 1));
  const int rounding =
      c.args.choice("round", {"ROUND_R", "ROUND_A", "ROUND_F", "ROUND_C", "ROUND_Z", "ROUND_O"});
  if (c.args.text("round") == "ROUND_O" && (from != ir::kFloat32 || to != ir::kFloat16))
    c.args.refuse("round", "another mode, since only float32 to float16 rounds to odd");
  if (c.merges() && ratio > 1) c.args.refuse("mode", "\"MODE_ZEROING\" where the width changes");
  const Expr mask = c.mask(std::min(from.bits, to.bits));
  ir::Exprs operands{value, mask};
  for (const char control : pair->controls) {
    const bool saturates = c.args.flag("sat");
    operands.push_back(control == 'r' ? word(c.args.text("round"), rounding, Meaning::Rounding)
                       : control == 's'
                           ? word(saturates ? "RS_ENABLE" : "RS_DISABLE", saturates, Meaning::Saturation)
                       : ratio == 2 ? word(part == 0 ? "PART_EVEN" : "PART_ODD", part, Meaning::Part)
                                    : word(concat("PART_P", part), part, Meaning::Part));
  }
  operands.push_back(word("MODE_ZEROING"));
  return c.merged(c.result(simd::kConvert, register_of(to), std::move(operands)), mask);
}

/// Only unsigned lanes have all the bitwise functions, so the others pass for those.
Expr on_bits(const Call& c, const Opcode& function, const ir::Exprs& registers, const Expr& mask) {
  const DType dtype = registers[0]->dtype;
  const DType bits = dtype.is_float() ? register_of(unsigned_of(std::max<int>(dtype.bits, 8))) : dtype;
  ir::Exprs operands;
  for (const Expr& each : registers) operands.push_back(ir::reinterpret(each, bits));
  operands.push_back(mask);
  return ir::reinterpret(c.result(function, bits, std::move(operands)), dtype);
}

/// The function that the argument `precision` chooses in place of the chip's own.
const Opcode& with_precision(const Call& c, const Spelling& spelling, DType dtype) {
  const Opcode& plain = spelling.function;
  const bool divides = &plain == &simd::kDiv;
  if (!c.args.has("precision")) return divides && dtype.lane() == ir::kFloat32 ? simd::kUsualDiv : plain;
  const auto [precise, name] = divides                 ? std::pair(&simd::kExactDiv, "vdiv_0ulp_ftz_true")
                               : &plain == &simd::kExp ? std::pair(&simd::kGradualExp, "vexp_1ulp_ftz_false")
                               : &plain == &simd::kLn
                                   ? std::pair(&simd::kGradualLn, "vln_1ulp_ftz_false")
                                   : std::pair(&simd::kGradualSqrt, "vsqrt_0ulp_ftz_false");
  if (c.args.choice("precision", {"ftz_true", divides ? "exact" : "ftz_false", name}) == 0) return plain;
  if (dtype.lane() != ir::kFloat32) c.args.refuse("precision", "\"ftz_true\" unless the lanes are float32");
  return *precise;
}

void add_lanewise(Table& table) {
  constexpr Spelling kBinary[] = {
      {"vadd", simd::kAdd, kNumbers},
      {"vsub", simd::kSub, kNumbers},
      {"vmul", simd::kMul, kWideNumbers},
      {"vdiv", simd::kDiv, kWideButBfloat,
       "Divides lane by lane. float32 is correctly rounded, unless fast math is on or `precision` is "
       "\"ftz_true\"."},
      {"vmax", simd::kMax, kNumbers},
      {"vmin", simd::kMin, kNumbers},
      {"vshl", simd::kShiftLanesLeft, kIntegers},
      {"vshr", simd::kShiftLanesRight, kIntegers},
      {"vprelu", simd::kParametricRelu, kFloats, "`src0`, times `src1` where it is negative."},
      {"vabsdif", simd::kAbsSub, kFloats, "`abs(src0 - src1)`, lane by lane."},
      {"vexpdif", simd::kExpSub, "f32", "`exp(src0 - src1)`, lane by lane."}};
  for (const Spelling& each : kBinary) {
    add(table, each.name,
        each.function.has(kDivides) ? "src0, src1, mask=None, mode='MODE_ZEROING', precision=None"
                                    : "src0, src1, mask=None, mode='MODE_ZEROING'",
        each.doc, [=](const Call& c) {
          const Expr x = c.data("src0", each.types);
          const Expr y =
              each.function.has(kShifts)
                  ? ir::reinterpret(
                        c.data("src1", intern(concat('s', int{x->dtype.bits}, " u", int{x->dtype.bits}))),
                        register_of({DType::Kind::Int, x->dtype.bits}))
                  : c.data_like("src1", x);
          const Expr mask = c.mask(x->dtype.bits);
          return c.merged(c.result(with_precision(c, each, x->dtype), x->dtype, {x, y, mask}), mask);
        });
  }
  for (const Spelling& each : {Spelling{"vand", simd::kAnd}, {"vor", simd::kOr}, {"vxor", simd::kXor}}) {
    add(table, each.name, "src0, src1, mask=None, mode='MODE_ZEROING'", each.doc, [=](const Call& c) {
      const Expr x = c.data_or_predicate("src0");
      const Expr mask = c.mask(x->dtype.bits);
      return c.merged(on_bits(c, each.function, {x, c.data_like("src1", x)}, mask), mask);
    });
  }
  add(table, "vnot", "src, mask=None, mode='MODE_ZEROING'", kLaneByLane, [](const Call& c) {
    const Expr x = c.data_or_predicate("src");
    const Expr mask = c.mask(x->dtype.bits);
    return c.merged(on_bits(c, simd::kNot, {x}, mask), mask);
  });

  struct WithScalar : Spelling {
    const Opcode* for_bfloat = nullptr;  ///< Takes a register, where the function has no form for bfloat16.
  };
  constexpr WithScalar kWithScalar[] = {
      {{"vadds", simd::kAddScalar, kNumbers}},  {{"vmuls", simd::kMulScalar, kWideNumbers}, &simd::kMul},
      {{"vmaxs", simd::kMaxScalar, kNumbers}},  {{"vmins", simd::kMinScalar, kNumbers}, &simd::kMin},
      {{"vshls", simd::kShiftLeft, kIntegers}}, {{"vshrs", simd::kShiftRight, kIntegers}}};
  for (const WithScalar& each : kWithScalar) {
    add(table, each.name, "src, scalar, mask=None, mode='MODE_ZEROING'", each.doc, [=](const Call& c) {
      const Expr x = c.data("src", each.types);
      const Expr mask = c.mask(x->dtype.bits);
      Expr y = convert(c.args.scalar("scalar"), each.function.has(kShifts) ? ir::kInt16 : x->dtype.lane());
      const bool spreads = each.for_bfloat && y->dtype == ir::kBFloat16;
      if (spreads) y = c.result(simd::kDuplicateScalar, x->dtype, {y, mask});
      return c.merged(c.result(spreads ? *each.for_bfloat : each.function, x->dtype, {x, y, mask}), mask);
    });
  }
  add(table, "vlrelu", "src, alpha, mask=None", "`src`, times `alpha` where it is negative.",
      [](const Call& c) {
        const Expr x = c.data("src", kFloats);
        return c.result(simd::kLeakyRelu, x->dtype,
                        {x, convert(c.args.scalar("alpha"), x->dtype.lane()), c.mask(x->dtype.bits)});
      });

  constexpr Spelling kUnary[] = {{"vabs", simd::kAbs, kSigned},         {"vneg", simd::kNeg, kSigned},
                                 {"vrelu", simd::kRelu, "s32 f16 f32"}, {"vexp", simd::kExp, kFloats},
                                 {"vln", simd::kLn, kFloats},           {"vsqrt", simd::kSqrt, kFloats}};
  for (const Spelling& each : kUnary) {
    add(table, each.name,
        each.function.has(kSpecialFunction) ? "src, mask=None, mode='MODE_ZEROING', precision=None"
                                            : "src, mask=None, mode='MODE_ZEROING'",
        each.doc, [=](const Call& c) {
          const Expr x = c.data("src", each.types);
          const Expr mask = c.mask(x->dtype.bits);
          return c.merged(c.result(with_precision(c, each, x->dtype), x->dtype, {x, mask}), mask);
        });
  }
}

void add_reductions(Table& table) {
  constexpr Spelling kReductions[] = {
      {"vcadd", simd::kReduceSum, kWideButBfloat, "The sum of the active lanes, in lane 0."},
      {"vcmax", simd::kReduceMax, kWideButBfloat,
       "The largest active lane in lane 0, and the bits of its index in lane 1."},
      {"vcmin", simd::kReduceMin, kWideButBfloat,
       "The smallest active lane in lane 0, and the bits of its index in lane 1."},
      {"vcgadd", simd::kBlockSum, kWideButBfloat, "In lane `j`, the sum of the `j`th 32 bytes."},
      {"vcgmax", simd::kBlockMax, kWideButBfloat, "In lane `j`, the largest of the `j`th 32 bytes."},
      {"vcgmin", simd::kBlockMin, kWideButBfloat, "In lane `j`, the smallest of the `j`th 32 bytes."},
      {"vcpadd", simd::kPairSum, kFloats, "The sums of neighbouring lanes, in the low half."}};
  for (const Spelling& each : kReductions) {
    add(table, each.name, "src, mask=None, mode='MODE_ZEROING'", each.doc, [=](const Call& c) {
      const Expr x = c.data("src", each.types);
      const bool adds = static_cast<ir::Op>(each.function.variant) == ir::Op::Add;
      DType made = x->dtype.lane();
      if (adds && made.is_integer()) made.bits = 32;
      Expr reduced = c.result(each.function, register_of(made), {x, c.mask(x->dtype.bits)});
      if (!c.merges()) return reduced;
      const int results = each.function.family == Family::ReducePairs    ? x->dtype.lanes / 2
                          : each.function.family == Family::ReduceBlocks ? kRegisterBytes / kBlockBytes
                          : adds                                         ? 1
                                                                         : 2;
      return c.merged(reduced, c.pattern(made.bits, concat("PAT_VL", results), results));
    });
  }
  for (const int cumulative : {0, 1}) {
    add(table, cumulative ? "chistv2" : "dhistv2", "dst, src, mask=None, bin=0",
        cumulative ? "Adds to lane `i` of `dst` how many bytes are at most `128 * bin + i`."
                   : "Adds to lane `i` of `dst` how many bytes equal `128 * bin + i`.",
        [=](const Call& c) {
          c.emit(simd::kHistogram[cumulative][c.args.integer("bin", 0, 1)],
                 {c.variable("dst", "u16"), c.data("src", "u8"), c.mask(8)});
          return Value();
        });
  }
}

void add_multiply_adds(Table& table) {
  constexpr Spelling kUpdates[] = {
      {"vmula", simd::kMultiplyAdd, kWideNumbers, "Adds `src0 * src1` to the variable `dst`."},
      {"vmadd", simd::kMultiplyThenAdd, "f16 b16 f32", "Sets the variable `dst` to `dst * src0 + src1`."},
      {"vaxpy", simd::kAxpy, kFloats, "Adds `src * scalar` to the variable `dst`."}};
  for (const Spelling& each : kUpdates) {
    const bool has_scalar = &each.function == &simd::kAxpy;
    add(table, each.name,
        has_scalar ? "dst, src, scalar, mask=None, mode='MODE_ZEROING'"
                   : "dst, src0, src1, mask=None, mode='MODE_ZEROING'",
        each.doc, [=](const Call& c) {
          const Expr sum = c.variable("dst", each.types);
          const Expr mask = c.mask(sum->dtype.bits);
          const Expr before = c.merges() ? c.b.let(sum) : Expr();
          ir::Exprs operands{
              sum, c.data_like(has_scalar ? "src" : "src0", sum),
              has_scalar ? convert(c.args.scalar("scalar"), sum->dtype.lane()) : c.data_like("src1", sum),
              mask};
          if (&each.function == &simd::kMultiplyAdd) operands.push_back(word("MODE_ZEROING"));
          c.emit(each.function, std::move(operands));
          if (before) c.emit(simd::kSelect, {sum, sum, before, mask});
          return Value();
        });
  }
}

void add_wide_integers(Table& table) {
  constexpr Spelling kCarries[] = {
      {"vaddc", simd::kAddToCarry, kWords, "The carries, as a predicate, and the sums."},
      {"vsubc", simd::kSubToCarry, kWords,
       "The lanes that do not borrow, as a predicate, and the differences."},
      {"vaddcs", simd::kAddWithCarry, kWords, "`vaddc` with the carries from the words below."},
      {"vsubcs", simd::kSubWithCarry, kWords, "`vsubc` with the predicate from the words below."}};
  for (const Spelling& each : kCarries) {
    const bool continues = &each.function == &simd::kAddWithCarry || &each.function == &simd::kSubWithCarry;
    add(table, each.name, continues ? "src0, src1, carrysrcp, mask=None" : "src0, src1, mask=None", each.doc,
        [=](const Call& c) {
          constexpr DType kBits = register_of(ir::kUInt32);
          const Expr x = c.data("src0", each.types);
          ir::Exprs operands{ir::reinterpret(x, kBits), ir::reinterpret(c.data_like("src1", x), kBits)};
          if (continues) operands.push_back(c.predicate("carrysrcp"));
          operands.push_back(c.mask(32));
          const List made = c.two_results(each.function, kPredicate, kBits, std::move(operands));
          return List{made[0], ir::reinterpret(to_expr(made[1]), x->dtype)};
        });
  }
  add(table, "vmull", "src0, src1, mask=None", "The low and the high words of the 64-bit products.",
      [](const Call& c) {
        const Expr x = c.data("src0", kWords);
        return c.two_results(simd::kWideMultiply, x->dtype, x->dtype,
                             {x, c.data_like("src1", x), c.mask(32)});
      });
}

Value set_predicate(const Call& c) {
  const int bits = c.width("elem_width");
  const int all = kRegisterBytes * 8 / bits;
  const std::string& name = c.args.text("dist");
  for (const auto& [known, lanes] : {std::pair("PAT_ALL", all),
                                     {"PAT_ALLF", 0},
                                     {"PAT_H", all / 2},
                                     {"PAT_Q", all / 4},
                                     {"PAT_M3", -3},
                                     {"PAT_M4", -4}}) {
    if (name == known) return c.pattern(bits, name, lanes);
  }
  for (const int lanes : {1, 2, 3, 4, 8, 16, 32, 64, 128}) {
    if (name == concat("PAT_VL", lanes)) return c.pattern(bits, name, lanes);
  }
  c.args.refuse("dist",
                "\"PAT_\" and ALL, ALLF, H, Q, M3 or M4, or \"PAT_VL\" and 1, 2, 3, 4, 8, 16, 32, 64 or 128");
}

}  // namespace

void add_arithmetic(Table& table) {
  add_lanewise(table);
  add_reductions(table);
  add_multiply_adds(table);
  add_wide_integers(table);
  add(table, "vcvt", "src, target_dtype, mask=None, round='ROUND_R', sat=True, part=0, mode='MODE_ZEROING'",
      "Converts each lane. Of the narrow lanes in one wide lane, `part` is the one written or read.",
      convert_register);
}

void add_predicates(Table& table) {
  for (const auto* name : {"pset", "pge"})
    add(table, name, "elem_width, dist='PAT_ALL'",
        "A predicate for all lanes of that width, or for a pattern of them.", set_predicate);
  add(table, "update_mask", "value, width=32", "A predicate for the first `value` lanes of that width.",
      [](const Call& c) {
        return c.result(simd::kFirstLanes[c.width("width") / 16], kPredicate,
                        {convert(c.args.index("value"), ir::kUInt32)});
      });
  constexpr Spelling kLogic[] = {
      {"pand", simd::kAnd}, {"por", simd::kOr}, {"pxor", simd::kXor}, {"psel", simd::kSelect}};
  for (const Spelling& each : kLogic) {
    add(table, each.name, "src0, src1, mask", "Combines two predicates, under a third.", [=](const Call& c) {
      return c.result(each.function, kPredicate,
                      {c.predicate("src0"), c.predicate("src1"), c.predicate("mask")});
    });
  }
  add(table, "pnot", "src, mask", "Negates a predicate, under another.", [](const Call& c) {
    return c.result(simd::kNot, kPredicate, {c.predicate("src"), c.predicate("mask")});
  });
  const auto compare = [](const Call& c, const Expr& x, const Expr& y, bool with_scalar) {
    const int op = c.args.choice("op", {"eq", "ne", "lt", "le", "gt", "ge"});
    return c.result(simd::kCompare[op][with_scalar ? 1 : 0], kPredicate, {x, y, c.mask(x->dtype.bits)});
  };
  add(table, "vcmp", "src0, src1, mask=None, op='eq'", "Compares lane by lane, and gives a predicate.",
      [=](const Call& c) {
        return compare(c, c.data("src0", kNumbers), c.data_like("src1", c.data("src0")), false);
      });
  add(table, "vcmps", "src, scalar, mask=None, op='lt'", "Compares each lane with a scalar.",
      [=](const Call& c) {
        return compare(c, c.data("src", kNumbers),
                       convert(c.args.scalar("scalar"), c.data("src")->dtype.lane()), true);
      });
  add(table, "vsel", "src0, src1, mask", "`src0` in the active lanes and `src1` in the others.",
      [](const Call& c) {
        const Expr x = c.data_or_predicate("src0");
        return c.result(simd::kSelect, x->dtype, {x, c.data_like("src1", x), c.predicate("mask")});
      });
  add(table, "ppack", "src, part=0", "Every other bit of a predicate, in its low or high half.",
      [](const Call& c) {
        return c.result(c.means_high_half() ? simd::kPackHigh : simd::kPackLow, kPredicate,
                        {c.predicate("src")});
      });
  add(table, "punpack", "src, part=0", "The low or high half of a predicate, spread over every other bit.",
      [](const Call& c) {
        return c.result(c.means_high_half() ? simd::kUnpackHigh : simd::kUnpackLow, kPredicate,
                        {c.predicate("src")});
      });
  for (const int undoes : {0, 1}) {
    add(table, undoes ? "pdintlv" : "pintlv", "src0, src1, width=32",
        undoes ? "`vdintlv` for predicates." : "`vintlv` for predicates.", [=](const Call& c) {
          return c.two_results(simd::kShuffleMasks[undoes][c.width("width") / 16], kPredicate, kPredicate,
                               {c.predicate("src0"), c.predicate("src1")});
        });
  }
}

}  // namespace tl::lang::ops::ascend
