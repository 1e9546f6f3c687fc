#pragma once
#include "ir/function.h"

/// What can be settled about a kernel's buffers only once all of it has been traced.
namespace tl::lang {

/// Applies the layouts that a kernel gives to global tensors, so that no back end meets one.
///
///   A[i, j] with the layout (i, j) -> (j, i)   becomes   flat_A[inside ? j * rows + i : -1]
///
/// Needs: those tensors are accessed only element by element.
void apply_tensor_layouts(ir::Kernel& kernel);

/// Refuses a parallel loop that certainly runs past the end of a tile. A fragment that only such loops
/// use is enlarged instead: TileLang sizes it by the loop, and real programs rely on that.
void fit_tiles_to_loops(ir::Kernel& kernel);

}  // namespace tl::lang
