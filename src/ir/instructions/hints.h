#pragma once
#include "ir/instructions/calls.h"

/// Instructions that a program writes only for speed. `passes::expand_missing_operations` takes them away for
/// a target that lacks them, so no other back end needs to know them. Attributes are given in angle brackets.
namespace tl::ir {

enum class Cache : uint8_t { L1, Uniform, L2, L2EvictNormal, L2EvictLast };
/// <`Cache`>(an element of a tensor): starts bringing its line into that cache.
inline constexpr Instruction kPrefetch{"prefetch", {Operand::Address}};
/// (a tensor, a constant from 0 to 1): that share of the tensor is to stay in the L2 cache. It holds for the
/// whole launch, wherever it stands.
inline constexpr Instruction kPersistInL2{"persist_in_l2", {Operand::Address, Operand::Value}};
/// (a tile in tensor memory): nothing uses the tile from here on.
inline constexpr Instruction kFreeTile{"free_tile", {Operand::Address}};
/// <`Combiner`>(value): the value combined over all 32 lanes of a warp. It is only ever the whole value of a
/// `Let`.
inline constexpr Instruction kReduceWarp{"reduce_warp", {Operand::Value}};

}  // namespace tl::ir
