#pragma once
#include "sim/timing/misses.h"
#include "sim/timing/server.h"

namespace tl::sim::timing {

/// One SM's connection to L2.
struct Link {
  Server from_l2, to_l2;
};

/// The way from some SMs through L2 to DRAM, with those SMs' share of the bandwidth.
class MemoryPath {
 public:
  MemoryPath(const Gpu& gpu, const std::vector<Misses>& misses, double share);

  /// Returns when the last byte has had its turn in every queue.
  double send(Link& link, const Event& event, bool is_atomic, double now);
  /// Of a load, beyond its time in those queues.
  [[nodiscard]] double latency(const Event& event) const;
  /// When all stores so far are in L2, which is all that the end of a kernel waits for.
  [[nodiscard]] double drained() const;

  Server l2, dram;

 private:
  const Gpu& gpu_;
  const std::vector<Misses>& misses_;
  const double l2_rate_, dram_rate_;   ///< In bytes for each cycle.
  double recent_ = 0, recent_at_ = 0;  ///< DRAM's load of late.
};

}  // namespace tl::sim::timing
