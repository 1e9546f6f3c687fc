// The sizes and addresses of on-chip buffers.
#include <algorithm>

#include "backend/ascend/tasks.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "layout/map.h"
#include "support/integer.h"

namespace tl::backend::ascend {
namespace {

using ir::Memory;

constexpr int64_t kKiB = 1024;

int64_t alignment_in(Memory memory) {
  if (memory == Memory::Scalars) return 8;
  return memory >= Memory::L0A ? kFractalRows * kBlockBytes : kBlockBytes;
}

int64_t scratch_bytes(const Context& context) {
  int64_t end = 0;
  for (const auto& [buffer, offset] : context.scratch)
    end = std::max(end, offset + product(ir::static_shape(buffer)) * buffer->dtype.bytes());
  return round_up(end, kBlockBytes);
}

int64_t physical_capacity(Memory memory, const Context& context) {
  constexpr int64_t kSizes[] = {248, 512, 64, 64, 256, 3};
  constexpr int64_t kCacheOfThreads = 32;
  const int64_t size = kSizes[static_cast<int>(memory)] * kKiB;
  return memory == Memory::Main ? size + context.freed_ub - (context.has_threads ? kCacheOfThreads * kKiB : 0)
                                : size;
}

/// From the first to the last task, in issue order, during which a buffer holds something.
struct Lifetime {
  int first = INT32_MAX;
  int last = -1;

  void add(Lifetime other) { *this = {std::min(first, other.first), std::max(last, other.last)}; }
};
using Lifetimes = std::map<ir::Buffer, Lifetime>;

/// `settled` gets the buffers that hold nothing between iterations of the loops around.
Lifetimes lifetimes_in(const Loop& loop, int& time, std::set<ir::Buffer>& settled) {
  Lifetimes all;
  const int start = time;
  for (const int index : loop.order) {
    const Task& task = loop.tasks[index];
    if (task.loop) {
      for (const auto& [storage, lifetime] : lifetimes_in(*task.loop, time, settled))
        all[storage].add(lifetime);
      continue;
    }
    for (const Touch& touch : task.touches) all[touch.storage].add({time, time});
    ++time;
  }
  for (auto& [storage, lifetime] : all) {
    const auto owned = loop.owned.find(storage);
    const bool spans_rounds =
        owned == loop.owned.end() ? !settled.contains(storage) : owned->second > 1 || loop.last_stage > 0;
    if (spans_rounds && !loop.is_kernel()) lifetime.add({start, time - 1});
    // A loop that is only declared eligible may read what an earlier run of it wrote.
    if (owned != loop.owned.end() && !loop.eligible.contains(storage)) settled.insert(storage);
  }
  return all;
}

class Packer {
 public:
  Packer(Memory memory, Context& context) : memory_(memory), context_(context) {
    for (auto& [storage, tile] : context.tiles) {
      if (tile.used && storage->memory == memory) tiles_.emplace_back(storage, &tile);
    }
  }

  [[nodiscard]] bool fits() {
    return pack() <= capacity_of(memory_, context_) || context_.unlimited.contains(memory_);
  }

  /// Gives the first free byte.
  int64_t pack() {
    const int64_t capacity = capacity_of(memory_, context_);
    std::ranges::stable_partition(tiles_, [](const auto& each) { return each.second->address.has_value(); });
    int64_t end = place({});
    if (end > capacity && context_.options.auto_schedule && context_.options.reuse_shared_memory) {
      int time = 0;
      std::set<ir::Buffer> settled;
      std::ranges::stable_sort(tiles_, {}, [](const auto& each) {
        return each.second->address ? INT64_MIN
                                    : -each.second->placement.slot_bytes * each.second->placement.versions;
      });
      end = place(lifetimes_in(context_.root, time, settled));
    }
    return end;
  }

  [[noreturn]] void refuse() {
    const int64_t capacity = capacity_of(memory_, context_);
    const int64_t end = pack();
    Diagnostic refusal =
        error("ascend-capacity", context_.kernel.span, "this kernel needs ",
              end + physical_capacity(memory_, context_) - capacity, " bytes of ",
              memory_name(tiles_.empty() ? context_.scratch.begin()->first : tiles_[0].first), ", which has ",
              physical_capacity(memory_, context_), " bytes");
    for (const auto& [storage, tile] : tiles_) refusal.note(storage->span, size_of(storage, tile->placement));
    if (capacity < physical_capacity(memory_, context_))
      refusal.help(concat("threads exchange values through ", physical_capacity(memory_, context_) - capacity,
                          " of those bytes"));
    refusal.raise();
  }

 private:
  static std::string size_of(const ir::Buffer& storage, const Placement& placement) {
    return concat('`', storage->name, "` takes ",
                  placement.versions > 1 ? concat(placement.versions, " times ") : "", placement.slot_bytes,
                  " bytes");
  }

  void pin(size_t which) {
    const auto& [storage, tile] = tiles_[which];
    Placement& own = tile->placement;
    own.offset = *tile->address;
    if (own.offset % alignment_in(memory_) != 0)
      error("ascend-address", tile->annotated_at, "the address of `", storage->name,
            "` must be a multiple of ", alignment_in(memory_))
          .raise();
    if (own.end() > physical_capacity(memory_, context_)) {
      error("ascend-capacity", tile->annotated_at, size_of(storage, own), " from byte ", own.offset, " of ",
            memory_name(storage), ", which has ", physical_capacity(memory_, context_), " bytes")
          .raise();
    }
    for (const auto& [other, placed] : std::span(tiles_).first(which)) {
      if (own.offset >= placed->placement.end() || placed->placement.offset >= own.end()) continue;
      error("ascend-address", tile->annotated_at, "two buffers overlap: ", size_of(storage, own),
            " from byte ", own.offset, ", and ", size_of(other, placed->placement), " from byte ",
            placed->placement.offset)
          .raise();
    }
  }

  /// Puts each at the lowest address that is free for its lifetime. Without `lifetimes`, all are live
  /// throughout.
  int64_t place(const Lifetimes& lifetimes) {
    int64_t end = 0;
    for (size_t which = 0; which < tiles_.size(); ++which) {
      const auto& [storage, tile] = tiles_[which];
      Placement& own = tile->placement;
      own.offset = 0;
      if (tile->address) pin(which);
      for (bool moved = !tile->address; std::exchange(moved, false);) {
        for (const auto& [other, placed] : std::span(tiles_).first(which)) {
          const bool together =
              lifetimes.empty() || (lifetimes.at(storage).first <= lifetimes.at(other).last &&
                                    lifetimes.at(other).first <= lifetimes.at(storage).last);
          if (!together || own.offset >= placed->placement.end() || placed->placement.offset >= own.end())
            continue;
          own.offset = round_up(placed->placement.end(), alignment_in(memory_));
          moved = true;
        }
      }
      end = std::max(end, own.end());
      context_.compiled.program.placements[storage] = own;
    }
    return round_up(end, alignment_in(memory_));
  }

  Memory memory_;
  Context& context_;
  std::vector<std::pair<ir::Buffer, Tile*>> tiles_;
};

/// The cube core's memories have one layout, so a program can only confirm it, for either way round.
void check_layout(const ir::Buffer& buffer, Span span, const Context& context) {
  if (is_in(buffer, Memory::Main) || fractal_pitch(buffer, group_of(buffer), context)) return;
  const ir::LayoutMap& map = context.kernel.layouts.at(buffer).map;
  const size_t rank = map.vars.size();
  if (rank >= 2 && map.outputs.size() == rank + 2) {
    arith::Analyzer inside;
    for (size_t axis = 0; axis < rank; ++axis) inside.bind(map.vars[axis], map.shape[axis]);
    const bool holds_scales = context.tiles.at(buffer.storage()).holds_scales;
    if (inside.proves_equal(map.outputs[rank - 2],
                            map.vars[rank - 2] / (holds_scales ? kFractalRows : group_of(buffer))))
      return;
  }
  error("ascend-layout", span, "the layout of a buffer in ", memory_name(buffer), " is the hardware's")
      .help("only the `make_ascend_` layouts of `tilelang.layout` describe it")
      .raise();
}

/// Starting tasks early lengthens lifetimes. Wherever no stage depends on it, this takes that back.
void stop_starting_early(Loop& loop, Context& context) {
  if (loop.last_stage == 0 && loop.order != loop.logical_order()) {
    loop.order = loop.logical_order();
    context.facts.push_back({Fact::Kind::Pipeline, loop.span, "source order",
                             "its tasks are issued in source order, so that buffers can share memory; "
                             "it takes longer than estimated"});
  }
  for (Task& task : loop.tasks) {
    if (task.loop) stop_starting_early(*task.loop, context);
  }
}

/// Shares the bytes of UB from `begin` on among the tiles that have no bound. Gives the first that is left.
int64_t place_run_time_tiles(int64_t begin, Context& context) {
  // Their sizes are compared as if each run-time size were this.
  constexpr int64_t kTypicalExtent = 1024;
  std::map<ir::Buffer, int64_t> weights;
  int64_t total = 0;
  for (const auto& [storage, tile] : context.tiles) {
    if (!tile.used || !tile.run_time_bytes) continue;
    const ir::Expr typical = ir::rewrite(tile.run_time_bytes, [](const ir::Expr& e) {
      return e->op == ir::Op::Var && e->dtype.is_integer() ? ir::number(kTypicalExtent, e->dtype) : e;
    });
    weights[storage] = std::clamp<int64_t>(ir::as_int(typical).value_or(1), kBlockBytes, INT32_MAX);
    total += weights[storage] * tile.placement.versions;
  }
  const int64_t blocks = std::max<int64_t>(capacity_of(Memory::Main, context) - begin, 0) / kBlockBytes;
  for (const auto& [storage, weight] : weights) {
    Placement& own = context.tiles.at(storage).placement;
    if (blocks * weight < total) continue;
    own = {begin, blocks * weight / total * kBlockBytes, own.versions};
    begin = (context.compiled.program.placements[storage] = own).end();
  }
  return begin;
}

}  // namespace

ir::Block checks_of_sizes(const Context& context) {
  ir::Block checks;
  for (const auto& [storage, tile] : context.tiles) {
    if (!tile.used || !tile.run_time_bytes) continue;
    const int64_t room = tile.placement.slot_bytes;
    checks.emplace_back(
        ir::Assert{ir::le(tile.run_time_bytes, room),
                   concat('`', storage->name, "` is larger than the ", room, " bytes that UB has for it")},
        storage->span);
  }
  return checks;
}

int64_t capacity_of(Memory memory, const Context& context) {
  return physical_capacity(memory, context) - (memory == Memory::Main ? scratch_bytes(context) : 0);
}

void measure_tiles(Context& context) {
  const auto measure = [&](const ir::Buffer& buffer) {
    Tile& tile = context.tiles.at(buffer.storage());
    std::vector<int64_t> shape = ir::static_shape(buffer);
    const Memory memory = memory_of(buffer);
    if (memory >= Memory::L1 && memory <= Memory::L0C && shape.size() >= 2) {
      int64_t& rows = shape.rbegin()[is_flipped(buffer, context) ? 0 : 1];
      int64_t& columns = shape.rbegin()[is_flipped(buffer, context) ? 1 : 0];
      if (tile.has_k_in_rows)
        (*tile.has_k_in_rows ? rows : columns) = round_up(*tile.has_k_in_rows ? rows : columns, kScaleDepth);
      if (!tile.holds_scales) rows = round_up(rows, kFractalRows);
      columns = round_up(columns, group_of(buffer));
    }
    if (const auto given = context.kernel.layouts.find(buffer); given != context.kernel.layouts.end()) {
      check_layout(buffer, given->second.span, context);
      if (memory == Memory::Main) shape = *ir::as_ints(layout::output_shape(given->second.map));
    }
    const int64_t bytes = ceil_div(product(shape) * buffer->dtype.bits, 8);
    tile.placement.slot_bytes = std::max(tile.placement.slot_bytes, round_up(bytes, alignment_in(memory)));
  };
  for (const auto& [storage, tile] : context.tiles) {
    measure(storage);
    int64_t& bytes = context.tiles.at(storage).placement.slot_bytes;
    bytes = std::max(bytes, round_up(ceil_div(product(ir::static_shape(storage)) * storage->dtype.bits, 8),
                                     alignment_in(storage->memory)));
  }
  for (const auto& [view, is_flipped] : context.flipped) measure(view);
  for (const Task& task : context.root.tasks) {
    for (const Touch& touch : task.touches) {
      if (is_in(touch.written.buffer, Memory::L1)) measure(touch.written.buffer);
    }
  }
  for (const auto& [buffer, given] : context.kernel.layouts) {
    if (buffer->scope == ir::Scope::Shared && context.tiles.contains(buffer.storage())) measure(buffer);
  }
  for (auto& [storage, tile] : context.tiles) {
    if (tile.run_time_bytes) tile.placement.slot_bytes = kBlockBytes;
  }
}

void pack_memory(Context& context) {
  std::map<ir::Buffer, Placement>& placements = context.compiled.program.placements;
  std::string summary;
  constexpr Memory kMemories[] = {Memory::Main, Memory::L1,  Memory::L0A,
                                  Memory::L0B,  Memory::L0C, Memory::Scalars};
  if (!std::ranges::all_of(kMemories, [&](Memory memory) { return Packer(memory, context).fits(); }))
    stop_starting_early(context.root, context);
  for (const Memory memory : kMemories) {
    Packer packer(memory, context);
    if (!packer.fits()) packer.refuse();
    int64_t end = packer.pack();
    const int64_t capacity = physical_capacity(memory, context);
    if (memory == Memory::Main) {
      end = place_run_time_tiles(end, context);
      for (const auto& [buffer, offset] : context.scratch)
        placements[buffer] = {end + offset, product(ir::static_shape(buffer)) * buffer->dtype.bytes()};
      end += scratch_bytes(context);
      context.compiled.ub_bytes = end;
    }
    const ir::Buffer rest({.name = memory == Memory::L0A ? "left_staging" : "right_staging",
                           .dtype = ir::kUInt8,
                           .scope = ir::Scope::Shared,
                           .shape = {ir::index(capacity - end)},
                           .memory = memory});
    if (context.multiplies_from_l1 && (memory == Memory::L0A || memory == Memory::L0B)) {
      context.staging[memory == Memory::L0A ? 0 : 1] = rest;
      placements[rest] = {
          end, std::max<int64_t>(capacity - end, 0) / 2 / alignment_in(memory) * alignment_in(memory), 2};
      end = capacity;
    }
    if (end > 0) summary += concat('\n', memory_name(rest), ": ", end, " of ", capacity, " bytes");
  }
  const std::string vector_cores = context.vector_cores == 2 ? "two vector cores" : "a vector core";
  context.facts.push_back({Fact::Kind::Memory, context.kernel.span, "",
                           concat("each block has ", context.has_cube ? "a cube core" : "",
                                  context.has_cube && context.has_vector ? " and " : "",
                                  context.has_vector ? vector_cores : "", summary)});
}

}  // namespace tl::backend::ascend
