// Tensor-core instructions on arrays of registers.
#pragma once
#include "tl_memory.cuh"

namespace tl {

#define TL_LDMATRIX(suffix, qualifier)                                                           \
  TL_INLINE void ldmatrix_x4##suffix(void* to, unsigned row) {                                   \
    unsigned* w = (unsigned*)to;                                                                 \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" qualifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])                                \
                 : "r"(row)                                                                      \
                 : "memory");                                                                    \
  }                                                                                              \
  TL_INLINE void ldmatrix_x2##suffix(void* to, unsigned row) {                                   \
    unsigned* w = (unsigned*)to;                                                                 \
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" qualifier ".shared.b16 {%0, %1}, [%2];"         \
                 : "=r"(w[0]), "=r"(w[1])                                                        \
                 : "r"(row)                                                                      \
                 : "memory");                                                                    \
  }                                                                                              \
  TL_INLINE void ldmatrix_x1##suffix(void* to, unsigned row) {                                   \
    asm volatile("ldmatrix.sync.aligned.m8n8.x1" qualifier ".shared.b16 {%0}, [%1];"             \
                 : "=r"(*(unsigned*)to)                                                          \
                 : "r"(row)                                                                      \
                 : "memory");                                                                    \
  }
TL_LDMATRIX(, "")
TL_LDMATRIX(_trans, ".trans")

#define TL_MMA(name, Accumulator, constraint, spelling)                                   \
  TL_INLINE void name(Accumulator* c, const void* a_words, const void* b_words) {         \
    const unsigned* a = (const unsigned*)a_words;                                         \
    const unsigned* b = (const unsigned*)b_words;                                         \
    asm volatile("mma.sync.aligned." spelling                                             \
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"       \
                 : constraint(c[0]), constraint(c[1]), constraint(c[2]), constraint(c[3]) \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));     \
  }
TL_MMA(mma_f16_f32, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
TL_MMA(mma_bf16_f32, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
TL_MMA(mma_tf32_f32, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
TL_MMA(mma_e4m3_f32, float, "+f", "m16n8k32.row.col.f32.e4m3.e4m3.f32")
TL_MMA(mma_e5m2_f32, float, "+f", "m16n8k32.row.col.f32.e5m2.e5m2.f32")
TL_MMA(mma_s8_s32, int, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
TL_MMA(mma_u8_s32, int, "+r", "m16n8k32.row.col.s32.u8.u8.s32")

TL_INLINE void mma_f16_f16(half* c_halves, const void* a_words, const void* b_words) {
  unsigned* c = (unsigned*)c_halves;
  const unsigned* a = (const unsigned*)a_words;
  const unsigned* b = (const unsigned*)b_words;
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
      : "+r"(c[0]), "+r"(c[1])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

}  // namespace tl
