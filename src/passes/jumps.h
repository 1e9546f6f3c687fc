#pragma once
#include <span>

#include "ir/stmt.h"

namespace tl::passes {

/// Removes the jumps of one kind that leave `block`. Each runs `instead`, sets `left`, and skips the rest.
[[nodiscard]] ir::Block remove_jumps(std::span<const ir::Stmt> block, ir::Jump::Kind kind,
                                     const ir::Buffer& left, const ir::Block& instead);

}  // namespace tl::passes
