// What `backend::Printer` expects of a device header, for single values.
#pragma once
#include "tl_vector.h"

namespace tl {
inline namespace TL_WIDTH {

/// For conversions from or to a 16-bit float.
template <class To, class From>
TL_INLINE To convert(From x) {
  if constexpr (kSame<From, bfloat16>) {
    return convert<To>(bit_cast<float>(static_cast<unsigned>(x.bits) << 16));
  } else if constexpr (kSame<From, half>) {
    return convert<To>(static_cast<float>(widen<half>(splat(x))[0]));
  } else if constexpr (!kNarrow<To>) {
    return static_cast<To>(x);
  } else if constexpr (kSame<From, float>) {
    return To{narrow<To>(splat(x))[0]};
  } else {
    // Rounding to odd on the way to float32 keeps the second rounding from seeing a false tie.
    const auto exact = static_cast<long double>(x);
    const auto rounded = static_cast<float>(exact);
    unsigned bits = bit_cast<unsigned>(rounded);
    if (rounded < exact || rounded > exact)
      bits = (bits - (exact < 0 ? rounded < exact : rounded > exact)) | 1;
    return convert<To>(bit_cast<float>(bits));
  }
}

template <class To, class From>
TL_INLINE To truncate(From x) {
  using Ends = Range<To, From>;
  if (x < Ends::kEnd) return static_cast<To>(x > Ends::kLowest ? x : Ends::kLowest);
  return x >= Ends::kEnd ? Ends::kHighest : Ends::kOfNan;
}

// ---- Integers --------------------------------------------------------------------------------------
// The processor would end the process for a zero divisor or an overflow. As on a GPU, they give a number.

template <class T>
TL_INLINE T trunc_div(T a, T b) {
  return b == 0 ? 0 : T(-1) < 0 && b == T(-1) ? T(-a) : T(a / b);
}
template <class T>
TL_INLINE T trunc_mod(T a, T b) {
  return T(a - trunc_div(a, b) * b);
}
template <class T>
TL_INLINE T floor_div(T a, T b) {
  return T(trunc_div(a, b) - (trunc_mod(a, b) != 0 && (a < 0) != (b < 0)));
}
template <class T>
TL_INLINE T floor_mod(T a, T b) {
  return T(a - floor_div(a, b) * b);
}

template <class T>
TL_INLINE unsigned long long unsigned_bits(T x) {
  return static_cast<unsigned long long>(x) & ~0ULL >> (64 - 8 * sizeof(T));
}
template <class T>
TL_INLINE T popcount(T x) {
  return __builtin_popcountll(unsigned_bits(x));
}
template <class T>
TL_INLINE T clz(T x) {
  return (x == 0 ? 64 : __builtin_clzll(unsigned_bits(x))) - (64 - 8 * sizeof(T));
}

// ---- Floats ----------------------------------------------------------------------------------------

#define TL_FROM_LIBM(name)                      \
  template <class T, class... Others>           \
  TL_INLINE T name(T x, Others... others) {     \
    if constexpr (kSame<T, float>) {            \
      return __builtin_##name##f(x, others...); \
    } else {                                    \
      return __builtin_##name(x, others...);    \
    }                                           \
  }
// clang-format off
TL_FROM_LIBM(acos) TL_FROM_LIBM(acosh) TL_FROM_LIBM(asin) TL_FROM_LIBM(asinh) TL_FROM_LIBM(atan)
TL_FROM_LIBM(atan2) TL_FROM_LIBM(atanh) TL_FROM_LIBM(ceil) TL_FROM_LIBM(copysign) TL_FROM_LIBM(cos)
TL_FROM_LIBM(cosh) TL_FROM_LIBM(erf) TL_FROM_LIBM(exp) TL_FROM_LIBM(exp2) TL_FROM_LIBM(fabs)
TL_FROM_LIBM(floor) TL_FROM_LIBM(fma) TL_FROM_LIBM(fmod) TL_FROM_LIBM(hypot) TL_FROM_LIBM(ldexp)
TL_FROM_LIBM(log) TL_FROM_LIBM(log2) TL_FROM_LIBM(log10) TL_FROM_LIBM(log1p) TL_FROM_LIBM(nearbyint)
TL_FROM_LIBM(pow) TL_FROM_LIBM(round) TL_FROM_LIBM(sin) TL_FROM_LIBM(sinh) TL_FROM_LIBM(sqrt)
TL_FROM_LIBM(tan) TL_FROM_LIBM(tanh) TL_FROM_LIBM(trunc)
#undef TL_FROM_LIBM
    // clang-format on

    template <class T>
    TL_INLINE T exp10(T x) {
  return static_cast<T>(__builtin_pow(10.0, x));
}
template <class T>
TL_INLINE T rsqrt(T x) {
  return T(1) / sqrt(x);
}
template <class T>
TL_INLINE bool isnan(T x) {
  return __builtin_isnan(x);
}
template <class T>
TL_INLINE bool isinf(T x) {
  return __builtin_isinf(x);
}
template <class T>
TL_INLINE bool isfinite(T x) {
  return __builtin_isfinite(x);
}

}  // namespace TL_WIDTH
}  // namespace tl
