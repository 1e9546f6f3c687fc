#include "backend/cuda/tma/lower.h"

#include <algorithm>
#include <bit>

#include "analysis/data.h"
#include "analysis/knowledge.h"
#include "arith/addressing.h"
#include "arith/hashes.h"
#include "backend/cuda/leaders.h"
#include "backend/cuda/tma/im2col.h"
#include "backend/cuda/tma/rules.h"
#include "backend/cuda/tma/swizzle_atoms.h"
#include "gpu/sync/mbarriers.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"
#include "passes/expand.h"
#include "passes/fallbacks.h"
#include "passes/integers/positions.h"
#include "passes/types/narrow_operands.h"
#include "support/diagnostic.h"
#include "support/tensor_map.h"

namespace tl::backend::cuda {
namespace {

using arith::Analyzer;
using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Exprs;
using ir::Stmt;
using Mode = ir::Transfer::Mode;

constexpr int64_t kFarthestCoordinate =
    (int64_t{1} << 31) - 2 * kLongestBox;  ///< Aligned, and a box short of 2^31.

/// One copy, cut into the boxes that single instructions move. With `adds`, a store adds to its tensor.
class Boxes {
 public:
  Boxes(const ir::Copy& copy, bool adds, const ir::Kernel& kernel, const Storage& storage, TensorMaps& maps,
        const Context& context, const Analyzer& known)
      : copy_(copy),
        im2col_(im2col_of(copy, context)),
        adds_(adds),
        tile_(shared_side(copy)),
        tensor_(global_side(copy)),
        kernel_(kernel),
        storage_(storage),
        context_(context),
        known_(known) {
    const int span = storage.swizzle_bytes(tile_.buffer);
    const int size = tile_.buffer->dtype.bytes();
    box_.assign(extents_.size(), 1);
    box_.back() = span ? span / size : box_length(extents_.back(), kSharedAlignment / size);
    if (box_.size() > 1 && !ir::is_int(*(tile_.extents.end() - 2), 1))
      *(box_.end() - 2) = box_length(*(extents_.end() - 2), 8);

    TensorMap map{.tensor = tensor_.buffer, .swizzle_bytes = span > 16 ? span : 0};
    auto length = box_.begin();
    for (const Expr& extent : tensor_.extents)
      map.box.insert(map.box.begin(), ir::is_int(extent, 1) ? 1 : static_cast<int>(*length++));
    if (!copy.transfer.rows.empty()) map.box[1] = 1;
    if (adds) map.type = map_type_to_add(tensor_.buffer->dtype);
    if (im2col_) {
      map.tensor = im2col_->source.buffer;
      map.window = window_of(*im2col_);
    }
    map_ = maps.pointer_to(map);
  }

  /// What must hold of the tensor's run-time sizes for it to have this map.
  [[nodiscard]] Expr needs() const {
    return im2col_ ? image_suits(*im2col_, box_.back(), context_.known)
                   : strides_suit(tensor_.buffer, context_.known);
  }

  /// A load's bytes count on `barrier`; with `in_first_block`, on that of the pair's first block.
  [[nodiscard]] Block start(const Expr& barrier, int multicast, bool in_first_block, Span span) const {
    const Exprs steps = passes::loop_vars(ir::indices(extents_));
    Exprs position;
    for (size_t axis = 0; axis < steps.size(); ++axis) position.push_back(steps[axis] * box_[axis]);
    const bool loads = is_load(copy_);
    Exprs args{map_, start_of(tile_.buffer, loads ? ir::Access::Write : ir::Access::Read),
               storage_.unswizzled_bytes(tile_.buffer, tile_.at_squeezed(position), known_)};
    if (loads) args.push_back(barrier);
    const Exprs place = coordinates(position);
    args.insert(args.end(), place.begin(), place.end());
    ir::Attributes form{static_cast<int>(tensor_.extents.size()), static_cast<int>(place.size()),
                        static_cast<int>(copy_.transfer.eviction)};
    if (loads) form.insert(form.end(), {multicast, in_first_block});
    if (!loads) form.push_back(adds_);
    Block nest{im2col_ ? ir::issue(kTmaIm2col, args, span, {static_cast<int>(copy_.transfer.eviction)})
                       : ir::issue(loads ? kTmaLoad : kTmaStore, args, span, form)};
    // Each instruction takes a group of uniform registers, and an epilogue that holds several can make the
    // whole kernel spill. So the boxes of a store that is awaited anyway stay in a loop.
    const int factor = !loads && copy_.transfer.mode == Mode::Awaited;
    for (size_t axis = steps.size(); axis-- > 0;)
      nest = {{ir::For{steps[axis], ir::index(extents_[axis] / box_[axis]), nest, ir::For::Kind::Unrolled,
                       factor},
               span}};
    return nest;
  }

  [[nodiscard]] std::string describe() const {
    return concat("TMA ",
                  im2col_          ? "im2col load"
                  : is_load(copy_) ? "load"
                  : adds_          ? "atomic add"
                                   : "store",
                  " in boxes of ", join(box_, " x "));
  }

 private:
  /// One that is too far outside the tensor for 32 bits must still be outside.
  [[nodiscard]] Expr coordinate(const Expr& index) const {
    const Expr simple = known_.simplify(index);
    const bool fits = simple->dtype == ir::kInt32
                          ? !arith::can_overflow(simple) || arith::fits_its_type(simple, known_) ||
                                !analysis::Data(kernel_.body, known_, context_.scalars).reaches(simple)
                          : known_.bounds(simple).inside(INT32_MIN, INT32_MAX);
    return fits ? ir::cast(simple, ir::kInt32)
                : passes::saturated(simple, known_, {-kFarthestCoordinate, kFarthestCoordinate});
  }

  [[nodiscard]] Exprs coordinates(const Exprs& position) const {
    Exprs place = tensor_.at_squeezed(position);
    if (im2col_)
      return ir::map_all(im2col_coordinates(*im2col_, place), [&](const Expr& e) { return coordinate(e); });
    for (size_t axis = 0; axis < place.size(); ++axis) {
      const Expr is_empty = known_.simplify(ir::eq(tensor_.buffer->shape[axis], 0));
      place[axis] = ir::select(is_empty, ir::index(kEmptyMapRow), coordinate(place[axis]));
    }
    std::ranges::reverse(place);
    if (copy_.transfer.rows.empty()) return place;
    place.pop_back();
    for (const Expr& row : copy_.transfer.rows) place.push_back(coordinate(row));
    return place;
  }

  const ir::Copy& copy_;
  const ir::Im2col* im2col_;
  bool adds_;
  const ir::Region& tile_;
  const ir::Region& tensor_;
  const ir::Kernel& kernel_;
  const Storage& storage_;
  const Context& context_;
  const Analyzer& known_;
  std::vector<int64_t> extents_ = *ir::as_ints(tile_.squeezed_extents());
  std::vector<int64_t> box_;
  Expr map_;
};

class TmaLowerer {
 public:
  TmaLowerer(const ir::Kernel& kernel, const Storage& storage, TensorMaps& maps, AsyncTiles& async,
             const Context& context)
      : kernel_(kernel),
        storage_(storage),
        maps_(maps),
        async_(async),
        context_(context),
        divergence_(kernel) {
    ir::walk(kernel.body, [&](const Stmt& stmt) {
      const auto* copy = stmt.as<ir::Copy>();
      ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
        ++uses_[buffer.storage()];
        if (writes(access)) ++writers_[buffer.storage()];
        if (buffer->scope != ir::Scope::Global || (copy && copy->transfer.mode == Mode::Started)) return;
        used_by_threads_.insert(buffer.storage());
        if (writes(access)) written_by_threads_.insert(buffer.storage());
      });
      if (copy && copy->transfer.mode == Mode::Started && !is_load(*copy))
        stored_.insert(copy->source.buffer);
      note_loop(stmt);
    });
  }

  ir::Kernel run() {
    Block body =
        analysis::rewrite_knowing(kernel_.body, context_.known, std::bind_front(&TmaLowerer::lower, this));
    for (Stmt& stmt : body) {
      if (!stmt.as<ir::Producer>()) continue;
      stmt = ir::map_blocks(stmt, [&](const Block& loads) {
        return analysis::rewrite_knowing(loads, context_.known,
                                         std::bind_front(&TmaLowerer::lower_for_producer, this));
      });
    }
    return mbarriers_.declare_in(kernel_, body);
  }

 private:
  std::optional<Block> lower(const Stmt& stmt, const Analyzer& known) {
    if (stmt.as<ir::Producer>()) return Block{stmt};
    const auto* copy = stmt.as<ir::Copy>();
    if (ir::issued(stmt, ir::kStoreWait)) {
      Exprs tiles;
      for (const Buffer& tile : stored_) tiles.push_back(start_of(tile, ir::Access::Read));
      return Block{ir::with_more_operands(stmt, tiles)};
    }
    if (const auto* update = stmt.as<ir::AtomicUpdate>()) return add(stmt, as_store(*update), known);
    if (copy && copy->transfer.block) return send_to_block(stmt, *copy, known);
    if (!copy || !gpu::uses_copy_engine(*copy)) return std::nullopt;
    const Span span = stmt->span;
    const ir::Transfer& transfer = copy->transfer;
    if (is_load(*copy)) note_fill(copy->destination.buffer, stmt);
    std::string obstacle = why_no_tma(*copy, kernel_, context_, known);
    if (obstacle.empty()) obstacle = why_not_as_laid_out(*copy, known);
    if (!obstacle.empty() && transfer.mode == Mode::Started && is_one_run(*copy, known))
      return copy_run(stmt, *copy);
    if (!obstacle.empty() && transfer.mode == Mode::Started)
      error("tma-copy", span, "TMA cannot do this copy: ", obstacle).help("use `T.copy`").raise();
    if (!obstacle.empty()) {
      context_.facts.push_back({Fact::Kind::Instruction, span, "", "no TMA: " + obstacle});
      return Block{{passes::as_parallel(*copy, kernel_, known, span), span}};
    }
    if (transfer.mode == Mode::Awaited && is_long_run_inside(*copy, known)) {
      // A call keeps only tensors with maps from TMA when they are also its inputs, so this needs the fence.
      const Block steps{
          ir::issue(kGlobalProxyFence, {start_of(copy->destination.buffer, ir::Access::Read)}, span),
          start_run(*copy, span),
          ir::issue(ir::kStoreWait, {}, span, {0, is_only_store(stmt, *copy, known)})};
      return Block{{ir::Lowered{{by_leaders(steps, stmt, divergence_, context_)}}, span}};
    }
    const Boxes boxes = cut(*copy, known, span);
    if (transfer.mode == Mode::Started) leave_running(*copy);
    if (transfer.mode == Mode::Awaited) rely_on_strides(*copy, boxes, known);
    if (const Expr exact = clips_exactly(*copy, context_, known);
        transfer.mode == Mode::Started && !ir::is_int(exact, 1)) {
      maps_.requirements.emplace_back(
          ir::Assert{exact, "TMA cannot do this copy: " + overruns_rows_of(copy->destination.buffer)}, span);
    }
    return is_load(*copy) ? load(stmt, *copy, boxes) : store(stmt, *copy, boxes, known);
  }

  /// The producer is one thread, and has told the mbarrier what to expect.
  std::optional<Block> lower_for_producer(const Stmt& stmt, const Analyzer& known) {
    const auto* copy = stmt.as<ir::Copy>();
    if (!copy) return std::nullopt;
    // The scheduler has found all of a load with such short rows to be one run.
    if (copy->source.extents.back()->integer * copy->source.buffer->dtype.bytes() % kGlobalAlignment != 0) {
      note_fill(copy->destination.buffer, stmt);
      return Block{start_run(*copy, stmt->span)};
    }
    ensure(why_not_as_laid_out(*copy, known).empty(), "the producer cannot fill one of its tiles");
    const Boxes boxes = cut(*copy, known, stmt->span);
    rely_on_strides(*copy, boxes, known);
    note_fill(copy->destination.buffer, stmt);
    return boxes.start(copy->transfer.barrier, 0, false, stmt->span);
  }

  /// How the thread that starts a copy begins. Only a proxy fence orders TMA after threads' accesses to its
  /// tensor.
  [[nodiscard]] Block fence_tensor(const ir::Copy& copy, Span span) const {
    const ir::Region& region = global_side(copy);
    const std::set<Buffer>& conflicting = is_load(copy) ? written_by_threads_ : used_by_threads_;
    const bool conflicts =
        kernel_.may_alias.empty() ? conflicting.contains(region.buffer.storage()) : !conflicting.empty();
    // The compiler itself chooses TMA only where there is no such access.
    if (!conflicts || copy.transfer.mode != Mode::Started) return {};
    return {ir::issue(kGlobalProxyFence, {start_of(region.buffer, ir::Access::Read)}, span)};
  }

  void leave_running(const ir::Copy& copy) {
    const Buffer tile = shared_side(copy).buffer.storage();
    async_.left_running.insert(tile);
    if (!is_load(copy)) async_.stored.insert(tile);
  }

  void note_fill(const Buffer& destination, const Stmt& copy) {
    const Buffer& tile = destination.storage();
    async_.filled.insert(tile);
    if (!loops_around_[copy.get()].empty() || writers_[tile] > 1) async_.refilled.insert(tile);
  }

  void note_loop(const Stmt& loop) {
    if (!loop.as<ir::For>() && !loop.as<ir::While>()) return;
    const Expr var = loop.as<ir::For>() ? loop.as<ir::For>()->var : Expr();
    ir::walk({loop}, [&](const Stmt& inner) {
      if (inner.as<ir::Copy>()) loops_around_[inner.get()].push_back(var);
    });
  }

  Boxes cut(const ir::Copy& copy, const Analyzer& known, Span span, bool adds = false) {
    Boxes boxes(copy, adds, kernel_, storage_, maps_, context_, known);
    context_.facts.push_back({Fact::Kind::Instruction, span, "", boxes.describe()});
    return boxes;
  }

  void rely_on_strides(const ir::Copy& copy, const Boxes& boxes, const Analyzer& known) {
    Expr& all = maps_.strides_suit;
    for (const Expr& condition : {boxes.needs(), clips_exactly(copy, context_, known)}) {
      if (!ir::contains(all, [&](const Expr& part) { return part == condition; }))
        all = ir::both(all, condition);
    }
  }

  [[nodiscard]] std::string why_not_as_laid_out(const ir::Copy& copy, const Analyzer& known) const {
    const ir::Region& tile = shared_side(copy);
    const int span = storage_.swizzle_bytes(tile.buffer);
    if (span == 0 && storage_.has_layout(tile.buffer))
      return concat('`', tile.buffer->name, "` has a layout that it does not know");
    if (span == 0) return why_not_in_order(copy, known);
    const AtomFit fit = fit_boxes(tile, tile.extents.back()->integer, known);
    return fit.span >= span
               ? ""
               : concat("this slice cuts through the swizzle atoms of `", tile.buffer->name, '`');
  }

  [[nodiscard]] bool is_one_run(const ir::Copy& copy, const Analyzer& known) const {
    const auto is_run = [&](const ir::Region& side) {
      const auto shape = ir::as_ints(side.squeezed_extents());
      return shape && shape->size() == 1 && !ir::is_int(side.extents.back(), 1) &&
             ir::is_int(ir::strides_of(side.buffer).back(), 1) &&
             !known.proves(ir::ne(arith::element_offset(side.buffer, side.origin, known) *
                                      side.buffer->dtype.bytes() % kGlobalAlignment,
                                  0));
    };
    return is_run(copy.source) && is_run(copy.destination) &&
           copy.source.buffer->dtype == copy.destination.buffer->dtype &&
           gpu::bytes_of(copy) % kGlobalAlignment == 0 && !storage_.has_layout(shared_side(copy).buffer) &&
           !copy.transfer.multicast && !context_.paired;
  }

  /// Whether a store would take several boxes, but can be one bulk copy, since it needs no clipping.
  [[nodiscard]] bool is_long_run_inside(const ir::Copy& copy, const Analyzer& known) const {
    const ir::Region& run = copy.destination;
    const auto is_aligned = [&](const ir::Region& side) {
      return known.divisor(arith::element_offset(side.buffer, side.origin, known)) *
                 side.buffer->dtype.bytes() % kGlobalAlignment ==
             0;
    };
    return !is_load(copy) && is_one_run(copy, known) && run.extents.back()->integer > kLongestBox &&
           copy.transfer.eviction == ir::Transfer::Eviction::Normal && is_aligned(run) &&
           is_aligned(copy.source) && known.proves(ir::within(run.origin, run.buffer->shape)) &&
           known.proves(ir::le(run.origin.back() + run.extents.back(), run.buffer->shape.back()));
  }

  [[nodiscard]] Stmt start_run(const ir::Copy& copy, Span span) const {
    const Expr bytes = ir::index(gpu::bytes_of(copy));
    const Expr to = ir::address(copy.destination.buffer, copy.destination.origin, ir::Access::Write);
    const Expr from = ir::address(copy.source.buffer, copy.source.origin, ir::Access::Read);
    context_.facts.push_back(
        {Fact::Kind::Instruction, span, "", concat("a bulk copy of ", gpu::bytes_of(copy), " bytes")});
    return is_load(copy) ? ir::issue(kBulkLoad, {to, from, bytes, copy.transfer.barrier}, span)
                         : ir::issue(kBulkStore, {to, from, bytes}, span);
  }

  /// Needs no map of the tensor, but then nothing clips it at the tensor's edge either.
  Block copy_run(const Stmt& stmt, const ir::Copy& copy) {
    const Span span = stmt->span;
    const ir::Region& run = global_side(copy);
    const Exprs last = run.at(ir::map_all(run.extents, [](const Expr& extent) { return extent - 1; }));
    Block steps{
        {ir::Assert{ir::both(ir::within(run.origin, run.buffer->shape), ir::within(last, run.buffer->shape)),
                    concat("this copy reaches outside `", run.buffer->name, '`')},
         span}};
    ir::append(steps, fence_tensor(copy, span));
    if (is_load(copy))
      steps.push_back(
          ir::issue(ir::kMbarrierExpect, {copy.transfer.barrier, ir::index(gpu::bytes_of(copy))}, span));
    steps.push_back(start_run(copy, span));
    if (copy.transfer.arrives) steps.push_back(ir::issue(ir::kMbarrierArrive, {copy.transfer.barrier}, span));

    leave_running(copy);
    return {{ir::Lowered{{by_leaders(steps, stmt, divergence_, context_, copy.transfer.leader_every)},
                         is_load(copy)},
             span}};
  }

  Block load(const Stmt& stmt, const ir::Copy& copy, const Boxes& boxes) {
    const Span span = stmt->span;
    const ir::Transfer& transfer = copy.transfer;
    std::optional<gpu::NewMbarriers::Single> own;
    if (transfer.mode == Mode::Awaited)
      own = mbarriers_.add_single(copy.destination.buffer->name + "_loaded", span);
    const Expr barrier = own ? own->address : transfer.barrier;
    const bool in_first_block = context_.paired && kernel_.mbarriers.at(barrier->buffer).cluster_wide;

    Block steps = fence_tensor(copy, span);
    Exprs expected{barrier, ir::index(gpu::bytes_of(copy))};
    if (in_first_block) expected.push_back(ir::index(0));
    if (transfer.rows.empty())
      steps.push_back(ir::issue(own ? ir::kMbarrierArriveExpect : ir::kMbarrierExpect, expected, span));
    Block start = boxes.start(barrier, 0, in_first_block, span);
    const auto mask = static_cast<unsigned>(transfer.multicast);
    const bool shares = std::popcount(mask) > 1;
    if (shares) {
      const Expr rank = kernel_.block_rank();
      const Expr is_left_out =
          ir::eq(ir::binary(ir::Op::BitAnd, ir::binary(ir::Op::Shr, ir::index(mask), rank), 1), 0);
      start = {{ir::If{ir::eq(rank, std::countr_zero(mask)),
                       boxes.start(barrier, transfer.multicast, in_first_block, span),
                       {{ir::If{is_left_out, start}, span}}},
                span}};
    }
    ir::append(steps, start);
    if (transfer.arrives) steps.push_back(ir::issue(ir::kMbarrierArrive, {barrier}, span));

    Block out;
    // The other blocks must be done with their tiles before this one overwrites them.
    if (own && shares) out = {ir::issue(ir::kClusterArrive, {}, span), ir::issue(ir::kClusterWait, {}, span)};
    out.emplace_back(
        ir::Lowered{{by_leaders(steps, stmt, divergence_, context_, transfer.leader_every)}, !own}, span);
    if (own) ir::append(out, own->wait);
    return out;
  }

  Block store(const Stmt& stmt, const ir::Copy& copy, const Boxes& boxes, const Analyzer& known) {
    const Span span = stmt->span;
    Block steps = fence_tensor(copy, span);
    ir::append(steps, boxes.start({}, 0, false, span));
    if (copy.transfer.rows.empty()) steps.push_back(ir::issue(ir::kStoreCommit, {}, span));
    if (copy.transfer.mode == Mode::Awaited)
      steps.push_back(ir::issue(ir::kStoreWait, {}, span, {0, is_only_store(stmt, copy, known)}));
    return {
        {ir::Lowered{{by_leaders(steps, stmt, divergence_, context_, copy.transfer.leader_every)}}, span}};
  }

  /// Sums may land in any order, so only a kernel that tells others of them waits for more than the reads.
  Block add(const Stmt& stmt, const ir::Copy& store, const Analyzer& known) {
    const Span span = stmt->span;
    std::string obstacle = why_no_tma(store, kernel_, context_, known);
    if (obstacle.empty()) obstacle = why_not_as_laid_out(store, known);
    if (!obstacle.empty()) {
      context_.facts.push_back({Fact::Kind::Instruction, span, "", std::string(passes::fallback_of(stmt))});
      context_.facts.push_back({Fact::Kind::Instruction, span, "", "no TMA: " + obstacle});
      return passes::expand_operation(stmt, kernel_, known);
    }
    const Boxes boxes = cut(store, known, span, true);
    rely_on_strides(store, boxes, known);
    const bool is_ordered = ir::contains(kernel_.body, publishes_stores);
    Block steps;
    if (is_ordered)
      steps.push_back(
          ir::issue(kGlobalProxyFence, {start_of(store.destination.buffer, ir::Access::Read)}, span));
    ir::append(steps, boxes.start({}, 0, false, span));
    steps.push_back(ir::issue(ir::kStoreCommit, {}, span));
    steps.push_back(ir::issue(ir::kStoreWait, {}, span, {0, !is_ordered}));
    return {{ir::Lowered{{by_leaders(steps, stmt, divergence_, context_)}}, span}};
  }

  /// Whether the block never writes these elements again, so that the order in which stores land is no
  /// matter.
  [[nodiscard]] bool is_only_store(const Stmt& stmt, const ir::Copy& copy, const Analyzer& known) {
    const ir::Region& to = copy.destination;
    const Exprs& loops = loops_around_[stmt.get()];
    const auto moves_on = [&](size_t axis) {
      return std::abs(known.stride(to.origin[axis], loops[0]).value_or(0)) >= to.extents[axis]->integer;
    };
    bool is_new_each_time = loops.empty();
    for (size_t axis = 0; loops.size() == 1 && loops[0] && axis < to.origin.size(); ++axis)
      is_new_each_time |= moves_on(axis);
    return is_new_each_time && uses_.at(to.buffer.storage()) == 1;
  }

  Block send_to_block(const Stmt& stmt, const ir::Copy& copy, const Analyzer& known) {
    const Span span = stmt->span;
    const ir::Transfer& transfer = copy.transfer;
    const Buffer& tile = copy.destination.buffer;
    for (const Buffer& side : {copy.source.buffer, tile}) {
      if (storage_.has_layout(side) && (side == tile || transfer.barrier))
        error("layout", span, '`', side->name, "` is copied between blocks, so it cannot be given a layout")
            .raise();
    }
    async_.written_by_peers.insert(tile.storage());
    async_.left_running.insert({tile.storage(), copy.source.buffer.storage()});
    if (transfer.barrier && copy.source.is_whole() && copy.destination.is_whole() &&
        tile->dtype == copy.source.buffer->dtype && gpu::bytes_of(copy) % kGlobalAlignment == 0) {
      note_fill(tile, stmt);
      const Stmt send =
          ir::issue(kBulkToBlock,
                    {start_of(tile, ir::Access::Write), start_of(copy.source.buffer, ir::Access::Read),
                     ir::index(gpu::bytes_of(copy)), transfer.barrier, transfer.block},
                    span);
      return {{ir::Lowered{{by_leaders({send}, stmt, divergence_, context_)}}, span}};
    }
    const Expr there = ir::var(tile->name + "_there", ir::kPointer);
    ir::Copy by_threads{copy.source, copy.destination};
    by_threads.destination.buffer =
        Buffer({.name = tile->name, .dtype = tile->dtype, .shape = tile->shape, .address = there});
    Block out{{ir::Let{there, ir::call(kInBlock, {start_of(tile, ir::Access::Write), transfer.block})}, span},
              {passes::as_parallel(by_threads, kernel_, known, span), span}};
    if (!transfer.barrier) return out;
    out.emplace_back(ir::Barrier{}, span);
    const Stmt arrival = ir::issue(ir::kMbarrierArrive, {transfer.barrier, transfer.block}, span);
    out.emplace_back(ir::Lowered{{by_leaders({arrival}, stmt, divergence_, context_)}}, span);
    return out;
  }

  const ir::Kernel& kernel_;
  const Storage& storage_;
  TensorMaps& maps_;
  AsyncTiles& async_;
  const Context& context_;
  gpu::NewMbarriers mbarriers_;
  analysis::Divergence divergence_;
  std::map<Buffer, int> uses_;
  std::map<Buffer, int> writers_;
  std::set<Buffer> written_by_threads_;
  std::set<Buffer> used_by_threads_;
  std::set<Buffer> stored_;                            ///< By stores that the program awaits itself.
  std::map<const ir::StmtNode*, Exprs> loops_around_;  ///< Their counters; null for a `While`.
};

}  // namespace

ir::Kernel lower_tma_copies(const ir::Kernel& kernel, const Storage& storage, TensorMaps& maps,
                            AsyncTiles& async, const Context& context) {
  if (!ir::contains<ir::Copy>(kernel.body) && !ir::contains<ir::AtomicUpdate>(kernel.body)) return kernel;
  return TmaLowerer(kernel, storage, maps, async, context).run();
}

}  // namespace tl::backend::cuda
