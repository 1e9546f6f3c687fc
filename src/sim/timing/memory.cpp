#include "sim/timing/memory.h"

namespace tl::sim::timing {
namespace {

namespace window = ptx::window;

/// Where some bytes of shared or local memory are.
struct Scratch {
  size_t space;  ///< As `last_stores_` numbers them.
  uint64_t offset, size;
};

std::optional<Scratch> in_scratch(const ptx::Warp& warp, uint64_t address) {
  if (window::of(address) == window::kLocal)
    return Scratch{0, address - window::base(window::kLocal), warp.program.local_bytes};
  if (window::of(address) != window::kShared) return std::nullopt;
  const uint32_t rank = ptx::shared_address::rank(address);
  return Scratch{size_t{1} + rank, ptx::shared_address::offset(warp.program.without_tile(address)),
                 rank < warp.block.cluster.blocks.size() ? warp.block.shared.bytes.size() : 0};
}

bool holds(const Scratch& place, uint32_t bytes) {
  return place.offset < place.size && place.offset + bytes <= place.size;
}

std::byte* bytes_at(ptx::Warp& warp, int lane, const Scratch& place) {
  return place.space == 0 ? &warp.block.local.bytes[warp.thread(lane) * place.size + place.offset]
                          : &warp.block.cluster.blocks[place.space - 1].shared.bytes[place.offset];
}

}  // namespace

void PrivateMemory::clear() {
  written_.clear();
  last_stores_.clear();
}

void PrivateMemory::read(ptx::Warp& warp, int lane, uint64_t address, uint32_t bytes, std::byte* to) {
  std::memset(to, 0, bytes);
  if (const std::optional<Scratch> place = in_scratch(warp, address)) {
    if (!holds(*place, bytes)) return;
    std::memcpy(to, bytes_at(warp, lane, *place), bytes);
    if (place->space >= last_stores_.size() || last_stores_[place->space].empty()) return;
    for (uint64_t offset = place->offset; offset < place->offset + bytes; offset += 4) {
      const Store& store = last_stores_[place->space][offset / 4];
      if (store.pc == kNone) continue;
      feeders_.stores.insert(store.pc);
      feeders_.use_mbarriers |=
          place->space != 0 &&
          (store.warp == nullptr || (store.warp != &warp && store.barriers_before == barriers_));
    }
  } else if (const auto sector = written_.find(address / kSectorBytes); sector != written_.end()) {
    std::memcpy(to, &sector->second[address % kSectorBytes],
                std::min<uint64_t>(bytes, kSectorBytes - address % kSectorBytes));
  } else if (const ptx::Buffer* buffer = warp.block.device.memory.find(address)) {
    const auto offset = static_cast<int64_t>(address - buffer->address);
    if (const auto [first, last] = buffer->run_around(offset, bytes); first == last) return;
    std::memcpy(to, buffer->array.data + offset, bytes);
    if (window::of(address) != window::kParameters) arrays_read.insert(buffer->array.name);
  }
}

void PrivateMemory::write(ptx::Warp& warp, int lane, uint64_t address, uint32_t bytes,
                          const std::byte* from) {
  warp.block.activity.changed = true;
  if (const std::optional<Scratch> place = in_scratch(warp, address)) {
    if (holds(*place, bytes)) std::memcpy(bytes_at(warp, lane, *place), from, bytes);
    return;
  }
  const uint64_t offset = address % kSectorBytes;
  if (!has_written(address)) {
    ptx::Payload::Row old;
    for (uint32_t byte = 0; byte < kSectorBytes; ++byte)
      read(warp, lane, address - offset + byte, 1, &old[byte]);
    written_[address / kSectorBytes] = old;
  }
  std::memcpy(&written_[address / kSectorBytes][offset], from,
              std::min<uint64_t>(bytes, kSectorBytes - offset));
}

void PrivateMemory::note_store(const ptx::Warp& warp, uint64_t address, uint32_t bytes, uint32_t pc,
                               bool is_async) {
  const std::optional<Scratch> place = in_scratch(warp, address);
  if (!place || !holds(*place, bytes)) return;
  last_stores_.resize(std::max(last_stores_.size(), place->space + 1));
  std::vector<Store>& words = last_stores_[place->space];
  words.resize(place->size / 4 + 1);
  for (uint64_t offset = place->offset; offset < place->offset + bytes; offset += 4)
    words[offset / 4] = {pc, is_async ? nullptr : &warp, barriers_};
}

}  // namespace tl::sim::timing
