#pragma once
#include <functional>

#include "arith/analyzer.h"
#include "ir/function.h"

namespace tl::analysis {

/// What holds when a kernel starts: the ranges of block and thread indices, that shapes are not
/// negative, and what the function has checked.
[[nodiscard]] arith::Analyzer known_at_entry(const ir::Function& function, const ir::Kernel& kernel);

/// Adds what holds after `stmt` for the rest of its block: an assumption, or the range of a new value.
void learn_from(const ir::Stmt& stmt, arith::Analyzer& known);

/// `ir::map_blocks`, with what holds inside each block: loop ranges and branch conditions.
[[nodiscard]] ir::Stmt map_blocks_knowing(
    const ir::Stmt& stmt, const arith::Analyzer& known,
    const std::function<ir::Block(const ir::Block&, const arith::Analyzer&)>& change);

/// Replaces each statement, outer ones first, by what `change` gives. Where it gives nothing, the
/// statement is kept and its blocks are rewritten.
using KnowingRewrite = std::function<std::optional<ir::Block>(const ir::Stmt&, const arith::Analyzer&)>;
[[nodiscard]] ir::Block rewrite_knowing(const ir::Block& block, arith::Analyzer known,
                                        const KnowingRewrite& change);

}  // namespace tl::analysis
