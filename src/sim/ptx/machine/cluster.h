#pragma once
#include "sim/ptx/machine/block.h"

namespace tl::sim::ptx {

/// Blocks that run together, on one host thread, and reach each other's shared memory. Without a
/// cluster size each block is its own. The storage is used again for later clusters.
class Cluster {
 public:
  enum class Status {
    Finished,
    Working,
    Waiting,  ///< Seems to be waiting for another cluster.
    Stalled,  ///< Is certain to go round in circles while `Device::version` is `stalled_version()`.
  };

  Cluster(Device& device, Ledger& ledger);
  void start(uint64_t number);
  /// Runs for a short while.
  Status run();
  [[nodiscard]] uint64_t number() const { return number_; }
  [[nodiscard]] uint64_t stalled_version() const { return watch_.version; }
  /// Says what each thread is waiting for.
  [[nodiscard]] Fault deadlock(std::string message, std::string hint);

  Device& device;
  Ledger& ledger;
  Roster roster;
  Activity activity;
  Extensions extensions;
  std::deque<Block> blocks;  ///< By rank.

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

  uint64_t number_ = 0;
  Watch watch_;
};

}  // namespace tl::sim::ptx
