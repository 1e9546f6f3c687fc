#include "sim/ptx/machine/access.h"

#include <utility>

#include "sim/ptx/machine/cluster.h"
#include "sim/ptx/machine/counters.h"
#include "sim/ptx/machine/report.h"
#include "sim/ptx/machine/tracer.h"
#include "sim/ptx/machine/undefined.h"

namespace tl::sim::ptx {
namespace {

/// Calls `body` with the size as a constant where it is a common one, so that copies are inlined.
template <class Body>
inline auto with_size(uint32_t bytes, const Body& body) {
  switch (bytes) {
    case 2:
      return body(std::integral_constant<uint32_t, 2>());
    case 4:
      return body(std::integral_constant<uint32_t, 4>());
    case 8:
      return body(std::integral_constant<uint32_t, 8>());
    case 16:
      return body(std::integral_constant<uint32_t, 16>());
    default:
      return body(bytes);
  }
}

inline void copy_bytes(void* to, const void* from, uint32_t bytes) {
  with_size(bytes, [&](auto size) { std::memcpy(to, from, size); });
}

inline bool same(const std::byte* a, const std::byte* b, uint32_t bytes) {
  return with_size(bytes, [&](auto size) { return std::memcmp(a, b, size) == 0; });
}

inline bool within(uint64_t address, uint32_t bytes, uint64_t start, uint64_t size) {
  return address - start < size && address - start + bytes <= size;
}

constexpr Payload::Row kDefined{};

/// Where one lane's bytes are on the host.
struct Place {
  uint64_t address = 0;
  std::byte* data = nullptr;
  Scratch* scratch = nullptr;  ///< Null in global memory, which is always defined.
  Page* page = nullptr;        ///< Null where there can be no race.
  uint32_t offset = 0;         ///< In the scratch; modulo its size, in the page.

  [[nodiscard]] uint32_t in_page() const { return offset % Page::kBytes; }
  [[nodiscard]] std::byte* undefined() const { return &scratch->undefined[offset]; }
};

/// Carries out one `Access`, a lane at a time, holding the lock of the global page that it is in.
class Visit {
 public:
  Visit(Warp& warp, const Instruction& instruction, const Access& access, bool writes)
      : warp_(warp), block_(warp.block), instruction_(instruction), access_(access), writes_(writes) {
    const Consistency& consistency = access.consistency;
    const uint32_t flags =
        (writes ? Touch::kWrite : 0) | (consistency.strong ? Touch::kStrong : 0) |
        (consistency.strong && consistency.scope == Scope::Block ? Touch::kBlockScope : 0) |
        (access.asynchronous ? Touch::kInFlight : 0);
    touch_ = access.actor ? *access.actor : block_.order.touch(warp.index, instruction.pc, flags);
    touch_.flags |= flags;
  }
  Visit(const Visit&) = delete;
  ~Visit() {
    if (locked_ != nullptr) locked_->unlock();
  }

  /// `lanes` all access the address of the first.
  [[gnu::always_inline]] Place locate(Lanes lanes, uint32_t bytes) {
    const int lane = std::countr_zero(lanes);
    const uint64_t address = access_.addresses[lane];
    if (!within(address, bytes, range_.start, range_.size)) enter(lane, bytes);
    if ((address & (access_.bytes - 1)) != 0) misaligned(lane);
    *range_.tally |= lanes;

    const uint64_t offset = range_.offset + (address - range_.start);
    Page* page = range_.pages != nullptr ? &range_.pages[offset / Page::kBytes] : nullptr;
    if (range_.scratch == nullptr && page != locked_) lock(page);
    return {address, range_.data + (address - range_.start), range_.scratch, page,
            static_cast<uint32_t>(offset)};
  }

  void read(const Place& place, Lanes lanes, uint32_t bytes) {
    if (place.page == nullptr) return;
    const Touch touch = stamp(lanes);
    const std::span<History> histories = place.page->histories(place.in_page(), bytes);
    for (size_t i = 0; i < histories.size(); ++i) {
      if (const auto conflict = histories[i].read(touch, block_.order)) race(place, i, *conflict);
      if (in_async_proxy(touch)) require_fenced_write(place, histories[i]);
    }
  }

  [[nodiscard]] uint32_t size(int lane) const {
    return access_.partial != nullptr ? (*access_.partial)[lane] : access_.bytes;
  }

  void write(const Place& place, int lane, const std::byte* value) {
    const uint32_t bytes = size(lane);
    if (place.page != nullptr) {
      const Touch touch = stamp(lane_bit(lane));
      const std::span<History> histories = place.page->histories(place.in_page(), bytes);
      const uint32_t step = place.page->bytes_per_history();
      for (size_t i = 0; i < histories.size(); ++i) {
        const bool unchanged = same(place.data + i * step, value + i * step, step);
        const auto unfenced = in_async_proxy(touch) ? find_unfenced(place, histories[i]) : std::nullopt;
        if (const auto conflict = histories[i].write(touch, block_.order, unchanged))
          race(place, i, *conflict);
        if (unfenced) report::missing_proxy_fence(block_, place.address + i * step, {*unfenced, touch});
      }
    }
    if (same(place.data, value, bytes)) return;
    copy_bytes(place.data, value, bytes);
    (place.scratch != nullptr ? block_.activity.changed : block_.activity.changed_global) = true;
    changed_ = true;
  }

  void observe(const Place& place, Lanes lanes) {
    const ReleaseSequence* sequence =
        place.page != nullptr ? place.page->find_sequence(place.in_page()) : nullptr;
    if (sequence == nullptr) return;
    for (const int lane : each(lanes)) {
      block_.order.observe(warp_.index, lane, *sequence, access_.consistency.scope,
                           access_.consistency.acquires);
    }
  }

  /// An update adds to what was released at the address; a store starts afresh.
  void publish(const Place& place, int lane, bool is_update) {
    if (place.page == nullptr) return;
    if (!is_update && place.page->has_sequences()) {
      if (ReleaseSequence* sequence = place.page->find_sequence(place.in_page())) *sequence = {};
    }
    const Consistency& consistency = access_.consistency;
    if (access_.actor) return;
    if (consistency.releases || (consistency.strong && block_.order.has_fenced(warp_.index))) {
      block_.order.publish(warp_.index, lane, place.page->sequence(place.in_page()), consistency.scope,
                           consistency.releases);
      touch_ = block_.order.touch(warp_.index, instruction_.pc, touch_.flags);  // A release moves the clock.
    }
  }

  void load_marks(const Place& place, int lane, uint32_t bytes, Payload& payload) const {
    if (place.scratch == nullptr || same(place.undefined(), kDefined.data(), bytes)) return;
    payload.taint();
    copy_bytes(payload.undefined[lane].data(), place.undefined(), bytes);
    uint32_t first = 0;
    while (place.undefined()[first] == std::byte{0}) ++first;
    const auto stored = place.scratch->origins.find(place.offset + first);
    payload.origins[lane] = stored != place.scratch->origins.end()
                                ? stored->second
                                : Origin{place.page != nullptr ? Origin::SharedMemory : Origin::LocalMemory,
                                         warp_.thread(issuer(lane)), instruction_.pc,
                                         static_cast<uint32_t>(place.address) + first};
  }

  void store_marks(const Place& place, int lane, const Payload::Row& marks, Origin origin) const {
    if (place.scratch != nullptr) copy_bytes(place.undefined(), marks.data(), size(lane));
    if (&marks == &kDefined) return;
    for (uint32_t i = 0; i < size(lane); ++i) {
      if (marks[i] == std::byte{0}) continue;
      if (place.scratch == nullptr) {
        report::undefined_use(warp_, instruction_, issuer(lane), origin,
                              concat("is stored to ", report::place(block_, place.address + i, {})));
      }
      place.scratch->origins[place.offset + i] = origin;
    }
  }

  void finish(bool reads) {
    Counts& counts = block_.ledger.counts[instruction_.pc];
    if (shared_lanes_ != 0 && access_.counted) count_shared(access_, shared_lanes_, counts);
    if (global_lanes_ != 0 && access_.counted) count_global(access_, global_lanes_, counts);
    if (!reads) return;
    block_.activity.read_global |= global_lanes_ != 0;
    if (access_.consistency.strong && !access_.actor && !changed_ && (shared_lanes_ | global_lanes_) != 0) {
      warp_.poll(instruction_, access_.addresses[std::countr_zero(shared_lanes_ | global_lanes_)]);
    }
  }

 private:
  /// Addresses that need no further check of bounds. Most lanes fall in the range of the one before.
  struct Range {
    uint64_t start = 0, size = 0;
    std::byte* data = nullptr;
    Scratch* scratch = nullptr;
    Page* pages = nullptr;
    uint64_t offset = 0;     ///< Of `start` in the scratch and the pages.
    Lanes* tally = nullptr;  ///< Where lanes that access it are counted.
  };

  [[nodiscard]] Touch stamp(Lanes lanes) const { return touch_.by(access_.actor ? 0 : lanes); }
  [[nodiscard]] int issuer(int lane) const { return access_.actor ? std::countr_zero(touch_.lanes) : lane; }

  [[nodiscard]] bool in_async_proxy(const Touch& touch) const {
    return touch.is(Touch::kByAgent) && !warp_.program.code[touch.pc].in_generic_proxy;
  }

  /// The lanes of an access in the generic proxy that no proxy fence separates from this asynchronous one.
  [[nodiscard]] Lanes unfenced_lanes(const Place& place, const Touch& old) const {
    if (in_async_proxy(old) || block_.device.ignored.between(old, touch_)) return 0;
    return old.lanes & ~block_.order.fenced(old, warp_.index, issuer(0), place.scratch != nullptr);
  }

  /// Of several writes of one value, one that was fenced will do.
  void require_fenced_write(const Place& place, History& history) const {
    const Touch* unfenced = nullptr;
    for (const Touch& old : history.touches()) {
      if (!old.is(Touch::kWrite) || in_async_proxy(old)) continue;
      const bool visible = unfenced_lanes(place, old) != old.lanes;
      if (!visible && (unfenced == nullptr || old.is(Touch::kStrong))) unfenced = &old;
      if (visible && unfenced != nullptr && !unfenced->is(Touch::kStrong)) unfenced = nullptr;
    }
    if (unfenced != nullptr) report::missing_proxy_fence(block_, place.address, {*unfenced, touch_});
  }

  /// An asynchronous write needs a fence after every earlier access, since even a load may still be in
  /// flight.
  [[nodiscard]] std::optional<Touch> find_unfenced(const Place& place, History& history) const {
    // Threads have acted on such a word, so their accesses are over. Triton reuses its memory without a
    // fence.
    const auto wrote_control_word = [&](const Touch& old) {
      return old.is(Touch::kWrite) && warp_.program.code[old.pc].writes_control_word;
    };
    if (std::ranges::any_of(history.touches(), wrote_control_word)) return std::nullopt;
    for (Touch old : history.touches()) {
      old.lanes = unfenced_lanes(place, old);
      if (old.lanes != 0 && !old.is(Touch::kOldValue)) return old;
    }
    return std::nullopt;
  }

  void enter(int lane, uint32_t bytes) {
    const uint64_t address = access_.addresses[lane], index = window::of(address);
    const bool is_scratch = index == window::kShared || index == window::kLocal;
    if (is_scratch && access_.space == Space::Global) stray(lane, bytes);
    if (index == window::kShared) {
      enter_shared(lane, bytes);
    } else if (index == window::kLocal) {
      // Only this access, since the same address is other memory for the next lane.
      const uint64_t size = warp_.program.local_bytes;
      if (!within(address, bytes, window::base(index), size)) stray(lane, bytes);
      const uint64_t offset = warp_.thread(lane) * size + (address - window::base(index));
      range_ = {address, 0, &block_.local.bytes[offset], &block_.local, nullptr, offset, &other_lanes_};
      return;
    } else {
      enter_global(address, bytes);
    }
    if (!within(address, bytes, range_.start, range_.size)) stray(lane, bytes);
  }

  void enter_shared(int lane, uint32_t bytes) {
    const uint64_t address = access_.addresses[lane];
    const uint32_t rank = shared_address::rank(address);
    if (rank != block_.rank && (access_.space == Space::Shared || rank >= block_.cluster.blocks.size()))
      stray(lane, bytes);
    Block& owner = block_.cluster.blocks[rank];
    if (&owner != &block_) {
      const Touch visit = stamp(access_.lanes);
      owner.require_running(warp_, visit, [&] { return report::place(block_, address, {instruction_.pc}); });
      owner.receive_visit(visit, address);
    }
    const uint32_t tile = warp_.program.tile_of(address);
    const uint64_t base = shared_address::generic(tile == 0 ? 0 : tile * warp_.program.tile_step(), rank);
    uint64_t offset = warp_.program.dynamic_shared_offset, size = block_.device.launch.shared_bytes;
    if (tile != 0) {
      const Tile& bounds = warp_.program.tiles[tile - 1];
      const uint64_t start = std::min<uint64_t>(bounds.offset, size);
      offset += start, size = std::min<uint64_t>(bounds.bytes, size - start);
    }
    for (const Segment& variable : warp_.program.shared_variables) {
      if (tile == 0 && within(address, bytes, base + variable.offset, variable.bytes))
        offset = variable.offset, size = variable.bytes;
    }
    range_ = {base + offset,
              size,
              owner.shared.bytes.data() + offset,
              &owner.shared,
              owner.shared_pages.get(),
              offset,
              &shared_lanes_};
  }

  void enter_global(uint64_t address, uint32_t bytes) {
    range_ = {};
    const Buffer* buffer = block_.device.memory.find(address);
    if (buffer == nullptr || (writes_ && !buffer->array.writable)) return;
    const auto [first, last] = buffer->run_around(static_cast<int64_t>(address - buffer->address), bytes);
    const bool counted = access_.space == Space::Global || access_.space == Space::Generic;
    range_ = {buffer->address + first,
              static_cast<uint64_t>(last - first),
              buffer->array.data + first,
              nullptr,
              buffer->pages,
              static_cast<uint64_t>(buffer->offset_in_pages + first),
              counted ? &global_lanes_ : &other_lanes_};
  }

  void lock(Page* page) {
    if (locked_ != nullptr) locked_->unlock();
    locked_ = page;
    if (locked_ != nullptr) locked_->lock();
  }

  [[noreturn]] void stray(int lane, uint32_t bytes) const {
    report::out_of_bounds(warp_, instruction_, issuer(lane), access_.addresses[lane], bytes, writes_);
  }

  [[noreturn]] void misaligned(int lane) const {
    const uint64_t address = access_.addresses[lane];
    report::raise(Fault::Kind::Misaligned, warp_, instruction_, issuer(lane),
                  concat(access_.bytes, "-byte ", writes_ ? "write to " : "read of ",
                         report::place(block_, address, {instruction_.pc}), ", whose address is ",
                         address % access_.bytes, " past a multiple of ", access_.bytes));
  }

  [[noreturn]] void race(const Place& place, size_t history, const Conflict& conflict) const {
    report::race(block_, place.address + history * place.page->bytes_per_history(), conflict);
  }

  Warp& warp_;
  Block& block_;
  const Instruction& instruction_;
  const Access& access_;
  const bool writes_;
  Touch touch_{};
  Page* locked_ = nullptr;
  Range range_;
  Lanes shared_lanes_ = 0, global_lanes_ = 0, other_lanes_ = 0;
  bool changed_ = false;
};

/// The first of `lanes` and those right after it that read the same bytes, which are checked once.
Lanes leading_group(const Access& access, Lanes lanes) {
  const int first = std::countr_zero(lanes);
  Lanes group = lane_bit(first);
  if (access.partial != nullptr || window::of(access.addresses[first]) == window::kLocal) return group;
  for (const int lane : each(lanes & ~group)) {
    if (access.addresses[lane] != access.addresses[first]) break;
    group |= lane_bit(lane);
  }
  return group;
}

}  // namespace

Access::Access(Warp& warp, Lanes lanes, Slot base, int64_t offset, Space space, uint32_t bytes)
    : lanes(lanes), bytes(bytes), space(space) {
  const Register& values = warp[base];
  for (int lane = 0; lane < kWarpSize; ++lane)
    addresses[lane] = generic_address(values[lane] + offset, space);
}

void Payload::taint() {
  if (!tainted) undefined = {}, origins = {};
  tainted = true;
}

void Payload::take(Warp& warp, Slot slot, Lanes lanes, uint32_t offset, Type type) {
  const Register& values = warp[slot];
  with_size(type.bytes(), [&](auto size) {
    for (int lane = 0; lane < kWarpSize; ++lane)
      std::memcpy(&data[lane][offset], &values[lane], std::min<size_t>(size, 8));
  });
  for (const int lane : each(warp.tainted() ? lanes : 0)) {
    const uint64_t marks = undefined::bits(warp, slot)[lane] & low_bits(type.bits());
    if (marks == 0) continue;
    taint();
    std::memcpy(&undefined[lane][offset], &marks, type.bytes());
    origins[lane] = warp.origins(slot)[lane];
  }
}

void Payload::give(Warp& warp, Slot slot, Lanes lanes, uint32_t offset, Type type) const {
  const auto field = [&](const Row& row, auto size) {
    uint64_t value = 0;
    std::memcpy(&value, &row[offset], std::min<size_t>(size, 8));
    return type.is_signed() ? type.extend(value) : value;
  };
  Register& values = warp[slot];
  with_size(type.bytes(), [&](auto size) {
    for (const int lane : each(lanes)) values[lane] = field(data[lane], size);
  });
  if (!tainted) {
    if (warp.tainted()) warp.write(warp.shadow(slot), {}, lanes);
    return;
  }
  warp.taint();
  for (const int lane : each(lanes))
    undefined::mark(warp, slot, lane, field(undefined[lane], type.bytes()), origins[lane]);
}

void load(Warp& warp, const Instruction& instruction, const Access& access, Payload& payload) {
  if (Tracer* tracer = warp.block.device.tracer) return tracer->load(warp, instruction, access, payload);
  Visit visit(warp, instruction, access, false);
  for (Lanes rest = access.lanes; rest != 0;) {
    const Lanes group = leading_group(access, rest);
    rest &= ~group;
    const uint32_t bytes = visit.size(std::countr_zero(group));
    if (bytes == 0) continue;
    const Place place = visit.locate(group, bytes);
    if (access.consistency.strong) visit.observe(place, group);
    visit.read(place, group, bytes);
    for (const int lane : each(group)) {
      copy_bytes(payload.data[lane].data(), place.data, bytes);
      visit.load_marks(place, lane, bytes, payload);
    }
  }
  visit.finish(true);
}

void store(Warp& warp, const Instruction& instruction, const Access& access, const Payload& payload) {
  if (Tracer* tracer = warp.block.device.tracer) return tracer->store(warp, instruction, access, payload);
  Visit visit(warp, instruction, access, true);
  for (const int lane : each(access.lanes)) {
    const Place place = visit.locate(lane_bit(lane), visit.size(lane));
    if (payload.tainted) {
      visit.store_marks(place, lane, payload.undefined[lane], payload.origins[lane]);
    } else {
      visit.store_marks(place, lane, kDefined, {});
    }
    visit.write(place, lane, payload.data[lane].data());
    visit.publish(place, lane, false);
  }
  visit.finish(false);
}

void update(Warp& warp, const Instruction& instruction, const Access& access, const Update& change,
            Payload& payload) {
  if (Tracer* tracer = warp.block.device.tracer)
    return tracer->update(warp, instruction, access, change, payload);
  Visit visit(warp, instruction, access, true);
  for (const int lane : each(access.lanes)) {
    const Place place = visit.locate(lane_bit(lane), visit.size(lane));
    if (!change.is_reduction) visit.observe(place, lane_bit(lane));

    const Payload::Row operand = payload.data[lane];
    Payload::Row marks = payload.tainted ? std::exchange(payload.undefined[lane], {}) : kDefined;
    Origin origin = payload.tainted ? payload.origins[lane] : Origin{};
    payload.data[lane] = {};
    copy_bytes(payload.data[lane].data(), place.data, visit.size(lane));
    visit.load_marks(place, lane, visit.size(lane), payload);
    if (payload.tainted && !change.ignores_old_value && payload.undefined[lane] != kDefined) {
      for (size_t at = 0; at < marks.size(); ++at)
        marks[at] |= change.is_bitwise ? payload.undefined[lane][at] : std::byte{0xff};
      origin = payload.origins[lane];
    }

    Payload::Row value = payload.data[lane];
    change.apply(lane, operand, place.scratch == nullptr, value);
    visit.store_marks(place, lane, payload.tainted ? marks : kDefined, origin);
    visit.write(place, lane, value.data());
    // Nobody can tell that an update which changed nothing has happened, so nobody can rely on it.
    if (value != payload.data[lane]) visit.publish(place, lane, true);
  }
  visit.finish(true);
}

void complete(Warp& warp, const Touch& writer, const Access& access, Lanes lanes) {
  Block& block = warp.block;
  if (block.device.tracer != nullptr) return;
  Touch now = writer;
  now.lanes = 0;
  now.flags |= Touch::kWrite;
  for (const int lane : each(lanes)) {
    const uint32_t offset = shared_address::offset(warp.program.without_tile(access.addresses[lane]));
    for (History& history :
         block.shared_pages[offset / Page::kBytes].histories(offset % Page::kBytes, access.bytes)) {
      history.land(now.by(lane_bit(lane)), block.order);
    }
  }
}

}  // namespace tl::sim::ptx
