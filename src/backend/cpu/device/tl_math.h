// Functions on vectors of float32, within a few units in the last place, and right for infinities, NaN and
// subnormals. The polynomials are minimax fits on the stated ranges.
#pragma once
#include "tl_vector.h"

namespace tl {
inline namespace TL_WIDTH {

constexpr float kLog2E = 1.44269504088896341F;
constexpr float kLn2 = 0.693147180559945309F;

TL_INLINE floats fabs(floats x) { return floats(mask(x) & 0x7fffffff); }
TL_INLINE floats copysign(floats x, floats sign) {
  return floats(mask(fabs(x)) | (mask(sign) & ~0x7fffffff));
}
TL_INLINE mask isnan(floats x) { return x != x; }  // NOLINT(misc-redundant-expression)
TL_INLINE mask isinf(floats x) { return fabs(x) == __builtin_inff(); }
TL_INLINE mask isfinite(floats x) { return fabs(x) < __builtin_inff(); }

#if TL_LANES > 4
/// `mode` is 0 for nearest, 1 for down, 2 for up and 3 for toward zero.
template <int mode>
TL_INLINE floats round_by(floats x) {
#if TL_LANES == 16
  asm("vrndscaleps %2, %1, %0" : "=v"(x) : "v"(x), "i"(mode | 8));
#else
  asm("vroundps %2, %1, %0" : "=x"(x) : "x"(x), "i"(mode | 8));
#endif
  return x;
}
TL_INLINE floats nearbyint(floats x) { return round_by<0>(x); }
TL_INLINE floats floor(floats x) { return round_by<1>(x); }
TL_INLINE floats ceil(floats x) { return round_by<2>(x); }
TL_INLINE floats trunc(floats x) { return round_by<3>(x); }
TL_INLINE floats sqrt(floats x) {
  asm("vsqrtps %1, %0" : "=v"(x) : "v"(x));
  return x;
}
TL_INLINE floats fma(floats a, floats b, floats c) {
  asm("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
  return c;
}
#else
TL_INLINE floats nearbyint(floats x) {
  const floats size = fabs(x);
  return size < 0x1p23F ? copysign(size + 0x1p23F - 0x1p23F, x) : x;
}
TL_INLINE floats floor(floats x) { return nearbyint(x) > x ? nearbyint(x) - 1.0F : nearbyint(x); }
TL_INLINE floats ceil(floats x) { return -floor(-x); }
TL_INLINE floats trunc(floats x) { return copysign(floor(fabs(x)), x); }
TL_INLINE floats sqrt(floats x) {
  return floats{__builtin_sqrtf(x[0]), __builtin_sqrtf(x[1]), __builtin_sqrtf(x[2]), __builtin_sqrtf(x[3])};
}
TL_INLINE floats fma(floats a, floats b, floats c) {
  return each_lane<float>([](float x, float y, float z) { return __builtin_fmaf(x, y, z); }, a, b, c);
}
#endif
/// Rounding to odd on the way to float32 keeps the second rounding from seeing a false tie.
template <class Narrow>
TL_INLINE vec<Narrow> narrow_fma(vec<Narrow> a, vec<Narrow> b, vec<Narrow> c) {
  const floats x = widen<Narrow>(a), y = widen<Narrow>(b), z = widen<Narrow>(c);
  const floats sum = fma(x, y, z), product = x * y, part = sum - product;
  const floats lost = (product - (sum - part)) + (z - part);
  const mask inexact = fabs(lost) > 0, rounded_away = (mask(lost) ^ mask(sum)) < 0;
  return narrow<Narrow>(floats(inexact ? (mask(sum) + rounded_away) | 1 : mask(sum)));
}
template <class Narrow>
TL_INLINE auto narrow_fma(Narrow a, Narrow b, Narrow c) -> decltype(Narrow{a.bits}) {
  return {narrow_fma<Narrow>(splat(a), splat(b), splat(c))[0]};
}
TL_INLINE floats rsqrt(floats x) { return 1.0F / sqrt(x); }
TL_INLINE floats round(floats x) { return trunc(x + copysign(splat(0.49999997F), x)); }

/// Keeps NaN.
TL_INLINE floats clamp(floats x, float limit) {
  return min_or_second(splat(limit), max_or_second(splat(-limit), x));
}

/// `x * 2^n` for a whole `n` up to 250 in size.
TL_INLINE floats scale(floats x, floats n) {
#if TL_LANES == 16
  asm("vscalefps %2, %1, %0" : "=v"(x) : "v"(x), "v"(n));
  return x;
#else
  const mask whole = cast<int>(n);
  const mask first = whole >> 1;
  return x * floats((first + 127) << 23) * floats((whole - first + 127) << 23);
#endif
}

TL_INLINE floats exp2(floats x) {
  // vscalefps takes any exponent, and gives 0 and infinity for infinite ones whatever it scales.
  if constexpr (kLanes != 16) x = clamp(x, 160.0F);
  const floats n = nearbyint(x);
  const floats f = x - n;  // |f| <= 0.5
  const floats high = (0.0013264727F * f + 0.009671513F) * f + 0.055507336F;
  return scale(((high * f + 0.24022242F) * f + 0.693147F) * f + 1.0F, n);
}

/// `2^n * e^r` for |r| <= ln(2) / 2.
TL_INLINE floats exp_reduced(floats r, floats n) {
  const floats high = (0.0013843619F * r + 0.008374184F) * r + 0.041668005F;
  return scale((((high * r + 0.1666643F) * r + 0.49999994F) * r + 1.0F) * r + 1.0F, n);
}
// In both of these, the constant that `n` multiplies is split so that the first product is exact.
TL_INLINE floats exp(floats x) {
  x = clamp(x, 110.0F);
  const floats n = nearbyint(x * kLog2E);
  return exp_reduced(x - n * 0.693359375F + n * 2.12194440e-4F, n);
}
TL_INLINE floats exp10(floats x) {
  x = clamp(x, 48.0F);
  const floats n = nearbyint(x * 3.32192809F);
  return exp_reduced((x - n * 0.30102539F - n * 4.60503907e-6F) * 2.30258509F, n);
}

/// `per_octave * e + per_nat * ln(m)`, where `x = m * 2^e`.
TL_INLINE floats logarithm(floats x, float per_octave, float per_nat) {
  constexpr int kRootHalf = 0x3f3504f3;
  const mask tiny = x < 0x1p-126F;
  const mask from_root_half = mask(tiny ? x * 0x1p24F : x) - kRootHalf;
  const floats e = cast<float>((from_root_half >> 23) - (tiny & 24));
  const floats f = floats((from_root_half & 0x007fffff) + kRootHalf) - 1.0F;
  // ln(1 + f) = 2 atanh(s) = f - s * (f - 2 s^2 / 3 - 2 s^4 / 5 - ...)
  const floats s = f / (f + 2.0F);
  const floats z = s * s;
  const floats series = (((2.0F / 9 * z + 2.0F / 7) * z + 2.0F / 5) * z + 2.0F / 3) * z;
  const floats result = e * per_octave + (f - s * (f - series)) * per_nat;
  const floats at_edge = x == 0.0F ? splat(-__builtin_inff()) : x < 0.0F ? splat(__builtin_nanf("")) : x;
  return (x > 0.0F) & (x < __builtin_inff()) ? result : at_edge;
}
TL_INLINE floats log(floats x) { return logarithm(x, kLn2, 1.0F); }
TL_INLINE floats log2(floats x) { return logarithm(x, 1.0F, kLog2E); }
TL_INLINE floats log10(floats x) { return logarithm(x, 0.301029996F, 0.434294482F); }
TL_INLINE floats log1p(floats x) {
  const floats u = x + 1.0F;
  return (u == 1.0F) | (x == __builtin_inff()) ? x : log(u) * (x / (u - 1.0F));
}

TL_INLINE floats tanh(floats x) {
  const floats size = fabs(x);
  const floats z = x * x;  // size < 0.625
  const floats small =
      (((-0.0057170447F * z + 0.020650586F) * z - 0.053743497F) * z + 0.13331491F) * z - 0.33333284F;
  const floats large = 1.0F - 2.0F / (exp2(size * (2 * kLog2E)) + 1.0F);
  return copysign(size < 0.625F ? small * z * size + size : large, x);
}

TL_INLINE floats erf(floats x) {
  const floats size = min_or_second(splat(4.0F), fabs(x));
  const floats z = x * x;  // size < 1
  floats small = ((7.889123e-05F * z - 0.0008020842F) * z + 0.0051895357F) * z - 0.026854444F;
  small = ((small * z + 0.112836F) * z - 0.37612626F) * z + 0.12837917F;
  const floats t = size - 1.0F;  // ln(erfc(size)) from 1 to 4
  floats large = ((-1.9402429e-05F * t + 0.00027738558F) * t - 0.0019883183F) * t + 0.010025146F;
  large = (((large * t - 0.04155431F) * t - 0.84310883F) * t - 2.6389675F) * t - 1.8496056F;
  return copysign(size < 1.0F ? small * size + size : 1.0F - exp2(large * kLog2E), x);
}

/// The sine of `x` plus some quarter turns, for |x| below 100000.
TL_INLINE floats sine(floats x, int quarters) {
  const floats n = nearbyint(x * 0.636619772F);
  const vec<double> turns = cast<double>(n);
  const floats r = cast<float>(cast<double>(x) - turns * 1.5707963267341256 - turns * 6.077100506506192e-11);
  const floats z = r * r;  // |r| <= pi / 4
  const floats odd = ((-0.00019517215F * z + 0.008332178F) * z - 0.16666655F) * z * r + r;
  const floats even = (((2.4390345e-05F * z - 0.0013886762F) * z + 0.041666623F) * z - 0.5F) * z + 1.0F;
  const mask quadrant = cast<int>(n) + quarters;
  return floats(mask((quadrant & 1) != 0 ? even : odd) ^ (quadrant & 2) << 30);
}
TL_INLINE floats sin(floats x) {
  if (all(fabs(x) < 1e5F)) return x == 0.0F ? x : sine(x, 0);
  return each_lane<float>([](float each) { return __builtin_sinf(each); }, x);
}
TL_INLINE floats cos(floats x) {
  if (all(fabs(x) < 1e5F)) return sine(x, 1);
  return each_lane<float>([](float each) { return __builtin_cosf(each); }, x);
}

}  // namespace TL_WIDTH
}  // namespace tl
