// Arithmetic and the functions of the tile IR, overloaded on type.
#pragma once
#include "tl_types.cuh"

namespace tl {

// For Blackwell, NVRTC 12.8 and 12.9 can drop a test of the sign of a value that a plain cast has narrowed.
TL_INLINE int low_word(unsigned long long a) {
#if __CUDA_ARCH__ >= 1000
  int low;
  asm("cvt.u32.u64 %0, %1;" : "=r"(low) : "l"(a));
  return low;
#else
  return (int)a;
#endif
}
// The same value, of which NVRTC knows nothing. It costs no instruction.
TL_INLINE int opaque(int a) {
  asm("" : "+r"(a));
  return a;
}
TL_INLINE long long opaque(long long a) {
  asm("" : "+l"(a));
  return a;
}
TL_INLINE int pack_bytes(unsigned char a, unsigned char b, unsigned char c, unsigned char d) {
  return (int)(a | b << 8 | c << 16 | (unsigned)d << 24);
}
template <bool kSignedA, bool kSignedB>
TL_INLINE int dp4a(int a, int b, int sum) {
  if constexpr (kSignedA && kSignedB) {
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  } else if constexpr (kSignedA || kSignedB) {
    asm("dp4a.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(kSignedA ? a : b), "r"(kSignedA ? b : a));
  } else {
    asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  }
  return sum;
}
// The instructions take any count, but NVRTC is free to drop a `<<` or `>>` whose count is too large.
template <class T>
TL_INLINE unsigned shift_count(T count) {
  return sizeof(T) == 8 && (unsigned long long)count > 64 ? 64 : (unsigned)count;
}
#define TL_SHIFT(instruction, Word, constraint)                                                              \
  {                                                                                                          \
    Word result;                                                                                             \
    asm(instruction " %0, %1, %2;" : "=" constraint(result) : constraint((Word)a), "r"(shift_count(count))); \
    return (T)result;                                                                                        \
  }
// clang-format off
template <int kBits, class T>
TL_INLINE T shift_left(T a, T count) {
  if constexpr (kBits == 64) TL_SHIFT("shl.b64", long long, "l")
  else TL_SHIFT("shl.b32", int, "r")
}
template <int kBits, class T>
TL_INLINE T shift_right(T a, T count) {
  if constexpr (kBits == 64 && T(-1) < 0) TL_SHIFT("shr.s64", long long, "l")
  else if constexpr (kBits == 64) TL_SHIFT("shr.u64", long long, "l")
  else if constexpr (T(-1) < 0) TL_SHIFT("shr.s32", int, "r")
  else TL_SHIFT("shr.u32", int, "r")
}
// clang-format on
template <class T>
TL_INLINE T floor_div(T a, T b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
template <class T>
TL_INLINE T floor_mod(T a, T b) {
  return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}
template <class T>
TL_INLINE T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
TL_INLINE T max(T a, T b) {
  return a < b ? b : a;
}
template <class T>
TL_INLINE T fabs(T a) {
  return a < 0 ? (T)(0 - (unsigned long long)a) : a;
}
template <class T>
TL_INLINE T popcount(T a) {
  return sizeof(T) == 8 ? __popcll(a) : __popc((unsigned)a << (32 - 8 * sizeof(T)) % 32);
}
template <class T>
TL_INLINE T clz(T a) {
  constexpr unsigned kUnused = (32 - 8 * sizeof(T)) % 32;
  return sizeof(T) == 8 ? __clzll(a) : __clz((unsigned)a << kUnused >> kUnused) - kUnused;
}

// With `.rn` spelt out, the assembler may not fuse a product and a sum, which would skip a rounding.
#define TL_HALF_OPERATION(name)                                                      \
  TL_INLINE half name(half a, half b) {                                              \
    half result;                                                                     \
    asm(#name ".rn.f16 %0, %1, %2;" : "=h"(result.bits) : "h"(a.bits), "h"(b.bits)); \
    return result;                                                                   \
  }
TL_HALF_OPERATION(add)
TL_HALF_OPERATION(sub)
TL_HALF_OPERATION(mul)
TL_INLINE half min_f16(half a, half b) {
  asm("min.f16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
  return a;
}
TL_INLINE half max_f16(half a, half b) {
  asm("max.f16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
  return a;
}
TL_INLINE half negated(half a) {
  asm("neg.f16 %0, %0;" : "+h"(a.bits));
  return a;
}
#define TL_HALF_TEST(name, test)                                               \
  TL_INLINE bool name(half a, half b) {                                        \
    int result;                                                                \
    asm("{ .reg .pred p; setp." test ".f16 p, %1, %2; selp.b32 %0, 1, 0, p; }" \
        : "=r"(result)                                                         \
        : "h"(a.bits), "h"(b.bits));                                           \
    return result;                                                             \
  }
TL_HALF_TEST(equal, "eq")
TL_HALF_TEST(unequal, "neu")
TL_HALF_TEST(less, "lt")
TL_HALF_TEST(at_most, "le")
#define TL_NARROW_FMA(T, suffix)                                                                          \
  TL_INLINE T fma(T a, T b, T c) {                                                                        \
    T result;                                                                                             \
    asm("fma.rn." suffix " %0, %1, %2, %3;" : "=h"(result.bits) : "h"(a.bits), "h"(b.bits), "h"(c.bits)); \
    return result;                                                                                        \
  }
TL_NARROW_FMA(half, "f16")
TL_NARROW_FMA(bfloat16, "bf16")

#define TL_UNARY(name, in_float, in_double)               \
  TL_INLINE float name(float a) { return ::in_float(a); } \
  TL_INLINE double name(double a) { return ::in_double(a); }
#define TL_BINARY(name, in_float, in_double)                          \
  TL_INLINE float name(float a, float b) { return ::in_float(a, b); } \
  TL_INLINE double name(double a, double b) { return ::in_double(a, b); }
#define TL_TERNARY(name, in_float, in_double)                                     \
  TL_INLINE float name(float a, float b, float c) { return ::in_float(a, b, c); } \
  TL_INLINE double name(double a, double b, double c) { return ::in_double(a, b, c); }
#define TL_STANDARD(kind, name) kind(name, name##f, name)
#define TL_ROUNDED(kind, name, stem)                                                         \
  kind(name, __f##stem##_rn, __d##stem##_rn) kind(name##_rz, __f##stem##_rz, __d##stem##_rz) \
      kind(name##_ru, __f##stem##_ru, __d##stem##_ru) kind(name##_rd, __f##stem##_rd, __d##stem##_rd)

// clang-format off
TL_STANDARD(TL_UNARY, fabs)   TL_STANDARD(TL_UNARY, acos)   TL_STANDARD(TL_UNARY, acosh)
TL_STANDARD(TL_UNARY, asin)   TL_STANDARD(TL_UNARY, asinh)  TL_STANDARD(TL_UNARY, atan)
TL_STANDARD(TL_UNARY, atanh)  TL_STANDARD(TL_UNARY, ceil)   TL_STANDARD(TL_UNARY, cos)
TL_STANDARD(TL_UNARY, cosh)   TL_STANDARD(TL_UNARY, erf)    TL_STANDARD(TL_UNARY, exp)
TL_STANDARD(TL_UNARY, exp2)   TL_STANDARD(TL_UNARY, exp10)  TL_STANDARD(TL_UNARY, floor)
TL_STANDARD(TL_UNARY, log)    TL_STANDARD(TL_UNARY, log2)   TL_STANDARD(TL_UNARY, log10)
TL_STANDARD(TL_UNARY, log1p)  TL_STANDARD(TL_UNARY, round)  TL_STANDARD(TL_UNARY, nearbyint)
TL_STANDARD(TL_UNARY, rsqrt)  TL_STANDARD(TL_UNARY, sin)    TL_STANDARD(TL_UNARY, sinh)
TL_STANDARD(TL_UNARY, sqrt)   TL_STANDARD(TL_UNARY, tan)    TL_STANDARD(TL_UNARY, tanh)
TL_STANDARD(TL_UNARY, trunc)  TL_STANDARD(TL_BINARY, atan2) TL_STANDARD(TL_BINARY, copysign)
TL_STANDARD(TL_BINARY, fmod)  TL_STANDARD(TL_BINARY, hypot) TL_STANDARD(TL_BINARY, pow)
TL_STANDARD(TL_TERNARY, fma)  TL_BINARY(min, fminf, fmin)   TL_BINARY(max, fmaxf, fmax)

TL_UNARY(fast_cos, __cosf, cos)        TL_UNARY(fast_sin, __sinf, sin)  TL_UNARY(fast_tan, __tanf, tan)
TL_UNARY(fast_exp, __expf, exp)        TL_UNARY(fast_exp10, __exp10f, exp10)
TL_UNARY(fast_log, __logf, log)        TL_UNARY(fast_log2, __log2f, log2)
TL_UNARY(fast_log10, __log10f, log10)  TL_UNARY(ieee_rsqrt, __frsqrt_rn, rsqrt)

TL_ROUNDED(TL_BINARY, ieee_add, add)  TL_ROUNDED(TL_BINARY, ieee_sub, sub)  TL_ROUNDED(TL_BINARY, ieee_mul, mul)
TL_ROUNDED(TL_BINARY, ieee_div, div)  TL_ROUNDED(TL_UNARY, ieee_sqrt, sqrt)
TL_TERNARY(ieee_fma, __fmaf_rn, __fma_rn)     TL_TERNARY(ieee_fma_rz, __fmaf_rz, __fma_rz)
TL_TERNARY(ieee_fma_ru, __fmaf_ru, __fma_ru)  TL_TERNARY(ieee_fma_rd, __fmaf_rd, __fma_rd)

TL_INLINE float fast_rcp(float a) { return __fdividef(1.0f, a); }
// clang-format on
TL_INLINE double fast_rcp(double a) { return 1.0 / a; }
TL_INLINE float ldexp(float a, int exponent) { return ::ldexpf(a, exponent); }
TL_INLINE double ldexp(double a, int exponent) { return ::ldexp(a, exponent); }

template <class T>
TL_INLINE bool isnan(T a) {
  return a != a;
}
template <class T>
TL_INLINE bool isinf(T a) {
  return fabs(a) == (T)__uint_as_float(0x7f800000u);
}
template <class T>
TL_INLINE bool isfinite(T a) {
  return fabs(a) < (T)__uint_as_float(0x7f800000u);
}

}  // namespace tl
