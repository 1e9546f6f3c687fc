#pragma once
#include <optional>
#include "sim/timing/costs.h"

namespace tl::sim::timing {

/// What the assembler has reported of a kernel. What is absent is estimated.
struct Assembled {
  std::optional<int> registers;
  std::optional<int> spilled_bytes;
  bool serialises_mmas = false;  ///< Each `wgmma` is waited for before the next instruction.
};

/// A PTX instruction, as the machine runs it.
struct Op : Cost {
  static constexpr uint32_t kNoEvent = ~uint32_t{0};

  uint32_t pc = 0;
  uint32_t event = kNoEvent;  ///< Which of its region's events says what it did at run time.
  uint32_t groups_left = 0;
  float bank_passes = 0;  ///< For the operands of a `wgmma`.
  std::vector<ptx::Slot> in, out;
};

/// Code that a warp issues from end to end. Short branches inside it have become predicates.
struct Region {
  uint32_t first_pc = 0, end_pc = 0;
  std::vector<Op> ops;  ///< In the order of issue.
  std::vector<uint32_t> successors;
  bool falls_through = false;
  uint32_t events = 0;
  double weight = 0;  ///< About the cycles for which it keeps a scheduler, to compare amounts of work.
};

/// A guess at what ptxas makes of a kernel: it folds, predicates, reorders and spills.
struct MachineCode {
  std::vector<Region> regions;
  std::vector<uint32_t> region_of;  ///< By pc, as the next three are.
  std::vector<Kind> kinds;          ///< Before folding.
  std::vector<uint32_t> event_of;
  std::vector<bool> is_predicated;  ///< A branch that is no longer there.
  size_t slots = 0;
  int registers = 0;  ///< For each thread.
  int spilled_bytes = 0;
};

[[nodiscard]] MachineCode assemble(const ptx::Program& program, const ptx::Launch& launch,
                                   const Assembled& known);

}  // namespace tl::sim::timing
