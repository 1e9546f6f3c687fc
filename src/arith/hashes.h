#pragma once
#include "arith/analyzer.h"

namespace tl::arith {

/// Whether `e` is a sum, difference, product or negation of int32 or int64, which `Analyzer` takes as exact.
[[nodiscard]] bool can_overflow(const ir::Expr& e);
/// Whether `e` casts an int32 to int64, which `Analyzer` sees through.
[[nodiscard]] bool is_widening(const ir::Expr& e);
/// Whether the result of the operation `e` may depend on more than the low bits of its operands.
[[nodiscard]] bool can_tell_overflow(const ir::Expr& e);
/// Whether it is also a remainder, shift or bit operation, which is what hashes go through.
[[nodiscard]] bool mixes_bits(const ir::Expr& e);
[[nodiscard]] bool fits_its_type(const ir::Expr& e, const Analyzer& known);

/// Whether `e` has a product that is meant to overflow, so that exact arithmetic says nothing of it.
/// Strides are small beside the multipliers of hashes and random number generators.
[[nodiscard]] bool wraps_on_purpose(const ir::Expr& e, const Analyzer& known);

// For tracing, which comes before wrapping is made explicit, and so must not take what may be a hash as
// exact.

/// `e` with a new variable in the place of each.
[[nodiscard]] ir::Expr without_hashes(const ir::Expr& e, const Analyzer& known);
[[nodiscard]] ir::Expr simplify_around_hashes(const ir::Expr& e, const Analyzer& known);

}  // namespace tl::arith
