// The `ieee_` functions: one correctly rounded operation each, in any rounding mode.
#pragma once
#include <fenv.h>

#include "tl_scalar.h"

namespace tl {
inline namespace TL_WIDTH {

/// The trips through volatile memory keep the operation from being fused, folded or moved.
template <class T, class F, class... Operands>
TL_INLINE T with_rounding(int mode, F f, Operands... operands) {
  const auto opaque = [](T x) -> T {
    const volatile T held = x;
    return held;
  };
  if (mode != FE_TONEAREST) fesetround(mode);
  const T result = opaque(static_cast<T>(f(opaque(operands)...)));
  if (mode != FE_TONEAREST) fesetround(FE_TONEAREST);
  return result;
}

#define TL_IEEE_IN_MODE(name, mode, ...)                      \
  template <class T, class... Others>                         \
  TL_INLINE T name(T x, Others... others) {                   \
    return with_rounding<T>(mode, __VA_ARGS__, x, others...); \
  }
#define TL_IEEE(name, ...)                               \
  TL_IEEE_IN_MODE(name, FE_TONEAREST, __VA_ARGS__)       \
  TL_IEEE_IN_MODE(name##_rz, FE_TOWARDZERO, __VA_ARGS__) \
  TL_IEEE_IN_MODE(name##_ru, FE_UPWARD, __VA_ARGS__)     \
  TL_IEEE_IN_MODE(name##_rd, FE_DOWNWARD, __VA_ARGS__)

TL_IEEE(ieee_add, [](T a, T b) { return a + b; })
TL_IEEE(ieee_sub, [](T a, T b) { return a - b; })
TL_IEEE(ieee_mul, [](T a, T b) { return a * b; })
TL_IEEE(ieee_div, [](T a, T b) { return a / b; })
TL_IEEE(ieee_fma, [](T a, T b, T c) { return fma(a, b, c); })
TL_IEEE(ieee_sqrt, [](T a) { return sqrt(a); })
TL_IEEE(ieee_rsqrt, [](T a) { return 1 / __builtin_sqrtl(a); })

}  // namespace TL_WIDTH
}  // namespace tl
