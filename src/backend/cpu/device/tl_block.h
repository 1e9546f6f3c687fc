// A block's dealings with the runtime: its arguments, matrix products, prefetching and waits.
#pragma once
#include "tl_abi.h"
#include "tl_math.h"
#include "tl_scalar.h"

namespace tl {
inline namespace TL_WIDTH {

using abi::Block;

template <class T>
TL_INLINE T argument(const Block& block, int position) {
  T value;
  __builtin_memcpy(&value, static_cast<const char*>(block.arguments) + 8 * position, sizeof value);
  return value;
}

template <class T, class Sum>
TL_INLINE void gemm(Block& block, int m, int n, int k, const T* a, long a_pitch, bool transpose_a, const T* b,
                    long b_pitch, bool transpose_b, Sum* c, long c_pitch, bool clear, void* spare) {
  constexpr abi::Format format = kSame<T, float>      ? abi::kFloat32
                                 : kSame<T, double>   ? abi::kFloat64
                                 : kSame<T, bfloat16> ? abi::kBFloat16Pairs
                                                      : abi::kInt16Pairs;
  block.routines->gemm[format](
      {m, n, k, a, a_pitch, transpose_a, b, b_pitch, transpose_b, c, c_pitch, clear, spare}, block.ahead);
}

TL_INLINE void begin_lookahead(Block& block, int share) {
  block.ahead.count = block.ahead.next = 0;
  block.ahead.share = share;
}

/// Notes a tile for the coming matrix products to fetch. It need not lie inside its tensor.
template <class T>
TL_INLINE void look_ahead(Block& block, const T* first, long pitch, int rows, int columns) {
  constexpr int size = sizeof(T);
  if (block.ahead.count == abi::Lookahead::kCapacity) return;
  block.ahead.tiles[block.ahead.count++] = {reinterpret_cast<const char*>(first), pitch * size, rows,
                                            columns * size};
}

TL_INLINE void fail(Block& block, const char* message) { block.failure = message; }
TL_INLINE void barrier(Block& block, int id, int threads) { block.waits->barrier(block.fiber, id, threads); }
TL_INLINE bool meet(Block& block, int place, unsigned warps) {
  return block.waits->meet(block.fiber, place, warps);
}
TL_INLINE void grid_barrier(Block& block) { block.waits->grid_barrier(block.fiber); }
TL_INLINE void yield(Block& block) { block.waits->yield(block.fiber); }

}  // namespace TL_WIDTH
}  // namespace tl
