#pragma once
#include "arith/analyzer.h"

namespace tl::backend::cuda {

/// A place in a tile, in bytes, as `(own ^ flip) + common`. Only `own` depends on the thread, so it is
/// computed once. Unrolling makes the others constants, and an access then costs one XOR at most, even under
/// a swizzle.
///
///   t / 8 * 128 + ((k * 2 + t / 4 % 2) ^ t % 4) * 16 + s * 4096
///     =>   own: t / 8 * 128 + (t / 4 % 2 ^ t % 4) * 16      flip: k * 32      common: s * 4096
struct SharedOffset {
  ir::Expr own;
  ir::Expr flip;  ///< Null if there is none.
  ir::Expr common;
};

/// `flip` stays below `alignment`, so the address of a tile that has that alignment can be a part of `own`.
[[nodiscard]] SharedOffset split_offset(const ir::Expr& bytes, const ir::Expr& thread, int64_t alignment,
                                        const arith::Analyzer& known);

}  // namespace tl::backend::cuda
