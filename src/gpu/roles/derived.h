#pragma once
#include "gpu/roles/warp_schedules.h"
#include "gpu/roles/written.h"

namespace tl::gpu::roles {

/// The schedule for a kernel that asks for several versions of an accumulator in tensor memory. One warp
/// loads and one multiplies, so that the kernel's own threads can store a tile while the next is computed.
///
///   for tile in ...:                       loads:   for tile: for k: copy(A[k], a[s])
///     for k in pipelined(n):               MMAs:    for tile: for k: gemm(a[s], b[s], c[v])
///       copy(A[k], a); gemm(a, b, c)  =>   others:  for tile: copy(c[v], C[tile])
///     copy(c, C[tile])
///
/// It gives the kernel's statements the names that the schedule uses, and throws a `CompileError` if the
/// kernel has another form. Gives: nothing if the kernel does not ask.
[[nodiscard]] std::optional<WrittenSchedule> derive_schedule(ir::Kernel& kernel, const WarpLimits& limits);

}  // namespace tl::gpu::roles
