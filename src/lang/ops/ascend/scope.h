#pragma once
#include "ir/instructions/ascend.h"
#include "lang/builder.h"

namespace tl::lang::ops {

/// The entry of the task or vector scope whose body is being traced, or null outside them.
[[nodiscard]] const ir::ascend::Opcode* open_scope(Builder& b);
/// Whether the kernel that is being traced is written in the dialect.
[[nodiscard]] bool in_ascend_kernel(Builder& b);
/// Where a region of UB starts in the memory of its tile.
[[nodiscard]] ir::Expr byte_offset(Builder& b, const ir::Region& first);

}  // namespace tl::lang::ops
