#pragma once
#include "ir/instructions/gpu.h"
#include "support/text.h"

/// The instructions that only the CUDA back end issues; `ir/instructions/gpu.h` has the others. One without a
/// `define` function is a function of the same name in `device/`. Attributes are given in angle brackets.
namespace tl::backend::cuda {

using Form = std::span<const int32_t>;  ///< The attributes of one call.

/// An `Instruction::define` for one statement of PTX, written as `inline_asm` takes it.
[[nodiscard]] std::string ptx_function(std::string_view suffix, std::string_view parameters,
                                       std::string_view ptx, bool touches_memory = true);

std::string define_mma(Form form);
std::string define_sparse_mma(Form form);
std::string define_scaled_mma(Form form);
std::string define_ldmatrix(Form form);
std::string define_wgmma(Form form);
std::string define_sparse_wgmma(Form form);
std::string define_tma_load(Form form);
std::string define_tma_store(Form form);
std::string define_tma_im2col(Form form);
std::string define_tcgen05_mma(Form form);
std::string define_tcgen05_load(Form form);
std::string define_tcgen05_store(Form form);

[[nodiscard]] int mma_type(ir::DType dtype, bool is_operand);

using enum ir::Operand;
using enum ir::Effect;
using ir::Instruction;

// ---- `mma.sync` and `wgmma` ----

/// An `ir::kWarpMma` of a tile's GEMM.
inline constexpr Instruction kMmaSync{"mma", {Address, Address, Address}, kGemm, ir::kVoid, define_mma};
/// The same for a 2:4 sparse A, with its metadata last. K counts A's zeros too.
inline constexpr Instruction kSparseMma{
    "mma_sp", {Address, Address, Address, Value}, kGemm, ir::kVoid, define_sparse_mma};
/// <which pair of lanes in each four has A's scales, which one lane has B's>(c, a, b, A's scales, B's): the
/// product of 4-bit floats, 64 deep, with a float8 scale for each 16.
inline constexpr Instruction kScaledMma{
    "mma_scaled", {Address, Address, Address, Value, Value}, kGemm, ir::kVoid, define_scaled_mma};
/// (this lane's row, four words)
inline constexpr Instruction kStoreMatrices{"stmatrix", {Shared, Address}};
/// (tile, bytes from its start, the leading offset): the low word of a matrix descriptor.
inline constexpr Instruction kMatrixDescriptor{
    "matrix_descriptor", {Address, Int, Int}, kAsyncRead, ir::kUInt32};
/// <N, K, operand type, accumulator type, whether A is in registers, the high words of A's and B's
/// descriptors, whether each is M- or N-major>(c, A's descriptor or registers, B's descriptor, accumulate)
inline constexpr Instruction kWgmma{"wgmma", {Address, Value, Int, Int}, kGemm, ir::kVoid, define_wgmma};
/// The same for a 2:4 sparse A, with its metadata and its sparsity selector last. K counts A's zeros too.
inline constexpr Instruction kSparseWgmma{
    "wgmma_sp", {Address, Value, Int, Int, Value}, kGemm, ir::kVoid, define_sparse_wgmma};

// ---- TMA ----

/// <axes, coordinates, eviction policy, multicast mask, whether the mbarrier is the first block's>
/// (tensor map, tile, bytes from its start, mbarrier, coordinates). More coordinates than axes gather 4 rows.
inline constexpr Instruction kTmaLoad{
    "tma_load", {Value, Address, Int, Mbarrier, Values}, kAsyncWrite, ir::kVoid, define_tma_load};
/// <eviction policy>(tensor map, tile, bytes from its start, mbarrier, the channel, column, row and image of
/// the first pixel's window, the column and row of the tap in it)
inline constexpr Instruction kTmaIm2col{
    "tma_im2col", {Value, Address, Int, Mbarrier, Values}, kAsyncWrite, ir::kVoid, define_tma_im2col};
/// <axes, coordinates, eviction policy, whether it adds>(tensor map, tile, bytes from its start, coordinates)
inline constexpr Instruction kTmaStore{
    "tma_store", {Value, Address, Int, Values}, kAsyncRead, ir::kVoid, define_tma_store};
/// (to, from, bytes, mbarrier, block): `cp.async.bulk`, which copies one run and needs no tensor map.
inline constexpr Instruction kBulkLoad{
    "bulk_load", {Address, Address, Int, Mbarrier}, kAsyncWrite | kAligned};
inline constexpr Instruction kBulkStore{"bulk_store", {Address, Address, Int}, kAsyncRead | kAligned};
inline constexpr Instruction kBulkToBlock{
    "bulk_to_block", {Address, Address, Int, Mbarrier, Int}, kAsyncWrite};
/// (tensor): orders the thread's own accesses of global memory with TMA's.
inline constexpr Instruction kGlobalProxyFence{"fence_global_proxy", {Tiles}};
/// (tensor): does nothing, but tells passes that C code reaches the tensor through a tensor map.
inline constexpr Instruction kUsesTensor{"uses_tensor", {Address}};
inline constexpr Instruction kPrefetchTensorMap{"prefetch_tensor_map", {Value}};

// ---- Copies by threads that tell the L2 cache what to keep ----

/// <bytes, eviction policy>(to, from): an `ir::kVectorCopy` from global memory, and one to it.
inline constexpr Instruction kHintedLoad{"load_with_policy", {Address, Address, Optional, Bool}, kAligned};
inline constexpr Instruction kHintedStore{"store_with_policy", {Address, Address}, kAligned};
/// <bytes, eviction policy>: an `ir::kAsyncCopy`.
inline constexpr Instruction kHintedAsyncCopy{
    "cp_async_with_policy", {Shared, Address, Optional, Bool}, kAligned};

// ---- `tcgen05`. *Blocks* is 2 in a kernel whose MMAs work in pairs of blocks, and else 1. ----

enum class Tcgen05Kind : uint8_t { F16, Tf32, F8f6f4, I8, BlockScaled };
/// <kind, blocks, whether A is in tensor memory, the high words of A's and B's descriptors>
/// (c, a, b, instruction descriptor, accumulate, A's and B's scales)
inline constexpr Instruction kTcgen05Mma{"tcgen05_mma", {Values}, kGemm, ir::kVoid, define_tcgen05_mma};
/// <blocks>(mbarrier, in both blocks): what `ir::kArriveAfterMma` is for one thread.
inline constexpr Instruction kTcgen05Commit{"tcgen05_commit", {Mbarrier, Bool}, kArrives | kAfterMma};
/// <blocks>(128 shared words, tile, offset)
inline constexpr Instruction kTcgen05Copy{"tcgen05_copy_scales", {Address, Address, Int}, kAsyncRead};
/// <number in `layout::tcgen05_atoms`, repetitions, words>(tile, offset, registers)
inline constexpr Instruction kTcgen05Load{
    "tcgen05_ld", {Address, Int, Address}, 0, ir::kVoid, define_tcgen05_load};
inline constexpr Instruction kTcgen05Store{
    "tcgen05_st", {Address, Int, Address}, 0, ir::kVoid, define_tcgen05_store};
inline constexpr Instruction kTcgen05WaitLoads{"tcgen05_wait_ld"};
inline constexpr Instruction kTcgen05WaitStores{"tcgen05_wait_st"};
/// (tile, offset)
inline constexpr Instruction kTmemAddress{"tmem_address", {Address, Int}, 0, ir::kUInt32};
/// <blocks>(where the first column's address is left, columns) and <blocks>(that address, columns)
inline constexpr Instruction kTmemAllocate{"tcgen05_alloc", {Address, Int}};
inline constexpr Instruction kTmemFree{
    "tcgen05_dealloc", {Int, Int}, 0, ir::kVoid, [](Form form) {
      return ptx_function(
          "columns", "unsigned first, int count",
          concat("tcgen05.dealloc.cta_group::", form[0], ".sync.aligned.b32 $r(first), $r(count);"));
    }};
/// Marks where the program is done with all its tensor memory, until `add_prologue` frees it there.
inline constexpr Instruction kTmemDone{"done_with_tensor_memory"};
/// These order a thread's work on tensor memory with a barrier.
inline constexpr Instruction kTcgen05FenceBefore{"tcgen05_before_thread_sync"};
inline constexpr Instruction kTcgen05FenceAfter{"tcgen05_after_thread_sync"};

// ---- Threads, mbarriers and clusters ----

/// True in one lane of the warp.
inline constexpr Instruction kElect{"elect", {}, 0, ir::kBool};
/// (thread): its warp's number, in a uniform register.
inline constexpr Instruction kWarpOf{"warp_of", {Int}, 0, ir::kInt32};
/// (mbarrier, arrivals), and the fence that shows the initialised mbarriers to TMA and to the cluster.
inline constexpr Instruction kMbarrierInit{"mbarrier_init", {Mbarrier, Int}};
inline constexpr Instruction kMbarrierInitFence{"fence_barrier_init"};
/// An `ir::kMbarrierWait` that also acquires what other blocks have written.
inline constexpr Instruction kMbarrierWaitInCluster{
    "mbarrier_wait_in_cluster", {Mbarrier, Int}, kSync | kHandshake};
inline constexpr Instruction kClusterArriveRelaxed{"cluster_arrive_relaxed"};
/// (tile, block): a generic pointer to the tile of another block.
inline constexpr Instruction kInBlock{"in_block", {Address, Int}, 0, ir::kPointer};

}  // namespace tl::backend::cuda
