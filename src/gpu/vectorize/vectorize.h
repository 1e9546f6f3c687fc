#pragma once
#include "gpu/context.h"
#include "gpu/layout/storage.h"

namespace tl::gpu {

/// Turns the accesses of vector loops into wide ones, and copies from global to shared
/// memory into asynchronous ones. Where that depends on run-time sizes, it tests them and keeps both
/// versions. A tile that may cross an edge of its tensor also gets a version for when it does not.
///
///   for lane in vectorized(8):                    cp_async<16>(&tile[i * 8], &A[i * 8])
///     tile[i * 8 + lane] = A[i * 8 + lane]   =>   cp_async_wait_all()
///
/// Needs: per-thread code with its barriers. Gives: no vector loop.
[[nodiscard]] ir::Block vectorize_accesses(const ir::Kernel& kernel, const Storage& storage,
                                           const Context& context);

}  // namespace tl::gpu
