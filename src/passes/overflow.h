#pragma once
#include "ir/function.h"

namespace tl::passes {

/// Later passes take int32 and int64 arithmetic to be exact. This makes unsigned the sums and products that
/// may wrap, wherever an operation that could tell the difference uses them. Positions stay signed, so that
/// they can still be reasoned about; docs/language.md says which those are, and `positions.h` makes them
/// exact.
[[nodiscard]] ir::Function make_wrapping_explicit(ir::Function function);

}  // namespace tl::passes
