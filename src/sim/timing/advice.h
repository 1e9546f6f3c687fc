#pragma once
#include "sim/timing/estimate.h"

namespace tl::sim::timing {

/// What the user might change, the largest likely gain first.
[[nodiscard]] std::vector<Advice> advise(const Survey& survey, const Gpu& gpu, const Estimate& estimate);

}  // namespace tl::sim::timing
