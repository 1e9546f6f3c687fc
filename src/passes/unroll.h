#pragma once
#include "ir/stmt.h"

namespace tl::passes {

/// A copy of `body` that can stand beside it, since passes expect each variable and array of registers to be
/// declared in one place.
[[nodiscard]] ir::Block with_fresh_variables(const ir::Block& body);

/// Unrolls the short loops that step through slices of a fragment. A layout can tell which thread holds an
/// element of such a slice only if the slice starts at a constant.
///
///   for k in range(2):        =>   copy(f[:, 0], s)
///     copy(f[:, k * 32], s)        copy(f[:, 32], s)
///
/// Needs: indices simplified, so that the origin of a slice names the loop's counter.
/// Gives: constant origins for those slices. A loop stays if it is long or pipelined, or if it allocates or
/// jumps.
[[nodiscard]] ir::Block unroll_fragment_slices(const ir::Block& body);

}  // namespace tl::passes
