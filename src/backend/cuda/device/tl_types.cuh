// The 16-bit floats, and conversions between all types.
#pragma once

#define TL_INLINE __device__ __forceinline__

namespace tl {

struct half {
  unsigned short bits;
};
struct bfloat16 {
  unsigned short bits;
};

template <class To, class From>
TL_INLINE To bit_cast(From from) {
  union {
    From from;
    To to;
  } both = {from};
  return both.to;
}

TL_INLINE float widened(half x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}
TL_INLINE float widened(bfloat16 x) { return __uint_as_float((unsigned)x.bits << 16); }
template <class T>
TL_INLINE T widened(T x) {
  return x;
}

// A float from which rounding to 16 bits gives what rounding `x` itself would: cut off, with the last
// bit set if anything was lost.
TL_INLINE float sticky(float cut, bool exact) {
  return exact ? cut : __uint_as_float(__float_as_uint(cut) | 1);
}
TL_INLINE float to_float(double x) {
  return sticky(__double2float_rz(x), __double2float_rz(x) == x || x != x);
}
TL_INLINE float to_float(int x) { return sticky(__int2float_rz(x), (int)__int2float_rz(x) == x); }
TL_INLINE float to_float(unsigned x) { return sticky(__uint2float_rz(x), (unsigned)__uint2float_rz(x) == x); }
TL_INLINE float to_float(long long x) { return sticky(__ll2float_rz(x), (long long)__ll2float_rz(x) == x); }
TL_INLINE float to_float(unsigned long long x) {
  return sticky(__ull2float_rz(x), (unsigned long long)__ull2float_rz(x) == x);
}
template <class T>
TL_INLINE float to_float(T x) {
  return (float)widened(x);
}

template <class To>
struct Convert {
  template <class From>
  static TL_INLINE To from(From x) {
    return (To)widened(x);
  }
};
template <>
struct Convert<half> {
  template <class From>
  static TL_INLINE half from(From x) {
    half narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(to_float(x)));
    return narrow;
  }
  // An integer that float32 would round is far past the largest float16.
  static TL_INLINE half from(int x) { return from((float)x); }
  static TL_INLINE half from(unsigned x) { return from((float)x); }
};
template <>
struct Convert<bfloat16> {
  template <class From>
  static TL_INLINE bfloat16 from(From x) {
    bfloat16 narrow;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(to_float(x)));
    return narrow;
  }
};

template <class To, class From>
TL_INLINE To convert(From x) {
  return Convert<To>::from(x);
}

}  // namespace tl
