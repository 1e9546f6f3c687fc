#pragma once
#include "ir/function.h"
#include "ir/instructions/calls.h"

/// The intrinsics of Huawei's Ascend chips, as the dialect writes them and as the back end leaves them.
///
/// The dialect's own scopes, operations and annotations come first, each with its `args`. The back end turns
/// them into the calls of Huawei's C interface that follow here and in `ascend_simd.h`. Such a call has the
/// name of its entry, and exactly the intrinsic's `args`.
namespace tl::ir::ascend {

/// The intrinsics of one family take the same arguments and do the same, apart from their `Opcode::variant`.
enum class Family : uint8_t {
  Dialect,      ///< It is gone from a finished program.
  VectorScope,  ///< Its body becomes a function of its own. All the families below are calls.
  Setter,
  // Synchronisation.
  Flag,          ///< Between two pipes of a core.
  CoreFlag,      ///< Between a block's cube core and its vector cores.
  BlockBarrier,  ///< Between all blocks.
  Mutex,
  PipeBarrier,
  // The copy engines and the cube unit. `sim/ascend/engines.cpp` lists the arguments of each.
  GlobalToUb,
  UbToGlobal,
  GlobalToL1,
  FillL1,
  UbToL1,
  L1ToL0,
  ScalesToL0,
  Mmad,
  L0cToGlobal,
  L0cToUb,
  // The vector unit.
  Binary,
  Compare,
  Function,
  MultiplyAdd,
  Convert,
  Reduce,
  ReduceBlocks,
  ReducePairs,
  Load,
  LoadTwo,
  Gather,
  Store,
  StoreFirst,
  StoreTwo,
  Fence,
  Duplicate,
  Shuffle,
  Pack,
  Arange,
  Select,
  Carry,
  WideMultiply,
  Histogram,
  Squeeze,
  Unsqueeze,
  Unpack,
  GatherBlocks,
  GatherLanes,
  Scatter,
  FirstLanes,
  LoadMask,
  StoreMask,
};

/// What passes may know of an intrinsic without knowing which one it is.
enum Trait : uint8_t {
  kWaits = 1 << 0,            ///< It is the half of a flag, barrier or mutex that holds up its pipe.
  kTransposing = 1 << 1,      ///< It is a copy that transposes its matrix.
  kSwaps = 1 << 2,            ///< It is a comparison that exchanges its operands first.
  kBitwise = 1 << 3,          ///< It takes lanes of any type, as bits.
  kShifts = 1 << 4,           ///< It takes only integers, and an int16 count.
  kDivides = 1 << 5,          ///< It runs at the rate of a division.
  kSpecialFunction = 1 << 6,  ///< It takes only floats, and runs at the rate of `exp`.
};

/// An entry of Ascend's table. As for any `Instruction`, its address is its id.
struct Opcode : Instruction {
  template <class Variant = int>
  constexpr Opcode(std::string_view name, Family family = Family::Dialect, Variant variant = {},
                   int traits = 0)
      : Instruction{name}, family(family), variant(static_cast<int>(variant)), traits(traits) {}

  [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
  [[nodiscard]] bool is_call() const { return family > Family::VectorScope; }
  [[nodiscard]] bool is_sync() const { return family >= Family::Flag && family <= Family::PipeBarrier; }

  Family family;
  int variant;
  int traits;
};

[[nodiscard]] inline const Opcode& opcode_of(const Intrinsic& intrinsic) {
  return static_cast<const Opcode&>(*intrinsic.instruction);
}

// ---- Scopes ----
inline constexpr Opcode kStage{"Stage"};  ///< (stage). Its `Let`s outlive it.
inline constexpr Opcode kTask{"Task"};    ///< (latency, busy), each 0 to have it estimated.
inline constexpr Opcode kPerCoreTask{"PerCoreTask"};
inline constexpr Opcode kCubeOnly{"Cube"};
inline constexpr Opcode kVectorOnly{"Vector"};
inline constexpr Opcode kSimt{"SimtVF", Family::VectorScope};  ///< (latency, threads, the thread's index)
inline constexpr Opcode kSimd{"SimdVF", Family::VectorScope};  ///< (latency)
/// (`Register`, whether the new value is other than the first). The body has the calls that set it.
inline constexpr Opcode kSet{"set"};

// ---- Work ----
inline constexpr Opcode kCopy{"copy"};  ///< (`CopyArg`...) on source and destination.
inline constexpr Opcode kGemm{"gemm"};  ///< (`GemmArg`...) on A, B, C and perhaps their scales.

// ---- Annotations ----
/// (vector cores in a block; 0 leaves it open). Starts each kernel. `thread_index[0]` tells those cores
/// apart.
inline constexpr Opcode kCores{"cores"};
inline constexpr Opcode kOffset{"enable_offset"};            ///< Of the loop around it, as the next is.
inline constexpr Opcode kEligible{"multi_buffer_eligible"};  ///< On buffers.
inline constexpr Opcode kVersions{"versions"};               ///< (count or 0, keeps values) on a buffer.
inline constexpr Opcode kAddress{"address"};                 ///< (byte) on a buffer.
inline constexpr Opcode kRunTimeSize{"run_time_size"};       ///< (bytes, which the host knows) on a buffer.
inline constexpr Opcode kUnlimited{"unlimited"};             ///< (`Memory`)
inline constexpr Opcode kFreedUb{
    "freed_ub"};  ///< (bytes of UB that Huawei's compiler is told not to reserve)
inline constexpr Opcode kScalesOf{"scales_of"};  ///< On a scale handle and its tile.
inline constexpr Opcode kConflict{"conflict"};   ///< (`ConflictArg`...) on one or two regions.

// ---- Calls that set a configuration register ----
inline constexpr Opcode kEnableHf32{"asc_enable_hf32", Family::Setter};
inline constexpr Opcode kDisableHf32{"asc_disable_hf32", Family::Setter};
inline constexpr Opcode kSetHf32Rounding{"asc_set_hf32_round_mode", Family::Setter};
inline constexpr Opcode kSetDirectionM{"asc_set_mmad_direction_m", Family::Setter};
inline constexpr Opcode kSetDirectionN{"asc_set_mmad_direction_n", Family::Setter};
inline constexpr Opcode kSetPadding{"asc_set_copy_pad_val", Family::Setter};
/// (a word whose value is the `Op`, a zero of the type). The word ends the C function's name, as in
/// `asc_set_atomic_add_float()`.
inline constexpr Opcode kSetAtomic{"asc_set_atomic_", Family::Setter};
inline constexpr Opcode kClearAtomic{"asc_set_atomic_none", Family::Setter};
inline constexpr Opcode kSetL1Layout{"asc_set_gm2l1_nz_para", Family::Setter};
inline constexpr Opcode kSetL0cLayout{"asc_set_l0c_copy_nz_para", Family::Setter};

// ---- Calls that synchronise. A flag takes (from, to, id), a `kSyncPipe` (pipe), the others (pipe, id). ----
inline constexpr Opcode kSetFlag{"asc_sync_notify", Family::Flag};
inline constexpr Opcode kWaitFlag{"asc_sync_wait", Family::Flag, 0, kWaits};
inline constexpr Opcode kSetCoreFlag{"asc_sync_intra_arrive", Family::CoreFlag};
inline constexpr Opcode kWaitCoreFlag{"asc_sync_intra_wait", Family::CoreFlag, 0, kWaits};
inline constexpr Opcode kArriveBlocks{"asc_sync_inter_arrive", Family::BlockBarrier};
inline constexpr Opcode kWaitBlocks{"asc_sync_inter_wait", Family::BlockBarrier, 0, kWaits};
inline constexpr Opcode kLock{"asc_lock", Family::Mutex, 0, kWaits};
inline constexpr Opcode kUnlock{"asc_unlock", Family::Mutex};
inline constexpr Opcode kSyncPipe{"asc_sync_pipe", Family::PipeBarrier};

// ---- Calls that copy and multiply ----
inline constexpr Opcode kGlobalToUb{"asc_copy_gm2ub_align", Family::GlobalToUb};
inline constexpr Opcode kUbToGlobal{"asc_copy_ub2gm_align", Family::UbToGlobal};
inline constexpr Opcode kRowsToL1{"asc_copy_gm2l1_nd2nz", Family::GlobalToL1};
inline constexpr Opcode kColumnsToL1{"asc_copy_gm2l1_dn2nz", Family::GlobalToL1, 0, kTransposing};
inline constexpr Opcode kFillL1{"asc_fill_l1", Family::FillL1};
inline constexpr Opcode kUbToL1{"asc_copy_ub2l1", Family::UbToL1};
inline constexpr Opcode kToL0A{"asc_copy_l12l0a", Family::L1ToL0};
inline constexpr Opcode kToL0B{"asc_copy_l12l0b", Family::L1ToL0};
inline constexpr Opcode kTransposeToL0A{"asc_copy_l12l0a_transpose", Family::L1ToL0, 0, kTransposing};
inline constexpr Opcode kTransposeToL0B{"asc_copy_l12l0b_transpose", Family::L1ToL0, 0, kTransposing};
inline constexpr Opcode kScalesToL0A{"asc_copy_l12l0a_mx", Family::ScalesToL0};
inline constexpr Opcode kScalesToL0B{"asc_copy_l12l0b_mx", Family::ScalesToL0};
inline constexpr Opcode kMmad{"asc_mmad", Family::Mmad};
inline constexpr Opcode kScaledMmad{"asc_mmad_mx", Family::Mmad};
inline constexpr Opcode kL0cToGlobal{"asc_copy_l0c2gm", Family::L0cToGlobal};
inline constexpr Opcode kL0cToUb{"asc_copy_l0c2ub", Family::L0cToUb};

// ---- Calls that are expressions. The functions below make them. ----
inline constexpr Instruction kDeclareRegister{"register"};
/// <bits in a lane>(a word whose value is how many lanes are active, or `-n` for every `n`th)
inline constexpr Instruction kCreateMask{"asc_create_mask", {Operand::Int}};
/// (register, predicate): what is assigned to a variable that keeps its other lanes. It is gone from a
/// finished program.
inline constexpr Instruction kMerge{"merge", {Operand::Value, Operand::Value}};
inline constexpr Instruction kThreadFence{"thread_fence"};
/// <the `Op`>(value): the combination of a value over the 32 threads of a warp.
inline constexpr Instruction kWarpReduce{"asc_reduce", {Operand::Value}};

enum CopyArg : uint8_t { kTransposes, kPads, kSplitAxis, kCopyUnitFlag, kVectorCore, kPitch, kCacheMode };
enum GemmArg : uint8_t { kTransposeA, kTransposeB, kClears, kGemmUnitFlag };
enum ConflictArg : uint8_t { kForces, kLevel, kWithinIteration, kAcrossIterations, kGroup };
inline constexpr int kAbsent = -2;  ///< In place of an optional integer among those.

/// In the order of their bits in the scheduler's masks.
enum class Pipe : uint8_t { MTE1, MTE2, MTE3, M, V, FIX, S, All };
inline constexpr int kPipes = 7;
[[nodiscard]] std::string_view name_of(Pipe pipe);

enum class Register : uint8_t { Hf32, Direction, Padding, Atomic };
inline constexpr int kRegisters = 4;

inline constexpr int kBlockBytes = 32;      ///< The unit in which on-chip memory is addressed.
inline constexpr int kFractalRows = 16;     ///< Cube operands lie in pieces of this many blocks.
inline constexpr int kRegisterBytes = 256;  ///< A predicate has one bit for each.
inline constexpr DType kPredicate{DType::Kind::Bool, 8, kRegisterBytes};
/// What a finished program has in memory in place of 4-bit floats, so that every address counts bytes.
inline constexpr DType kFloat4Pair{DType::Kind::Float4E2M1FN, 4, 2};
inline constexpr int kScaleDepth = 64;  ///< The elements along K that one pair of MX scales is for.
inline constexpr int kEventIds = 8;
inline constexpr int kCrossCoreIds = 16;
inline constexpr int kMostArrivals = 15;  ///< A flag between cores counts up to this; one between pipes to 1.
inline constexpr int kMutexes = 32;

/// What a word stands for, where a reader of its call has to search for it among the arguments.
enum class Meaning : uint8_t { Other, Pipe, Rounding, Saturation, Part, Handshake };
/// A *word* is a constant of the C interface, which is printed by its name.
[[nodiscard]] Expr word(std::string name, int value = 0, Meaning meaning = Meaning::Other);
[[nodiscard]] Expr word(Pipe pipe);
[[nodiscard]] inline Meaning meaning_of(const Expr& e) {
  return e->op == Op::Int ? static_cast<Meaning>(e->code) : Meaning::Other;
}
/// The last argument of a flag that the compiler inserted, which is not printed: the number of its handshake.
[[nodiscard]] Expr handshake_mark(int number);
/// That number, or 0.
[[nodiscard]] int handshake_of(const Intrinsic& call);
[[nodiscard]] Expr declare_register(DType dtype);
[[nodiscard]] Expr create_mask(int bits, const Expr& pattern);
[[nodiscard]] Expr reduce_in_warp(Combiner combiner, const Expr& value);

/// The intrinsic, if the statement is one with that entry, or of that family.
[[nodiscard]] const Intrinsic* match(const Stmt& stmt, const Opcode& opcode);
[[nodiscard]] const Intrinsic* match(const Stmt& stmt, Family family);
/// The first kernel that is written in the dialect, if any.
[[nodiscard]] const Kernel* find_kernel(const Function& function);

[[nodiscard]] inline Memory memory_of(const Buffer& buffer) { return buffer.storage()->memory; }
/// `UB`, `L1`, `global memory` and so on.
[[nodiscard]] std::string_view memory_name(const Buffer& buffer);

/// `float2`, `uint4` and so on: the C type of a thread's vector of 32-bit or 64-bit lanes.
[[nodiscard]] std::string vector_type_name(DType dtype);

/// Where an on-chip buffer lies in its memory.
struct Placement {
  int64_t offset = 0;
  int64_t slot_bytes = 0;
  int64_t versions = 1;

  [[nodiscard]] int64_t end() const { return offset + slot_bytes * versions; }
};

/// A scheduled and synchronised kernel: what is printed, and what the pipe simulator runs. On-chip buffers
/// are flat. Besides scalar statements it has only vector scopes and calls of the C interface.
struct Program {
  std::optional<Block> cube;
  std::optional<Block> vector;  ///< Each vector core runs it.
  int vector_cores = 1;
  Expr block_index;
  Expr vector_core_index;
  std::map<Buffer, Placement> placements;
  std::string prelude;  ///< It has the format of each `T.print`.
};

}  // namespace tl::ir::ascend
