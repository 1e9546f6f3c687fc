// Vectors of `kLanes` values of any type, on GCC's vector extensions. Inline assembly stands in where the
// compilers choose poor instructions, because <immintrin.h> alone takes longer to compile than a kernel may.
#pragma once

#define TL_INLINE [[gnu::always_inline]] inline

// TL_EACH_LANE(f, x) lists f(0, x), f(1, x), ... The namespace keeps the widths apart in one program.
#define TL_FOUR_LANES(f, x, i) f((i), x), f((i) + 1, x), f((i) + 2, x), f((i) + 3, x)
#if defined(__AVX512BW__)
#define TL_LANES 16
#define TL_WIDTH avx512
#define TL_EACH_LANE(f, x) \
  TL_FOUR_LANES(f, x, 0), TL_FOUR_LANES(f, x, 4), TL_FOUR_LANES(f, x, 8), TL_FOUR_LANES(f, x, 12)
#elif defined(__AVX2__)
#define TL_LANES 8
#define TL_WIDTH avx2
#define TL_EACH_LANE(f, x) TL_FOUR_LANES(f, x, 0), TL_FOUR_LANES(f, x, 4)
#else
#define TL_LANES 4
#define TL_WIDTH portable
#define TL_EACH_LANE(f, x) TL_FOUR_LANES(f, x, 0)
#endif

#ifdef __clang__
#define TL_SHUFFLE(a, b, f, x) __builtin_shufflevector(a, b, TL_EACH_LANE(f, x))
#else
#define TL_SHUFFLE(a, b, f, x) __builtin_shuffle(a, b, decltype((a) < (b)){TL_EACH_LANE(f, x)})
#endif
#define TL_NUMBER(lane, unused) lane
#define TL_FIRST(lane, x) x
#define TL_PARTNER(lane, distance) ((lane) ^ (distance))

namespace tl {
inline namespace TL_WIDTH {

constexpr int kLanes = TL_LANES;

struct half {
  unsigned short bits;
};
struct bfloat16 {
  unsigned short bits;
};

template <class A, class B>
constexpr bool kSame = __is_same(A, B);
template <class T>
constexpr bool kNarrow = kSame<T, half> || kSame<T, bfloat16>;

template <class To, class From>
TL_INLINE To bit_cast(From x) {
  return __builtin_bit_cast(To, x);
}

/// What a lane holds: 16-bit floats are their bits, and a bool is an int of all ones or none.
template <class T>
struct Lane {
  using type = T;
};
template <>
struct Lane<half> {
  using type = unsigned short;
};
template <>
struct Lane<bfloat16> {
  using type = unsigned short;
};
template <>
struct Lane<bool> {
  using type = int;
};
template <class T>
struct Vector {
  typedef T type __attribute__((vector_size(kLanes * sizeof(T))));
  typedef T in_memory __attribute__((vector_size(kLanes * sizeof(T)), aligned(1), may_alias));
};
template <class T>
using lane = typename Lane<T>::type;
template <class T>
using vec = typename Vector<lane<T>>::type;
template <class T>
using vec_in_memory = typename Vector<lane<T>>::in_memory;

using mask = vec<int>;
using floats = vec<float>;

template <class T>
TL_INLINE lane<T> to_lane(T x) {
  if constexpr (kSame<T, bool>) {
    return -static_cast<int>(x);
  } else if constexpr (kNarrow<T>) {
    return x.bits;
  } else {
    return x;
  }
}

template <class T>
TL_INLINE vec<T> splat(T x) {
  const lane<T> each = to_lane(x);
  return vec<T>{TL_EACH_LANE(TL_FIRST, each)};
}

/// `first`, `first + 1`, ...
template <class T>
TL_INLINE vec<T> ramp(T first) {
  return vec<T>{TL_EACH_LANE(TL_NUMBER, 0)} + first;
}

/// A vector operand of `each_lane`, with the type that its lanes stand for.
template <class T>
struct Lanes {
  vec<T> values;

  T operator[](int i) const { return T(static_cast<lane<T>>(values[i])); }
};
template <>
inline half Lanes<half>::operator[](int i) const {
  return {values[i]};
}
template <>
inline bfloat16 Lanes<bfloat16>::operator[](int i) const {
  return {values[i]};
}

/// The way out for whatever has no vector form: `f` on one lane at a time.
template <class Result, class F, class... Operands>
TL_INLINE vec<Result> each_lane(F f, Operands... operands) {
  lane<Result> result[kLanes];
#pragma GCC unroll 1
  for (int i = 0; i < kLanes; ++i) result[i] = to_lane<Result>(f(operands[i]...));
  return *reinterpret_cast<const vec_in_memory<Result>*>(result);
}

// ---- Masks -----------------------------------------------------------------------------------------

/// The result of comparing vectors whose lanes may not be 32 bits wide.
template <class V>
TL_INLINE mask as_mask(V compared) {
  return __builtin_convertvector(compared, mask);
}

template <class V>
TL_INLINE V select(mask m, V a, V b) {
  if constexpr (sizeof(V) == sizeof(mask)) {
    return m ? a : b;
  } else {
    return __builtin_convertvector(m, decltype(a < b)) ? a : b;
  }
}

/// One bit for each lane.
TL_INLINE unsigned short bits_of(mask m) {
#if TL_LANES == 16
  unsigned short bits;
  asm("vpmovd2m %1, %0" : "=k"(bits) : "v"(m));
  return bits;
#elif TL_LANES == 8
  unsigned bits;
  asm("vmovmskps %1, %0" : "=r"(bits) : "x"(m));
  return bits;
#else
  return (m[0] & 1) | (m[1] & 2) | (m[2] & 4) | (m[3] & 8);
#endif
}
TL_INLINE bool any(mask m) { return bits_of(m) != 0; }
TL_INLINE bool all(mask m) { return bits_of(m) == (1 << kLanes) - 1; }

// ---- Memory ----------------------------------------------------------------------------------------
// Lanes that a mask leaves out touch no memory, and load as zero.

template <class T>
TL_INLINE vec<T> load(const T* at) {
  return *reinterpret_cast<const vec_in_memory<T>*>(at);
}
template <class T>
TL_INLINE void store(T* at, vec<T> values) {
  *reinterpret_cast<vec_in_memory<T>*>(at) = values;
}

/// Stores past the caches if `wanted` and if the address allows. The runtime fences after its last block.
template <class T>
TL_INLINE void stream(T* at, vec<T> values, [[maybe_unused]] bool wanted) {
#if TL_LANES > 4
  if constexpr (sizeof values >= 16 && sizeof values <= sizeof(floats)) {
    if (__builtin_expect(wanted && reinterpret_cast<unsigned long>(at) % sizeof values == 0, true)) {
      asm("vmovntdq %1, %0" : "=m"(*reinterpret_cast<vec_in_memory<T>*>(at)) : "v"(values));
      return;
    }
  }
#endif
  store(at, values);
}

template <class T, class Offsets>
TL_INLINE vec<T> gather(const T* base, Offsets offsets, mask m) {
#if TL_LANES == 16
  if constexpr (sizeof(T) == 4 && sizeof(Offsets) == sizeof(mask)) {
    vec<T> values{};
    unsigned short bits = bits_of(m);
    // Unless it is volatile, GCC hoists it out of a loop that changes the memory.
    asm volatile("vpgatherdd (%2,%3,4), %0%{%1%}"
                 : "+&v"(values), "+Yk"(bits)
                 : "r"(base), "v"(offsets)
                 : "memory");
    return values;
  }
#endif
  return each_lane<T>([base](long offset, int on) { return on ? base[offset] : T{}; }, offsets, m);
}

template <class T, class Offsets>
TL_INLINE void scatter(T* base, Offsets offsets, vec<T> values, mask m) {
#pragma GCC unroll 1
  for (int i = 0; i < kLanes; ++i) {
    if (m[i]) base[offsets[i]] = Lanes<T>{values}[i];
  }
}

/// `at[0]`, `at[stride]`, ...
#define TL_STRIDED(lane, stride) to_lane(at[(lane) * (stride)])
template <class T>
TL_INLINE vec<T> load_every(const T* at, long stride) {
  if (stride == 1) return load(at);
  return vec<T>{TL_EACH_LANE(TL_STRIDED, stride)};
}

template <class T>
TL_INLINE vec<T> load(const T* at, mask m) {
  [[maybe_unused]] const auto& memory = *reinterpret_cast<const vec_in_memory<T>*>(at);
  [[maybe_unused]] vec<T> values;
  // Even a load of no lanes is very slow if the page is not there.
  if (!any(m)) return vec<T>{};
#if TL_LANES == 16
  if constexpr (sizeof(T) <= 4) {
    asm("vmovdqu%c3 %1, %0%{%2%}%{z%}" : "=v"(values) : "m"(memory), "Yk"(bits_of(m)), "i"(sizeof(T) * 8));
    return values;
  }
#elif TL_LANES == 8
  if constexpr (sizeof(T) == 4) {
    asm("vpmaskmovd %1, %2, %0" : "=x"(values) : "m"(memory), "x"(m));
    return values;
  }
#endif
  return all(m) ? load(at) : gather(at, ramp(0), m);
}

template <class T>
TL_INLINE void store(T* at, vec<T> values, mask m) {
#if TL_LANES == 16
  if constexpr (sizeof(T) <= 4) {
    auto& memory = *reinterpret_cast<vec_in_memory<T>*>(at);
    asm("vmovdqu%c3 %1, %0%{%2%}" : "+m"(memory) : "v"(values), "Yk"(bits_of(m)), "i"(sizeof(T) * 8));
    return;
  }
#endif
  if (all(m)) {
    store(at, values);
  } else if (any(m)) {
    scatter(at, ramp(0), values, m);
  }
}

/// Shuffles into `values` the lanes whose offsets lie in the vector at `from` or in later ones.
#define TL_PICK(lane, start) \
  (kOffsets[lane] >= from && kOffsets[lane] < from + kLanes ? kOffsets[lane] - (start) + kLanes : (lane))
template <int from, int readable, int... offsets, class T>
TL_INLINE vec<T> pick_from(const T* at, vec<T> values) {
  if constexpr (((offsets < from) && ...)) {
    return values;
  } else {
    constexpr int kOffsets[] = {offsets...};
    constexpr int kStart = from + kLanes <= readable || from == 0 ? from : readable - kLanes;
    const vec<T> next = readable < kLanes ? load(at, ramp(0) < readable) : load(at + kStart);
    return pick_from<from + kLanes, readable, offsets...>(
        at, TL_SHUFFLE(from == 0 ? next : values, next, TL_PICK, kStart));
  }
}
/// A gather with constant offsets, by whole loads and shuffles. Only `readable` elements are sure to be
/// there.
template <int readable, int... offsets, class T>
TL_INLINE vec<T> pick(const T* at) {
  return pick_from<0, readable, offsets...>(at, vec<T>{});
}

/// A masked store for memory that is all there and that no other core uses.
template <class T>
TL_INLINE void blend(T* at, vec<T> values, mask m) {
  store(at, select(m, values, load(at)));
}

template <class T>
TL_INLINE vec<T> load_every(const T* at, long stride, mask m) {
  return stride == 1 ? load(at, m) : gather(at, ramp(0LL) * stride, m);
}
template <class T>
TL_INLINE void store_every(T* at, long stride, vec<T> values, mask m) {
  if (stride == 1) return store(at, values, m);
#pragma GCC unroll 1
  for (int i = 0; i < kLanes; ++i) {
    if (m[i]) at[i * stride] = Lanes<T>{values}[i];
  }
}

// ---- Conversions -----------------------------------------------------------------------------------

/// Between integer, float32 and float64 lanes.
template <class To, class V>
TL_INLINE vec<To> cast(V values) {
#if TL_LANES > 4
  vec<To> result;
  if constexpr (kSame<V, vec<unsigned short>> && kSame<To, unsigned>) {
    asm("vpmovzxwd %1, %0" : "=v"(result) : "v"(values));
    return result;
  }
  if constexpr (kSame<V, vec<signed char>> && kSame<To, short> && kLanes == 16) {
    asm("vpmovsxbw %1, %0" : "=v"(result) : "v"(values));
    return result;
  }
#endif
#if TL_LANES == 16
  if constexpr (kSame<V, vec<unsigned>> && kSame<To, unsigned short>) {
    asm("vpmovdw %1, %0" : "=v"(result) : "v"(values));
    return result;
  }
#endif
  // A narrow integer goes to or from a float through int, which the compilers otherwise do lane by lane.
  constexpr bool from_float = kSame<V, floats> || kSame<V, vec<double>>;
  constexpr bool to_float = kSame<To, float> || kSame<To, double>;
  if constexpr ((from_float && sizeof(To) < 4) || (to_float && sizeof(V) < sizeof(mask))) {
    return __builtin_convertvector(__builtin_convertvector(values, mask), vec<To>);
  } else {
    return __builtin_convertvector(values, vec<To>);
  }
}

/// Where floats meet the integers of 32 or 64 bits, as a GPU has it: they saturate, and NaN is one number.
template <class Integer, class Float>
struct Range {
  static constexpr bool kSigned = Integer(-1) < 0;
  static constexpr Integer kTopBit = Integer(1ULL << (8 * sizeof(Integer) - 1));
  static constexpr Integer kHighest = kSigned ? ~kTopBit : Integer(-1);
  static constexpr Integer kOfNan = sizeof(Integer) == 8 || sizeof(Float) == 8 ? kTopBit : 0;
  static constexpr Float kLowest = kSigned ? Float(kTopBit) : 0;
  static constexpr Float kEnd = Float(kHighest / 2 + 1) * 2;
};

template <class To, class V>
TL_INLINE vec<To> truncate_lanes(V x) {
  using Ends = Range<To, decltype(+x[0])>;
  const vec<To> inside = cast<To>(x > Ends::kLowest ? x : splat(Ends::kLowest));
  return select(as_mask(x < Ends::kEnd), inside,
                select(as_mask(x >= Ends::kEnd), splat(Ends::kHighest), splat(Ends::kOfNan)));
}

template <class Narrow>
TL_INLINE floats widen(vec<Narrow> values) {
  if constexpr (kSame<Narrow, bfloat16>) return floats(cast<unsigned>(values) << 16);
#if TL_LANES > 4
  floats result;
  asm("vcvtph2ps %1, %0" : "=v"(result) : "v"(values));
  return result;
#else
  const vec<unsigned> bits = cast<unsigned>(values);
  const vec<unsigned> shifted = (bits & 0x7fff) << 13;
  const floats magnitude = shifted >= 0x0f800000   ? floats(shifted | 0x7f800000)
                           : shifted >= 0x00800000 ? floats(shifted + (112 << 23))
                                                   : floats(shifted + (113 << 23)) - 0x1p-14F;
  return floats(vec<unsigned>(magnitude) | (bits & 0x8000) << 16);
#endif
}

/// To nearest, ties to even.
template <class Narrow>
TL_INLINE vec<Narrow> narrow(floats values) {
  const auto bits = vec<unsigned>(values);
  if constexpr (kSame<Narrow, bfloat16>) {
    const vec<unsigned> rounded = values == values ? bits + 0x7fff + (bits >> 16 & 1) : bits | 0x00400000;
    return cast<unsigned short>(rounded >> 16);
  }
#if TL_LANES > 4
  vec<Narrow> result;
  asm("vcvtps2ph $0, %1, %0" : "=v"(result) : "v"(values));
  return result;
#else
  const vec<unsigned> size = bits & 0x7fffffff;
  const vec<unsigned> normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  // Adding 0.5 leaves a subnormal's rounded digits at the end of the sum.
  const vec<unsigned> subnormal = vec<unsigned>(floats(size) + 0.5F) - (126 << 23);
  const vec<unsigned> magnitude = size > 0x7f800000    ? splat(0x7e00U)
                                  : size >= 0x47800000 ? splat(0x7c00U)
                                  : size >= 0x38800000 ? normal
                                                       : subnormal;
  return cast<unsigned short>(magnitude | (bits >> 16 & 0x8000));
#endif
}

#ifdef __AVX512BF16__
/// As `narrow`, but subnormals become zero: for operands of the bfloat16 dot product, which sees them so.
TL_INLINE vec<bfloat16> narrow_for_dot(floats values) {
  vec<bfloat16> result;
  asm("vcvtneps2bf16 %1, %0" : "=v"(result) : "v"(values));
  return result;
}
#endif

// ---- Arithmetic ------------------------------------------------------------------------------------

/// These two take vectors and single values.
template <int kBits, class V>
TL_INLINE V shift_left(V a, V count) {
  return count >> __builtin_ctz(kBits) == 0 ? V(a << (count & (kBits - 1))) : V{};
}
template <int kBits, class V>
TL_INLINE V shift_right(V a, V count) {
  return count >> __builtin_ctz(kBits) == 0 ? V(a >> (count & (kBits - 1))) : V(a >> (kBits - 1) >> 1);
}

template <class V>
TL_INLINE V floor_div_positive(V a, V b) {
  const V negative = V(a < 0);
  return ((a ^ negative) / b) ^ negative;
}
template <class V>
TL_INLINE V floor_mod_positive(V a, V b) {
  return a - floor_div_positive(a, b) * b;
}

/// `a > b ? a : b`, which is `b` if either is NaN; one instruction. `max` below ignores NaN on both sides.
template <class T>
TL_INLINE T max_or_second(T a, T b) {
#if TL_LANES > 4
  if constexpr (kSame<T, floats>) {
    asm("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
  }
#endif
  return a > b ? a : b;
}
template <class T>
TL_INLINE T min_or_second(T a, T b) {
#if TL_LANES > 4
  if constexpr (kSame<T, floats>) {
    asm("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
  }
#endif
  return a < b ? a : b;
}
template <class T>
TL_INLINE T max(T a, T b) {
  return b == b ? max_or_second(a, b) : a;  // NOLINT(misc-redundant-expression)
}
template <class T>
TL_INLINE T min(T a, T b) {
  return b == b ? min_or_second(a, b) : a;  // NOLINT(misc-redundant-expression)
}

/// `reduce_NAME(at)` combines the `kLanes` values there, each step with the lanes half as far away.
#define TL_REDUCE_STEP(distance, combined)                              \
  if constexpr ((distance) < kLanes) {                                  \
    const vec<T> b = TL_SHUFFLE(a, a, TL_PARTNER, (distance) % kLanes); \
    a = combined;                                                       \
  }
#define TL_REDUCE(name, combined) \
  template <class T>              \
  TL_INLINE T name(const T* at) { \
    vec<T> a = load(at);          \
    TL_REDUCE_STEP(8, combined)   \
    TL_REDUCE_STEP(4, combined)   \
    TL_REDUCE_STEP(2, combined)   \
    TL_REDUCE_STEP(1, combined)   \
    return a[0];                  \
  }
TL_REDUCE(reduce_sum, (a + b))
TL_REDUCE(reduce_max, max_or_second(a, b))
TL_REDUCE(reduce_min, min_or_second(a, b))
TL_REDUCE(reduce_max_nan, (a == a ? max_or_second(a, b) : a))
TL_REDUCE(reduce_min_nan, (a == a ? min_or_second(a, b) : a))
TL_REDUCE(reduce_bitand, (a & b))
TL_REDUCE(reduce_bitor, (a | b))
TL_REDUCE(reduce_bitxor, (a ^ b))

}  // namespace TL_WIDTH
}  // namespace tl
