#pragma once
#include "gpu/context.h"
#include "gpu/layout/storage.h"

namespace tl::gpu {

/// Makes vector loops of the innermost serial loops that walk along memory, where nothing could tell that
/// their loads come first and their stores last. What they do to registers stays in order.
///
///   for j in range(64):               for strip in range(8):
///     total += A[row, j]        =>      for lane in vectorized(8): total += A[row, strip * 8 + lane]
///
/// Needs: per-thread code.
[[nodiscard]] ir::Block vectorize_serial_loops(const ir::Kernel& kernel, const Storage& storage,
                                               const Context& context);

}  // namespace tl::gpu
