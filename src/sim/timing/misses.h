#pragma once
#include "sim/timing/survey.h"

namespace tl::sim::timing {

/// How L2 serves one buffer, over the whole launch.
struct Misses {
  double read = 1;     ///< DRAM's bytes for each that SMs read, with those that it displaces.
  double written = 1;  ///< For each that they write.
  double delayed = 1;  ///< The share of DRAM's latency that a load sees.
};

/// For each of the survey's buffers. L2 starts with none of them.
[[nodiscard]] std::vector<Misses> misses(const Survey& survey, const Gpu& gpu);

}  // namespace tl::sim::timing
