// Atomic operations on global memory, which blocks on other cores may share. Each gives the old value.
#pragma once
#include "tl_scalar.h"

namespace tl {
inline namespace TL_WIDTH {

enum Order {
  relaxed = __ATOMIC_RELAXED,
  acquire = __ATOMIC_ACQUIRE,
  release = __ATOMIC_RELEASE,
  acq_rel = __ATOMIC_ACQ_REL,
  seq_cst = __ATOMIC_SEQ_CST,
};

/// Names a parameter's type without deducing from it, since a bool is stored as a byte.
template <class T>
struct Exactly {
  using type = T;
};
template <int bytes>
struct Word;
template <>
struct Word<1> : Exactly<unsigned char> {};
template <>
struct Word<2> : Exactly<unsigned short> {};
template <>
struct Word<4> : Exactly<unsigned> {};
template <>
struct Word<8> : Exactly<unsigned long long> {};

template <class T, class F>
TL_INLINE T atomic_update(T* at, Order order, F change) {
  using Bits = typename Word<sizeof(T)>::type;
  auto* word = reinterpret_cast<Bits*>(at);
  Bits old = __atomic_load_n(word, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(word, &old, bit_cast<Bits>(T(change(bit_cast<T>(old)))), true, order,
                                      __ATOMIC_RELAXED)) {
  }
  return bit_cast<T>(old);
}

#define TL_ATOMIC(name, expression)                                                  \
  template <class T>                                                                 \
  TL_INLINE T atomic_##name(T* at, typename Exactly<T>::type operand, Order order) { \
    const auto combine = [](auto a, auto b) { return expression; };                  \
    return atomic_update(at, order, [=](T old) {                                     \
      if constexpr (kNarrow<T>) {                                                    \
        return convert<T>(combine(convert<float>(old), convert<float>(operand)));    \
      } else {                                                                       \
        return combine(old, operand);                                                \
      }                                                                              \
    });                                                                              \
  }
TL_ATOMIC(add, (a + b))
TL_ATOMIC(max, max(a, b))
TL_ATOMIC(min, min(a, b))
TL_ATOMIC(and, (a & b))
TL_ATOMIC(or, (a | b))
TL_ATOMIC(xor, (a ^ b))

template <class T>
TL_INLINE T atomic_exchange(T* at, typename Exactly<T>::type operand, Order order) {
  return atomic_update(at, order, [=](T) { return operand; });
}
template <class T>
TL_INLINE T atomic_load(const T* at, typename Exactly<T>::type /*unused*/, Order order) {
  using Bits = typename Word<sizeof(T)>::type;
  return bit_cast<T>(
      __atomic_load_n(reinterpret_cast<const Bits*>(at), order == relaxed ? relaxed : seq_cst));
}
template <class T>
TL_INLINE void atomic_store(T* at, typename Exactly<T>::type operand, Order order) {
  using Bits = typename Word<sizeof(T)>::type;
  __atomic_store_n(reinterpret_cast<Bits*>(at), bit_cast<Bits>(operand),
                   order == relaxed ? relaxed : seq_cst);
}

}  // namespace TL_WIDTH
}  // namespace tl
