#pragma once
#include "ir/stmt.h"

namespace tl::passes {

/// A copy of `body` that can stand beside it, since passes expect each variable to be bound in one place.
[[nodiscard]] ir::Block with_fresh_variables(const ir::Block& body);

/// Writes out the short loops that step through slices of a fragment. Which thread holds an element of such
/// a slice is known only if the slice starts at a constant.
[[nodiscard]] ir::Block unroll_fragment_slices(const ir::Block& body);

}  // namespace tl::passes
