// Packed arithmetic and conversions. A pair is one word, with its first value in the low bits.
#pragma once
#include "tl_types.cuh"

namespace tl {

// Where the two values came in one word, ptxas drops these moves. It would not drop shifts.
TL_INLINE unsigned pair(half low, half high) {
  unsigned both;
  asm("mov.b32 %0, {%1, %2};" : "=r"(both) : "h"(low.bits), "h"(high.bits));
  return both;
}
TL_INLINE unsigned pair(bfloat16 low, bfloat16 high) { return pair(half{low.bits}, half{high.bits}); }
TL_INLINE unsigned long long pair(float low, float high) {
  unsigned long long both;
  asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "f"(low), "f"(high));
  return both;
}
TL_INLINE unsigned short pair(unsigned char low, unsigned char high) { return low | high << 8; }
TL_INLINE unsigned short pair_e2m1(unsigned char low, unsigned char high) {
  return (low & 15) | (high & 15) << 4;
}

TL_INLINE half lane_f16(unsigned both, int lane) {
  half low, high;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low.bits), "=h"(high.bits) : "r"(both));
  return lane ? high : low;
}
TL_INLINE bfloat16 lane_bf16(unsigned both, int lane) { return {lane_f16(both, lane).bits}; }
TL_INLINE float lane_f32(unsigned long long both, int lane) {
  float low, high;
  asm("mov.b64 {%0, %1}, %2;" : "=f"(low), "=f"(high) : "l"(both));
  return lane ? high : low;
}
TL_INLINE unsigned char lane_e4m3(unsigned short both, int lane) { return both >> 8 * lane; }
TL_INLINE unsigned char lane_e5m2(unsigned short both, int lane) { return both >> 8 * lane; }
TL_INLINE unsigned char lane_e2m1(unsigned short both, int lane) { return both >> 4 * lane & 15; }

// ---- Arithmetic. With `.rn` spelt out, each operation rounds by itself. ----

#define TL_PAIR_1(name, type, Word, c)                 \
  TL_INLINE Word name##_##type(Word x) {               \
    asm(#name "." #type " %0, %1;" : "=" c(x) : c(x)); \
    return x;                                          \
  }
#define TL_PAIR_2(name, rounding, type, Word, c)                          \
  TL_INLINE Word name##_##type(Word x, Word y) {                          \
    asm(#name rounding "." #type " %0, %1, %2;" : "=" c(x) : c(x), c(y)); \
    return x;                                                             \
  }
#define TL_PAIR_FMA(type, Word, c)                                         \
  TL_INLINE Word fma_##type(Word x, Word y, Word z) {                      \
    asm("fma.rn." #type " %0, %1, %2, %3;" : "=" c(x) : c(x), c(y), c(z)); \
    return x;                                                              \
  }
// clang-format off
#define TL_PAIR_ROUNDED(type, Word, c) \
  TL_PAIR_2(add, ".rn", type, Word, c) TL_PAIR_2(sub, ".rn", type, Word, c) TL_PAIR_2(mul, ".rn", type, Word, c)
#define TL_PAIR_EXACT(type) \
  TL_PAIR_2(min, "", type, unsigned, "r") TL_PAIR_2(max, "", type, unsigned, "r") \
  TL_PAIR_1(abs, type, unsigned, "r") TL_PAIR_1(neg, type, unsigned, "r")

TL_PAIR_FMA(f16x2, unsigned, "r")   TL_PAIR_EXACT(f16x2)   TL_PAIR_ROUNDED(f16x2, unsigned, "r")
TL_PAIR_FMA(bf16x2, unsigned, "r")  TL_PAIR_EXACT(bf16x2)
#if __CUDA_ARCH__ >= 900
TL_PAIR_ROUNDED(bf16x2, unsigned, "r")
#else
// Earlier chips have only the `fma`. The constants are pairs of 1, -1 and -0.
TL_INLINE unsigned add_bf16x2(unsigned x, unsigned y) { return fma_bf16x2(x, 0x3f803f80, y); }
TL_INLINE unsigned sub_bf16x2(unsigned x, unsigned y) { return fma_bf16x2(y, 0xbf80bf80, x); }
TL_INLINE unsigned mul_bf16x2(unsigned x, unsigned y) { return fma_bf16x2(x, y, 0x80008000); }
#endif

#if __CUDA_ARCH__ >= 1000
TL_PAIR_FMA(f32x2, unsigned long long, "l")  TL_PAIR_ROUNDED(f32x2, unsigned long long, "l")

// A program's plain operators. ptxas 12.9 fuses packed products with sums even under `--fmad=false`, so with
// that flag they stay single.
#ifdef TL_NEVER_FUSE
#define TL_FUSIBLE(name, op)                                                            \
  TL_INLINE unsigned long long fusible_##name(unsigned long long x, unsigned long long y) { \
    return pair(lane_f32(x, 0) op lane_f32(y, 0), lane_f32(x, 1) op lane_f32(y, 1));    \
  }
#else
#define TL_FUSIBLE(name, op) \
  TL_INLINE unsigned long long fusible_##name(unsigned long long x, unsigned long long y) { return name##_f32x2(x, y); }
#endif
TL_FUSIBLE(add, +)  TL_FUSIBLE(sub, -)  TL_FUSIBLE(mul, *)
TL_INLINE unsigned long long fusible_mad(unsigned long long x, unsigned long long y, unsigned long long z) {
#ifdef TL_NEVER_FUSE
  return fusible_add(fusible_mul(x, y), z);
#else
  return fma_f32x2(x, y, z);
#endif
}

// No chip has these three as one instruction.
TL_INLINE unsigned long long min_f32x2(unsigned long long x, unsigned long long y) {
  return pair(fminf(lane_f32(x, 0), lane_f32(y, 0)), fminf(lane_f32(x, 1), lane_f32(y, 1)));
}
TL_INLINE unsigned long long max_f32x2(unsigned long long x, unsigned long long y) {
  return pair(fmaxf(lane_f32(x, 0), lane_f32(y, 0)), fmaxf(lane_f32(x, 1), lane_f32(y, 1)));
}
TL_INLINE unsigned long long abs_f32x2(unsigned long long x) {
  return pair(fabsf(lane_f32(x, 0)), fabsf(lane_f32(x, 1)));
}
#endif
// clang-format on

// ---- Conversions. The instructions take the high value first. ----

#define TL_PAIR_OF_FLOATS(type, modifiers, Word, c)                                           \
  TL_INLINE Word to_##type(float low, float high) {                                           \
    Word both;                                                                                \
    asm("cvt.rn" modifiers "." #type ".f32 %0, %1, %2;" : "=" c(both) : "f"(high), "f"(low)); \
    return both;                                                                              \
  }
TL_PAIR_OF_FLOATS(f16x2, "", unsigned, "r")
TL_PAIR_OF_FLOATS(bf16x2, "", unsigned, "r")

// From sm_89 on. Each `from_` gives an f16x2, which holds the values exactly.
#define TL_FLOAT8(type)                                                         \
  TL_PAIR_OF_FLOATS(type, ".satfinite", unsigned short, "h")                    \
  TL_INLINE unsigned short to_##type(unsigned halves) {                         \
    unsigned short both;                                                        \
    asm("cvt.rn.satfinite." #type ".f16x2 %0, %1;" : "=h"(both) : "r"(halves)); \
    return both;                                                                \
  }                                                                             \
  TL_INLINE unsigned from_##type(unsigned short both) {                         \
    unsigned halves;                                                            \
    asm("cvt.rn.f16x2." #type " %0, %1;" : "=r"(halves) : "h"(both));           \
    return halves;                                                              \
  }
TL_FLOAT8(e4m3x2)
TL_FLOAT8(e5m2x2)

// From sm_100 on. The pair is a byte, which no constraint of `asm` can name.
TL_INLINE unsigned short to_e2m1x2(float low, float high) {
  unsigned short both;
  asm("{.reg .b8 t; cvt.rn.satfinite.e2m1x2.f32 t, %1, %2; cvt.u16.u8 %0, t;}"
      : "=h"(both)
      : "f"(high), "f"(low));
  __builtin_assume(both < 256);
  return both;
}
// NVRTC 12.8 crashes on some kernels that have `cvt.rn.f16x2.e2m1x2`. With zeros above its exponent, each
// code is a float16 that is too small by 2 to the power of 14.
TL_INLINE unsigned from_e2m1x2(unsigned short both) {
  const unsigned apart = both * 0x1001u;
  return mul_f16x2((apart << 9 & 0x0e000e00) | (apart << 12 & 0x80008000), 0x74007400);
}

// A value that has no neighbour takes the same instructions.
#define TL_SINGLE(type)                                                         \
  TL_INLINE unsigned char to_##type(float x) { return to_##type##x2(x, 0.0f); } \
  TL_INLINE float from_##type(unsigned char x) { return widened(lane_f16(from_##type##x2(x), 0)); }
TL_SINGLE(e4m3)
TL_SINGLE(e5m2)
TL_SINGLE(e2m1)

}  // namespace tl
