#pragma once
#include "analysis/threads.h"

namespace tl::backend::cuda {

/// Gives each statement of a divergent branch its own test, so that all threads pass between them and
/// a barrier can stand there.
///
///   if c: x = f(); g(x)     =>     taken = c;  if taken: x = f();  if taken: g(x)
[[nodiscard]] ir::Block split_branch(const ir::Stmt& branch, const analysis::Divergence& divergence);

}  // namespace tl::backend::cuda
