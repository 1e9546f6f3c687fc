#pragma once
#include <set>
#include "sim/timing/machine_code.h"
#include "sim/timing/trace.h"

namespace tl::sim::timing {

/// The part of a kernel that decides where threads go and, if wanted, what they access. Arithmetic on the
/// data and every MMA are left out, so it runs many times faster than the whole.
struct Slice {
  ptx::Program program;
  std::vector<uint32_t> origins;  ///< For each of its instructions, the pc in the kernel.
  std::vector<bool> moves_data;   ///< Whether something in the slice needs the bytes that it loads or stores.
  bool reads_scratch = false;     ///< It needs values from shared or local memory.
  bool waits_for_other_blocks = false;      ///< Those waits end at once here.
  std::array<bool, 3> reads_block_index{};  ///< Along each axis of the grid.
};

/// The stores whose values are known to be read back by loads that a slice needs.
struct Feeders {
  std::set<uint32_t> stores;
  bool use_mbarriers = false;  ///< Some value reaches another warp with no plain barrier on the way.
  bool operator==(const Feeders&) const = default;
};

/// The options of the instructions that a slice adds, so that a run can be measured.
struct Milestone {
  uint32_t region;  ///< That a warp enters here, or else `kNone`.
  uint32_t bytes;   ///< Roughly, of global memory, that each thread that gets here goes on to access.
};

enum class Wanted : uint8_t { Branches, BranchesAndAccesses };

/// `on_milestone` runs at each of those.
[[nodiscard]] Slice slice(const ptx::Program& kernel, const MachineCode& code, Wanted wanted,
                          const Feeders& feeders, ptx::Handler on_milestone);

}  // namespace tl::sim::timing
