#pragma once
#include "ir/function.h"

namespace tl::compile {

/// `Assert`s for the host: what a kernel computes from its tensors' sizes alone, and then divides, compares
/// or loops over, fits in int32. Indices need none, since they are widened where a tensor may be that large.
[[nodiscard]] ir::Block size_checks(const ir::Function& function, const ir::Kernel& kernel);

}  // namespace tl::compile
