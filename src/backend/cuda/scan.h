#pragma once
#include "ir/stmt.h"
#include "support/thread_range.h"

namespace tl::backend::cuda {

/// A scan as parallel loops around a pass over a shared tile: a warp to each line, with shuffles, or a
/// thread to each line where there are many of them side by side.
[[nodiscard]] ir::Block lower_scan(const ir::Scan& scan, ThreadRange team, const ir::Expr& thread, Span span);

}  // namespace tl::backend::cuda
