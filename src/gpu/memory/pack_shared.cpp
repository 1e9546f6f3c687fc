#include <algorithm>
#include <bit>
#include <utility>

#include "analysis/threads.h"
#include "gpu/chip.h"
#include "gpu/context.h"
#include "gpu/memory/pack_shared.h"
#include "ir/inspect/print.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"
#include "passes/threads/roles.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tl::gpu {
namespace {

using ir::Buffer;
using ir::Stmt;

struct Lifetime {
  SharedPlacement placement;
  int64_t alignment = 16;
  int first = INT32_MAX;  ///< Statements, numbered in source order.
  int last = 0;
  size_t depth = 0;  ///< How many loops and divergent branches were around its allocation.

  [[nodiscard]] bool meets(const Lifetime& other) const { return first <= other.last && other.first <= last; }
};

/// A buffer used in a loop is live throughout it, unless each iteration allocates it anew. Branches
/// that different threads take run at the same time, so they count as one step.
class Liveness {
 public:
  Liveness(const ir::Kernel& kernel, const AsyncTiles& async, bool has_handshakes)
      : divergence_(kernel), pointed_to_(ir::pointed_to_in(kernel.body)), async_(async) {
    visit(kernel.body);

    for (const auto& [array, barriers] : kernel.mbarriers) lifetimes[array].last = INT32_MAX;
    for (const Buffer& buffer : async.reserved) lifetimes[buffer].last = INT32_MAX;
    for (auto& [buffer, life] : lifetimes) {
      if (life.last == 0) continue;
      if (async.written_by_peers.contains(buffer) || life.last == INT32_MAX) life.first = 0;
      if (async.left_running.contains(buffer)) {
        const bool is_stored = async.stored.contains(buffer);
        const int awaited = is_stored ? std::max(last_wait_, last_wait_for_stores_) : last_wait_;
        life.last = awaited > life.last ? awaited : INT32_MAX;
      }
      if (has_handshakes && life.first <= last_role_ && first_role_ <= life.last)
        std::tie(life.first, life.last) =
            std::pair(std::min(life.first, first_role_), std::max(life.last, last_role_));
    }
  }
  std::map<Buffer, Lifetime> lifetimes;

 private:
  struct Extent {
    int first;
    bool concurrent;
    std::vector<Buffer> live_throughout;
  };

  void use(const Buffer& buffer, Span span) {
    Lifetime& life = lifetimes[buffer];
    const auto concurrent = std::ranges::find_if(open_, &Extent::concurrent) - open_.begin();
    const size_t depth = std::min<size_t>(life.depth, concurrent);
    if (depth < open_.size()) open_[depth].live_throughout.push_back(buffer);
    life.first = std::min(life.first, depth < open_.size() ? open_[depth].first : clock_);
    life.last = std::max(life.last, clock_);
    int& first_line = life.placement.first_line;
    first_line = first_line == 0 ? span.line : std::min(first_line, span.line);
    life.placement.last_line = std::max(life.placement.last_line, span.line);
  }

  /// A tile that is loaded early is in use where threads wait for it, even if nothing reads it. That is the
  /// next wait, or for a copy of the program's own any later one.
  void follow_prefetches(const Stmt& stmt) {
    if (const auto* lowered = stmt.as<ir::Lowered>(); lowered && lowered->prefetch) {
      for (const Buffer& tile : ir::effects_of(lowered->body).written) {
        if (tile->scope == ir::Scope::Shared)
          (async_.copied.contains(tile) ? started_ : in_flight_).insert(tile);
      }
    }
    if (ir::issued(stmt, ir::kAsyncWait)) {
      for (const Buffer& tile : std::exchange(in_flight_, {})) use(tile, stmt->span);
      for (const Buffer& tile : started_) use(tile, stmt->span);
    }
    const auto* loop = stmt.as<ir::For>();
    if (loop && loop->kind == ir::For::Kind::Pipelined) in_flight_.clear();
  }

  void visit(const ir::Block& block) {
    for (const Stmt& stmt : block) {
      ++clock_;
      if (const auto* alloc = stmt.as<ir::Alloc>(); alloc && alloc->buffer->scope == ir::Scope::Shared)
        lifetimes[alloc->buffer].depth = open_.size();
      ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
        if (buffer->scope != ir::Scope::Shared) return;
        use(buffer.storage(), stmt->span);
        // A pointer that is kept may be used at any later time.
        if (pointed_to_.contains(buffer.storage())) lifetimes[buffer.storage()].last = INT32_MAX;
      });
      const auto* branch = stmt.as<ir::If>();
      const bool concurrent =
          stmt.as<ir::Lowered>() || (branch && !divergence_.is_uniform(branch->condition));
      const bool extends = concurrent || stmt.as<ir::For>() || stmt.as<ir::While>();
      const int start = clock_;
      if (extends) open_.push_back({clock_, concurrent, {}});
      ir::for_each_block(stmt, [&](const ir::Block& inner) { visit(inner); });
      follow_prefetches(stmt);
      if (ir::issued(stmt, ir::kMbarrierWait) || (extends && last_wait_ > start)) last_wait_ = clock_;
      if (ir::issued(stmt, ir::kStoreWait) || (extends && last_wait_for_stores_ > start))
        last_wait_for_stores_ = clock_;
      if (branch && concurrent && passes::has_handshakes({stmt})) {
        first_role_ = std::min(first_role_, open_.front().first);
        last_role_ = clock_;
      }
      if (!extends) continue;
      for (const Buffer& buffer : open_.back().live_throughout)
        lifetimes[buffer].last = std::max(lifetimes[buffer].last, clock_);
      open_.pop_back();
    }
  }

  analysis::Divergence divergence_;
  std::set<Buffer> pointed_to_;
  std::vector<Extent> open_;
  const AsyncTiles& async_;
  std::set<Buffer> in_flight_;
  std::set<Buffer> started_;
  int clock_ = 0;
  int last_wait_ = 0;  ///< Asynchronous work may go on until then.
  int last_wait_for_stores_ = 0;
  int first_role_ = INT32_MAX;  ///< Roles that are written one after the other still run side by side.
  int last_role_ = 0;
};

SharedMemory place(std::vector<Lifetime> lives, bool reuse, int64_t apart_up_to = 0) {
  SharedMemory memory;
  for (auto life = lives.begin(); life != lives.end(); ++life) {
    std::map<int64_t, int64_t> taken;
    for (auto other = lives.begin(); other != life; ++other) {
      if (reuse && !other->meets(*life) &&
          std::min(life->placement.bytes, other->placement.bytes) > apart_up_to)
        continue;
      int64_t& end = taken[other->placement.offset];
      end = std::max(end, other->placement.offset + other->placement.bytes);
    }
    SharedPlacement& placed = life->placement;
    for (const auto& [start, end] : taken) {
      if (placed.offset + placed.bytes <= start) break;
      placed.offset = std::max(placed.offset, round_up(end, life->alignment));
    }
    memory.bytes = std::max(memory.bytes, placed.offset + placed.bytes);
    memory.tiles.push_back(placed);
  }
  return memory;
}

/// The lengths of the rows of the kernel's tensors.
std::set<int64_t> row_lengths(const ir::Kernel& kernel) {
  std::set<int64_t> lengths;
  ir::for_each_element(kernel.body, [&](const Buffer& buffer, const ir::Exprs&, ir::Access) {
    if (buffer->scope == ir::Scope::Global && !buffer->shape.empty())
      lengths.insert(ir::as_int(buffer->shape.back()).value_or(0));
  });
  return lengths;
}

/// Halves the longest axis of the largest tile until all fit, then restores the tiles that gained nothing.
std::string smaller_tiles(const ir::Kernel& kernel, std::vector<Lifetime> lives, bool reuse, int64_t limit) {
  const std::set<int64_t> whole_rows = row_lengths(kernel);
  const std::vector<Lifetime> original = lives;
  std::map<size_t, std::vector<int64_t>> shapes;
  const auto fits = [&] { return place(lives, reuse).bytes <= limit; };
  while (!fits()) {
    const auto largest =
        std::ranges::max_element(lives, {}, [](const Lifetime& life) { return life.placement.bytes; });
    auto& shape = shapes.try_emplace(largest - lives.begin(), ir::static_shape(largest->placement.buffer))
                      .first->second;
    // A row as long as a tensor's is the problem's own size, such as that of an attention head.
    constexpr int64_t kShortestSide = 16;
    const bool keeps_rows = shape.size() > 1 && whole_rows.contains(shape.back()) &&
                            *std::max_element(shape.begin(), shape.end() - 1) > kShortestSide;
    const auto longest = std::max_element(shape.begin(), shape.end() - keeps_rows);
    if (longest == shape.end() || *longest == 1) return "use fewer tiles";
    const int64_t length = std::exchange(*longest, ceil_div(*longest, 2));
    largest->placement.bytes = round_up(ceil_div(largest->placement.bytes * *longest, length), 16);
  }
  std::vector<std::string> changes;
  for (const auto& [number, shape] : shapes) {
    const Lifetime smaller = std::exchange(lives[number], original[number]);
    if (fits()) continue;
    lives[number] = smaller;
    const Buffer& tile = smaller.placement.buffer;
    // A pipeline of one stage has no axis of stages, so this is the shape that the program wrote.
    changes.push_back(concat('`', tile->name, "` shrinks from ", ir::shape_text(tile->shape), " to ",
                             ir::shape_text(ir::indices(shape))));
  }
  return concat("it fits if ", join(changes, ", and "), ", along with whatever shares that size");
}

}  // namespace

SharedMemory pack_shared_memory(const ir::Kernel& kernel, const Storage& storage, const AsyncTiles& async,
                                const Context& context, bool must_fit) {
  // Swizzles assume that a tile starts at the first bank, and repeat after at most 8 rows of banks.
  const int64_t row_of_banks = int64_t{4} * context.chip.banks;
  const std::set<Buffer> async_operands = async.operands_in(kernel.body);
  std::vector<Lifetime> lives;
  Liveness liveness(kernel, async, context.has_handshakes);
  for (auto& [buffer, life] : liveness.lifetimes) {
    if (life.last == 0) continue;
    life.placement.buffer = buffer;
    // The next compiler may read three aligned words as four, so the last 16 bytes belong to the buffer
    // whole.
    const int64_t bytes = life.placement.bytes = round_up(storage.bytes(buffer), 16);
    if (const int span = storage.swizzle_bytes(buffer)) {
      life.alignment = 8 * span;
    } else if (async.handed_out.contains(buffer) && bytes >= 2 * row_of_banks) {
      life.alignment = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(bytes, 8 * row_of_banks)));
    } else if (bytes >= row_of_banks || async_operands.contains(buffer)) {
      life.alignment = row_of_banks;
    }
    lives.push_back(life);
  }
  std::ranges::stable_sort(lives, std::greater<>(),
                           [](const Lifetime& life) { return life.placement.bytes; });

  // Reuse is safe only between barriers that the compiler places itself. A kernel with handshakes
  // gets those only if it cannot do without.
  const bool by_hand = context.has_handshakes;
  const bool may_reuse = context.options.reuse_shared_memory && context.options.plan_barriers &&
                         (by_hand || !ir::contains(kernel.body, [](const Stmt& stmt) {
                            return stmt.as<ir::Barrier>() && stmt.as<ir::Barrier>()->id;
                          }));
  const int64_t limit = context.chip.shared_bytes;
  // Sharing memory may take a barrier, which so few bytes are not worth.
  SharedMemory memory = place(lives, may_reuse && !by_hand, row_of_banks);
  if (memory.bytes > limit && may_reuse) memory = place(lives, true);
  const int64_t total = memory.bytes;
  if (total > limit && must_fit) {
    Diagnostic refusal =
        error("shared-memory-limit", kernel.span, "this kernel needs ", total,
              " bytes of shared memory, but ", context.chip.name, " gives a block at most ", limit);
    int64_t apart = 0;
    for (const SharedPlacement& placed : memory.tiles) {
      refusal.note(placed.buffer->span, concat("`", placed.buffer->name, "` takes ", placed.bytes, " bytes"));
      apart += placed.bytes;
    }
    if (apart > total) refusal.note(kernel.span, "tiles that are never live together already share memory");
    refusal.help(smaller_tiles(kernel, lives, may_reuse, limit)).raise();
  }
  context.facts.push_back({.kind = Fact::Kind::Memory,
                           .span = kernel.span,
                           .text = concat(total, " bytes of shared memory"),
                           .bytes = total});
  return memory;
}

std::string to_string(const SharedMemory& memory) {
  return join(memory.tiles, "", [](const SharedPlacement& tile) {
    return concat(tile.buffer->name, ": ", tile.bytes, " bytes at ", tile.offset, '\n');
  });
}

}  // namespace tl::gpu
