#pragma once
#include "sim/ptx/load/decoder.h"
#include "sim/ptx/machine/report.h"

/// Instructions that a warp runs as one.
namespace tl::sim::ptx::isa {

inline void require_whole_warp(Warp& warp, const Instruction& instruction, Lanes lanes) {
  if (lanes == kAllLanes) return;
  report::raise(Fault::Kind::Deadlock, warp, instruction, std::countr_zero(lanes),
                concat("a matrix instruction needs all 32 threads of a warp, but only ", std::popcount(lanes),
                       " are running"));
}

inline void make_warp_wide(Decoder& d, Handler run) {
  d.require_one({"sync"});
  d.require_one({"aligned"});
  d.instruction.flow = Flow::Collective;
  d.instruction.aligned = true;
  d.instruction.run = run;
}

/// The value of an operand that all the lanes must agree on.
inline uint64_t uniform(Warp& warp, const Instruction& instruction, size_t input, int bits = 32) {
  const Register& values = warp[instruction.in[input]];
  for (int lane = 1; lane < kWarpSize; ++lane) {
    if (((values[lane] ^ values[0]) & low_bits(bits)) != 0)
      report::invalid(warp, instruction, lane,
                      "an operand must be the same in all threads of the warp, but differs");
  }
  return values[0] & low_bits(bits);
}

}  // namespace tl::sim::ptx::isa
