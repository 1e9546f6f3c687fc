#pragma once
#include <functional>

#include "runtime/cpu/watch.h"

namespace tl::runtime::cpu {

/// How many threads run blocks: `TILELANG_CPU_THREADS` or else `OMP_NUM_THREADS` if set, and otherwise
/// one for each core that the process may use.
[[nodiscard]] int worker_count();

/// Calls `work` on this thread, and on up to `helpers` others that come free before it returns here. So
/// `work` must take its tasks from a common pool until that is empty. It must not throw.
/// The helpers serve one caller at a time, and a forked child starts its own. While this thread waits
/// for them, it attends to `watch`.
void work_together(int helpers, const std::function<void()>& work, Watch& watch);

}  // namespace tl::runtime::cpu
