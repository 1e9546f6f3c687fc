#pragma once
#include <set>

#include "arith/analyzer.h"
#include "ir/function.h"

/// Tiles that are read before they are written. A write of any part counts for the whole tile.
namespace tl::analysis {

/// An array that the kernel allocates, other than a reducer.
[[nodiscard]] bool is_tile(const ir::Buffer& buffer);

/// Whether some of the statement's operands may go unevaluated.
[[nodiscard]] bool chooses(const ir::Stmt& stmt);

struct UnwrittenRead {
  ir::Buffer buffer;
  Span span;
};
/// The first read of each tile that nothing can have written by then.
[[nodiscard]] std::vector<UnwrittenRead> reads_before_any_write(const ir::Kernel& kernel);

/// The storages of those, and of tiles whose earlier writes depend on data, sizes or the block: they stand in
/// such a branch, or in a loop that may have no rounds, or fill a slice of such a length.
[[nodiscard]] std::set<ir::Buffer> may_be_read_unwritten(const ir::Kernel& kernel,
                                                         const arith::Analyzer& known);

}  // namespace tl::analysis
