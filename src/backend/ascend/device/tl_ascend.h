// What Tilewright's Ascend kernels need beyond Huawei's own headers, which must be those of CANN 9.2 or
// later.
#pragma once
#include <stdint.h>

#include "c_api/asc_simd.h"
#include "simt_api/asc_bf16.h"
#include "simt_api/asc_fp16.h"
#include "simt_api/asc_fp8.h"
#include "simt_api/asc_simt.h"
#include "utils/debug/asc_assert.h"
#include "utils/debug/asc_printf.h"
#include "utils/std/cmath.h"

#define TL_PRINTF printf

// What a vector scope may call. Each scope's function names this namespace `tl`.
namespace tl_vf {

#define TL_HELPER __attribute__((always_inline)) __callee__ inline
#include "tl_ascend_scalars.h"
#undef TL_HELPER
#define TL_HELPER __attribute__((always_inline)) __simd_callee__ inline

template <int kBits>
TL_HELPER void first_lanes(vector_bool& lanes, uint32_t count) {
  if constexpr (kBits == 8) lanes = asc_update_mask_b8(count);
  if constexpr (kBits == 16) lanes = asc_update_mask_b16(count);
  if constexpr (kBits == 32) lanes = asc_update_mask_b32(count);
}

// `whole - a * b`, rounded once.
TL_HELPER void residue(vector_f32& left, vector_f32 whole, vector_f32 a, vector_f32 b, vector_bool mask) {
  vector_f32 minus_a;
  asc_neg(minus_a, a, mask);
  left = whole;
  vmula(left, minus_a, b, mask, MODE_ZEROING);
}

// The next float after `guess`: away from zero where `left` has the sign of `whole`, and else towards it.
TL_HELPER void neighbour(vector_f32& next, vector_f32 guess, vector_f32 left, vector_f32 whole,
                         vector_bool mask) {
  vector_s32 step;
  asc_xor(step, (vector_s32&)left, (vector_s32&)whole, mask);
  asc_shiftright_scalar(step, step, int16_t{31}, mask);
  asc_add(step, step, step, mask);
  asc_add_scalar(step, step, 1, mask);
  asc_add((vector_s32&)next, (vector_s32&)guess, step, mask);
}

// Of two candidates, the one that leaves less. Where either leaves NaN, it is the first.
TL_HELPER void closer(vector_f32& best, vector_f32 first, vector_f32 first_leaves, vector_f32 second,
                      vector_f32 second_leaves, vector_bool mask) {
  vector_bool second_wins;
  asc_abs(first_leaves, first_leaves, mask);
  asc_abs(second_leaves, second_leaves, mask);
  asc_lt(second_wins, second_leaves, first_leaves, mask);
  asc_select(best, second, first, second_wins);
}

// The chip's quotient is at most one float away from the correctly rounded one.
TL_HELPER void exact_div(vector_f32& quotient, vector_f32 x, vector_f32 y, vector_bool mask) {
  vector_f32 guess, left, next, next_leaves;
  asc_div(guess, x, y, mask);
  residue(left, x, guess, y, mask);
  neighbour(next, guess, left, x, mask);
  residue(next_leaves, x, next, y, mask);
  closer(quotient, guess, left, next, next_leaves, mask);
}

// The next three give and take subnormal numbers, which the chip's own functions flush to zero.
TL_HELPER void gradual_sqrt(vector_f32& root, vector_f32 x, vector_bool mask) {
  vector_bool is_small;
  vector_f32 scaled, guess, left, next, next_leaves;
  asc_lt_scalar(is_small, x, 1.0f, mask);
  asc_mul_scalar(scaled, x, 0x1p64f, mask);
  asc_select(x, scaled, x, is_small);
  asc_sqrt(guess, x, mask);
  residue(left, x, guess, guess, mask);
  neighbour(next, guess, left, x, mask);
  residue(next_leaves, x, next, next, mask);
  closer(guess, guess, left, next, next_leaves, mask);
  asc_mul_scalar(scaled, guess, 0x1p-32f, mask);
  asc_select(root, scaled, guess, is_small);
}

TL_HELPER void gradual_exp(vector_f32& power, vector_f32 x, vector_bool mask) {
  vector_bool is_subnormal;
  vector_f32 plain, root;
  asc_lt_scalar(is_subnormal, x, -87.33f, mask);
  asc_exp(plain, x, mask);
  asc_mul_scalar(root, x, 0.5f, mask);
  asc_exp(root, root, mask);
  asc_mul(root, root, root, mask);
  asc_select(power, root, plain, is_subnormal);
}

TL_HELPER void gradual_ln(vector_f32& logarithm, vector_f32 x, vector_bool mask) {
  vector_bool is_subnormal;
  vector_f32 scaled, lowered;
  asc_lt_scalar(is_subnormal, x, 0x1p-126f, mask);
  asc_mul_scalar(scaled, x, 0x1p32f, mask);
  asc_select(x, scaled, x, is_subnormal);
  asc_ln(x, x, mask);
  asc_add_scalar(lowered, x, -22.18070978f, mask);
  asc_select(logarithm, lowered, x, is_subnormal);
}

#undef TL_HELPER
}  // namespace tl_vf

// What the code of a core itself may call.
namespace tl {

#define TL_HELPER __attribute__((always_inline)) __aicore__ inline
#include "tl_ascend_scalars.h"

template <int kBytes>
struct Word;
template <>
struct Word<1> {
  using Type = uint8_t;
};
template <>
struct Word<2> {
  using Type = uint16_t;
};
template <>
struct Word<4> {
  using Type = uint32_t;
};
template <>
struct Word<8> {
  using Type = uint64_t;
};

template <class T>
TL_HELPER T load_uncached(__gm__ T* address) {
  using Bits = typename Word<sizeof(T)>::Type;
  return bit_cast<T>(static_cast<Bits>(asc_load_dev((__gm__ Bits*)address)));
}
template <class T>
TL_HELPER void store_uncached(__gm__ T* address, T value) {
  using Bits = typename Word<sizeof(T)>::Type;
  asc_store_dev((__gm__ Bits*)address, bit_cast<Bits>(value));
}

#undef TL_HELPER
}  // namespace tl
