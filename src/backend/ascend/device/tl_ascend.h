// What Tilewright's Ascend kernels need beyond Huawei's own headers.
#pragma once
#include <assert.h>
#include <stdint.h>

#include "c_api/asc_simd.h"
#include "simt_api/asc_bf16.h"
#include "simt_api/asc_fp16.h"
#include "simt_api/asc_fp8.h"
#include "simt_api/asc_simt.h"

#define TL_ANYWHERE __attribute__((always_inline)) __aicore__ inline

namespace tl {

template <class To, class From>
TL_ANYWHERE To bit_cast(From value) {
  return __builtin_bit_cast(To, value);
}
template <class To, class From>
TL_ANYWHERE To convert(From value) {
  return static_cast<To>(static_cast<float>(value));
}

// Of a number and NaN, these give the number.
template <class T>
TL_ANYWHERE T min(T a, T b) {
  return b < a || a != a ? b : a;
}
template <class T>
TL_ANYWHERE T max(T a, T b) {
  return a < b || a != a ? b : a;
}

template <class T>
TL_ANYWHERE T floor_div(T a, T b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
template <class T>
TL_ANYWHERE T floor_mod(T a, T b) {
  return a - floor_div(a, b) * b;
}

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
TL_ANYWHERE T load_uncached(__gm__ T* address) {
  using Bits = typename Word<sizeof(T)>::Type;
  return bit_cast<T>(static_cast<Bits>(asc_load_dev((__gm__ Bits*)address)));
}
template <class T>
TL_ANYWHERE void store_uncached(__gm__ T* address, T value) {
  using Bits = typename Word<sizeof(T)>::Type;
  asc_store_dev((__gm__ Bits*)address, bit_cast<Bits>(value));
}

}  // namespace tl
