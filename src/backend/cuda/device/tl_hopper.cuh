// mbarriers, TMA, clusters and `wgmma`: sm_90 and later.
#pragma once
#include "tl_memory.cuh"

namespace tl {

struct alignas(64) TensorMap {
  unsigned char opaque[128];
};

TL_INLINE unsigned shared(const void* at) { return (unsigned)__cvta_generic_to_shared(at); }

// After a shuffle the assembler knows that a warp agrees on the value, and keeps it in a uniform register.
TL_INLINE int warp_of(int thread) { return __shfl_sync(~0u, thread / 32, 0); }

TL_INLINE bool elect() {
  unsigned chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen;
}

TL_INLINE void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

TL_INLINE void fence_global_proxy() { asm volatile("fence.proxy.async.global;" ::: "memory"); }
// The tensor is only there for passes to see.
TL_INLINE void uses_tensor(const void*) {}
TL_INLINE void launch_dependents() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }
TL_INLINE void wait_for_prerequisites() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

template <int kCount, bool kMore>
TL_INLINE void set_registers() {
  if constexpr (kMore) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
  }
}

// ---- Clusters ----

TL_INLINE void cluster_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }
TL_INLINE void cluster_arrive_relaxed() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
TL_INLINE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

TL_INLINE unsigned shared_in_block(const void* at, int block) {
  unsigned there;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(there) : "r"(shared(at)), "r"(block));
  return there;
}
TL_INLINE void* in_block(void* at, int block) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(at) : "r"(block));
  return at;
}

// ---- mbarriers ----

TL_INLINE void mbarrier_init(void* barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared(barrier)), "r"(arrivals) : "memory");
}
TL_INLINE void fence_barrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

TL_INLINE void mbarrier_arrive(void* barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared(barrier)) : "memory");
}
TL_INLINE void mbarrier_arrive(void* barrier, int block) {
  asm volatile(
      "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(shared_in_block(barrier, block))
      : "memory");
}
TL_INLINE void mbarrier_expect_tx(void* barrier, int bytes) {
  asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(shared(barrier)), "r"(bytes) : "memory");
}
TL_INLINE void mbarrier_expect_tx(void* barrier, int bytes, int block) {
  asm volatile("mbarrier.expect_tx.relaxed.cluster.shared::cluster.b64 [%0], %1;" ::"r"(
                   shared_in_block(barrier, block)),
               "r"(bytes)
               : "memory");
}
TL_INLINE void mbarrier_arrive_expect_tx(void* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared(barrier)), "r"(bytes)
               : "memory");
}
TL_INLINE void mbarrier_cp_async_arrive_noinc(void* barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared(barrier)) : "memory");
}

#define TL_WAIT(name, scope)                                                                    \
  TL_INLINE void name(void* barrier, int parity) {                                              \
    asm volatile("{ .reg .pred over; again: mbarrier.try_wait.parity" scope                     \
                 ".shared::cta.b64 over, [%0], %1; @!over bra again; }" ::"r"(shared(barrier)), \
                 "r"(parity)                                                                    \
                 : "memory");                                                                   \
  }
TL_WAIT(mbarrier_wait, "")
TL_WAIT(mbarrier_wait_in_cluster, ".acquire.cluster")

// ---- TMA. Copies of tensors vary too much to be listed, and are written out with the kernel. ----

TL_INLINE void prefetch_tensor_map(const TensorMap* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}
TL_INLINE void tma_store_arrive() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

template <int kPending, bool kOnlyRead = true>
TL_INLINE void tma_store_wait() {
  if constexpr (kOnlyRead) {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
  } else {
    asm volatile("cp.async.bulk.wait_group %0;" ::"n"(kPending) : "memory");
  }
}

TL_INLINE void bulk_load(void* to, const void* from, int bytes, void* barrier) {
  asm volatile(
      "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(shared(to)),
      "l"(from), "r"(bytes), "r"(shared(barrier))
      : "memory");
}
TL_INLINE void bulk_store(void* to, const void* from, int bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "r"(shared(from)),
               "r"(bytes)
               : "memory");
  tma_store_arrive();
}

TL_INLINE void bulk_to_block(void* to, const void* from, int bytes, void* barrier, int block) {
  const unsigned counter = shared_in_block(barrier, block);
  asm volatile("mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [%0], %1;" ::"r"(counter),
               "r"(bytes)
               : "memory");
  asm volatile(
      "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
          shared_in_block(to, block)),
      "r"(shared(from)), "r"(bytes), "r"(counter)
      : "memory");
}

// ---- MMAs. Each shape of `wgmma` is written out with the kernel. ----

// The low word of a matrix descriptor: where it starts, and its leading offset, in units of 16 bytes.
TL_INLINE unsigned matrix_descriptor(const void* tile, int bytes, int leading_bytes) {
  return ((shared(tile) & 0x3ffff) + bytes) / 16 + (leading_bytes << 12);
}

TL_INLINE void warpgroup_arrive() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TL_INLINE void warpgroup_commit_batch() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kPending>
TL_INLINE void warpgroup_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving what reads or writes these registers across a fence or a wait.
template <int kWords>
TL_INLINE void fence_registers(float* values) {
#pragma unroll
  for (int i = 0; i < kWords; ++i) asm volatile("" : "+f"(values[i])::"memory");
}
template <int kWords>
TL_INLINE void fence_registers(void* words) {
#pragma unroll
  for (int i = 0; i < kWords; ++i) asm volatile("" : "+r"(((unsigned*)words)[i])::"memory");
}

TL_INLINE void stmatrix(unsigned row, const void* from) {
  const unsigned* w = (const unsigned*)from;
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(w[0]),
               "r"(w[1]), "r"(w[2]), "r"(w[3])
               : "memory");
}

}  // namespace tl
