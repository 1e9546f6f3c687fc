#pragma once
#include "gpu/context.h"
#include "gpu/layout/storage.h"

namespace tl::gpu {

/// <bytes>(global, registers): adds each element atomically, in relaxed order.
inline constexpr ir::Instruction kVectorAtomicAdd{
    "atomic_add_bytes", {ir::Address, ir::Address}, ir::kAligned};

/// Whether a copy from global to shared memory may be asynchronous.
enum class Async : uint8_t {
  Never,
  Awaited,   ///< Waited for at the end of the tile operation.
  Prefetch,  ///< Waited for by the pipelined loop.
};

/// Rewrites one vector loop so that it reads and writes memory in aligned runs of up to 16 bytes.
///
///   for lane in vectorized(8):              copy_bytes<16>(&values[0], &A[i * 8])
///     B[i * 8 + lane] = f(A[i * 8 + lane])  for lane in unroll(8): results[lane] = f(values[lane])
///                                           copy_bytes<16>(&B[i * 8], &results[0])
///
/// Atomic adds are widened too, where the chip can. Accesses that are not such runs stay as they are. Unless
/// `async` forbids it, a loop that only copies from global to shared memory is asynchronous, and the caller
/// must wait for it.
[[nodiscard]] ir::Block widen_accesses(const ir::For& loop, Span span, const ir::Kernel& kernel,
                                       const Storage& storage, const Context& context,
                                       const std::set<ir::Buffer>& written_in_kernel,
                                       const arith::Analyzer& known, Async async);

}  // namespace tl::gpu
