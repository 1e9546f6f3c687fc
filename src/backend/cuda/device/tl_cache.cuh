// Prefetches, and accesses that tell the L2 cache what to keep.
#pragma once
#include "tl_memory.cuh"

namespace tl {

// `kCache` is an `ir::Cache`.
template <int kCache>
TL_INLINE void prefetch(const void* line) {
  if constexpr (kCache == 0) asm volatile("prefetch.global.L1 [%0];" ::"l"(line));
  if constexpr (kCache == 1) asm volatile("prefetchu.L1 [%0];" ::"l"(line));
  if constexpr (kCache == 2) asm volatile("prefetch.global.L2 [%0];" ::"l"(line));
  if constexpr (kCache == 3) asm volatile("prefetch.global.L2::evict_normal [%0];" ::"l"(line));
  if constexpr (kCache == 4) asm volatile("prefetch.global.L2::evict_last [%0];" ::"l"(line));
}

// `kEviction` is an `ir::Transfer::Eviction` other than the normal one.
template <int kEviction>
TL_INLINE unsigned long long cache_policy() {
  unsigned long long policy;
  if constexpr (kEviction == 1) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
  }
  return policy;
}

template <int kBytes, int kEviction>
TL_INLINE void load_with_policy(void* to, const void* from) {
  if constexpr (kBytes == 32) {
    load_with_policy<16, kEviction>(to, from);
    return load_with_policy<16, kEviction>((char*)to + 16, (const char*)from + 16);
  }
  const unsigned long long policy = cache_policy<kEviction>();
  typename Word<kBytes>::Type word;
  if constexpr (kBytes == 2)
    asm volatile("ld.global.L2::cache_hint.b16 %0, [%1], %2;"
                 : "=h"(word)
                 : "l"(from), "l"(policy)
                 : "memory");
  if constexpr (kBytes == 4)
    asm volatile("ld.global.L2::cache_hint.b32 %0, [%1], %2;"
                 : "=r"(word)
                 : "l"(from), "l"(policy)
                 : "memory");
  if constexpr (kBytes == 8) {
    asm volatile("ld.global.L2::cache_hint.v2.b32 {%0, %1}, [%2], %3;"
                 : "=r"(word.x), "=r"(word.y)
                 : "l"(from), "l"(policy)
                 : "memory");
  }
  if constexpr (kBytes == 16) {
    asm volatile("ld.global.L2::cache_hint.v4.b32 {%0, %1, %2, %3}, [%4], %5;"
                 : "=r"(word.x), "=r"(word.y), "=r"(word.z), "=r"(word.w)
                 : "l"(from), "l"(policy)
                 : "memory");
  }
  copy_bytes<kBytes>((unsigned*)to, &word);
}

template <int kBytes, int kEviction>
TL_INLINE void load_with_policy(void* to, const void* from, bool readable) {
  alignas(kBytes) unsigned words[kBytes / 4] = {};
  if (readable) load_with_policy<kBytes, kEviction>(words, from);
  keep_whole<kBytes>(words);
  copy_bytes<kBytes>((unsigned*)to, words);
}

template <int kBytes, int kEviction>
TL_INLINE void store_with_policy(void* to, const void* from) {
  if constexpr (kBytes == 32) {
    store_with_policy<16, kEviction>(to, from);
    return store_with_policy<16, kEviction>((char*)to + 16, (const char*)from + 16);
  }
  const unsigned long long policy = cache_policy<kEviction>();
  typename Word<kBytes>::Type word;
  copy_bytes<kBytes>(&word, from);
#define TL_STORE(type, value, ...)                                                                         \
  asm volatile("st.global.L2::cache_hint" type " [%0], " value ", %1;" ::"l"(to), "l"(policy), __VA_ARGS__ \
               : "memory")
  if constexpr (kBytes == 2) TL_STORE(".b16", "%2", "h"(word));
  if constexpr (kBytes == 4) TL_STORE(".b32", "%2", "r"(word));
  if constexpr (kBytes == 8) TL_STORE(".v2.b32", "{%2, %3}", "r"(word.x), "r"(word.y));
  if constexpr (kBytes == 16)
    TL_STORE(".v4.b32", "{%2, %3, %4, %5}", "r"(word.x), "r"(word.y), "r"(word.z), "r"(word.w));
#undef TL_STORE
}

// Like `cp_async`.
template <int kBytes, int kEviction>
TL_INLINE void cp_async_with_policy(unsigned to, const void* from, bool readable = true) {
  const unsigned long long policy = cache_policy<kEviction>();
  const int read = readable ? kBytes : 0;
#define TL_COPY(cache)                                                                              \
  asm volatile("cp.async." cache ".shared.global.L2::cache_hint [%0], [%1], %2, %3, %4;" ::"r"(to), \
               "l"(from), "n"(kBytes), "r"(read), "l"(policy)                                       \
               : "memory")
  if constexpr (kBytes == 16) {
    TL_COPY("cg");
  } else {
    TL_COPY("ca");
  }
#undef TL_COPY
}

}  // namespace tl
