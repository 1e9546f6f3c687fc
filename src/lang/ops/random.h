#pragma once
#include "lang/builder.h"

namespace tl::lang::ops {

/// Another number of the same kind if `value` has just been drawn and has no name, and otherwise `value`.
[[nodiscard]] ir::Expr draw_again(Builder& b, const ir::Expr& value);

}  // namespace tl::lang::ops
