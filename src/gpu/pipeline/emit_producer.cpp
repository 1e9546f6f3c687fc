#include <algorithm>
#include "gpu/chip.h"
#include "gpu/memory/async_tiles.h"
#include "gpu/memory/whole_tiles.h"
#include "gpu/pipeline/emitters.h"
#include "gpu/pipeline/producer_slice.h"
#include "gpu/sync/mbarriers.h"

namespace tl::gpu {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Scope;
using ir::Stmt;

constexpr int kMostUnrolledStages = 6;

/// Where one side stands in a ring of tiles.
struct Position {
  Position(const std::string& name, int depth)
      : depth(depth),
        stage({.name = name + "_stage", .dtype = ir::kInt32, .scope = Scope::Local}),
        parity({.name = name + "_parity", .dtype = ir::kInt32, .scope = Scope::Local}) {}

  void declare(Block& out, Span span) const {
    if (depth > 1) out.emplace_back(ir::Alloc{stage}, span);
    out.emplace_back(ir::Alloc{parity}, span);
  }
  [[nodiscard]] Expr now() const { return depth > 1 ? ir::load(stage, {}) : ir::index(0); }
  [[nodiscard]] Expr before() const { return ir::select(ir::eq(now(), 0), ir::index(depth - 1), now() - 1); }
  [[nodiscard]] Stmt advance(Span span) const {
    Stmt flip(ir::Store{parity, {}, ir::load(parity, {}) ^ 1}, span);
    if (depth == 1) return flip;
    return {ir::If{ir::eq(now(), depth - 1),
                   {{ir::Store{stage, {}, ir::index(0)}, span}, flip},
                   {{ir::Store{stage, {}, now() + 1}, span}}},
            span};
  }

  int depth;
  Buffer stage;
  Buffer parity;
};

/// Loads of one block that are first used by one statement, and last by one, and so can share mbarriers.
struct Channel {
  std::vector<size_t> loads;
  size_t first_use;
  size_t last_use;
  int stages;
  Buffer full;
  Buffer free;  ///< Null if the tiles are loaded only once.
  std::optional<Position> reader;
  Expr stage;
};

class Emitter {
 public:
  Emitter(const ir::Kernel& kernel, const std::vector<RingLoad>& loads, const Context& context)
      : kernel_(kernel), context_(context) {
    for (const RingLoad& load : loads) loads_.emplace(load.stmt.get(), &load);
  }

  ir::Kernel run(int threads) {
    const Block consumers = convert(kernel_.body, std::nullopt).body;
    // The producer comes first, so its tiles must be declared before it.
    Block body = consumer_variables_;
    for (const Buffer& tile : filled_) body.emplace_back(ir::Alloc{tile}, tile->span);
    ir::append(producer_variables_, ProducerSlice(kernel_).slice(tasks_));
    body.emplace_back(ir::Producer{producer_variables_, threads}, kernel_.span);
    ir::append(body, ir::rewrite(consumers, [&](const Stmt& stmt) {
                 return stmt.as<ir::Alloc>() && filled_.contains(stmt.as<ir::Alloc>()->buffer) ? Block{}
                                                                                               : Block{stmt};
               }));
    return mbarriers_.declare_in(kernel_, body);
  }

 private:
  /// The consumers' side of a block, and what that asks of the loop whose body it is.
  struct Converted {
    Block body;
    Block after_loop;
    bool by_one_warp = false;
  };

  [[nodiscard]] const RingLoad& load_at(const Block& block, size_t at) const {
    return *loads_.at(block[at].get());
  }

  [[nodiscard]] std::vector<Channel> find_channels(const Block& block) const {
    std::vector<Channel> channels;
    for (size_t at = 0; at < block.size(); ++at) {
      if (!loads_.contains(block[at].get())) continue;
      const RingLoad& load = load_at(block, at);
      const size_t first = first_use_of(load, block);
      const size_t last = last_use_of(load.tile, block, first).value();
      const bool joins = !channels.empty() && channels.back().first_use == first &&
                         channels.back().last_use == last && channels.back().stages == load.stages;
      if (!joins) channels.push_back({{}, first, last, load.stages});
      channels.back().loads.push_back(at);
    }
    return channels;
  }

  /// Whether a loop only loads tiles and multiplies them, so that each GEMM can run into the next iteration.
  [[nodiscard]] bool only_runs_gemms(const Block& block, const std::vector<Channel>& channels) const {
    size_t accounted_for = 0;
    for (const Channel& channel : channels) accounted_for += channel.stages > 1 ? channel.loads.size() : 0;
    std::set<Buffer> results;
    for (const Stmt& stmt : block) {
      const auto* gemm = stmt.as<ir::Gemm>();
      accounted_for += stmt.as<ir::Let>() || stmt.as<ir::Alloc>();
      if (!gemm || gemm->async || gemm->barrier || gemm->a.buffer->scope != Scope::Shared) continue;
      accounted_for += context_.chip.overlap_of(*gemm) != Chip::Overlap::None;
      results.insert(gemm->c.buffer);
    }
    const auto reads_result = [&](const Stmt& stmt) {
      return stmt.as<ir::Let>() &&
             std::ranges::any_of(results, [&](const Buffer& c) { return ir::effects_of({stmt}).touches(c); });
    };
    return !channels.empty() && accounted_for == block.size() && std::ranges::none_of(block, reads_result);
  }

  /// Gives the producer its side of a channel. `versions` gets the ring that stands for each tile.
  void open(Channel& channel, const Block& block, int readers, std::map<Buffer, ir::Place>& versions) {
    const Span span = block[channel.loads[0]]->span;
    const std::string& name = load_at(block, channel.loads[0]).tile->name;
    const bool repeats = load_at(block, channel.loads[0]).loop.has_value();
    const int depth = channel.stages;
    const Position writer(name, depth);
    int64_t bytes = 0;
    for (const size_t at : channel.loads) bytes += bytes_of(*block[at].as<ir::Copy>());
    channel.full = mbarriers_.add_array(name + "_full", depth, 1, span);
    const Expr full = mbarrier_at(channel.full, writer.now());
    Block& first = tasks_[block[channel.loads[0]].get()];
    if (repeats) {
      channel.free = mbarriers_.add_array(name + "_free", depth, readers, span);
      channel.reader.emplace(name, depth).declare(consumer_variables_, span);
      channel.stage = depth > 1 ? ir::var("stage") : ir::index(0);
      writer.declare(producer_variables_, span);
      first.push_back(ir::issue(ir::kMbarrierWait,
                                {mbarrier_at(channel.free, writer.now()), ir::load(writer.parity, {}) ^ 1},
                                span));
    }
    first.push_back(ir::issue(ir::kMbarrierArriveExpect, {full, ir::index(bytes)}, span));
    for (const size_t at : channel.loads) {
      ir::Copy copy = *block[at].as<ir::Copy>();
      copy.transfer = {
          .mode = ir::Transfer::Mode::Started, .eviction = copy.transfer.eviction, .barrier = full};
      if (repeats) {
        const Buffer& ring = load_at(block, at).ring;
        versions[copy.destination.buffer] = {ring, {channel.stage}};
        copy.destination.buffer = ring;
        copy.destination.origin.insert(copy.destination.origin.begin(), writer.now());
        copy.destination.extents.insert(copy.destination.extents.begin(), ir::index(1));
      }
      filled_.insert(copy.destination.buffer);
      tasks_[block[at].get()].emplace_back(copy, block[at]->span);
    }
    if (repeats) tasks_[block[channel.loads.back()].get()].push_back(writer.advance(span));
  }

  /// One thread speaks for each warp.
  [[nodiscard]] Stmt release(const Channel& channel, const Expr& stage, Span span) const {
    const Stmt arrival = ir::issue(ir::kMbarrierArrive, {mbarrier_at(channel.free, stage)}, span);
    return {ir::Lowered{{{ir::Evaluate{ir::warp(ir::WarpOp::Sync, {context_.chip.lane_mask()})}, span},
                         {ir::If{ir::eq(context_.thread % context_.chip.lanes, 0), {arrival}}, span}}},
            span};
  }

  Converted convert(const Block& block, const std::optional<Stmt>& loop) {
    std::vector<Channel> channels = find_channels(block);
    const bool overlaps = loop && only_runs_gemms(block, channels);
    // GEMMs that one warp starts free their own tiles.
    const bool by_one_warp = overlaps && ir::contains(block, [&](const Stmt& stmt) {
                               return stmt.as<ir::Gemm>() && context_.chip.overlap_of(*stmt.as<ir::Gemm>()) ==
                                                                 Chip::Overlap::ByOneWarp;
                             });
    std::map<Buffer, ir::Place> versions;
    for (Channel& channel : channels)
      open(channel, block, by_one_warp ? 1 : kernel_.thread_count() / context_.chip.lanes, versions);

    Block out;
    int gemms = 0;
    for (size_t at = 0; at < block.size(); ++at) {
      const Stmt& stmt = block[at];
      const Span span = stmt->span;
      for (const Channel& channel : channels) {
        if (channel.first_use != at) continue;
        if (channel.reader && channel.stages > 1) {
          out.emplace_back(ir::Let{channel.stage, channel.reader->now()}, span);
          // Copies from the ring then need no guard.
          out.emplace_back(ir::Assume{ir::within({channel.stage}, {ir::index(channel.stages)})}, span);
        }
        out.push_back(ir::issue(ir::kMbarrierWait,
                                {mbarrier_at(channel.full, channel.reader ? channel.stage : ir::index(0)),
                                 channel.reader ? ir::load(channel.reader->parity, {}) : ir::index(0)},
                                span));
      }
      if (overlaps && stmt.as<ir::Gemm>()) {
        ir::Gemm started = *stmt.as<ir::Gemm>();
        started.async = true;
        out.emplace_back(started, span);
        ++gemms;
      } else if (!tasks_.contains(stmt.get())) {
        ir::append(out, convert_inside(stmt));
      }
      for (const Channel& channel : channels) {
        if (channel.last_use != at || !channel.reader || (overlaps && !by_one_warp)) continue;
        out.push_back(by_one_warp
                          ? ir::issue(ir::kArriveAfterMma,
                                      {mbarrier_at(channel.free, channel.stage), ir::bool_const(false)}, span)
                          : release(channel, channel.stage, span));
        out.push_back(channel.reader->advance(span));
      }
    }
    const Block after =
        overlaps && !by_one_warp ? release_a_round_late(channels, gemms, *loop, out) : Block();
    return {in_versions(out, versions), after, by_one_warp};
  }

  /// Each iteration waits only for the GEMMs of the one before, and frees their tiles. Gives what does so for
  /// the last.
  Block release_a_round_late(const std::vector<Channel>& channels, int gemms, const Stmt& stmt, Block& body) {
    const ir::For& loop = *stmt.as<ir::For>();
    const Span span = stmt->span;
    Block releases;
    for (const Channel& channel : channels)
      releases.push_back(release(channel, channel.reader->before(), span));
    body.push_back(ir::issue(ir::kMmaWait, {}, span, {gemms}));
    body.emplace_back(ir::If{ir::lt(ir::index(0), loop.var), releases}, span);
    for (const Channel& channel : channels) body.push_back(channel.reader->advance(span));
    return {ir::issue(ir::kMmaWait, {}, span, {0}),
            {ir::If{ir::lt(ir::index(0), loop.extent), releases}, span}};
  }

  Block convert_inside(const Stmt& stmt) {
    const Span span = stmt->span;
    if (!stmt.as<ir::For>() && !stmt.as<ir::While>() && !stmt.as<ir::If>()) return {stmt};
    Converted inner;
    Block out{ir::map_blocks(stmt, [&](const Block& block) {
      inner = convert(block, stmt.as<ir::For>() ? std::optional(stmt) : std::nullopt);
      return inner.body;
    })};
    if (inner.by_one_warp) {
      const NewMbarriers::Single done = mbarriers_.add_single("mma_done", span);
      out.push_back(ir::issue(ir::kArriveAfterMma, {done.address, ir::bool_const(false)}, span));
      out = {{ir::Barrier{}, span}, {ir::If{ir::lt(context_.thread, context_.chip.lanes), out}, span}};
      ir::append(out, done.wait);
    }
    if (!inner.after_loop.empty() && stmt.as<ir::For>()->factor <= kMostUnrolledStages) {
      // With one trip around the ring in the loop's body, each stage's addresses are constants.
      ir::For loop = *out[0].as<ir::For>();
      loop.kind = ir::For::Kind::Unrolled;
      out[0] = {loop, span};
    }
    ir::append(out, inner.after_loop);
    return out;
  }

  const ir::Kernel& kernel_;
  const Context& context_;
  std::map<const ir::StmtNode*, const RingLoad*> loads_;
  std::map<const ir::StmtNode*, Block> tasks_;  ///< What the producer does in the place of each load.
  std::set<Buffer> filled_;
  NewMbarriers mbarriers_;
  Block producer_variables_;
  Block consumer_variables_;
};

}  // namespace

ir::Kernel emit_producer(const ir::Kernel& kernel, const std::vector<RingLoad>& loads, int threads,
                         const Context& context) {
  return Emitter(kernel, loads, context).run(threads);
}

}  // namespace tl::gpu
