#pragma once
#include "gpu/context.h"
#include "gpu/layout/storage.h"

namespace tl::gpu {

/// <bytes>(global, registers): adds each element atomically, in relaxed order.
inline constexpr ir::Instruction kVectorAtomicAdd{
    "atomic_add_bytes", {ir::Address, ir::Address}, ir::kAligned};

/// <bytes>(registers, memory, whether to read rather than fill with zeros)
inline constexpr ir::Instruction kGuardedLoad{
    "copy_bytes", {ir::Address, ir::Address, ir::Bool}, ir::kAligned};

/// Whether a copy from global to shared memory may be asynchronous.
enum class Async : uint8_t {
  Never,
  Awaited,   ///< Waited for at the end of the tile operation.
  Asked,     ///< The same, and the program wants it even where registers would be cheaper.
  Prefetch,  ///< Waited for by the pipelined loop.
};

/// The most bytes that one access of the buffer may move.
[[nodiscard]] int widest_access(const ir::Buffer& buffer, const Context& context);

/// Rewrites one vector loop so that it reads and writes memory in aligned runs.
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
