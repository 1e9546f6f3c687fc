#pragma once
#include "sim/ptx/machine/cluster.h"
#include "target/target.h"

namespace tl::sim::ptx {

/// What one block takes of a multiprocessor's shared memory.
[[nodiscard]] int64_t shared_bytes_taken(const Program& program, const Launch& launch,
                                         const target::CudaLimits& limits);
/// How many of the launch's blocks one multiprocessor holds at once.
[[nodiscard]] int64_t resident_blocks(const Program& program, const Launch& launch,
                                      const target::CudaLimits& limits);

/// Runs every block of the launch on host threads and returns the counts for each instruction.
///
/// A host thread runs one cluster to its end, and starts another beside it only if that one waits.
/// So memory follows the blocks in flight, and blocks can still wait for each other, up to as many
/// as a GPU holds at once.
std::vector<Counts> run_grid(Device& device, const Host& host);

}  // namespace tl::sim::ptx
