#pragma once
#include "arith/analyzer.h"

namespace tl::arith {

/// Whether `e` has an int32 product that is meant to overflow, so that exact arithmetic says nothing of it.
/// Strides are small beside the multipliers of hashes and random number generators.
[[nodiscard]] bool wraps_on_purpose(const ir::Expr& e, const Analyzer& known);

}  // namespace tl::arith
