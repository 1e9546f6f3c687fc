#pragma once
#include "sim/timing/registers.h"

namespace tl::sim::timing {

/// Orders a region's instructions as an assembler would: the longest chains first, so that loads start early,
/// for as long as no more than `room` registers are in use. Returns the most that ever are.
int schedule(Region& region, const ptx::Program& program, Pressure pressure, int room);

}  // namespace tl::sim::timing
