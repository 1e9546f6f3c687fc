#pragma once
#include "sim/timing/survey.h"

namespace tl::sim::timing {

/// How L2 serves one buffer, over the whole launch.
struct Misses {
  double read = 1;     ///< The share of the bytes that SMs read which come from DRAM.
  double written = 1;  ///< Of those that they write, which go there.
  double delayed = 1;  ///< The share of DRAM's latency that a load sees.
};

/// For each of the survey's buffers. L2 starts with none of them.
[[nodiscard]] std::vector<Misses> misses(const Survey& survey, const Gpu& gpu);

}  // namespace tl::sim::timing
