#pragma once
#include "ir/function.h"

namespace tl::backend::cpu {

/// Gives each buffer the scope that its uses mean, so that `Local` is one per thread and nothing else is.
///
/// - A local that a parallel loop indexes is a tile, as in programs written for TileLang's own CPU target.
/// - A fragment that threads use as a register, each for a value of its own, is a local.
/// - A local scalar that only carries values within an iteration of a parallel loop moves into that loop.
[[nodiscard]] ir::Block settle_scopes(ir::Kernel kernel);

}  // namespace tl::backend::cpu
