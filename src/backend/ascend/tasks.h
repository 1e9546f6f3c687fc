#pragma once
#include <set>
#include <utility>

#include "arith/analyzer.h"
#include "backend/ascend/generate.h"
#include "ir/inspect/print.h"
#include "support/diagnostic.h"

/// A kernel as a tree of tasks, and the passes over it in the order in which `generate.cpp` runs them.
namespace tl::backend::ascend {

using namespace ir::ascend;  // NOLINT(google-build-using-namespace)

/// Both vector cores run one program, so flags and code know only two sides.
enum class Side : uint8_t { Cube, Vector };
inline constexpr Side kSides[] = {Side::Cube, Side::Vector};

/// A set of a block's cores. Core `n` has its pipes from bit `8 * n` of the scheduler's masks.
using Cores = unsigned;
inline constexpr Cores kAiv0 = 1;
inline constexpr Cores kAic = 2;
inline constexpr Cores kAiv1 = 4;
constexpr Cores cores_of(Side side) { return side == Side::Cube ? kAic : kAiv0 | kAiv1; }

/// One access to memory.
struct Touch {
  ir::Buffer storage;
  ir::Region box;      ///< Holds what it reaches. Uses no variable from inside the task.
  ir::Region written;  ///< As the program wrote it.
  ir::Access access = ir::Access::Read;
  Pipe pipe = Pipe::S;
  bool covers = false;     ///< It writes all of `box` whenever its task runs.
  bool steady = true;      ///< It reaches the same elements whenever its task runs.
  bool unit_flag = false;  ///< The hardware orders it against the other side of L0C.
  ir::Exprs when;          ///< The conditions on its task that a loop's counter alone decides.
  ir::Expr clears;         ///< If this holds, it does not read the old contents after all.
  Span span;
  Cores cores = 0;
  int id = 0;  ///< The same in the loops around its task.
};

/// Besides the four configuration registers, fences are ordered as if they were registers.
inline constexpr int kBreakFence = kRegisters;
inline constexpr int kForeignFence = kRegisters + 1;
inline constexpr int kPipeFences = kRegisters + 2;
inline constexpr int kAllRegisters = kPipeFences + kPipes;
constexpr unsigned bit(auto position) { return 1U << static_cast<int>(position); }

/// Masks of registers.
struct RegisterUse {
  unsigned reads = 0;
  unsigned writes = 0;
  unsigned certainly_sets = 0;
  unsigned reads_first = 0;  ///< Before it certainly sets them.
  bool opaque = false;       ///< Has something that keeps all registers in logical order.

  /// Adds what runs after all that so far, perhaps only on some paths.
  void then(const RegisterUse& next, bool certain);
};

struct Loop;

/// What is scheduled as a whole: statements of one pipe, or an inner loop.
struct Task {
  Span span;
  std::string what;   ///< For messages.
  ir::Exprs guard;    ///< It runs if all these hold.
  ir::Exprs assumed;  ///< What `T.assume` has promised by then.
  ir::Block body;
  std::shared_ptr<Loop> loop;
  Pipe pipe = Pipe::S;
  Cores cores = 0;
  uint64_t resources = 0;  ///< The pipes of its cores, and above those the memory ports.
  int64_t latency = 1;
  int64_t busy = 1;
  int64_t written_stage = 0;
  int64_t stage = 0;           ///< How many rounds late it runs.
  std::vector<Touch> touches;  ///< In logical order.
  RegisterUse registers;
  std::set<ir::Expr> variables;      ///< Those that it uses.
  std::set<ir::Buffer> initialises;  ///< It runs once for each version of these.

  /// The variable of its `Let`, if that is what it is.
  [[nodiscard]] ir::Expr defines() const;
};

/// One pipe of one side.
struct Agent {
  Side side = Side::Cube;
  Pipe pipe = Pipe::S;
  auto operator<=>(const Agent&) const = default;
};

/// A flag that is set after one task in each round of a loop, and waited for before another `rounds` later.
/// Neither half is under its task's guard, so they balance whatever runs. With one agent, it is a barrier.
struct Handshake {
  int after = 0;  ///< Places in `Loop::order`.
  int before = 0;
  Agent from;
  Agent to;
  int64_t rounds = 0;
  /// Rounds take these in turn, so that none is set again before it was waited for. A flag between cores
  /// counts, so it needs only one.
  int64_t ids = 1;
  int64_t first_id = 0;
  /// What stands in for flags when their ids have run out. A *channel* is a flag and its acknowledgement,
  /// which several handshakes between the same two pipes share. Both its halves stand before the second task.
  enum class Means : uint8_t { Flag, Mutex, Channel } means = Means::Flag;
  int number = 0;
};

struct Loop {
  Span span;
  int depth = -1;  ///< The kernel's body is a loop of depth -1 that runs once.
  ir::Expr var;
  ir::Expr extent;  ///< Null if only a `break` ends it.
  ir::Buffer done;  ///< A variable that stands for `break`, if there is one.
  int64_t most_versions = 0;
  std::optional<int> unrolled_by;  ///< As `ir::For::factor`, for a `T.unroll`.
  bool offset = false;
  bool manual = false;
  std::set<ir::Buffer> eligible;
  std::vector<Task> tasks;  ///< In source order.

  /// The buffers that hold nothing from one iteration to the next, with the versions that it gives them.
  std::map<ir::Buffer, int64_t> owned;
  std::vector<int> order;  ///< Of issue.
  int64_t last_stage = 0;
  std::vector<Handshake> handshakes;

  [[nodiscard]] bool is_kernel() const { return depth < 0; }
  /// By stage, then by source position.
  [[nodiscard]] std::vector<int> logical_order() const;
};

/// An on-chip buffer.
struct Tile {
  int64_t fixed_versions = 0;
  bool keeps_values = false;
  std::optional<int64_t> address;
  Span annotated_at;
  ir::Expr
      run_time_bytes;  ///< Of one version, if its shape has no bound. It gets what the others leave of UB.
  bool holds_scales = false;
  /// In L1, for an operand of a scaled GEMM: whether K runs along its rows or its columns.
  std::optional<bool> has_k_in_rows;
  /// Of a *shared ring*, whose versions several loops go through: the variable that counts their iterations,
  /// and the mutex of its first version. Each task holds the mutex of its version, and so needs no flags.
  ir::Buffer counter;
  int64_t first_mutex = 0;
  int64_t mutexes = 0;
  const Task* advancing_write = nullptr;  ///< If not null, the counter counts this task's runs instead.
  ir::Buffer scales_of;
  bool used = false;
  Placement placement;
};

struct ConflictHint {
  ir::Region first;
  ir::Region second;
  ir::Exprs args;  ///< By `ConflictArg`.
  std::set<const Loop*> loops;
  Span span;
};

/// All that the passes know about one kernel.
struct Context {
  const ir::Kernel& kernel;
  const Options& options;
  std::vector<Fact>& facts;
  std::vector<Diagnostic>& warnings;
  arith::Analyzer known;  ///< With the range of every counter.
  ir::Expr sid;           ///< Which vector core.
  ir::Expr other_sid;
  ir::Expr some_iterations;  ///< Any positive distance.
  ir::Expr some_periods;     ///< Any number of times that a ring has gone round.
  int vector_cores = 1;
  bool has_cube = false;
  bool has_vector = false;
  bool has_threads = false;
  bool multiplies_from_l1 = false;
  std::map<ir::Buffer, Tile> tiles;
  std::map<ir::Buffer, bool> flipped;  ///< Whether a tile or a view lies in memory as its transpose.
  std::set<ir::Memory> unlimited;
  int64_t freed_ub = 0;
  int64_t first_free_mutex = 2;  ///< GEMMs from L1 have the first two.
  std::vector<ConflictHint> hints;
  std::map<ir::Buffer, int64_t> scratch;  ///< What thread scopes exchange values through, by offset.
  std::array<ir::Buffer, 2> staging;      ///< The rest of L0A and L0B, for GEMMs from L1.
  Loop root;
  Compiled compiled;
};

void for_each_task(Loop& loop, const std::function<void(Task&)>& visit);

// ---- buffers.cpp ----

[[nodiscard]] bool is_global(const ir::Buffer& buffer);
[[nodiscard]] bool is_in(const ir::Buffer& buffer, ir::Memory memory);
[[nodiscard]] bool is_flipped(const ir::Buffer& buffer, const Context& context);
/// The columns of one fractal.
[[nodiscard]] int group_of(const ir::Buffer& buffer);
[[nodiscard]] ir::Expr in_bytes(const ir::Expr& elements, ir::DType dtype);
/// In elements from the start of its tile, through its strides or its layout.
[[nodiscard]] ir::Expr offset_in_memory(const ir::Buffer& buffer, const ir::Exprs& indices,
                                        const arith::Analyzer& known, const Context& context);
/// Whether it is a view that has strides, or that leaves out some of its tile.
[[nodiscard]] bool is_partial_view(const ir::Buffer& buffer);
/// If the layout that was given to a tile of UB is [column group][row][`group` elements]: the rows in each
/// column group.
[[nodiscard]] std::optional<int64_t> fractal_pitch(const ir::Buffer& buffer, int group,
                                                   const Context& context);
/// Calls `visit` on the statement's own expressions, and on the shapes, strides and addresses of its buffers.
void for_each_input(const ir::Stmt& stmt, const std::function<void(const ir::Expr&)>& visit);
/// `ir::substitute`, which also reaches the shapes and strides of views.
[[nodiscard]] ir::Block with_values(const ir::Block& block, const ir::Substitution& values);

// ---- pipes.cpp ----

/// A way between two memories.
struct Route {
  Agent agent;
  int64_t base = 0;  ///< Cycles, as the last two are.
  int64_t bytes_per_cycle = 1;
  int64_t least_busy = 0;
  int64_t more_busy = 0;
  unsigned ports = 0;
};
[[nodiscard]] Route route_of(const ir::Intrinsic& copy, Span span);
/// The pipe that a copy, a GEMM, a vector scope or a flag is for.
[[nodiscard]] std::optional<Agent> agent_of(const ir::Stmt& stmt);
/// Whether it is a flag, a mutex or a barrier that the program wrote.
[[nodiscard]] bool is_sync(const ir::Stmt& stmt);

// ---- operations.cpp ----

/// Checks that the chip has each operation, and refuses those that it lacks. A copy between two memories
/// becomes a `kCopy`, and any other operation on whole tiles in UB gets a `T.SimtVF` of its own.
///
///   fill(x, 0)   =>   with SimtVF(threads=256): fill(x, 0)
///
/// Needs: cores counted, and indices simplified.
/// Gives: only scalar statements, intrinsics and fills of L1 outside vector scopes. The on-chip buffers and
/// their annotations move from the body to `Context::tiles`.
[[nodiscard]] ir::Block prepare_operations(const ir::Block& body, Context& context);

/// Gives an operation on tiles in UB a scope of its own, which has threads only if it needs them.
[[nodiscard]] ir::Stmt in_vector_scope(const ir::Stmt& operation, Context& context);

// ---- padding.cpp ----

/// Sets to zero the rows or columns at the edge of a tile that a copy stores to global memory, and that no
/// statement writes, and warns of it. A tile that nothing writes at all is a mistake, which is left for the
/// simulator to report.
///
///   x: [33, 128]; copy(X, x[:32, :])        copy(X, x[:32, :])
///   copy(x, Y)                         =>   fill(x[32:, :], 0); copy(x, Y)
///
/// Needs: operations prepared, and flags that the compiler places.
[[nodiscard]] ir::Block clear_unwritten_edges(const ir::Block& body, Context& context);

// ---- estimates.cpp ----

/// The cycles until a copy's, GEMM's or vector scope's result, and those for which it holds its pipe.
[[nodiscard]] std::pair<int64_t, int64_t> estimate(const ir::Stmt& stmt, bool rounds_float32,
                                                   bool on_one_core, const Context& context);

// ---- vector_cores.cpp ----

/// Decides whether a block has one vector core or two. `T.MixedKernel` states the number; otherwise it is two
/// only if some work is split between them. With one core, the index `sid` of the core is a constant.
///
///   copy(X[sid, :], x)   =>   copy(X[0, :], x)
///
/// Needs: the kernel as it was traced.
/// Gives: the kernel's body, and `Context::vector_cores`.
[[nodiscard]] ir::Block count_cores(Context& context);

/// The cube core works for both vector cores, so it needs each one's scalars, and all three must go round a
/// loop equally often. Where the cube core depends on such a scalar, every core computes both of its values.
///
///   for i in range(4):              for i in range(4):
///     if sid == 0: n += 1      =>     n0 += 1
///   for j in range(n):              for j in range(max(n0, n1)):
///     gemm(...)                       if j < (n1 if sid else n0): gemm(...)
///
/// Needs: operations prepared.
/// Gives: what the cube core does depends on the vector core only through pure expressions in `sid`, unless
/// it depends on a value from UB.
[[nodiscard]] ir::Block compute_for_both_vector_cores(const ir::Block& body, Context& context);

// ---- cut.cpp, place.cpp ----

/// Cuts the body into tasks, and finds the pipe, the cost and the memory accesses of each. An `if` becomes a
/// guard on each task beneath it. A `break` or `continue` sets a variable that guards the tasks of its loop.
///
///   if c:          =>   task 0: MTE2, if c: copy(X, x)
///     copy(X, x)        task 1: MTE3, if c: copy(x, Y)
///     copy(x, Y)
///
/// Needs: operations prepared, and scopes settled.
/// Gives: the tree of tasks in `Context::root`, with each `T.SimtVF` distributed over its threads.
void cut_into_tasks(const ir::Block& body, Context& context);

/// Gives each scalar task to the cores that need its result. Scalars are not sent between cores, so each core
/// computes its own. A task that no core needs is dropped.
///
///   row = bx * 64         =>   AIC: row = bx * 64
///   copy(A[row, 0], l1)        AIC: copy(A[row, 0], l1)
///
/// Needs: the tree of tasks.
/// Gives: `Task::cores` for every task. The task of an inner loop also has all the accesses and resources of
/// its body.
void place_on_cores(Context& context);

// ---- touches.cpp ----

[[nodiscard]] std::vector<Touch> touches_of(const ir::Block& task, const Context& context);
/// What a loop's tasks touch, as seen from outside it.
[[nodiscard]] std::vector<Touch> touches_of(const Loop& loop, const Context& context);
[[nodiscard]] bool contains(const Touch& outer, const Touch& inner, const Context& context);
[[nodiscard]] bool forces_conflict(const Loop& loop, const Touch& x, const Touch& y, const Context& context);
/// The least distance, from `least` on, at which `y` in a later iteration may meet `x`. With `across`, the
/// two are taken to be on different vector cores.
[[nodiscard]] std::optional<int64_t> first_meeting(const Loop& loop, const Touch& x, const Touch& y,
                                                   int64_t least, const Context& context,
                                                   bool across = false);
/// Whether two writes certainly reach the same bytes when they are on different vector cores.
[[nodiscard]] bool certainly_collide(const Loop& loop, const Touch& x, const Touch& y,
                                     const Context& context);

// ---- registers.cpp ----

[[nodiscard]] RegisterUse registers_of(const ir::Block& task);
/// Adds what keeps each register's readers with their setters, and for each constraint what it is about.
void add_register_constraints(const Loop& loop, schedule::Problem& problem,
                              std::vector<std::string>& about_dependencies,
                              std::vector<std::string>& about_phases);

// ---- versions.cpp, scheduling.cpp, memory.cpp, flags.cpp ----

/// Finds the loops in which each buffer holds nothing from one iteration to the next, and so may have
/// versions. They *own* it.
///
/// Needs: tasks placed on cores.
/// Gives: `Loop::owned`, `Task::initialises`, and the counters of shared rings.
void assign_owners(Context& context);
[[nodiscard]] bool is_owned_inside(const Task& task, const ir::Buffer& storage);
/// Once the versions are chosen, gives the shared rings their mutexes.
void assign_ring_mutexes(Context& context);

/// Puts each loop to the modulo scheduler, inner loops first. It chooses the order in which tasks are issued,
/// their stages, and how many versions each buffer has.
///
///   for k: copy(X[k], x); use(x)   =>   x has 2 versions, so the next copy overlaps use(x)
///
/// Needs: tasks placed on cores, and tiles measured.
/// Gives: `Loop::order`, `Task::stage` and `Placement::versions`. A manual schedule that cannot be kept is an
/// error.
void schedule_tasks(Context& context);

/// Stands in for `schedule_tasks` when the program turns scheduling off and places its own flags. Stages and
/// versions are then errors.
///
/// Needs: tasks placed on cores.
/// Gives: `Loop::order` as in the source.
void keep_source_order(Context& context);
[[nodiscard]] int64_t capacity_of(ir::Memory memory, const Context& context);

/// Finds the bytes of one version of each tile. The cube core's memories hold matrices in whole fractals of
/// 16 rows by 32 bytes, so their shapes are rounded up.
///
///   l1: float16[20, 20]   =>   bytes = 32 * 32 * 2
///
/// Needs: operations prepared, since a GEMM decides which way round a tile lies.
/// Gives: `Placement::slot_bytes` for each tile.
void measure_tiles(Context& context);

/// Gives each tile its address. Tiles share memory only where they would not fit otherwise.
///
///   x: 2 versions of 1024 bytes   =>   x at byte 0
///   y: 2 versions of 1024 bytes        y at byte 2048
///
/// Needs: the order of the tasks, and the versions of each tile.
/// Gives: `Program::placements`. Tiles that do not fit are an error.
void pack_memory(Context& context);

/// Assertions that each tile whose size is known only at run time fits the memory that it was given.
[[nodiscard]] ir::Block checks_of_sizes(const Context& context);

/// Adds the flags that make the pipes, which run at the same time, see memory as if each round's tasks ran in
/// order. A flag that others already imply is left out.
///
///   MTE2: copy(X, x)   =>   MTE2: copy(X, x); set flag 0
///   V:    use(x)            V:    wait for flag 0; use(x)
///
/// Needs: the schedule and the addresses, since tiles that share memory need flags too.
/// Gives: `Loop::handshakes`, each with its ids.
void insert_handshakes(Context& context);

// ---- threads.cpp, simd_scopes.cpp, instructions.cpp, assemble.cpp, printer.cpp ----

/// Gives each `T.SimtVF` the meaning that a kernel of as many threads has on a GPU, by running the shared
/// passes `unfold_vectors` and `settle_scopes` on it.
///
///   own = fragment(1); own[0] = x[tx]   =>   own = local(1); own[0] = x[tx]
///
/// Needs: operations prepared, so that each scope declares its own registers.
/// Gives: a `Fragment` is one tile for the whole scope, and a `Local` is private to each thread.
[[nodiscard]] ir::Block settle_thread_scopes(const ir::Block& body, const Context& context);

/// Turns a `T.SimtVF` into what each of its threads does. `cut_into_tasks` calls this once it has found what
/// the scope reads and writes.
///
///   for i in parallel(512):   =>   for pass in range(2):
///     y[i] = x[i]                    y[pass * 256 + tx] = x[pass * 256 + tx]
///
/// Needs: scopes settled.
/// Gives: no tile operation or fragment, and a barrier between statements whose threads may meet in memory.
[[nodiscard]] ir::Stmt distribute_over_threads(const ir::Stmt& scope, Context& context);

/// Whether stores of whole registers can do it, so that it needs no threads.
[[nodiscard]] bool fills_by_registers(const ir::Stmt& stmt, const Context& context);
/// Operations on whole tiles need threads. This gives them scopes apart from the `T.simd` operations beside
/// them, unless a value would have to pass from one scope to another.
[[nodiscard]] ir::Block split_simd_scope(const ir::Stmt& scope, const Context& context);
/// Turns what is left of the dialect in a `T.SimdVF` into calls: those fills, merging, and the choice of
/// division.
///
///   x[0] = merge(y, mask)   =>   asc_select(x[0], y, x[0], mask)
[[nodiscard]] ir::Stmt finish_simd_scope(const ir::Stmt& scope, const Context& context);

/// Turns tasks' statements into calls of the C interface on flat buffers.
class InstructionSelector {
 public:
  using Slots = std::map<ir::Buffer, ir::Expr>;  ///< Which version of each buffer.

  explicit InstructionSelector(const Context& context) : context_(context) {}
  [[nodiscard]] ir::Block select(const ir::Block& task, const arith::Analyzer& known, const Slots& slots);
  /// Refuses a tile in L0 that is never written with the pitch that it is read with.
  void check_pitches() const;

 private:
  friend class Selection;
  struct Pitch {
    ir::Buffer tile;
    ir::Expr rows;
    bool written;
    Span span;
  };

  const Context& context_;
  std::map<ir::Buffer, ir::Buffer> flat_;
  std::vector<Pitch> pitches_;
};

/// Writes out the code of the cube core or of the vector cores. Its tasks stand in issue order between their
/// flags, as calls of Huawei's C interface. A task of stage `s` runs `s` rounds late.
///
///   for k in range(n):        for q in range(n + 1):
///     stage 0: load(k)   =>     if q < n: load(q)
///     stage 1: use(k)           if q >= 1: use(q - 1)
///
/// Needs: the schedule, the addresses and the handshakes.
/// Gives: one side of a `Program`, with flat on-chip buffers.
[[nodiscard]] ir::Block assemble(Side side, const Context& context, InstructionSelector& selector);
/// Puts an `Alloc` at the start for each local that the code uses and does not declare. The passes keep
/// on-chip buffers in `Context::tiles` instead, so only the verifier needs `on_chip_too`.
[[nodiscard]] ir::Block with_declarations(const ir::Block& code, bool on_chip_too);

/// The kernel's function, after those of its vector scopes.
[[nodiscard]] std::string print_kernel(const ir::Kernel& kernel, const Entry& entry);

// ---- inspect.cpp ----

/// The buffers and the tree of tasks, with all that the passes have decided so far, for `TILELANG_DUMP_IR`.
[[nodiscard]] std::string tasks_as_text(const Context& context);
/// The statements and guards of the tasks in source order, for the verifier. The guards are only evaluated,
/// since a `Let` under one stays in scope for the later tasks.
[[nodiscard]] ir::Block tasks_as_block(const Loop& loop);

}  // namespace tl::backend::ascend
