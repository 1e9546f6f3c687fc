#pragma once
#include <mutex>

#include "sim/ptx/machine/global_memory.h"
#include "sim/ptx/machine/warp.h"

namespace tl::sim::ptx {

/// What all the blocks of a launch share.
struct Device {
  const Program& program;
  const Launch& launch;
  GlobalMemory memory;
  /// Grows after global memory has changed, which is what a waiting block needs.
  std::atomic<uint64_t> version = 0;
  std::atomic<bool> stopping = false;
  std::mutex output_mutex;
  std::string output;  ///< Printed and not yet passed on. Guarded by `output_mutex`.
};

/// What one host thread gathers; it outlives the blocks.
struct Ledger {
  std::vector<Counts> counts;  ///< By instruction.
  std::deque<Fact> facts;
};

/// Memory that starts out undefined.
struct Scratch {
  explicit Scratch(size_t size) : bytes(size), undefined(size) {}
  void clear();

  std::vector<std::byte> bytes;
  std::vector<std::byte> undefined;              ///< A set bit for each undefined bit.
  std::unordered_map<uint32_t, Origin> origins;  ///< Of undefined bytes that were stored.
};

/// One block in flight. Its storage is used again for later ones.
class Block {
 public:
  enum class Status {
    Finished,
    Working,
    Waiting,  ///< Seems to be waiting for another block.
    Stalled,  ///< Is certain to go round in circles while `Device::version` is `stalled_version()`.
  };

  /// What happened since each warp last had a turn.
  struct Activity {
    bool changed = false;  ///< Any state outside registers.
    bool changed_global = false;
    bool read_global = false;
    bool polled_global = false;
  };

  Block(Device& device, Ledger& ledger);
  void start(uint32_t index);
  /// Runs for a short while.
  Status run();
  [[nodiscard]] uint64_t stalled_version() const { return watch_.version; }
  [[nodiscard]] uint32_t index() const { return index_; }
  /// Says what each thread is waiting for.
  [[nodiscard]] Fault deadlock(std::string message, std::string hint);

  Device& device;
  Ledger& ledger;
  std::vector<Warp> warps;
  Order order;
  Scratch shared;
  std::unique_ptr<Page[]> shared_pages;
  Scratch local;  ///< One thread's after another's.
  Extensions extensions;
  Activity activity;

 private:
  /// Brent's cycle search over the states between rounds, for as long as memory stays the same.
  struct Watch {
    uint64_t version = 0;
    uint64_t quiet_rounds = 0;
    std::optional<uint64_t> marked;
    bool read_global = false;
  };

  bool run_round();
  void look_for_late_write();
  bool repeats(uint64_t version);

  uint32_t index_ = 0;
  Watch watch_;
};

}  // namespace tl::sim::ptx
