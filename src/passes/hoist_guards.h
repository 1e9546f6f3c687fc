#pragma once
#include "ir/stmt.h"

namespace tl::passes {

/// Tests once what a loop would test in every iteration, where the test is around its whole body.
///
///   for i in range(n):               if thread < 4:
///     if thread < 4: f(i)      =>      for i in range(n): f(i)
[[nodiscard]] ir::Block hoist_guards(const ir::Block& body);

}  // namespace tl::passes
