#pragma once
#include <set>
#include <unordered_map>
#include "sim/ptx/machine/access.h"
#include "sim/ptx/machine/cluster.h"
#include "sim/timing/footprint.h"
#include "sim/timing/slice.h"
#include "sim/timing/trace.h"

namespace tl::sim::timing {

/// Memory for a cluster that runs alone. Nothing is checked, and the caller's arrays are never written: what
/// the cluster stores in them is kept aside. Bytes that belong to no array read as zero.
class PrivateMemory {
 public:
  /// Notes in `feeders` the stores whose bytes are read back.
  explicit PrivateMemory(Feeders& feeders) : feeders_(feeders) {}
  void clear();

  void read(ptx::Warp& warp, int lane, uint64_t address, uint32_t bytes, std::byte* to);
  void write(ptx::Warp& warp, int lane, uint64_t address, uint32_t bytes, const std::byte* from);
  /// The instruction at `pc` in the kernel has stored here, whether or not its bytes were written.
  void note_store(const ptx::Warp& warp, uint64_t address, uint32_t bytes, uint32_t pc, bool is_async);
  /// Some warps have met at a plain barrier.
  void note_barrier() { ++barriers_; }
  [[nodiscard]] bool has_written(uint64_t address) const { return written_.contains(address / kSectorBytes); }

  std::set<std::string> arrays_read;

 private:
  struct Store {
    uint32_t pc = kNone;
    const ptx::Warp* warp = nullptr;  ///< Null if no thread made it.
    uint32_t barriers_before = 0;
  };

  Feeders& feeders_;
  std::unordered_map<uint64_t, ptx::Payload::Row> written_;  ///< By sector.
  /// For each word. The first is local memory, then each block's shared memory.
  std::vector<std::vector<Store>> last_stores_;
  uint32_t barriers_ = 0;
};

}  // namespace tl::sim::timing
