#pragma once
#include "ir/expr.h"

/// The PTX instructions that a program may spell itself. Each is an `Extern` whose name starts as given
/// here. An `Address` operand stands for its `integer` elements, which have the instruction's own type.
namespace tl::ir {

/// (c, a, b), all local. The rest of the name is PTX's: `m16n8k16_row_col_f32_f16_f16_f32`.
inline constexpr std::string_view kMma = "tl::ptx::mma_";
/// (local words, shared row). The name goes on with the number of matrices, and perhaps `_trans`.
inline constexpr std::string_view kLoadMatrices = "tl::ldmatrix_x";
/// (shared, global, whether to read rather than fill with zeros). The name goes on with `16>`.
inline constexpr std::string_view kCopyAsync = "tl::cp_async<";
inline constexpr std::string_view kCommitCopies = "tl::ptx::commit_copies";
/// The name goes on with how many groups may stay pending: `1>`.
inline constexpr std::string_view kAwaitCopies = "tl::ptx::await_copies<";
/// () -> uint32
inline constexpr std::string_view kActiveMask = "__activemask";
/// (mask, uint32 or uint64) -> uint32
inline constexpr std::string_view kMatchAny = "__match_any_sync";

[[nodiscard]] inline bool calls(const Expr& e, std::string_view instruction) {
  return e->op == Op::Extern && e->name.starts_with(instruction);
}

/// A buffer of one axis over all of a contiguous buffer's memory.
[[nodiscard]] Buffer flat_view(const Buffer& buffer, DType dtype);
/// The indices of the element that lies `distance` after the one that an `Address` points to.
[[nodiscard]] Exprs indices_after(const Expr& address, const Expr& distance);

}  // namespace tl::ir
