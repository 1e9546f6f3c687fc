#include <algorithm>
#include <utility>

#include "analysis/knowledge.h"
#include "backend/cuda/choose_instructions.h"
#include "backend/cuda/mma/tiling.h"
#include "backend/cuda/tma/rules.h"
#include "backend/cuda/tma/swizzle_atoms.h"
#include "gpu/layout/shared_layouts.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"
#include "passes/fallbacks.h"
#include "support/diagnostic.h"

namespace tl::backend::cuda {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Scope;
using ir::Stmt;
using Mode = ir::Transfer::Mode;

/// A smaller store is done sooner by threads.
constexpr int64_t kSmallestTmaBytes = 1024;

/// A box cannot be stored before the start of its tensor. This is what a kernel must test of a region's place
/// to know that it is not: along the axes where the region is then `wholly` outside, or along the others.
Expr starts_inside(const ir::Region& region, bool wholly, const arith::Analyzer& known) {
  Expr condition = ir::bool_const(true);
  for (size_t axis = 0; axis < region.origin.size(); ++axis) {
    const Expr& start = region.origin[axis];
    const int64_t extent = ir::as_int(region.extents[axis]).value_or(0);
    if (extent > 0 && (known.divisor(start) % extent == 0) == wholly && !known.proves(ir::ge(start, 0)))
      condition = ir::both(condition, ir::ge(start, 0));
  }
  return condition;
}

arith::Analyzer assuming(arith::Analyzer known, const Expr& condition) {
  known.assume(condition);
  return known;
}

Stmt only_if(const Expr& condition, const Stmt& stmt, Block otherwise = {}) {
  if (ir::is_int(condition, 1)) return stmt;
  return {ir::If{condition, Block(1, stmt), std::move(otherwise)}, stmt->span};
}

class Chooser {
 public:
  Chooser(const ir::Kernel& kernel, bool stage_results, const Context& context)
      : kernel_(kernel),
        context_(context),
        stage_results_(stage_results),
        divergence_(kernel),
        fixed_(gpu::fixed_tiles(kernel)),
        effects_(ir::effects_of(kernel.body)),
        stores_may_lag_(kernel.may_alias.empty() && !ir::contains(kernel.body, publishes_stores)) {
    ir::walk(kernel.body, [&](const Stmt& stmt) {
      ir::for_each_access(stmt,
                          [&](const Buffer& buffer, ir::Access) { uses_[buffer.storage()].push_back(stmt); });
    });
  }

  std::optional<Block> operator()(const Stmt& stmt, const arith::Analyzer& known) {
    if (const auto* gemm = stmt.as<ir::Gemm>()) return Block{{choose(stmt, *gemm), stmt->span}};
    if (const auto* copy = stmt.as<ir::Copy>()) return choose(stmt, *copy, known);
    if (const auto* update = stmt.as<ir::AtomicUpdate>()) return choose(stmt, *update, known);
    return std::nullopt;
  }

 private:
  [[nodiscard]] std::optional<ThreadRange> team_of(const Stmt& stmt) const {
    const analysis::Reach& reach = divergence_.reach(stmt);
    bool together = reach.together;
    ir::for_each_expr(stmt, [&](const Expr& e) { together &= divergence_.is_uniform(e); });
    return together ? analysis::as_range(reach.threads) : std::nullopt;
  }

  [[nodiscard]] std::string why_no_wgmma(const Stmt& stmt, ir::Gemm gemm) const {
    const bool insists = std::exchange(gemm.by_warp_groups, true);
    if (!insists && !context_.options.wgmma) return "`pass_configs` turns it off";
    const auto team = team_of(stmt);
    if (!team || team->first % 128 != 0 || team->count % 128 != 0)
      return "its threads are not whole warp groups of 128";
    const Mma* mma = find_mma(gemm);
    if (!mma || gemm.a.buffer->scope == Scope::Local || gemm.c.buffer->scope == Scope::Local)
      return concat("it does not multiply ", gemm.a.buffer->dtype, " into ", gemm.c.buffer->dtype, " here");
    if (gemm.k() % mma->depth() != 0) return concat("K is not a multiple of ", mma->depth());
    const std::vector<WarpTiling> ways = WarpTiling::all(gemm, *team);
    if (ways.empty())
      return concat("the result does not divide into 64 rows by a multiple of 8 columns for each of ",
                    team->count / 128, " warp groups");
    const Buffer& b = gemm.b.buffer;
    if (!gemm.transpose_b && b->dtype.bits != 16)
      return concat('`', b->name, "` would need `transpose_B=True`, unlike 16-bit types");
    const auto fixed = fixed_.find(b.storage());
    if (fixed != fixed_.end() && !(insists && kernel_.layouts.contains(b))) return fixed->second;
    return fit_operand(gemm.b, gemm.transpose_b, ways.front().instruction_columns(), context_.known).obstacle;
  }

  ir::Gemm choose(const Stmt& stmt, ir::Gemm gemm) {
    if (gemm.c.buffer->scope == Scope::TensorMemory) return gemm;
    if (context_.target.has_wgmma()) {
      const std::string obstacle = why_no_wgmma(stmt, gemm);
      if (!obstacle.empty() && gemm.by_warp_groups)
        error("wgmma", stmt->span, "`wgmma` cannot do this GEMM: ", obstacle).help("use `T.gemm`").raise();
      if (!obstacle.empty())
        context_.facts.push_back({Fact::Kind::Instruction, stmt->span, "", "no wgmma: " + obstacle});
      gemm.by_warp_groups = obstacle.empty();
    }
    gemm.async &= gemm.by_warp_groups;
    if (gemm.by_warp_groups) result_shapes_.insert({gemm.m(), gemm.n()});
    return gemm;
  }

  /// Whether all other uses of the tensor are copies to other parts of it, in whatever iterations they run.
  [[nodiscard]] bool is_alone(const Stmt& stmt, const ir::Region& own) const {
    const auto is_fixed = [&](const Expr& e) {
      return !ir::contains(e, [&](const Expr& part) {
        return part->op == ir::Op::Var && !context_.symbols.contains(part) &&
               std::ranges::count(kernel_.block_index, part) == 0;
      });
    };
    const auto ends_before = [&](const ir::Region& a, const ir::Region& b, size_t axis) {
      const Expr apart = ir::le(a.origin[axis] + a.extents[axis], b.origin[axis]);
      return is_fixed(a.origin[axis]) && is_fixed(a.extents[axis]) && is_fixed(b.origin[axis]) &&
             context_.known.proves(apart);
    };
    return std::ranges::all_of(uses_.at(own.buffer.storage()), [&](const Stmt& use) {
      const auto* other = use.as<ir::Copy>();
      if (!other || other->destination.buffer != own.buffer ||
          ir::effects_of({use}).read.contains(own.buffer.storage()))
        return false;
      bool apart = use.get() == stmt.get();
      for (size_t axis = 0; !apart && axis < own.origin.size(); ++axis)
        apart = ends_before(own, other->destination, axis) || ends_before(other->destination, own, axis);
      return apart;
    });
  }

  [[nodiscard]] std::string why_no_tma_store(const Stmt& stmt, const ir::Copy& copy,
                                             const arith::Analyzer& known) const {
    const Buffer& tensor = copy.destination.buffer;
    if (!context_.options.tma) return "`pass_configs` turns it off";
    if (!team_of(stmt)) return "its threads do not come to it together";
    if (!stores_may_lag_ || !is_alone(stmt, copy.destination))
      return concat("other statements may rely on what it writes to `", tensor->name, '`');
    std::string obstacle =
        why_no_tma(copy, kernel_, context_, assuming(known, starts_inside(copy.destination, true, known)));
    if (obstacle.empty() && gpu::bytes_of(copy) < kSmallestTmaBytes) return "it is too small to gain";
    return obstacle.empty() ? why_no_layout(copy, fixed_, kernel_, known) : obstacle;
  }

  static Stmt by_tma(ir::Copy store, Span span, const arith::Analyzer& known) {
    store.transfer.mode = Mode::Awaited;
    return only_if(starts_inside(store.destination, true, known), {store, span});
  }

  Block choose(const Stmt& stmt, ir::Copy copy, const arith::Analyzer& known) {
    const Span span = stmt->span;
    ir::Transfer& transfer = copy.transfer;
    if (transfer.mode == Mode::Started || transfer.mode == Mode::ByThreads || transfer.block) return {stmt};
    const Buffer &from = copy.source.buffer, &to = copy.destination.buffer;
    if (from->scope == Scope::TensorMemory)
      result_shapes_.insert(*ir::as_ints(copy.source.squeezed_extents()));
    if (to->scope == Scope::Global && from->scope == Scope::Fragment && stage_results_) {
      if (const auto staged = through_shared_memory(stmt, copy, known)) return *staged;
    }
    const bool may_load = transfer.mode == Mode::Awaited && from->scope == Scope::Global && team_of(stmt) &&
                          context_.options.tma && context_.target.has_tma() && kernel_.may_alias.empty() &&
                          !effects_.written.contains(from.storage());
    transfer.mode =
        may_load && why_no_tma(copy, kernel_, context_, known).empty() ? Mode::Awaited : Mode::Any;
    if (to->scope == Scope::Global && from->scope == Scope::Shared && context_.target.has_tma()) {
      const std::string obstacle = why_no_tma_store(stmt, copy, known);
      if (obstacle.empty()) return {by_tma(copy, span, known)};
      context_.facts.push_back({Fact::Kind::Instruction, span, "", "no TMA: " + obstacle});
    }
    return {{copy, span}};
  }

  /// Whether the statement does nothing to the tensor but add to it, so that their order is no matter.
  static bool only_adds_to(const Stmt& stmt, const Buffer& tensor) {
    int accesses = 0;
    ir::for_each_access(stmt,
                        [&](const Buffer& buffer, ir::Access) { accesses += buffer.storage() == tensor; });
    const Expr e = stmt.as<ir::Evaluate>() ? stmt.as<ir::Evaluate>()->value : Expr();
    const auto* update = stmt.as<ir::AtomicUpdate>();
    return accesses == 1 && ((update && update->destination.buffer.storage() == tensor) ||
                             (e && e->op == ir::Op::Atomic && e->buffer.storage() == tensor &&
                              e->atomic_op() == ir::AtomicOp::Add && e->order() == ir::MemoryOrder::Relaxed));
  }

  [[nodiscard]] std::string why_no_tma_add(const Stmt& stmt, const ir::AtomicUpdate& update,
                                           const arith::Analyzer& known) const {
    const ir::Copy store = as_store(update);
    const Buffer& tensor = update.destination.buffer.storage();
    if (!context_.options.tma) return "`pass_configs` turns it off";
    if (!team_of(stmt)) return "its threads do not come to it together";
    const auto only_adds = [&](const Stmt& use) { return only_adds_to(use, tensor); };
    if (!kernel_.may_alias.empty() || !std::ranges::all_of(uses_.at(tensor), only_adds) ||
        !(stores_may_lag_ || update.prefers_tma))
      return concat("other statements may rely on what it adds to `", tensor->name, '`');
    std::string obstacle = why_no_tma(store, kernel_, context_, known);
    if (obstacle.empty() && !update.prefers_tma && gpu::bytes_of(store) < kSmallestTmaBytes)
      return "it is too small to gain";
    return obstacle.empty() ? why_no_layout(store, fixed_, kernel_, known) : obstacle;
  }

  Block choose(const Stmt& stmt, const ir::AtomicUpdate& update, const arith::Analyzer& known) {
    const Span span = stmt->span;
    // Where a program asks for TMA, the kernel has both ways for a tile that may straddle the tensor's start.
    const Expr reaches = starts_inside(update.destination, true, known);
    const Expr fits =
        update.prefers_tma ? starts_inside(update.destination, false, known) : ir::bool_const(true);
    const std::string obstacle = why_no_tma_add(stmt, update, assuming(known, ir::both(reaches, fits)));
    Block by_threads = passes::expand_operation(stmt, kernel_, known);
    if (obstacle.empty())
      return {only_if(ir::both(update.condition, reaches), only_if(fits, stmt, by_threads))};
    context_.facts.push_back({Fact::Kind::Instruction, span, "", std::string(passes::fallback_of(stmt))});
    context_.facts.push_back({Fact::Kind::Instruction, span, "", "no TMA: " + obstacle});
    return by_threads;
  }

  /// A thread holds too little of each row of an accumulator to fill whole sectors with it.
  [[nodiscard]] std::optional<Block> through_shared_memory(const Stmt& stmt, const ir::Copy& copy,
                                                           const arith::Analyzer& known) const {
    const Span span = stmt->span;
    const auto shape = ir::as_ints(copy.source.squeezed_extents());
    if (!shape || !copy.source.is_whole() || !result_shapes_.contains(*shape) ||
        copy.destination.buffer->dtype.bytes() > 2)
      return std::nullopt;
    const Buffer tile({.name = copy.source.buffer->name + "_staged",
                       .dtype = copy.destination.buffer->dtype,
                       .scope = Scope::Shared,
                       .shape = ir::indices(*shape),
                       .span = span});
    const ir::Copy store{ir::Region::whole(tile), copy.destination, 0, copy.transfer};
    if (!why_no_tma_store(stmt, store, known).empty()) return std::nullopt;
    return Block{
        {ir::Alloc{tile}, span}, {ir::Copy{copy.source, store.source}, span}, by_tma(store, span, known)};
  }

  const ir::Kernel& kernel_;
  const Context& context_;
  bool stage_results_;
  analysis::Divergence divergence_;
  std::map<Buffer, std::string> fixed_;
  ir::Effects effects_;
  bool stores_may_lag_;
  std::map<Buffer, Block> uses_;
  std::set<std::vector<int64_t>> result_shapes_;
};

}  // namespace

Block choose_instructions(const ir::Kernel& kernel, bool stage_results, const Context& context) {
  const auto is_marked = [](const Stmt& stmt) {
    const auto* copy = stmt.as<ir::Copy>();
    return (copy && gpu::uses_copy_engine(*copy)) || (stmt.as<ir::Gemm>() && stmt.as<ir::Gemm>()->async);
  };
  if (!context.target.has_tma() && !ir::contains(kernel.body, is_marked)) return kernel.body;
  Chooser chooser(kernel, stage_results, context);
  return analysis::rewrite_knowing(kernel.body, context.known, std::ref(chooser));
}

}  // namespace tl::backend::cuda
