#pragma once
#include "sim/ptx/machine/cluster.h"

namespace tl::sim::ptx {

/// Runs every block of the launch on host threads and returns the counts for each instruction.
///
/// A host thread runs one cluster to its end, and starts another beside it only if that one waits.
/// So memory follows the blocks in flight, and blocks can still wait for each other, up to as many
/// as a GPU holds at once.
std::vector<Counts> run_grid(Device& device, const Host& host);

}  // namespace tl::sim::ptx
