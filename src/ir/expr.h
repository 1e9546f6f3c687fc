#pragma once
#include <compare>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/dtype.h"
#include "ir/functions.h"
#include "ir/instructions/instruction.h"
#include "support/span.h"

namespace tl::ir {

struct ExprNode;
struct BufferNode;

/// An immutable, typed, shared expression; null by default. `==` and `<=>` compare structure, with
/// variables and buffers compared by identity, so expressions can key a `std::map`. The order does
/// not depend on addresses, which keeps generated code the same from run to run.
class Expr {
 public:
  Expr() = default;
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  explicit operator bool() const { return node_ != nullptr; }
  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  [[nodiscard]] bool is(const Expr& other) const { return node_ == other.node_; }

  bool operator==(const Expr& other) const;
  std::strong_ordering operator<=>(const Expr& other) const;

 private:
  std::shared_ptr<const ExprNode> node_;
};
using Exprs = std::vector<Expr>;

/// A shared, immutable buffer declaration; null by default. Compared by identity, ordered by age.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(BufferNode declaration);

  explicit operator bool() const { return node_ != nullptr; }
  const BufferNode* operator->() const { return node_.get(); }
  const BufferNode& operator*() const { return *node_; }
  /// The buffer that owns the memory: this one, unless it is a view.
  [[nodiscard]] const Buffer& storage() const;

  bool operator==(const Buffer&) const = default;
  std::strong_ordering operator<=>(const Buffer& other) const;

 private:
  std::shared_ptr<const BufferNode> node_;
};

enum class Scope : uint8_t {
  Global,        ///< Element accesses are guarded axis by axis; no other scope's are.
  Shared,        ///< One per block.
  Fragment,      ///< One logical tile per block, wherever the back end keeps it.
  Local,         ///< One per thread. A rank-0 local is a `T.alloc_var`, and starts as zero.
  Reducer,       ///< Touched only by `Fill` (with the identity), `Accumulate` and `FinishReducer`.
  TensorMemory,  ///< One per block. Touched only by copies, fills and GEMMs.
};

/// Which memory a shared buffer is in, on a chip that has several. All but the first are Ascend's.
enum class Memory : uint8_t { Main, L1, L0A, L0B, L0C, Scalars, ScalesA, ScalesB };

struct BufferNode {
  /// For messages and generated code only. Mutable because `x = T.alloc_shared(...)` creates the
  /// buffer before the assignment names it.
  mutable std::string name;
  DType dtype;
  Scope scope = Scope::Global;
  Exprs shape;    ///< Index-typed; reads no memory. Constant outside global memory.
  Exprs strides;  ///< In elements. Empty means row-major, which is all that non-global buffers can be.
  Buffer viewed;  ///< For `T.reshape` and `T.view`: the owner of the memory, never itself a view.
  Expr address;   ///< For `T.make_tensor`: the pointer-typed variable that holds the first element's address.
  Span span;
  Memory memory = Memory::Main;
  uint64_t id = 0;  ///< Set by `Buffer`.
};

enum class Access : uint8_t { Read = 1, Write = 2, ReadWrite = 3 };
constexpr bool reads(Access access) { return access != Access::Write; }
constexpr bool writes(Access access) { return access != Access::Read; }

/// Operands are evaluated in no fixed order, except that `And`, `Or` and `Select` evaluate only what
/// decides the result. Both operands of a binary operation have one type; promotion is the front end's job.
/// Every result is wrapped or rounded to its own type, so `uint8(200) << 1` is 144.
enum class Op : uint8_t {
  Int,    ///< `integer`; also for bool.
  Float,  ///< `real`, already rounded to the type.
  Var,
  Cast,  ///< To float: nearest, ties to even. To integer: see `truncate`. To bool: `!= 0`.
         ///< A tiny type is only cast from and to the one it is computed in, and from float64.
  Reinterpret,
  Add,
  Sub,
  Mul,
  Div,  ///< Floats only; the four below are for integers only.
  FloorDiv,
  FloorMod,
  TruncDiv,
  TruncMod,
  Min,  ///< Of a number and NaN: the number.
  Max,
  BitAnd,
  BitOr,
  BitXor,
  Shl,  ///< A negative count, or one of the type's width or more, shifts every bit out.
  Shr,  ///< Arithmetic for signed types.
  Eq,
  Ne,
  Lt,
  Le,
  And,
  Or,
  Neg,
  Not,
  BitNot,
  Select,   ///< (condition, if true, if false)
  Math,     ///< `math()`, `rounding()`
  Lookup,   ///< `table[args[0]]`, for index functions that have no closed form.
  Load,     ///< `buffer[args]`. One more index than the buffer has axes picks a lane of a vector.
  Address,  ///< `&buffer[args]`, through which `access()` is done to `integer` elements (0: not known).
  Atomic,   ///< `atomic_op()` on `buffer[args but the last]` with the last; gives the value from before.
  Warp,     ///< `warp_op()`
  Call,     ///< Of `instruction`, with `attribute(...)`. See `instructions/calls.h`.
  Pack,     ///< (low, high): two floats as one pair, such as a float16x2. See `is_packed`.
  Lane,     ///< Lane `code` of a pair.
};

struct ExprNode {
  Op op = Op::Int;
  DType dtype;
  uint8_t code = 0;  ///< Read through the accessors below.
  uint8_t mode = 0;
  int64_t integer = 0;  ///< A variable's identity; otherwise as `Op` says.
  double real = 0;
  Exprs args;
  Buffer buffer;
  mutable std::string name;  ///< A variable is named after it is made, as a buffer is.
  std::shared_ptr<const std::vector<int32_t>> table;  ///< Of a `Lookup`, or a `Call`'s attributes.
  const Instruction* instruction = nullptr;

  // Derived from the above by `make`.
  bool reads_memory = false;  ///< Somewhere inside: its value can change between two evaluations.
  bool has_effects = false;   ///< Somewhere inside: it must be evaluated exactly once.
  uint32_t size = 1;          ///< Nodes, counting shared ones each time; saturates.
  uint32_t depth = 1;
  uint64_t hash = 0;

  [[nodiscard]] Math math() const { return static_cast<Math>(code); }
  [[nodiscard]] Rounding rounding() const { return static_cast<Rounding>(mode); }
  [[nodiscard]] AtomicOp atomic_op() const { return static_cast<AtomicOp>(code); }
  [[nodiscard]] MemoryOrder order() const { return static_cast<MemoryOrder>(mode); }
  [[nodiscard]] WarpOp warp_op() const { return static_cast<WarpOp>(code); }
  [[nodiscard]] int attribute(size_t number) const { return table->at(number); }
  /// For `Load`, `Address` and `Atomic`: what is done to `buffer`, and where.
  [[nodiscard]] Access access() const;
  [[nodiscard]] Exprs indices() const;
};

/// Seals a node as it is. The builders in `ir/build.h` also fold constants; prefer them.
[[nodiscard]] Expr make(ExprNode node);

[[nodiscard]] inline std::optional<int64_t> as_int(const Expr& e) {
  return e && e->op == Op::Int ? std::optional(e->integer) : std::nullopt;
}
[[nodiscard]] inline bool is_int(const Expr& e, int64_t value) { return as_int(e) == value; }
[[nodiscard]] inline bool is_constant(const Expr& e) { return e->op == Op::Int || e->op == Op::Float; }
/// Neither reads memory nor has effects, so it may be moved, repeated or dropped.
[[nodiscard]] inline bool is_pure(const Expr& e) { return !e->reads_memory && !e->has_effects; }
/// Only its first operand is sure to be evaluated.
[[nodiscard]] inline bool is_lazy(const Expr& e) {
  return e->op == Op::Select || e->op == Op::And || e->op == Op::Or;
}
/// Whether it divides integers by a run-time value, and so may fail where the program would not evaluate it.
[[nodiscard]] inline bool divides_by_variable(const Expr& e) {
  return e->op >= Op::FloorDiv && e->op <= Op::TruncMod && e->args[1]->op != Op::Int;
}
[[nodiscard]] inline bool is_fma(const Expr& e) { return e->op == Op::Math && e->math() == Math::Fma; }
/// Whether it is arithmetic on pairs, as from `T.add2`, which means the same operation on each lane. A pair
/// is never named or stored, so both lanes of a result repeat it: `lane(pack(a, b) + pack(c, d), 0)` is `a +
/// c`.
[[nodiscard]] inline bool is_packed(const Expr& e) {
  return e->dtype.lanes == 2 && ((e->op >= Op::Add && e->op <= Op::Max) || e->op == Op::Math);
}
/// Nothing unless every one is a constant.
[[nodiscard]] std::optional<std::vector<int64_t>> as_ints(const Exprs& list);

/// The shape of a buffer that is not in global memory.
[[nodiscard]] std::vector<int64_t> static_shape(const Buffer& buffer);
/// The declared strides, or the row-major ones; int64 where they are not constants.
[[nodiscard]] Exprs strides_of(const Buffer& buffer);
/// How many elements one unit of that extent or stride of the caller's tensor stands for: 2 where it
/// counts bytes of 4-bit values, else 1.
[[nodiscard]] int elements_per_unit(const Buffer& tensor, int axis, bool is_stride);

}  // namespace tl::ir

template <>
struct std::hash<tl::ir::Expr> {
  size_t operator()(const tl::ir::Expr& e) const { return e->hash; }
};
