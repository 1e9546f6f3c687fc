#pragma once
#include <cstdint>
#include <map>
#include <set>
#include <vector>
#include "sim/ptx/simulator.h"

namespace tl::sim::timing {

constexpr uint32_t kNone = ~uint32_t{0};

/// What one instruction of one warp did at run time.
struct Event {
  uint32_t bank_passes = 0;
  uint32_t lines = 0;     ///< Of 128 bytes, in global memory.
  uint32_t requests = 0;  ///< The lines that went on to L2.
  uint32_t sectors = 0;   ///< Of those lines.
  uint32_t tensor_uses = 0;
  uint32_t awaited = kNone;  ///< The phase that it waits for.
  uint32_t first_arrival = kNone;
  uint16_t buffer = 0;
  bool writes = false;  ///< To global memory.
};

/// A phase of a barrier ends when all its arrivals have been made.
struct Arrival {
  uint32_t phase;
  uint32_t next;  ///< Of the same event.
};

struct WarpTrace {
  std::vector<uint32_t> regions;
  std::vector<Event> events;  ///< Those of each region in turn.
};

/// Bytes of one buffer that passed between L2 and the SMs.
struct Traffic {
  double read = 0;
  double distinct = 0;  ///< Of those read.
  double written = 0;
};

/// The places in shared memory that an asynchronous copy fills in turn.
struct Ring {
  std::set<uint32_t> stages;  ///< Of the first warp that issues it, as the rounds are.
  size_t warp = 0;
  uint32_t rounds = 0;
  double bytes = 0;  ///< In all rounds.
};

/// What the blocks of one cluster did, from their start to their end or to where they were cut off.
struct Trace {
  std::vector<WarpTrace> warps;  ///< One block's after another's.
  std::vector<Arrival> arrivals;
  std::vector<uint32_t> phases;  ///< How many arrivals each has.
  std::vector<Traffic> buffers;
  std::map<uint32_t, ptx::Counts> counts;  ///< By pc, of the accesses that threads make themselves.
  std::map<uint32_t, Ring> rings;          ///< By pc, for the first block.
  double work = 0;                         ///< The weights of all the regions that were entered.
  double bytes = 0;                        ///< Those of all the milestones that were passed.
  bool is_cut = false;
};

}  // namespace tl::sim::timing
