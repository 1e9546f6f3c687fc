#pragma once
#include "gpu/chip.h"

namespace tl::gpu {

/// Doubles a block's threads until the accumulators of each loop fit in their registers, as long as the
/// program cannot tell how many threads it has and the chip has registers for them.
///
///   with Kernel(threads=128):                    with Kernel(threads=256):
///     for k: gemm(a, b, c)  # c: 256 x 128   =>    for k: gemm(a, b, c)
///
/// Needs: linear threads.
[[nodiscard]] ir::Kernel with_enough_threads(ir::Kernel kernel, const Chip& chip, std::vector<Fact>& facts);

}  // namespace tl::gpu
