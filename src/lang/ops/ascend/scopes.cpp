// Launches, loops, tasks and vector scopes.
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/ops/ascend/dialect.h"
#include "lang/values/scalar.h"
#include "lang/values/vectors.h"

namespace tl::lang::ops::ascend {
namespace {

using ir::Expr;
using ir::Intrinsic;
using ir::Region;

constexpr int64_t kMostThreads = 2048;
constexpr int64_t kLastStage = 1000;
const std::string kOpenScope = "ascend.scope";  ///< The attribute that `open_scope` reads.
const std::string kKernel = "ascend.kernel";    ///< The block's index in the last kernel of the dialect.

Value launch(Builder& b, const Args& args, int64_t vector_cores) {
  const List& blocks = *args["blocks"].as<List>();
  if (blocks.size() != 1) args.refuse("blocks", "one extent, since Ascend's grid has one dimension");
  Construct kernel =
      *call(b, *find_op("Kernel"), blocks, {{"threads", 2}, {"prelude", args["prelude"]}}).as<Construct>();
  kernel.open = [open = kernel.open, vector_cores](Builder& builder) {
    const Value block = open(builder);
    builder.attributes()[kKernel] = builder.kernel().block_index[0];
    emit(builder, kCores, {ir::index(vector_cores)});
    return vector_cores == 0 ? block : Value(List{block, builder.kernel().thread_index[0]});
  };
  return kernel;
}

/// The common loop, with the annotations that the scheduler reads.
Value annotated_loop(const Value& common, const Args& args) {
  if (args.has("order") || args.has("stage")) {
    mistake("unsupported", "on Ascend, ", args.callee(), " takes no `order` or `stage`")
        .help("put its statements in `with T.Stage(...)`")
        .raise();
  }
  std::vector<Intrinsic::Operand> eligible;
  if (const Value given = args.hint(kEligible.name, kEligible.name); !given.is_none()) {
    for (const Value& buffer : items_of(given)) {
      if (!buffer.as<ir::Buffer>())
        args.refuse("annotations", "given a list of buffers as `multi_buffer_eligible`");
      eligible.push_back({Region::whole(*buffer.as<ir::Buffer>())});
    }
  }
  const auto offset = known_truth(args.hint(kOffset.name, kOffset.name));
  if (!offset) args.refuse("annotations", "given true or false as `enable_offset`");
  Construct loop = *common.as<Construct>();
  loop.open = [open = loop.open, eligible, offset](Builder& b) {
    Value index = open(b);
    if (*offset && !in_vector_scope(b)) emit(b, kOffset, {});
    if (!eligible.empty() && !in_vector_scope(b)) emit(b, kEligible, {}, eligible);
    return index;
  };
  return loop;
}

/// A `T.Parallel` whose iterations work on whole registers has no lanes left to be spread over.
ir::Block with_serial_loops_of_registers(const ir::Block& body) {
  return ir::rewrite(body, [](const ir::Stmt& stmt) -> ir::Block {
    const auto* loop = stmt.as<ir::Parallel>();
    if (!loop || !ir::contains<Intrinsic>(loop->body)) return {stmt};
    ir::Block nest = loop->body;
    for (size_t axis = loop->vars.size(); axis-- > 0;)
      nest = {{ir::For{loop->vars[axis], loop->extents[axis], std::move(nest)}, stmt->span}};
    return nest;
  });
}

/// A scope that is one task, or a part of one.
Value task_scope(const Opcode& opcode, const ir::Exprs& args, std::array<int, 3> extents = {}) {
  const int threads = extents[0] * extents[1] * extents[2];
  const auto open = [=, scope = &opcode](Builder& b) -> Value {
    if (!b.in_kernel())
      mistake("outside-kernel", "`T.", scope->name, "` must be inside `with T.Kernel(...)`").raise();
    require_core_level(b, concat("`T.", scope->name, '`'));
    ir::Exprs all = args;
    ir::Exprs vars;
    if (threads > 0) {
      vars.push_back(ir::var("thread"));
      b.bound_counter(vars[0], ir::index(threads));
      all.insert(all.end(), {ir::index(threads), vars[0]});
    }
    // Inside, the common operations on threads must see those of the scope rather than the vector cores.
    const auto cores = std::pair(b.kernel().threads, b.kernel().thread_index);
    if (threads > 0) {
      const auto& [x, y, z] = b.kernel().threads = extents;
      b.kernel().thread_index[0] = x == threads ? vars[0] : vars[0] % x;
      if (y > 1) b.kernel().thread_index[1] = vars[0] / x % y;
      if (z > 1) b.kernel().thread_index[2] = vars[0] / x / y;
      b.kernel_state("rng_seed") = {};  // Registers do not outlive a scope.
    }
    const Value outer = b.attributes()[kOpenScope];
    if (scope != &kCubeOnly && scope != &kVectorOnly) b.attributes()[kOpenScope] = ir::call(*scope, {});
    b.open(Builder::ScopeKind::Branch, vars, [&b, scope, all, outer, cores](ir::Block body, Span span) {
      std::tie(b.kernel().threads, b.kernel().thread_index) = cores;
      b.attributes()[kOpenScope] = outer;
      if (scope == &kSimd) body = with_serial_loops_of_registers(body);
      return ir::Block{{Intrinsic{scope, all, {}, std::move(body)}, span}};
    });
    return scope == &kVectorOnly ? Value(b.kernel().thread_index[0]) : Value();
  };
  return Construct{Construct::Statement::With, opcode.name, open};
}

Value stage(Builder&, const Args& args) {
  const auto open = [number = ir::index(whole_number(args, "stage", 0, kLastStage))](Builder& b) {
    if (!b.in_kernel() || open_scope(b) || b.in_parallel()) {
      mistake("ascend-scope", "`T.Stage` encloses whole tasks of a kernel, so it cannot be ",
              !b.in_kernel()    ? "outside `T.Kernel`"
              : b.in_parallel() ? "inside `T.Parallel`"
                                : concat("inside `T.", open_scope(b)->name, '`'))
          .raise();
    }
    b.open(Builder::ScopeKind::Plain, {}, [number](ir::Block body, Span span) {
      return ir::Block{{Intrinsic{&kStage, {number}, {}, std::move(body)}, span}};
    });
    return Value();
  };
  return Construct{Construct::Statement::With, kStage.name, open};
}

Value task(Builder&, const Args& args) {
  const auto cycles = [&](std::string_view name) {
    return args.has(name) ? whole_number(args, name, 1, INT32_MAX) : 0;
  };
  if (args.has("latency") && cycles("latency") < cycles("ii")) args.refuse("latency", "at least `ii`");
  return task_scope(kTask, ir::indices({cycles("latency"), cycles("ii")}));
}

Value simt_scope(Builder&, const Args& args) {
  const List counts = items_of(args["threads"]);
  std::array<int, 3> extents{1, 1, 1};
  if (counts.empty() || counts.size() > extents.size()) args.refuse("threads", "one to three extents");
  for (size_t axis = 0; axis < counts.size(); ++axis)
    extents[axis] = static_cast<int>(args.with("threads", counts[axis]).integer("threads", 1, kMostThreads));
  if (int64_t{extents[0]} * extents[1] * extents[2] > kMostThreads)
    args.refuse("threads", concat("at most ", kMostThreads, " in all"));
  return task_scope(kSimt, {ir::index(args.integer("latency"))}, extents);
}

void require_threads(Builder& b, const Args& args) {
  if (open_scope(b) != &kSimt) mistake("ascend-scope", args.callee(), " must be inside `T.SimtVF`").raise();
}

/// Gives the dialect a common operation that needs threads. `special` may build it in a way of its own.
void add_for_threads(Table& table, std::string_view name,
                     const std::function<Value(Builder&, const Args&)>& special = {}) {
  Op op = *std::ranges::find(table, name, &Op::name);
  op.name = intern(concat("ascend.", name));
  op.build = [common = op.build, special](Builder& b, const Args& args) {
    require_threads(b, args);
    const Value own = special ? special(b, args) : Value();
    return own.is_none() ? common(b, args) : own;
  };
  table.push_back(std::move(op));
}

}  // namespace

void add_structure(Table& table) {
  table.push_back({"ascend.Kernel", "*blocks, prelude=None", Anywhere,
                   "A launch of blocks. Each has a cube core, a vector core or both, as its work needs.",
                   [](Builder& b, const Args& args) { return launch(b, args, 0); }});
  table.push_back(
      {"ascend.MixedKernel", "*blocks, sids=2, prelude=None", Anywhere,
       "A launch of blocks with a cube core and `sids` vector cores; `as` gives (block, vector core).",
       [](Builder& b, const Args& args) { return launch(b, args, whole_number(args, "sids", 1, 2)); }});
  constexpr std::pair<std::string_view, std::string_view> kLoops[] = {
      {"ascend.Pipelined",
       "A loop whose iterations overlap, with up to `num_stages` versions of each buffer."},
      {"ascend.Persistent", "The tiles of `domain` that fall to block `index` of `wave_size` blocks."},
      {"ascend.serial", "A loop that runs in order, like `range`."},
      {"ascend.Serial", "A loop that runs in order, like `range`."}};
  for (const auto& [name, doc] : kLoops) {
    const Op common = *std::ranges::find(table, name.substr(name.find('.') + 1), &Op::name);
    table.push_back(
        {name, common.parameters, Anywhere, doc, [build = common.build](Builder& b, const Args& args) {
           return annotated_loop(build(b, args), args);
         }});
  }
  table.push_back(
      {"ascend.Stage", "stage", Anywhere,
       "Runs the tasks in its body `stage` rounds of the loop late, and makes the loop's schedule manual.",
       stage});
  table.push_back({"ascend.Task", "latency=None, ii=None", Anywhere,
                   "Makes statements of one pipe a single task, perhaps with a cost of its own in cycles.",
                   task});
  table.push_back({"ascend.PerCoreTask", "", Anywhere, "One task, of whose alternatives each core runs one.",
                   [](Builder&, const Args&) { return task_scope(kPerCoreTask, {}); }});
  table.push_back(
      {"ascend.SimtVF", "threads=128, latency=0", Anywhere,
       "Runs its body in threads on a vector core. `latency` replaces the estimate of its cycles.",
       simt_scope});
  table.push_back(
      {"ascend.SimdVF", "latency=0, lanes=128", Anywhere,
       "Runs the `T.simd` operations in its body on a vector core.", [](Builder&, const Args& args) {
         // Only PTO's code generator uses `lanes`.
         if (const int64_t lanes = args.integer("lanes"); lanes != 64 && lanes != 128 && lanes != 256)
           args.refuse("lanes", "64, 128 or 256");
         return task_scope(kSimd, {ir::index(args.integer("latency"))});
       }});
  table.push_back({"ascend.Cube", "", Anywhere, "Its body is for the cube core.",
                   [](Builder&, const Args&) { return task_scope(kCubeOnly, {}); }});
  table.push_back({"ascend.Vector", "vector=2", Anywhere,
                   "Its body is for `vector` vector cores; `as` gives which.",
                   [](Builder&, const Args& args) {
                     return task_scope(kVectorOnly, {ir::index(whole_number(args, "vector", 1, 2))});
                   }});
}

void add_threads(Table& table) {
  constexpr int kWarp = 32;
  for (const auto* name :
       {"get_thread_binding", "get_thread_bindings", "get_thread_extent", "get_thread_extents"})
    add_for_threads(table, name);
  for (const auto& [name, combiner] : {std::pair("warp_reduce_sum", ir::Combiner::Sum),
                                       {"warp_reduce_max", ir::Combiner::Max},
                                       {"warp_reduce_min", ir::Combiner::Min}}) {
    add_for_threads(table, name, [combiner](Builder& b, const Args& args) {
      const Expr value = to_expr(args.scalar("value"));
      const bool has_instruction =
          value->dtype.lanes == 1 && (value->dtype.bits == 32 || value->dtype == ir::kFloat16);
      return has_instruction && b.kernel().thread_count() % kWarp == 0
                 ? Value(b.let(reduce_in_warp(combiner, value)))
                 : Value();
    });
  }
  table.push_back({"ascend.ascend_threadfence", "", Tile,
                   "Makes the thread's earlier stores visible to other threads before its later ones.",
                   [](Builder& b, const Args& args) {
                     require_threads(b, args);
                     b.evaluate(ir::call(kThreadFence, {}));
                     return Value();
                   }});
}

Expr vector_for_c(Builder& b, const Expr& vector) {
  const ir::DType dtype = vector->dtype;
  const int bits = dtype.bits * dtype.lanes;
  if (open_scope(b) != &kSimt) {
    mistake("ascend-scope", "only the threads of `T.SimtVF` can give C code a ", dtype)
        .help("a register of `T.SimdVF` has 256 bytes, and comes from an operation of `T.simd`")
        .raise();
  }
  const int word = bits > 128 ? 64 : std::min(bits, 32);
  if (bits > 256 || bits % word != 0 || word % 8 != 0 || word == 24 || dtype.is_bool() ||
      dtype.lane() == ir::kFloat64)
    mistake("vector-lanes", "Ascend's C has no type for a ", dtype).raise();
  Expr lanes = b.pin(make_vector(lanes_of(vector)));
  if (dtype.bits >= 32 && dtype.lanes <= 4) return lanes;
  const auto kind = dtype.is_signed() && !dtype.is_float() ? ir::DType::Kind::Int : ir::DType::Kind::UInt;
  return reinterpret_lanes(lanes, {kind, static_cast<uint8_t>(word), static_cast<uint16_t>(bits / word)});
}

const Opcode* open_scope(Builder& b) {
  const auto* scope = b.attributes()[kOpenScope].as<Expr>();
  return scope ? static_cast<const Opcode*>((*scope)->instruction) : nullptr;
}

bool in_ascend_kernel(Builder& b) {
  const auto* block = b.attributes()[kKernel].as<Expr>();
  return block && b.in_kernel() && *block == b.kernel().block_index[0];
}

}  // namespace tl::lang::ops::ascend
