#pragma once
#include <unordered_map>
#include "sim/timing/machine_code.h"

namespace tl::sim::timing {

/// Counts the registers in use, as a region's instructions are issued in any order.
class Pressure {
 public:
  Pressure(const Region& region, const std::vector<uint8_t>& slot_bits, const std::vector<bool>& live_in,
           const std::vector<bool>& live_out);
  void issue(const Op& op);
  [[nodiscard]] int registers() const { return bits_ / 32; }

 private:
  struct Use {
    int reads_left = 0;
    bool is_live = false;
    /// A value that is carried round a loop leaves its register to its successor after its last read.
    bool is_rewritten = false;
  };

  const std::vector<uint8_t>& slot_bits_;
  const std::vector<bool>& live_out_;
  std::unordered_map<ptx::Slot, Use> uses_;
  int bits_ = 0;
};

/// Which registers hold a value where each region starts and ends.
class Liveness {
 public:
  Liveness(const std::vector<Region>& regions, const ptx::Program& program);
  [[nodiscard]] Pressure pressure_in(size_t region) const {
    return {regions_[region], slot_bits_, live_in_[region], live_out_[region]};
  }

 private:
  const std::vector<Region>& regions_;
  std::vector<uint8_t> slot_bits_;  ///< Zero for what takes no register.
  std::vector<std::vector<bool>> live_in_, live_out_;
};

}  // namespace tl::sim::timing
