// Scalar helpers. Huawei's compiler lets a core's code call only `__aicore__` functions, and a vector scope
// only "callee" ones, so `tl_ascend.h` includes this twice, with another `TL_HELPER` and namespace each time.

template <class To, class From>
TL_HELPER To bit_cast(From value) {
  return __builtin_bit_cast(To, value);
}

// bfloat16 is converted by its bits, since the scalar pipe has no instruction for it.
template <class To, class From>
TL_HELPER To convert(From value) {
  float wide;
  if constexpr (__is_same(From, bfloat16_t)) {
    wide = bit_cast<float>(uint32_t{bit_cast<uint16_t>(value)} << 16);
  } else {
    wide = static_cast<float>(value);
  }
  if constexpr (__is_same(To, bfloat16_t)) {
    const uint32_t bits = bit_cast<uint32_t>(wide);
    const uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return bit_cast<bfloat16_t>(static_cast<uint16_t>(wide != wide ? 0x7FFF : rounded >> 16));
  } else {
    return static_cast<To>(wide);
  }
}

// Of a number and NaN, these give the number.
template <class T>
TL_HELPER T min(T a, T b) {
  return b < a || a != a ? b : a;
}
template <class T>
TL_HELPER T max(T a, T b) {
  return a < b || a != a ? b : a;
}

template <class T>
TL_HELPER T floor_div(T a, T b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
template <class T>
TL_HELPER T floor_mod(T a, T b) {
  return a - floor_div(a, b) * b;
}

// C leaves a shift by the type's width or more undefined. Here it shifts every bit out.
template <int kBits, class T>
TL_HELPER T shift_left(T value, T count) {
  return static_cast<uint64_t>(count) < kBits ? static_cast<T>(static_cast<uint64_t>(value) << count) : T{0};
}
template <int kBits, class T>
TL_HELPER T shift_right(T value, T count) {
  return static_cast<T>(static_cast<uint64_t>(count) < kBits ? value >> count : value >> (kBits - 1) >> 1);
}
