#pragma once
#include "sim/timing/replay.h"

namespace tl::sim::timing {

/// The whole grid's time, from a replay of one SM's part of it.
struct Waves {
  double cycles = 0;
  Replay replay;
  /// How long each resource is in use, on average over the chip.
  std::array<double, kResources> busy_cycles{};
  double imbalance = 1;  ///< The time over what it would be if all blocks had the mean of their work.
};

[[nodiscard]] Waves run_waves(const Survey& survey, const Gpu& gpu);

}  // namespace tl::sim::timing
