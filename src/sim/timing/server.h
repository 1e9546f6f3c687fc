#pragma once
#include <algorithm>

namespace tl::sim::timing {

/// Serves requests in the order in which they come.
struct Server {
  double free = 0, busy = 0;

  /// Returns when the request starts.
  double take(double now, double cycles) {
    const double start = std::max(free, now);
    free = start + cycles;
    busy += cycles;
    return start;
  }
};

}  // namespace tl::sim::timing
