// Exchanges and barriers between threads, the order of blocks, and failure.
#pragma once
#include "tl_types.cuh"

namespace tl {

// Moves a value of any type as one or two 32-bit words.
#define TL_SHUFFLE(name, builtin)                                                        \
  template <class T>                                                                     \
  TL_INLINE T name(unsigned mask, T value, int argument, int width) {                    \
    union {                                                                              \
      unsigned words[2];                                                                 \
      T value;                                                                           \
    } moved = {};                                                                        \
    moved.value = value;                                                                 \
    moved.words[0] = builtin(mask, moved.words[0], argument, width);                     \
    if (sizeof(T) == 8) moved.words[1] = builtin(mask, moved.words[1], argument, width); \
    return moved.value;                                                                  \
  }
TL_SHUFFLE(shuffle, __shfl_sync)
TL_SHUFFLE(shuffle_xor, __shfl_xor_sync)
TL_SHUFFLE(shuffle_up, __shfl_up_sync)
TL_SHUFFLE(shuffle_down, __shfl_down_sync)

// Combines a word over all lanes of the warp.
#define TL_REDUX(name, instruction, T)                                                         \
  TL_INLINE T name(T value) {                                                                  \
    asm volatile("redux.sync." instruction " %0, %1, 0xffffffff;" : "=r"(value) : "r"(value)); \
    return value;                                                                              \
  }
// clang-format off
TL_REDUX(redux_add, "add.s32", int)  TL_REDUX(redux_add, "add.u32", unsigned)
TL_REDUX(redux_min, "min.s32", int)  TL_REDUX(redux_min, "min.u32", unsigned)
TL_REDUX(redux_max, "max.s32", int)  TL_REDUX(redux_max, "max.u32", unsigned)
TL_REDUX(redux_and, "and.b32", int)  TL_REDUX(redux_and, "and.b32", unsigned)
TL_REDUX(redux_or, "or.b32", int)    TL_REDUX(redux_or, "or.b32", unsigned)
TL_REDUX(redux_xor, "xor.b32", int)  TL_REDUX(redux_xor, "xor.b32", unsigned)

TL_INLINE unsigned ballot(unsigned mask, bool condition) { return __ballot_sync(mask, condition); }
// clang-format on

TL_INLINE void sync_warp(unsigned mask) { __syncwarp(mask); }
TL_INLINE void sync_group(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}
// The barrier, which also tells whether `condition` holds in any of its threads.
TL_INLINE bool any_in_group(int id, int threads, bool condition) {
  int any;
  asm volatile("{.reg .pred p; setp.ne.s32 p, %3, 0; bar.red.or.pred p, %1, %2, p; selp.s32 %0, 1, 0, p;}"
               : "=r"(any)
               : "r"(id), "r"(threads), "r"((int)condition)
               : "memory");
  return any;
}
TL_INLINE bool any_in_block(bool condition) { return __syncthreads_or(condition); }
TL_INLINE void barrier_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// Needs a cooperative launch. The arrivals of a round add up to the top bit, so it flips when the last
// block arrives and the counter is ready for the next round, and the next launch.
template <class = void>
TL_INLINE void sync_grid() {
  static unsigned arrivals;
  __syncthreads();
  if ((threadIdx.x | threadIdx.y | threadIdx.z) == 0) {
    const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    const unsigned share = (blockIdx.x | blockIdx.y | blockIdx.z) == 0 ? 0x80000000u - (blocks - 1) : 1;
    unsigned before, now;
    asm volatile("atom.add.acq_rel.gpu.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(&arrivals), "r"(share)
                 : "memory");
    do {
      asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(now) : "l"(&arrivals) : "memory");
    } while (((before ^ now) & 0x80000000u) == 0);
  }
  __syncthreads();
}

// Renumbers blocks so that those running at the same time cover a strip of `kWidth` rows, or columns,
// and find each other's tiles in L2. Clusters of `kX` by `kY` blocks move whole.
template <unsigned kWidth, bool kColumns, unsigned kX = 1, unsigned kY = 1>
TL_INLINE uint3 rasterized_block(unsigned grid_x, unsigned grid_y) {
  __builtin_assume(blockIdx.x < grid_x);
  __builtin_assume(blockIdx.y < grid_y);
  const unsigned across = kColumns ? grid_x / kX : grid_y / kY;
  const unsigned along = kColumns ? grid_y / kY : grid_x / kX;
  const unsigned position = blockIdx.y / kY * (grid_x / kX) + blockIdx.x / kX;
  const unsigned first = across <= kWidth ? 0 : position / (kWidth * along) * kWidth;
  const unsigned width = across % kWidth != 0 && across - first < kWidth ? across - first : kWidth;
  const unsigned inside = position % (kWidth * along);
  const unsigned a = first + inside % width;
  const unsigned b = inside / width;
  return {(kColumns ? a : b) * kX + blockIdx.x % kX, (kColumns ? b : a) * kY + blockIdx.y % kY, blockIdx.z};
}

TL_INLINE void fail(const char* message) { __assertfail(message, "", 0, "", 1); }

}  // namespace tl
