// Stands in for the headers of CANN 9.2, so that an ordinary compiler can check generated Ascend C. The
// address spaces are dropped. A function's qualifier becomes a tag in its symbol, from which `conftest.py`
// checks which function calls which.
#pragma once
#include <stdint.h>

#define TAGGED(tag) __attribute__((abi_tag(tag)))
#define __aicore__ TAGGED("on_core")
#define __callee__ TAGGED("on_any_vf")
#define __simt_callee__ TAGGED("on_simt")
#define __simd_callee__ TAGGED("on_simd")
#define __simt_vf__ TAGGED("starts_simt")
#define __simd_vf__ TAGGED("starts_simd")
#define always_inline noinline
#define __global__
#define __cube__
#define __vector__
#define __mix__(cubes, vectors)
#define __launch_bounds__(threads)
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __ssbuf__
#define ASC_IS_AIC (asc_is_cube())
#define ASC_IS_AIV (!asc_is_cube())

template <int kFormat>
struct Float16 {
  Float16() = default;
  TAGGED("anywhere") explicit Float16(float);
  TAGGED("anywhere") explicit operator float() const;
  uint16_t bits;
};
using half = Float16<0>;
using bfloat16_t = Float16<1>;
enum float8_e4m3_t : uint8_t {};
enum float8_e5m2_t : uint8_t {};
enum fp8_e8m0_t : uint8_t {};
enum float4_e2m1x2_t : uint8_t {};

template <class... Values>
TAGGED("anywhere")
void printf(const char*, Values...);
TAGGED("anywhere") void check(bool);
#define assert(condition) check(condition)
namespace AscendC::Std {
__aicore__ float sqrt(float);
}

enum pipe_t { PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_M, PIPE_V, PIPE_FIX, PIPE_S };
enum event_t : int {};
enum asc_lock_mode { ASC_LOCK_BLOCK };
enum class asc_load_l2_cache_mode {};
enum class asc_store_l2_cache_mode {};
enum class asc_unit_flag_mode {};
enum class asc_quant_mode {};
enum class asc_relu_pre_mode {};
enum class asc_dual_dst_mode {};
enum class asc_hf32_round_mode { NEAREST_AWAY, NEAREST_EVEN };

extern int64_t block_idx;
__aicore__ bool asc_is_cube();
__aicore__ int64_t asc_get_sub_block_id();
__aicore__ void asc_init(), asc_sync(), asc_sync_pipe(pipe_t);
__aicore__ void asc_sync_notify(pipe_t, pipe_t, event_t), asc_sync_wait(pipe_t, pipe_t, event_t);
__aicore__ void asc_sync_intra_arrive(pipe_t, int), asc_sync_intra_wait(pipe_t, int);
__aicore__ void asc_sync_inter_arrive(pipe_t, int), asc_sync_inter_wait(pipe_t, int);
__aicore__ void asc_lock(pipe_t, int, asc_lock_mode), asc_unlock(pipe_t, int, asc_lock_mode);

__aicore__ void asc_enable_hf32(), asc_disable_hf32(), asc_set_hf32_round_mode(asc_hf32_round_mode);
__aicore__ void asc_set_mmad_direction_m(), asc_set_mmad_direction_n(), asc_set_atomic_none();
__aicore__ void asc_set_copy_pad_val(uint8_t), asc_set_copy_pad_val(uint16_t), asc_set_copy_pad_val(uint32_t);
#define ATOMIC_MODES(op) \
  __aicore__ void op##_float(), op##_float16(), op##_bfloat(), op##_int8(), op##_int16(), op##_int32()
ATOMIC_MODES(asc_set_atomic_add);
ATOMIC_MODES(asc_set_atomic_max);
ATOMIC_MODES(asc_set_atomic_min);

struct asc_fill_config {
  uint64_t repeat, blk_num, dst_gap;
};
template <class T>
__aicore__ T asc_load_dev(T*);
template <class T>
__aicore__ void asc_store_dev(T*, T);
template <class T>
__aicore__ void asc_copy_gm2ub_align(T*, T*, int, int, int, int, bool, asc_load_l2_cache_mode, int64_t, int);
__aicore__ void asc_copy_ub2gm_align(uint8_t*, uint8_t*, int, int, asc_store_l2_cache_mode, int64_t, int);
__aicore__ void asc_copy_ub2l1(void*, void*, int, int, int, int);
__aicore__ void asc_fill_l1(uint16_t*, uint32_t, asc_fill_config);
__aicore__ void asc_set_gm2l1_nz_para(int, int, int, int), asc_set_l0c_copy_nz_para(int, int, int);
#define TO_L1(name)  \
  template <class T> \
  __aicore__ void name(T*, T*, int64_t, asc_load_l2_cache_mode, int, int, int, bool)
TO_L1(asc_copy_gm2l1_nd2nz);
TO_L1(asc_copy_gm2l1_dn2nz);
#define TO_L0(name)                                                       \
  template <class T>                                                      \
  __aicore__ void name(T*, T*, int, int, int, int, int, int);             \
  template <class T>                                                      \
  __aicore__ void name##_transpose(T*, T*, int, int, int, int, int, int); \
  __aicore__ void name##_mx(uint64_t, fp8_e8m0_t*, int, int, int, int, int, int)
TO_L0(asc_copy_l12l0a);
TO_L0(asc_copy_l12l0b);
template <class C, class A, class B>
__aicore__ void asc_mmad(C*, A*, B*, int, int, int, int, bool, bool, bool);
template <class A, class B>
__aicore__ void asc_mmad_mx(float*, A*, B*, int, int, int, int, bool, bool, bool);
template <class T, class C>
__aicore__ void asc_copy_l0c2gm(T*, C*, int, int, int, int, asc_store_l2_cache_mode, asc_unit_flag_mode,
                                asc_quant_mode, asc_relu_pre_mode, bool, bool, bool, int);
template <class T, class C>
__aicore__ void asc_copy_l0c2ub(T*, C*, int, int, int, int, bool, asc_dual_dst_mode, asc_unit_flag_mode,
                                asc_quant_mode, asc_relu_pre_mode, bool, bool, bool, int);

// ---- Threads ----
namespace cce {
struct dim3 {
  __aicore__ explicit dim3(int);
  int x;
};
}  // namespace cce
extern cce::dim3 threadIdx;
template <auto kFunction, class... Arguments>
__aicore__ auto asc_vf_call(cce::dim3, Arguments... arguments) -> decltype(kFunction(arguments...));
template <auto kFunction, class... Arguments>
__aicore__ auto asc_vf_call(Arguments... arguments) -> decltype(kFunction(arguments...));
__simt_callee__ void asc_syncthreads(), asc_threadfence(), asc_threadfence_block();
__simt_callee__ uint32_t asc_ballot(int32_t);
__simt_callee__ bool isnan(float), isinf(float), isfinite(float);
// clang-format off
#define VECTORS(name, T) \
  struct name##2 { T x, y; }; struct name##3 { T x, y, z; }; struct name##4 { T x, y, z, w; }; \
  __simt_callee__ name##2 make_##name##2(T, T); __simt_callee__ name##3 make_##name##3(T, T, T); \
  __simt_callee__ name##4 make_##name##4(T, T, T, T);
VECTORS(float, float) VECTORS(int, int) VECTORS(uint, unsigned)
VECTORS(longlong, long long) VECTORS(ulonglong, unsigned long long)
// clang-format on
#define OF_THREADS(name, ...) \
  template <class T>          \
  __simt_callee__ T name(__VA_ARGS__);
    // clang-format off
OF_THREADS(asc_atomic_add, T*, T) OF_THREADS(asc_atomic_max, T*, T) OF_THREADS(asc_atomic_min, T*, T)
OF_THREADS(asc_atomic_and, T*, T) OF_THREADS(asc_atomic_or, T*, T) OF_THREADS(asc_atomic_xor, T*, T)
OF_THREADS(asc_atomic_exch, T*, T) OF_THREADS(asc_reduce_add, T) OF_THREADS(asc_reduce_max, T)
OF_THREADS(asc_reduce_min, T) OF_THREADS(asc_shfl, T, int, int) OF_THREADS(asc_shfl_xor, T, int, int)
OF_THREADS(asc_shfl_up, T, int, int) OF_THREADS(asc_shfl_down, T, int, int)
__simt_callee__ float fabsf(float), sqrtf(float), rsqrtf(float), expf(float), exp2f(float), logf(float),
    log2f(float), sinf(float), cosf(float), tanhf(float), floorf(float), powf(float, float),
    fmaf(float, float, float);
// clang-format on

// ---- Vector registers ----
template <class T>
struct Vector {
  T lanes[256 / sizeof(T)];
};
using vector_bool = Vector<bool>;
using vector_f32 = Vector<float>;
using vector_f16 = Vector<half>;
using vector_bf16 = Vector<bfloat16_t>;
using vector_f8e4m3 = Vector<float8_e4m3_t>;
using vector_f8e5m2 = Vector<float8_e5m2_t>;
using vector_f4e2m1x2 = Vector<float4_e2m1x2_t>;
using vector_s64 = Vector<int64_t>;
using vector_s8 = Vector<int8_t>;
using vector_s16 = Vector<int16_t>;
using vector_s32 = Vector<int32_t>;
using vector_u8 = Vector<uint8_t>;
using vector_u16 = Vector<uint16_t>;
using vector_u32 = Vector<uint32_t>;

// clang-format off
enum Pattern { PAT_ALL, PAT_ALLF, PAT_H, PAT_Q, PAT_M3, PAT_M4, PAT_VL1, PAT_VL2, PAT_VL3, PAT_VL4, PAT_VL8,
               PAT_VL16, PAT_VL32, PAT_VL64, PAT_VL128 };
// clang-format on
enum Control { ROUND_R, ROUND_A, ROUND_F, ROUND_C, ROUND_Z, ROUND_O, RS_ENABLE, RS_DISABLE, MODE_ZEROING };
enum Part { PART_EVEN, PART_ODD, PART_P0, PART_P1, PART_P2, PART_P3 };
enum Order { VST_VLD, VLD_VST, VST_VST, VV_ALL };
__simd_callee__ vector_bool asc_update_mask_b8(uint32_t&), asc_update_mask_b16(uint32_t&),
    asc_update_mask_b32(uint32_t&);
__simd_callee__ vector_bool asc_create_mask_b8(Pattern), asc_create_mask_b16(Pattern),
    asc_create_mask_b32(Pattern);
__simd_callee__ void asc_mem_bar(Order);

#define ON(name, ...) \
  template <class T>  \
  __simd_callee__ void name(__VA_ARGS__);
#define V Vector<T>
#define BINARY(name) ON(name, V&, V, V, vector_bool) ON(name##_scalar, V&, V, T, vector_bool)
#define COMPARE(name) \
  ON(name, vector_bool&, V, V, vector_bool) ON(name##_scalar, vector_bool&, V, T, vector_bool)
#define UNARY(name) ON(name, V&, V, vector_bool)
#define LOAD(name) ON(name, V&, T*, int)
#define STORE(name) ON(name, T*, V, int, vector_bool)
// clang-format off
BINARY(asc_add) BINARY(asc_sub) BINARY(asc_mul) BINARY(asc_div) BINARY(asc_max) BINARY(asc_min)
BINARY(asc_and) BINARY(asc_or) BINARY(asc_xor) BINARY(asc_exp_sub) BINARY(asc_select)
COMPARE(asc_eq) COMPARE(asc_ne) COMPARE(asc_lt) COMPARE(asc_le) COMPARE(asc_gt) COMPARE(asc_ge)
UNARY(asc_abs) UNARY(asc_neg) UNARY(asc_not) UNARY(asc_relu) UNARY(asc_exp) UNARY(asc_ln) UNARY(asc_sqrt)
UNARY(asc_reduce_sum) UNARY(asc_reduce_max) UNARY(asc_reduce_min) UNARY(asc_pair_reduce_sum)
UNARY(asc_reduce_sum_datablock) UNARY(asc_reduce_max_datablock) UNARY(asc_reduce_min_datablock)
UNARY(asc_duplicate) UNARY(asc_duplicate_highest)
LOAD(asc_loadalign) LOAD(asc_loadalign_brc_elem) LOAD(asc_loadalign_brc_datablock) LOAD(asc_loadalign_unpack)
LOAD(asc_loadalign_unpack4) LOAD(asc_loadalign_brc_elem2datablock)
STORE(asc_storealign) STORE(asc_storealign_pack) STORE(asc_storealign_pack_quarter)
ON(asc_storealign, T*, V, uint16_t, uint16_t, vector_bool) ON(asc_storealign_1st, T*, V, int)
ON(asc_storealign_intlv, T*, V, V) ON(asc_loadalign_deintlv, V&, V&, T*)
ON(asc_intlv, V&, V&, V, V) ON(asc_deintlv, V&, V&, V, V)
ON(asc_shiftleft_scalar, V&, V, int16_t, vector_bool) ON(asc_shiftright_scalar, V&, V, int16_t, vector_bool)
ON(asc_duplicate_scalar, V&, T, vector_bool) ON(asc_arange, V&, T) ON(vmula, V&, V, V, vector_bool, Control)
BINARY(asc_abs_sub) BINARY(asc_prelu) BINARY(asc_madd) UNARY(asc_squeeze) LOAD(asc_loadalign_upsample)
LOAD(asc_loadalign_downsample) ON(asc_leakyrelu, V&, V, T, vector_bool) ON(asc_axpy, V&, V, T, vector_bool)
ON(asc_arange_descend, V&, T) ON(asc_unsqueeze, V&, vector_bool) ON(asc_gather, V&, V, V)
ON(vmadd, V&, V, V, vector_bool, Control)
ON(asc_mull, V&, V&, V, V, vector_bool) ON(asc_gather_datablock, V&, T*, vector_u32, vector_bool)
ON(asc_add, vector_bool&, V&, V, V, vector_bool) ON(asc_addc, vector_bool&, V&, V, V, vector_bool, vector_bool)
ON(asc_sub, vector_bool&, V&, V, V, vector_bool) ON(asc_subc, vector_bool&, V&, V, V, vector_bool, vector_bool)
#define ON_TWO(name, ...) template <class T, class U> __simd_callee__ void name(__VA_ARGS__);
ON_TWO(asc_pack_to_low, Vector<U>&, V) ON_TWO(asc_pack_to_high, Vector<U>&, V)
ON_TWO(asc_unpack_lower, Vector<U>&, V) ON_TWO(asc_unpack_upper, Vector<U>&, V)
ON_TWO(asc_shiftleft, V&, V, Vector<U>, vector_bool) ON_TWO(asc_shiftright, V&, V, Vector<U>, vector_bool)
ON_TWO(asc_scatter, T*, V, Vector<U>, vector_bool)
template <class To, class T, class U> __simd_callee__ void asc_gather(Vector<To>&, T*, Vector<U>, vector_bool);
template <class To, class T, class... Controls> __simd_callee__ void vcvt(Vector<To>&, V, vector_bool, Controls...);
#define B vector_bool
#define H(name) name(vector_u16&, vector_u8, B)
__simd_callee__ void asc_reduce_sum(vector_s32&, vector_s16, B), asc_reduce_sum(vector_u32&, vector_u16, B),
    asc_loadalign(B&, uint32_t*, int), asc_loadalign_upsample(B&, uint32_t*, int),
    asc_loadalign_downsample(B&, uint32_t*, int), asc_storealign(uint32_t*, B, int),
    asc_storealign_pack(uint32_t*, B, int), asc_intlv_b8(B&, B&, B, B), asc_intlv_b16(B&, B&, B, B),
    asc_intlv_b32(B&, B&, B, B), asc_deintlv_b8(B&, B&, B, B), asc_deintlv_b16(B&, B&, B, B),
    asc_deintlv_b32(B&, B&, B, B), H(asc_frequency_histogram_bin0), H(asc_frequency_histogram_bin1),
    H(asc_cumulative_histogram_bin0), H(asc_cumulative_histogram_bin1);
// clang-format on
#undef B
#undef H
#undef V
#undef ON
