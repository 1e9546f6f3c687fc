// Wide and asynchronous copies.
#pragma once
#include "tl_types.cuh"

namespace tl {

extern __shared__ __align__(1024) unsigned char shared_memory[];

// The offset comes in two parts: the thread's own, and the one common to all threads.
TL_INLINE unsigned shared_address(const void* tile, int own_bytes, int common_bytes) {
  return (unsigned)__cvta_generic_to_shared(tile) + own_bytes + common_bytes;
}

// Under a swizzle, the common part also flips some bits of the thread's own.
TL_INLINE unsigned shared_address(const void* tile, int own_bytes, int flip, int common_bytes) {
  return (((unsigned)__cvta_generic_to_shared(tile) + own_bytes) ^ flip) + common_bytes;
}
template <class Type>
TL_INLINE Type& swizzled(Type* tile, int own_bytes, int flip, int common_bytes) {
  return *(Type*)((char*)tile + (own_bytes ^ flip) + common_bytes);
}

template <int kBytes>
struct Word;
// clang-format off
template <> struct Word<1> { using Type = unsigned char; };
template <> struct Word<2> { using Type = unsigned short; };
template <> struct Word<4> { using Type = unsigned; };
template <> struct Word<8> { using Type = uint2; };
template <> struct Word<16> { using Type = uint4; };
// From sm_100 on, and with NVRTC 12.9 or later, this is one access of global memory. Otherwise it is two.
template <> struct Word<32> { struct alignas(32) Type { uint4 low, high; }; };
// clang-format on

// NVRTC would otherwise take these words apart into the narrow values that they hold.
template <int kBytes>
TL_INLINE void keep_whole(void* words) {
#pragma unroll
  for (int i = 0; i < kBytes / 4; ++i) asm("" : "+r"(((unsigned*)words)[i]));
}

// NVRTC masks and shifts each byte that has had its sign extended, to pack it. Words it packs by
// permutations.
TL_INLINE signed char in_word(int value) {
  keep_whole<4>(&value);
  return (signed char)value;
}

template <int kBytes, class To>
TL_INLINE void copy_bytes(To* to, const void* from) {
  using Type = typename Word<kBytes>::Type;
#if __CUDA_ARCH__ >= 1000
  // For these chips it would even split the access.
  if constexpr (kBytes >= 16 && sizeof(To) < 4) {
    Type word = *(const Type*)from;
    keep_whole<kBytes>(&word);
    *(Type*)to = word;
    return;
  }
#endif
  *(Type*)to = *(const Type*)from;
}

// Gives zeros, and reads nothing, unless `readable`.
template <int kBytes>
TL_INLINE void copy_bytes(void* to, const void* from, bool readable) {
  alignas(kBytes) unsigned words[kBytes / 4] = {};
  if (readable) copy_bytes<kBytes>(words, from);
  keep_whole<kBytes>(words);
  copy_bytes<kBytes>((unsigned*)to, words);
}

// `cp.async` adds only 12 bits to its pointer, and a longer step takes two additions. As a product with a 1
// that the compiler does not know, it takes one multiply-add. The block must have no third axis.
template <class Type>
TL_INLINE Type* step_far(Type* base, int elements) {
  return (Type*)((char*)base + (long long)(int)blockDim.z * (elements * (int)sizeof(Type)));
}

// From global to shared memory. Only 16-byte copies may bypass L1.
template <int kBytes>
TL_INLINE void cp_async(unsigned to, const void* from) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from), "n"(kBytes) : "memory");
  }
}

// Writes zeros, and reads nothing, unless `readable`.
template <int kBytes>
TL_INLINE void cp_async(unsigned to, const void* from, bool readable) {
  const int read = readable ? kBytes : 0;
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(read) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(kBytes), "r"(read)
                 : "memory");
  }
}

TL_INLINE void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
TL_INLINE void cp_async_wait_all() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Waits until at most `kPending` of this thread's latest groups are incomplete.
template <int kPending>
TL_INLINE void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace tl
