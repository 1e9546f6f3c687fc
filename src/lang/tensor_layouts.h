#pragma once
#include "ir/function.h"

namespace tl::lang {

/// Applies the layouts that a kernel gives to global tensors, so that no back end meets one.
///
///   A[i, j] with the layout (i, j) -> (j, i)   becomes   flat_A[inside ? j * rows + i : -1]
///
/// Needs: those tensors are accessed only element by element.
void apply_tensor_layouts(ir::Kernel& kernel);

}  // namespace tl::lang
