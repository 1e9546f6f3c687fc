#pragma once
#include <map>
#include <variant>

#include "ir/expr.h"

namespace tl::ir {

struct StmtNode;

/// An immutable, shared statement with its place in the user's source.
class Stmt {
 public:
  template <class Kind>
  Stmt(Kind kind, Span span);

  const StmtNode* operator->() const { return node_.get(); }
  [[nodiscard]] const StmtNode* get() const { return node_.get(); }
  /// Null if the statement is of another kind.
  template <class Kind>
  [[nodiscard]] const Kind* as() const;

 private:
  std::shared_ptr<const StmtNode> node_;
};

/// Statements in order. A `Let` or `Alloc` is in scope until its block ends.
using Block = std::vector<Stmt>;

/// A box in a buffer: one origin and one extent per axis. None of them reads memory.
struct Region {
  Buffer buffer;
  Exprs origin;
  Exprs extents;

  [[nodiscard]] static Region whole(const Buffer& buffer);
  [[nodiscard]] bool is_whole() const;
  /// The extents that are not the constant 1.
  [[nodiscard]] Exprs squeezed_extents() const;
  /// The buffer's indices for a position given along the squeezed extents.
  [[nodiscard]] Exprs at_squeezed(const Exprs& position) const;
  /// The buffer's indices for a position given along every axis.
  [[nodiscard]] Exprs at(const Exprs& position) const;
  /// The load of one element of the matrix that the last two axes hold.
  [[nodiscard]] Expr matrix_element(const Expr& row, const Expr& column, bool transposed) const;
};

/// A layout as users write it. Without `thread` it maps an element to its place in memory; with it,
/// an element and a replica number to a thread and that thread's register.
struct LayoutMap {
  Exprs shape;
  Exprs vars;     ///< One per axis of `shape`.
  Exprs outputs;  ///< Row-major coordinates in the storage, or in the thread's registers.
  Expr thread;
  Expr replica;  ///< A variable below `replicas`, which only `thread` may use.
  int64_t replicas = 1;
};

// ---- What each thread does for itself --------------------------------------------------------------

struct Let {
  Expr var;
  Expr value;
};
/// Declares a buffer that is neither global nor a view. Its contents are unspecified.
struct Alloc {
  Buffer buffer;
};
struct Store {
  Buffer buffer;
  Exprs indices;  ///< Index-typed, as every index is.
  Expr value;     ///< Of the buffer's type.
};
struct Evaluate {
  Expr value;
};
struct If {
  Expr condition;
  Block then;
  Block otherwise;
};
/// `var` takes 0, 1, ... below `extent`, in order; the front end turns starts and steps into arithmetic.
struct For {
  enum class Kind : uint8_t {
    Serial,
    Unrolled,
    Vectorized,  ///< Iterations are independent.
    Pipelined,   ///< Means the same as `Serial`.
  };
  /// A software pipeline as the program wrote it, with `order=`, `stage=` and `group=`.
  struct Schedule {
    struct Step {
      std::vector<int> statements;  ///< Positions in `places`.
      int order = 0;                ///< Its position in the pipelined body; -1 leaves it to the producer.
      int stage = 0;                ///< How many iterations late it runs; -1 likewise.
    };
    std::vector<Step> steps;
    /// Of the body's statements as they were traced, other than `Let`, `Alloc` and `Assume`. Passes add and
    /// split statements, so positions in the body change, but what they make keeps its place in the source.
    std::vector<Span> places;
  };
  Expr var;
  Expr extent;  ///< Pure, of `var`'s type; may be zero or less.
  Block body;
  Kind kind = Kind::Serial;
  int factor = 0;  ///< Pipeline stages, or how far to unroll (0: fully).
  std::shared_ptr<const Schedule> schedule;
};
struct While {
  Expr condition;
  Block body;
};
/// `Break` and `Continue` never leave a `Parallel`'s body; `Return` ends the thread.
struct Jump {
  enum class Kind : uint8_t { Break, Continue, Return };
  Kind kind;
};
struct Assert {
  Expr condition;
  std::string message;
};
/// A pure condition that holds for the rest of the block.
struct Assume {
  Expr condition;
};
/// Waits for the block's threads, or with an `id` for `threads` of them, or for the whole grid.
struct Barrier {
  Expr id;
  Expr threads;
  bool whole_grid = false;
};

// ---- What the threads do together ------------------------------------------------------------------
// Each of these runs once for all the threads that reach it, and is complete when it ends.
// None occurs inside a `Parallel`. Where any operand is local, each thread runs it for itself.

/// Whether threads copy from global to shared memory asynchronously, as with `cp.async`.
enum class AsyncCopies : uint8_t {
  Any,
  Never,
  Preferred,  ///< Wherever the chip can. They are complete when their statement ends.
  InFlight,   ///< They may stay in flight until a wait or the destination's next use. The program commits
              ///< them.
};

/// Independent iterations, each run once by some thread. Directly nested loops are merged into one.
struct Parallel {
  Exprs vars;
  Exprs extents;  ///< Pure.
  Block body;
  std::shared_ptr<const LayoutMap> layout;  ///< The user's choice, if any.
  int vector_width = 0;                     ///< The user's hint, if any.
  AsyncCopies async_copies = AsyncCopies::Any;
};
/// How a copy uses TMA, and the other blocks of its cluster.
struct Transfer {
  enum class Mode : uint8_t {
    Any,
    ByThreads,
    Awaited,  ///< By TMA, if it can.
    Started,  ///< By TMA, and still running when the statement ends.
  };
  enum class Eviction : uint8_t { Normal, First, Last };
  Mode mode = Mode::Any;
  Eviction eviction = Eviction::Normal;
  Expr barrier;          ///< Counts the bytes of a load. A copy to another block arrives at it there.
  Expr block;            ///< The rank of the block that has the destination.
  Exprs rows;            ///< Four rows that stand for the global side's. Nothing is expected or committed.
  bool arrives = false;  ///< The thread that starts a load also arrives at its barrier.
  int multicast = 0;     ///< A mask of the blocks that share one load.
  int leader_every = 0;  ///< One in this many threads starts a copy of its own; with 0, one of them all.
  /// From `T.async_copy`: it may stay in flight, as `cp.async` does, until a wait or the destination's next
  /// use.
  bool async = false;
  AsyncCopies async_copies = AsyncCopies::Any;  ///< For a copy by threads that is not `async`.
};
/// Both sides have the same squeezed extents. Values are converted to the destination's type. In any
/// scope, elements outside the source arrive as its safe value and those outside the destination are skipped.
struct Copy {
  Region source;
  Region destination;
  int vector_width = 0;
  Transfer transfer;
};
/// Combines each element of `source`, or else `value`, into `destination`, each atomically and in the
/// destination's type. Both sides have the same squeezed extents. Elements outside the destination are
/// skipped, and so are those outside a global source that has no safe value.
struct AtomicUpdate {
  Region destination;  ///< Global or shared.
  std::optional<Region> source;
  Expr value;      ///< Pure.
  Expr condition;  ///< Nothing is done unless this bool holds.
  AtomicOp op = AtomicOp::Add;
  MemoryOrder order = MemoryOrder::Relaxed;
  bool prefers_tma = false;
};
/// Loads a tile of a convolution's patch matrix. That has a row for each output pixel, in NHW order, and a
/// column for each tap: a position in the square window, and a channel. Columns past the last are zero.
struct Im2col {
  Region source;       ///< The whole of an NHWC tensor.
  Region destination;  ///< It has two squeezed extents, both constant.
  Expr first_pixel;    ///< Pure, as the next is.
  Expr first_tap;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;
  Transfer::Eviction eviction = Transfer::Eviction::Normal;

  /// For a position in the tile: whether the matrix has that column, and the load that gives the element.
  [[nodiscard]] std::pair<Expr, Expr> element(const Exprs& position) const;
};
/// Elements outside the buffer are skipped.
struct Fill {
  Region destination;
  Expr value;  ///< Of the buffer's type, and pure.
};
/// `c = (clear ? 0 : c) + a * b`, accumulated in at least `c`'s type. Each region has rank 2 or more,
/// constant extents, and extent 1 on all but its last two axes. Operands are shared, fragment or local.
struct Gemm {
  enum class Policy : uint8_t { Square, FullRow, FullCol };
  Region a;
  Region b;
  Region c;
  bool transpose_a = false;  ///< `a` is stored K by M.
  bool transpose_b = false;  ///< `b` is stored N by K.
  Policy policy = Policy::Square;
  Expr clear;  ///< A pure bool.

  /// Each run of `granularity` elements along K is multiplied by a scale of one byte. Four share a word.
  struct Scales {
    enum class Format : uint8_t {
      /// Powers of two: byte `(k_start + k) / granularity % 4` of the word at `[row % 32, row / 32]`.
      TensorMemory,
      /// float8_e4m3fn, in the word at `[row, (k_start + k) / 64 % columns]`.
      RowMajor,
      /// float8_e4m3fn, in word number `k / 64 * rows + row % 32 * (rows / 32) + row / 32`.
      Chunked,
    };
    Region a;
    Region b;
    Expr k_start;
    int a_granularity;
    int b_granularity;
    Format format = Format::TensorMemory;
  };
  std::optional<Scales> scales;
  bool by_warp_groups = false;  ///< With Hopper's `wgmma`.
  bool async = false;           ///< Still running when the statement ends.
  /// Also multiplies in the next block of the cluster. Each of the two has half of B's columns.
  bool paired = false;
  Expr barrier;  ///< Gets one arrival when the GEMM is complete, in both blocks if `paired`.

  /// 2:4 sparsity. Of every four elements along K, `a` keeps two, and four bits of `metadata` say which. In
  /// 32-bit types it keeps one of two, and the bits number halves of an element. `k()` counts them all.
  struct Sparsity {
    Region metadata;  ///< Integers, with a row for each of `a`'s.
    bool transposed = false;
  };
  std::optional<Sparsity> sparsity;

  /// Made by `store_in_bytes`: `a` and `b` are bytes, each with two elements of this type that are neighbours
  /// along K. `k()` then counts bytes.
  std::optional<DType> packed;

  [[nodiscard]] int64_t m() const;
  [[nodiscard]] int64_t n() const;
  [[nodiscard]] int64_t k() const;
};
/// Combines `source` along `axis`, in the destination's type. The destination's squeezed extents are
/// the source's without that axis. Extents are constant and neither side is global.
struct Reduce {
  Region source;
  Region destination;
  int axis = 0;
  Combiner combiner = Combiner::Sum;
  bool absolute = false;  ///< Combines absolute values.
  bool clear = true;      ///< Otherwise the old contents are combined in too, once.
  bool may_pair = true;   ///< A chip may keep two sums, and add to both with one instruction.
};
/// An inclusive scan along `axis`, in the destination's type. Both sides have the same rank and constant
/// extents, neither is global, and they may be the same region.
struct Scan {
  Region source;
  Region destination;
  int axis = 0;
  Combiner combiner = Combiner::Sum;
  bool reverse = false;
};
/// Inside a `Parallel` only: one contribution to an element of a reducer.
struct Accumulate {
  Buffer reducer;
  Exprs indices;
  Expr value;
  Combiner combiner = Combiner::Sum;
};
/// Writes the combined contributions to a fragment or shared buffer of the same shape and type.
struct FinishReducer {
  Buffer reducer;
  Buffer destination;
  Combiner combiner = Combiner::Sum;
};
/// Made by back ends: the per-thread code of one of the above, which needs no barrier that it lacks.
struct Lowered {
  Block body;
  bool prefetch = false;  ///< Its stores may land late; whoever made it has placed the wait and the barrier.
  AsyncCopies async_copies = AsyncCopies::Any;
};

/// Made by the pipeliner: `threads` more threads are launched after the kernel's own, and one of them runs
/// `body` while the others go on. The two sides keep order through mbarriers alone. A kernel has at most one,
/// at its top level.
struct Producer {
  Block body;
  int threads = 0;
};

/// An operation, scope or annotation that only one target has. That target's header, such as
/// `ir/instructions/ascend.h`, has the table of them and says what the fields of each mean.
struct Intrinsic {
  struct Operand {
    Region region;
    Access access = Access::Read;
  };
  const Instruction* instruction = nullptr;  ///< Its entry in that table.
  Exprs args;
  std::vector<Operand> operands;
  Block body;

  [[nodiscard]] bool is(const Instruction& entry) const { return instruction == &entry; }
};

struct StmtNode {
  std::variant<Let, Alloc, Store, Evaluate, If, For, While, Jump, Assert, Assume, Barrier, Parallel, Copy,
               Fill, Gemm, Reduce, Scan, Accumulate, FinishReducer, Lowered, Producer, Intrinsic,
               AtomicUpdate, Im2col>
      kind;
  Span span;
};

template <class Kind>
const Kind* Stmt::as() const {
  return std::get_if<Kind>(&node_->kind);
}

/// `Parallel`, `Copy`, `AtomicUpdate`, `Im2col`, `Fill`, `Gemm`, `Reduce`, `Scan` or `FinishReducer`.
[[nodiscard]] bool is_tile_operation(const Stmt& stmt);

inline void append(Block& block, const Block& more) { block.insert(block.end(), more.begin(), more.end()); }

}  // namespace tl::ir
