#pragma once
#include "sim/ptx/machine/access.h"

namespace tl::sim::ptx {

/// Shared memory has 32 banks of four bytes and serves 128 bytes a pass: all lanes for accesses of
/// up to four bytes, half of them for eight, a quarter for sixteen. Different words in one bank take
/// a pass each.
void count_shared(const Access& access, Lanes lanes, Counts& counts);

void count_global(const Access& access, Lanes lanes, Counts& counts);

}  // namespace tl::sim::ptx
