#pragma once
#include "ir/instructions/ascend.h"

/// The calls of Huawei's C interface that work on vector registers, inside a `T.SimdVF`.
///
/// Each writes its first arguments, which `declare_register` has declared, and most end with a predicate that
/// says which lanes are active. The comment on a group says what the variant of its entries is.
namespace tl::ir::ascend::simd {

/// The variant is the `Op`. The second operand of the `_scalar` forms is the same in every lane.
inline constexpr Opcode kAdd{"asc_add", Family::Binary, Op::Add};
inline constexpr Opcode kSub{"asc_sub", Family::Binary, Op::Sub};
inline constexpr Opcode kMul{"asc_mul", Family::Binary, Op::Mul};
inline constexpr Opcode kDiv{"asc_div", Family::Binary, Op::Div, kDivides};
/// The chip's division may be one unit in the last place off. The second is correctly rounded, and the third
/// stands for one of the two until the back end knows whether fast math is on.
inline constexpr Opcode kExactDiv{"tl::exact_div", Family::Binary, Op::Div, kDivides};
inline constexpr Opcode kUsualDiv{"div", Family::Binary, Op::Div, kDivides};
inline constexpr Opcode kMax{"asc_max", Family::Binary, Op::Max};
inline constexpr Opcode kMin{"asc_min", Family::Binary, Op::Min};
inline constexpr Opcode kAnd{"asc_and", Family::Binary, Op::BitAnd, kBitwise};
inline constexpr Opcode kOr{"asc_or", Family::Binary, Op::BitOr, kBitwise};
inline constexpr Opcode kXor{"asc_xor", Family::Binary, Op::BitXor, kBitwise};
inline constexpr Opcode kAddScalar{"asc_add_scalar", Family::Binary, Op::Add};
inline constexpr Opcode kMulScalar{"asc_mul_scalar", Family::Binary, Op::Mul};
inline constexpr Opcode kMaxScalar{"asc_max_scalar", Family::Binary, Op::Max};
inline constexpr Opcode kMinScalar{"asc_min_scalar", Family::Binary, Op::Min};
inline constexpr Opcode kShiftLanesLeft{"asc_shiftleft", Family::Binary, Op::Shl, kShifts};
inline constexpr Opcode kShiftLanesRight{"asc_shiftright", Family::Binary, Op::Shr, kShifts};
inline constexpr Opcode kShiftLeft{"asc_shiftleft_scalar", Family::Binary, Op::Shl, kShifts};
inline constexpr Opcode kShiftRight{"asc_shiftright_scalar", Family::Binary, Op::Shr, kShifts};

/// The comparisons `==`, `!=`, `<`, `<=`, `>` and `>=`, each with a register and then with a scalar.
inline constexpr Opcode kCompare[][2] = {
    {{"asc_eq", Family::Compare, Op::Eq}, {"asc_eq_scalar", Family::Compare, Op::Eq}},
    {{"asc_ne", Family::Compare, Op::Ne}, {"asc_ne_scalar", Family::Compare, Op::Ne}},
    {{"asc_lt", Family::Compare, Op::Lt}, {"asc_lt_scalar", Family::Compare, Op::Lt}},
    {{"asc_le", Family::Compare, Op::Le}, {"asc_le_scalar", Family::Compare, Op::Le}},
    {{"asc_gt", Family::Compare, Op::Lt, kSwaps}, {"asc_gt_scalar", Family::Compare, Op::Lt, kSwaps}},
    {{"asc_ge", Family::Compare, Op::Le, kSwaps}, {"asc_ge_scalar", Family::Compare, Op::Le, kSwaps}}};

/// The chip's `exp`, `ln` and `sqrt` flush subnormal numbers to zero. The `tl::` forms do not.
enum Function : uint8_t { Abs, AbsSub, Neg, Relu, LeakyRelu, Not, Exp, ExpSub, Ln, Sqrt };
inline constexpr Opcode kAbs{"asc_abs", Family::Function, Abs};
inline constexpr Opcode kAbsSub{"asc_abs_sub", Family::Function, AbsSub};
inline constexpr Opcode kNeg{"asc_neg", Family::Function, Neg};
inline constexpr Opcode kRelu{"asc_relu", Family::Function, Relu};
inline constexpr Opcode kLeakyRelu{"asc_leakyrelu", Family::Function, LeakyRelu};
inline constexpr Opcode kParametricRelu{"asc_prelu", Family::Function, LeakyRelu};
inline constexpr Opcode kNot{"asc_not", Family::Function, Not, kBitwise};
inline constexpr Opcode kExp{"asc_exp", Family::Function, Exp, kSpecialFunction};
inline constexpr Opcode kExpSub{"asc_exp_sub", Family::Function, ExpSub, kSpecialFunction};
inline constexpr Opcode kLn{"asc_ln", Family::Function, Ln, kSpecialFunction};
inline constexpr Opcode kSqrt{"asc_sqrt", Family::Function, Sqrt, kSpecialFunction};
inline constexpr Opcode kGradualExp{"tl::gradual_exp", Family::Function, Exp, kSpecialFunction};
inline constexpr Opcode kGradualLn{"tl::gradual_ln", Family::Function, Ln, kSpecialFunction};
inline constexpr Opcode kGradualSqrt{"tl::gradual_sqrt", Family::Function, Sqrt, kSpecialFunction};

/// These update their first operand. The variant is which of the three operands is added to the others'
/// product. The first is the compiler's own intrinsic, which takes a mode after its predicate.
inline constexpr Opcode kMultiplyAdd{"vmula", Family::MultiplyAdd, 0};
inline constexpr Opcode kAxpy{"asc_axpy", Family::MultiplyAdd, 0};
inline constexpr Opcode kMultiplyThenAdd{"asc_madd", Family::MultiplyAdd, 2};
/// (carry, result, x, y, perhaps the carry from before, predicate). The variant is the `Op`.
inline constexpr Opcode kAddToCarry{"asc_add", Family::Carry, Op::Add};
inline constexpr Opcode kSubToCarry{"asc_sub", Family::Carry, Op::Sub};
inline constexpr Opcode kAddWithCarry{"asc_addc", Family::Carry, Op::Add};
inline constexpr Opcode kSubWithCarry{"asc_subc", Family::Carry, Op::Sub};
inline constexpr Opcode kWideMultiply{"asc_mull", Family::WideMultiply};
/// By whether it is cumulative, and by which half of the 256 values it counts. The variant has both.
inline constexpr Opcode kHistogram[2][2] = {{{"asc_frequency_histogram_bin0", Family::Histogram, 0},
                                             {"asc_frequency_histogram_bin1", Family::Histogram, 1}},
                                            {{"asc_cumulative_histogram_bin0", Family::Histogram, 2},
                                             {"asc_cumulative_histogram_bin1", Family::Histogram, 3}}};
/// After the predicate come those of the rounding, the saturation and the part that its two types need.
inline constexpr Opcode kConvert{"vcvt", Family::Convert};

/// The variant is the `Op` that combines two lanes.
inline constexpr Opcode kReduceSum{"asc_reduce_sum", Family::Reduce, Op::Add};
inline constexpr Opcode kReduceMax{"asc_reduce_max", Family::Reduce, Op::Max};
inline constexpr Opcode kReduceMin{"asc_reduce_min", Family::Reduce, Op::Min};
inline constexpr Opcode kBlockSum{"asc_reduce_sum_datablock", Family::ReduceBlocks, Op::Add};
inline constexpr Opcode kBlockMax{"asc_reduce_max_datablock", Family::ReduceBlocks, Op::Max};
inline constexpr Opcode kBlockMin{"asc_reduce_min_datablock", Family::ReduceBlocks, Op::Min};
inline constexpr Opcode kPairSum{"asc_pair_reduce_sum", Family::ReducePairs, Op::Add};

/// The variant is how a load spreads what it reads over the lanes.
enum Spread : uint8_t {
  kPlain,
  kElement,
  kBlock,
  kElementPerBlock,
  kEachTwice,
  kEveryOther,
  kUnpackTwice,
  kUnpackFourTimes
};
inline constexpr Opcode kLoad{"asc_loadalign", Family::Load, kPlain};
inline constexpr Opcode kLoadElement{"asc_loadalign_brc_elem", Family::Load, kElement};
inline constexpr Opcode kLoadBlock{"asc_loadalign_brc_datablock", Family::Load, kBlock};
inline constexpr Opcode kLoadPerBlock{"asc_loadalign_brc_elem2datablock", Family::Load, kElementPerBlock};
inline constexpr Opcode kLoadUnpack{"asc_loadalign_unpack", Family::Load, kUnpackTwice};
inline constexpr Opcode kLoadUnpack4{"asc_loadalign_unpack4", Family::Load, kUnpackFourTimes};
inline constexpr Opcode kLoadEachTwice{"asc_loadalign_upsample", Family::Load, kEachTwice};
inline constexpr Opcode kLoadEveryOther{"asc_loadalign_downsample", Family::Load, kEveryOther};
/// In memory a predicate is 256 bits.
inline constexpr Opcode kLoadMask{"asc_loadalign", Family::LoadMask, kPlain};
inline constexpr Opcode kLoadMaskEachTwice{"asc_loadalign_upsample", Family::LoadMask, kEachTwice};
inline constexpr Opcode kLoadMaskEveryOther{"asc_loadalign_downsample", Family::LoadMask, kEveryOther};
inline constexpr Opcode kStoreMask{"asc_storealign", Family::StoreMask, kPlain};
inline constexpr Opcode kStoreMaskEveryOther{"asc_storealign_pack", Family::StoreMask, kEveryOther};
inline constexpr Opcode kGatherBlocks{"asc_gather_datablock", Family::GatherBlocks};
inline constexpr Opcode kScatter{"asc_scatter", Family::Scatter};
inline constexpr Opcode kLoadTwo{"asc_loadalign_deintlv", Family::LoadTwo};
inline constexpr Opcode kGather{"asc_gather", Family::Gather};

/// The variant is how many times narrower than a lane a stored element is.
inline constexpr Opcode kStore{"asc_storealign", Family::Store, 1};
inline constexpr Opcode kStoreHalves{"asc_storealign_pack", Family::Store, 2};
inline constexpr Opcode kStoreQuarters{"asc_storealign_pack_quarter", Family::Store, 4};
inline constexpr Opcode kStoreFirst{"asc_storealign_1st", Family::StoreFirst};
inline constexpr Opcode kStoreTwo{"asc_storealign_intlv", Family::StoreTwo};
inline constexpr Opcode kFence{"asc_mem_bar", Family::Fence};

/// The variant 1 takes the last lane, undoes the interleaving, means the high half, or counts down.
inline constexpr Opcode kDuplicateScalar{"asc_duplicate_scalar", Family::Duplicate};
inline constexpr Opcode kDuplicateFirst{"asc_duplicate", Family::Duplicate};
inline constexpr Opcode kDuplicateLast{"asc_duplicate_highest", Family::Duplicate, 1};
inline constexpr Opcode kInterleave{"asc_intlv", Family::Shuffle};
inline constexpr Opcode kDeinterleave{"asc_deintlv", Family::Shuffle, 1};
inline constexpr Opcode kPackLow{"asc_pack_to_low", Family::Pack};
inline constexpr Opcode kPackHigh{"asc_pack_to_high", Family::Pack, 1};
inline constexpr Opcode kArange{"asc_arange", Family::Arange};
inline constexpr Opcode kArangeDown{"asc_arange_descend", Family::Arange, 1};
inline constexpr Opcode kUnpackLow{"asc_unpack_lower", Family::Unpack};
inline constexpr Opcode kUnpackHigh{"asc_unpack_upper", Family::Unpack, 1};
inline constexpr Opcode kSelect{"asc_select", Family::Select};
inline constexpr Opcode kGatherLanes{"asc_gather", Family::GatherLanes};
inline constexpr Opcode kSqueeze{"asc_squeeze", Family::Squeeze};
inline constexpr Opcode kUnsqueeze{"asc_unsqueeze", Family::Unsqueeze};

/// For lanes of 1, 2 and 4 bytes. The variant is twice those bytes, plus 1 to undo the interleaving.
inline constexpr Opcode kShuffleMasks[2][3] = {{{"asc_intlv_b8", Family::Shuffle, 2},
                                                {"asc_intlv_b16", Family::Shuffle, 4},
                                                {"asc_intlv_b32", Family::Shuffle, 8}},
                                               {{"asc_deintlv_b8", Family::Shuffle, 3},
                                                {"asc_deintlv_b16", Family::Shuffle, 5},
                                                {"asc_deintlv_b32", Family::Shuffle, 9}}};
/// (predicate, how many lanes are active), for lanes of as many bytes as the variant says.
inline constexpr Opcode kFirstLanes[] = {{"tl::first_lanes<8>", Family::FirstLanes, 1},
                                         {"tl::first_lanes<16>", Family::FirstLanes, 2},
                                         {"tl::first_lanes<32>", Family::FirstLanes, 4}};

[[nodiscard]] constexpr DType register_of(DType element) {
  return {element.kind, element.bits, static_cast<uint16_t>(kRegisterBytes * 8 / element.bits)};
}

}  // namespace tl::ir::ascend::simd
