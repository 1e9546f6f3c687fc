#include "sim/timing/memory_path.h"

#include <cmath>

namespace tl::sim::timing {
namespace {

/// L2 holds about so many cycles' worth of stores that DRAM has not taken yet.
constexpr double kWriteBackCycles = 1024;
/// DRAM's load is averaged over about this many cycles.
constexpr double kCrowdingWindow = 2000;

}  // namespace

MemoryPath::MemoryPath(const Gpu& gpu, const std::vector<Misses>& misses, double share)
    : gpu_(gpu),
      misses_(misses),
      l2_rate_(gpu.l2_bytes * share),
      dram_rate_(gpu.dram_gigabytes_per_second * gpu.dram_efficiency * 1e3 / gpu.megahertz * share) {}

double MemoryPath::send(Link& link, const Event& event, bool is_atomic, double now) {
  const double bytes = event.sectors * kSectorBytes, cost = event.writes ? gpu_.store_cost : 1;
  const Misses& misses = misses_[event.buffer];
  Server& wire = event.writes ? link.to_l2 : link.from_l2;
  wire.take(now, cost * std::max(bytes / gpu_.link_bytes, event.requests * gpu_.request_cycles));
  l2.take(now, cost * bytes * (is_atomic ? 2 : 1) / l2_rate_);
  const double cycles =
      bytes * (event.writes ? misses.written * gpu_.dram_write_cost : misses.read) / dram_rate_;
  dram.take(now, cycles);
  recent_ = recent_ * std::exp((recent_at_ - now) / kCrowdingWindow) + cycles / kCrowdingWindow;
  recent_at_ = now;
  // The SMs start together, and drift apart.
  return std::max({wire.free, l2.free - std::min(gpu_.burst_cycles, now / 8),
                   std::lerp(now, dram.free, event.writes ? 1 : std::max(misses.delayed, 0.5))});
}

double MemoryPath::latency(const Event& event) const {
  return gpu_.l2_latency +
         gpu_.dram_latency * misses_[event.buffer].delayed * (1 + gpu_.crowding * std::min(recent_, 1.0));
}

double MemoryPath::drained() const { return dram.free - kWriteBackCycles; }

}  // namespace tl::sim::timing
