#pragma once
#include "sim/ptx/program.h"

namespace tl::sim::timing {

/// How an instruction takes part in timing.
enum class Kind : uint8_t {
  Rename,  ///< No machine instruction: its results are ready when its operands are.
  Compute,
  Branch,
  Load,
  Store,
  Atomic,
  AsyncCopy,  ///< `cp.async`
  BulkCopy,   ///< By TMA.
  AsyncMma,   ///< `wgmma` and `tcgen05.mma`
  Commit,     ///< Closes a group of its queue.
  Wait,       ///< For groups of its queue.
  CommitAndWait,
  ArriveAfter,  ///< Arrives at a barrier once its queue has drained.
  Barrier,      ///< Arrives at one, waits at one, or both.
  Fence,        ///< Nothing is moved across it.
};

/// Each scheduler has its own of these, but for the last, which an SM's four share.
enum class Unit : uint8_t { Any, Integer, Float, Double, Special, Tensor, LoadStore };
constexpr int kUnits = 7;

/// What a thread may have in flight.
enum class Queue : uint8_t { Copies, BulkStores, Mmas };
constexpr int kQueues = 3;

/// Which neighbours the assembler can make one instruction of.
enum class Shape : uint8_t { Other, Scale, Sum, Logic, FloatProduct, FloatSum };

/// What the assembler makes of one PTX instruction. Fractions are averages, where that depends on the code
/// around it.
struct Cost {
  Kind kind = Kind::Compute;
  Unit unit = Unit::Any;
  float slots = 1;  ///< Machine instructions.
  float uses = 1;   ///< Of its unit. For a tensor core, one use is a float16 MMA of 16 by 8 by 16.
  float steps = 1;  ///< Its longest chain of dependent instructions.
  Shape shape = Shape::Other;
  Queue queue = Queue::Copies;
};

/// `sm` is the compute capability that the PTX is for.
[[nodiscard]] Cost cost_of(const ptx::Instruction& instruction, std::string_view opcode, int sm);

/// Whether these are some of the words between an opcode's dots.
[[nodiscard]] bool has_words(std::string_view opcode, std::string_view words);

}  // namespace tl::sim::timing
