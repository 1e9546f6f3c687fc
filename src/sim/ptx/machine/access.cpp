#include "sim/ptx/machine/access.h"

#include <utility>

#include "sim/ptx/machine/counters.h"
#include "sim/ptx/machine/report.h"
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
    touch_ = block_.order.touch(warp.index, instruction.pc, flags);
  }
  Visit(const Visit&) = delete;
  ~Visit() {
    if (locked_ != nullptr) locked_->unlock();
  }

  /// `lanes` all access the address of the first.
  Place locate(Lanes lanes, uint32_t bytes) {
    const int lane = std::countr_zero(lanes);
    const uint64_t address = access_.addresses[lane];
    const uint64_t in_window = address - window::base(window::of(address));
    Place place{.address = address};
    if (window::of(address) == window::kShared) {
      if (access_.space == Space::Global || !inside_shared(in_window, bytes)) stray(lane, bytes);
      place = {address, &block_.shared.bytes[in_window], &block_.shared,
               &block_.shared_pages[in_window / Page::kBytes], static_cast<uint32_t>(in_window)};
      shared_lanes_ |= lanes;
    } else if (window::of(address) == window::kLocal) {
      const uint32_t size = warp_.program.local_bytes;
      if (access_.space == Space::Global || in_window >= size || in_window + bytes > size) stray(lane, bytes);
      const uint32_t offset = warp_.thread(lane) * size + in_window;
      place = {address, &block_.local.bytes[offset], &block_.local, nullptr, offset};
    } else {
      locate_global(lanes, bytes, place);
    }
    if ((address & (access_.bytes - 1)) != 0) misaligned(lane);
    return place;
  }

  void read(const Place& place, Lanes lanes, uint32_t bytes) {
    if (place.page == nullptr) return;
    touch_.lanes = lanes;
    const std::span<History> histories = place.page->histories(place.in_page(), bytes);
    for (size_t i = 0; i < histories.size(); ++i) {
      if (const auto conflict = histories[i].read(touch_, block_.order)) race(place, i, *conflict);
    }
  }

  void write(const Place& place, int lane, const std::byte* value) {
    if (place.page != nullptr) {
      touch_ = block_.order.touch(warp_.index, instruction_.pc, touch_.flags);  // A release moves the clock.
      touch_.lanes = lane_bit(lane);
      const std::span<History> histories = place.page->histories(place.in_page(), access_.bytes);
      const uint32_t step = place.page->bytes_per_history();
      for (size_t i = 0; i < histories.size(); ++i) {
        const bool unchanged = same(place.data + i * step, value + i * step, step);
        if (const auto conflict = histories[i].write(touch_, block_.order, unchanged))
          race(place, i, *conflict);
      }
    }
    if (same(place.data, value, access_.bytes)) return;
    copy_bytes(place.data, value, access_.bytes);
    (place.scratch != nullptr ? block_.activity.changed : block_.activity.changed_global) = true;
    changed_ = true;
  }

  void observe(const Place& place, Lanes lanes) {
    const Signal* signal = place.page != nullptr ? place.page->find_signal(place.in_page()) : nullptr;
    if (signal == nullptr) return;
    for (const int lane : each(lanes)) {
      block_.order.observe(warp_.index, lane, *signal, access_.consistency.scope,
                           access_.consistency.acquires);
    }
  }

  /// An update adds to what was released at the address; a store starts afresh.
  void publish(const Place& place, int lane, bool is_update) {
    if (place.page == nullptr) return;
    if (!is_update && place.page->has_signals()) {
      if (Signal* signal = place.page->find_signal(place.in_page())) *signal = {};
    }
    const Consistency& consistency = access_.consistency;
    if (consistency.releases || (consistency.strong && block_.order.has_fenced(warp_.index))) {
      block_.order.publish(warp_.index, lane, place.page->signal(place.in_page()), consistency.scope,
                           consistency.releases);
    }
  }

  void load_marks(const Place& place, int lane, uint32_t bytes, Payload& payload) const {
    if (place.scratch == nullptr || same(place.undefined(), kDefined.data(), bytes)) return;
    payload.taint();
    copy_bytes(payload.undefined[lane].data(), place.undefined(), bytes);
    uint32_t first = 0;
    while (place.undefined()[first] == std::byte{0}) ++first;
    const auto stored = place.scratch->origins.find(place.offset + first);
    payload.origins[lane] =
        stored != place.scratch->origins.end()
            ? stored->second
            : Origin{place.page != nullptr ? Origin::SharedMemory : Origin::LocalMemory, warp_.thread(lane),
                     instruction_.pc, static_cast<uint32_t>(place.address) + first};
  }

  void store_marks(const Place& place, int lane, const Payload::Row& marks, Origin origin) const {
    if (place.scratch != nullptr) copy_bytes(place.undefined(), marks.data(), access_.bytes);
    if (&marks == &kDefined) return;
    for (uint32_t i = 0; i < access_.bytes; ++i) {
      if (marks[i] == std::byte{0}) continue;
      if (place.scratch == nullptr) {
        report::undefined_use(warp_, instruction_, lane, origin,
                              concat("is stored to ", report::place(block_, place.address + i, {})));
      }
      place.scratch->origins[place.offset + i] = origin;
    }
  }

  void finish(bool reads) {
    Counts& counts = block_.ledger.counts[instruction_.pc];
    if (shared_lanes_ != 0) count_shared(access_, shared_lanes_, counts);
    if (global_lanes_ != 0) count_global(access_, global_lanes_, counts);
    if (!reads) return;
    block_.activity.read_global |= global_lanes_ != 0;
    if (access_.consistency.strong && !changed_ && (shared_lanes_ | global_lanes_) != 0) {
      warp_.poll(instruction_, access_.addresses[std::countr_zero(shared_lanes_ | global_lanes_)]);
    }
  }

 private:
  [[nodiscard]] bool inside_shared(uint64_t offset, uint32_t bytes) const {
    const auto inside = [&](uint64_t start, uint64_t size) {
      return offset - start < size && offset - start + bytes <= size;
    };
    if (inside(warp_.program.dynamic_shared_offset, block_.device.launch.shared_bytes)) return true;
    for (const Segment& variable : warp_.program.shared_variables) {
      if (inside(variable.offset, variable.bytes)) return true;
    }
    return false;
  }

  void locate_global(Lanes lanes, uint32_t bytes, Place& place) {
    const Buffer* buffer = block_.device.memory.find(place.address);
    const auto offset = static_cast<int64_t>(buffer != nullptr ? place.address - buffer->address : 0);
    if (buffer == nullptr || !buffer->contains(offset, bytes) || (writes_ && !buffer->array.writable)) {
      stray(std::countr_zero(lanes), bytes);
    }
    place.data = buffer->array.data + offset;
    if (access_.space == Space::Global || access_.space == Space::Generic) global_lanes_ |= lanes;
    if (buffer->pages == nullptr) return;

    const auto in_pages = static_cast<uint64_t>(buffer->offset_in_pages + offset);
    place.page = &buffer->pages[in_pages / Page::kBytes];
    place.offset = in_pages % Page::kBytes;
    if (place.page == locked_) return;
    if (locked_ != nullptr) locked_->unlock();
    (locked_ = place.page)->lock();
  }

  [[noreturn]] void stray(int lane, uint32_t bytes) const {
    report::out_of_bounds(warp_, instruction_, lane, access_.addresses[lane], bytes, writes_);
  }

  [[noreturn]] void misaligned(int lane) const {
    const uint64_t address = access_.addresses[lane];
    report::raise(Fault::Kind::Misaligned, warp_, instruction_, lane,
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
  Lanes shared_lanes_ = 0, global_lanes_ = 0;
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
  if (space == Space::Shared || space == Space::Local) {
    const uint64_t start = window::base(space == Space::Shared ? window::kShared : window::kLocal);
    for (int lane = 0; lane < kWarpSize; ++lane)
      addresses[lane] = start + static_cast<int32_t>(values[lane] + offset);
  } else {
    for (int lane = 0; lane < kWarpSize; ++lane) addresses[lane] = values[lane] + offset;
  }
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
  Visit visit(warp, instruction, access, false);
  for (Lanes rest = access.lanes; rest != 0;) {
    const Lanes group = leading_group(access, rest);
    rest &= ~group;
    const uint32_t bytes =
        access.partial != nullptr ? (*access.partial)[std::countr_zero(group)] : access.bytes;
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
  Visit visit(warp, instruction, access, true);
  for (const int lane : each(access.lanes)) {
    const Place place = visit.locate(lane_bit(lane), access.bytes);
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
  Visit visit(warp, instruction, access, true);
  for (const int lane : each(access.lanes)) {
    const Place place = visit.locate(lane_bit(lane), access.bytes);
    if (!change.is_reduction) visit.observe(place, lane_bit(lane));

    const Payload::Row operand = payload.data[lane];
    Payload::Row marks = payload.tainted ? std::exchange(payload.undefined[lane], {}) : kDefined;
    Origin origin = payload.tainted ? payload.origins[lane] : Origin{};
    copy_bytes(payload.data[lane].data(), place.data, access.bytes);
    visit.load_marks(place, lane, access.bytes, payload);
    if (payload.tainted && !change.ignores_old_value && payload.undefined[lane] != kDefined) {
      marks.fill(std::byte{0xff});
      origin = payload.origins[lane];
    }

    Payload::Row value = payload.data[lane];
    change.apply(lane, operand, place.scratch == nullptr, value);
    visit.store_marks(place, lane, payload.tainted ? marks : kDefined, origin);
    visit.write(place, lane, value.data());
    visit.publish(place, lane, true);
  }
  visit.finish(true);
}

void complete(Warp& warp, const Instruction& issued_by, const Access& access, Lanes lanes) {
  Block& block = warp.block;
  Touch now = block.order.touch(warp.index, issued_by.pc, Touch::kWrite);
  for (const int lane : each(lanes)) {
    const auto offset = static_cast<uint32_t>(access.addresses[lane]);
    now.lanes = lane_bit(lane);
    for (History& history :
         block.shared_pages[offset / Page::kBytes].histories(offset % Page::kBytes, access.bytes)) {
      history.land(now, block.order);
    }
  }
}

}  // namespace tl::sim::ptx
