#pragma once
#include "analysis/threads.h"
#include "gpu/chip.h"

namespace tl::gpu {

/// The loops that get their default layouts before any other, when nothing that is settled decides them.
using Seeds = std::set<const ir::StmtNode*>;

/// Gives a layout to every fragment of the kernel. Annotations decide first, then GEMMs, then scalars that
/// every thread reads. Loops and reductions pass those layouts on, the `seeds` and then the largest first.
///
///   gemm(A, B, S)                                  S: the accumulator's layout
///   for i, j in parallel(64, 64): P[i, j] = f(S[i, j])   =>   P: the same
///   reduce(P, sums, axis=1)                        sums: that layout without its columns
///
/// Needs: core operations, and the layouts of shared tiles.
[[nodiscard]] FragmentLayouts infer_layouts(const ir::Kernel& kernel, const Storage& storage,
                                            const analysis::Divergence& divergence, const Seeds& seeds,
                                            const Context& context);

/// The fragments whose registers C code is given, each with the first such call.
[[nodiscard]] std::map<ir::Buffer, Span> exposed_fragments(const ir::Kernel& kernel);

}  // namespace tl::gpu
