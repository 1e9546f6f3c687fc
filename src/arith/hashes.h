#pragma once
#include "arith/analyzer.h"

namespace tl::arith {

/// Whether `e` is a sum, difference, product or negation of int32 or int64, which `Analyzer` takes as exact.
[[nodiscard]] bool can_overflow(const ir::Expr& e);
[[nodiscard]] bool fits_its_type(const ir::Expr& e, const Analyzer& known);

/// Whether `e` has a product that is meant to overflow, so that exact arithmetic says nothing of it.
/// Strides are small beside the multipliers of hashes and random number generators.
[[nodiscard]] bool wraps_on_purpose(const ir::Expr& e, const Analyzer& known);

}  // namespace tl::arith
