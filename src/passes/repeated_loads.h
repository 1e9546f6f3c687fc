#pragma once
#include "ir/function.h"

namespace tl::passes {

/// Loads once what a statement reads several times from a tensor that the kernel never writes. A gather
/// repeats its index in two bounds checks and in the address, and C++ compilers do not merge guarded loads.
///
///   y = 0 <= at && at < n ? A[at] : 0   =>   index = i < m ? I[i] : 0
///   (each `at` being `i < m ? I[i] : 0`)     y = 0 <= index && index < n ? A[index] : 0
///
/// Needs: guarded accesses.
[[nodiscard]] ir::Block name_repeated_loads(const ir::Kernel& kernel);

}  // namespace tl::passes
