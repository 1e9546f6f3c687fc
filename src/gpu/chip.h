#pragma once
#include "gpu/context.h"
#include "gpu/layout/fragment_layouts.h"
#include "gpu/layout/storage.h"

namespace tl::gpu {

/// Where a tile operation stands.
struct Site {
  const ir::Kernel& kernel;
  const Context& context;
  const Storage& storage;
  ThreadRange team;  ///< The threads that run it together.
  SerialLoops around;
  Span span;
  bool repeats = false;  ///< Whether any loop is around it.
};

enum class Factor : uint8_t { A, B };

/// One way for the warps of a team to divide a GEMM into MMA instructions.
class GemmPlan {
 public:
  /// Either a tile in memory, or the value that a thread has for each register of `operand()`'s layout.
  struct Operand {
    std::optional<ir::Region> tile;
    std::function<ir::Expr(const ir::Expr& reg)> in_register;
  };

  virtual ~GemmPlan() = default;
  /// The layout of the M x N result.
  [[nodiscard]] virtual Fragment accumulator() const = 0;
  /// The layout in which the instructions take an operand, in the shape in which the operand is stored.
  [[nodiscard]] virtual Fragment operand(Factor which) const = 0;
  /// A thread's code. `c` is its array of registers in the accumulator's layout.
  [[nodiscard]] virtual ir::Block emit(const ir::Gemm& gemm, const Operand& a, const Operand& b,
                                       const ir::Buffer& c, const Site& site) const = 0;
};
using GemmPlans = std::vector<std::unique_ptr<const GemmPlan>>;

/// One way for a team to copy a region between tensor memory and registers.
struct CopyPlan {
  Fragment holders;  ///< Over the region's squeezed extents.
  /// A thread's code, which is complete when it ends. `words` is an array of its registers in that layout.
  std::function<ir::Block(const ir::Buffer& words, bool loads)> emit;
};

/// All that the GPU layer knows of a vendor's chip. A back end derives one of its own.
class Chip {
 public:
  std::string name;          ///< For messages, as is the next.
  std::string async_copy;    ///< The instruction that copies from global to shared memory asynchronously.
  int lanes = 0;             ///< The threads of a warp.
  int64_t shared_bytes = 0;  ///< The most that a block can have.
  int named_barriers = 0;
  int thread_registers = 0;  ///< The most that a thread, and a block, can have.
  int block_registers = 0;
  int banks = 0;                  ///< Of shared memory. Each is 4 bytes wide.
  int sector_bytes = 0;           ///< The least that one access of global memory moves.
  int widest_global_access = 16;  ///< In bytes. Shared memory takes 16.
  bool adds_float32_in_pairs = false;

  virtual ~Chip() = default;

  /// A set of a warp's lanes, as warp operations take it. The default is all of them.
  [[nodiscard]] ir::Expr lane_mask(uint64_t bits = UINT64_MAX) const {
    return ir::int_const(static_cast<int64_t>(bits), lanes > 32 ? ir::kUInt64 : ir::kUInt32);
  }

  /// The most bytes of global memory that one instruction can add to, each element atomically; 0 if it takes
  /// one element at a time.
  [[nodiscard]] virtual int widest_atomic_add(ir::DType) const { return 0; }
  /// Whether such an instruction could do the statement for several neighbouring elements.
  [[nodiscard]] bool can_widen_atomic(const ir::Stmt& stmt) const {
    const ir::ExprNode* e = stmt.as<ir::Evaluate>() ? &*stmt.as<ir::Evaluate>()->value : nullptr;
    return e && e->op == ir::Op::Atomic && e->atomic_op() == ir::AtomicOp::Add &&
           e->order() == ir::MemoryOrder::Relaxed && e->buffer->scope == ir::Scope::Global &&
           !e->buffer.storage()->address && widest_atomic_add(e->dtype) > 0;
  }

  /// The type in which tensor cores would accumulate the GEMM: its own, or else a wider one. Nothing if they
  /// do not take its operands.
  [[nodiscard]] virtual std::optional<ir::DType> accumulator_type(const ir::Gemm& gemm) const = 0;
  /// At least one plan, best first, for a GEMM of whole warps that has its `accumulator_type`.
  [[nodiscard]] virtual GemmPlans plan_gemm(const ir::Gemm& gemm, const Site& site) const = 0;
  /// How a GEMM whose operands are in shared memory can run on while the threads go ahead.
  enum class Overlap : uint8_t {
    None,
    UntilAwaited,  ///< All its threads start it, and `ir::kMmaWait` waits for it.
    ByOneWarp,     ///< One warp can start it for all, and `ir::kArriveAfterMma` tells of its end.
  };
  [[nodiscard]] virtual Overlap overlap_of(const ir::Gemm&) const { return Overlap::None; }
  /// Whether the accumulator's registers must be written before the GEMM, even if it does not read them.
  [[nodiscard]] virtual bool needs_defined_accumulator(const ir::Gemm&) const { return false; }
  /// The same for the left operand, which an earlier iteration may make, so that the first seems to have
  /// none.
  [[nodiscard]] virtual bool needs_defined_left_operand(const ir::Gemm&) const { return false; }

  /// `value` combined over all lanes of a warp, if one instruction does that. Else null.
  [[nodiscard]] virtual ir::Expr reduce_warp(ir::Combiner, const ir::Expr& /*value*/) const { return {}; }

  /// For a chip with tensor memory: the best plan that `suits`, or else the best of all.
  [[nodiscard]] virtual CopyPlan plan_copy(const ir::Region&, const Site&,
                                           const std::function<bool(const Fragment&)>& /*suits*/) const {
    internal_error("this chip has no tensor memory");
  }

  /// Makes a block's accesses of fragments into those of the thread's registers, for one register of a loop.
  using InRegisters = std::function<ir::Block(const ir::Block&, const ir::Expr& reg)>;
  /// A thread's code for a loop in this layout, if the chip has a better way than the plain one.
  [[nodiscard]] virtual std::optional<ir::Stmt> emit_loop(const ir::Parallel&, const Fragment&,
                                                          const InRegisters&, const Site&) const {
    return std::nullopt;
  }
};

}  // namespace tl::gpu
