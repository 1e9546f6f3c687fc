#pragma once
#include "ir/stmt.h"

namespace tl::gpu {

/// About how many instructions a thread issues for distributed code, with a charge for the barriers that it
/// will need and for more registers than a thread has. It is only good for comparing two layouts of one
/// kernel.
[[nodiscard]] double rough_cost(const ir::Block& body);

}  // namespace tl::gpu
