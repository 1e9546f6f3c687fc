#pragma once
#include "ir/function.h"

namespace tl::compile {

/// What one call does in its `T.gemm`s, and in its `T.copy`s to and from global memory.
struct Work {
  int64_t operations = 0;
  int64_t global_bytes = 0;
};

/// Counts each operation once for every block and every iteration of the loops around it. Both arms of an
/// `if` count, and a loop whose length varies counts as its longest. Raises if a length has no bound.
[[nodiscard]] Work count_work(const ir::Function& function);

}  // namespace tl::compile
