#pragma once
#include "sim/ptx/load/syntax.h"
#include "sim/ptx/program.h"

namespace tl::sim::ptx {

/// Decodes a kernel. Calls are inlined, so a thread's whole state is its position and registers;
/// recursion and calls through pointers are unsupported.
[[nodiscard]] Program decode(const syntax::Module& module, const syntax::Function& kernel);

/// Applies the three steps below to a program whose slots are still the PTX's registers.
[[nodiscard]] Program made_runnable(Program program);

/// Sends to the sink the last parts of a vector that nothing reads. Compilers read three words as four, and
/// the fourth can be in no race.
void drop_unused_vector_ends(Program& program);

/// Lets values that live within one basic block share slots, which keeps a warp's registers in the
/// host's cache, and fills `Program::cleared`.
void share_temporaries(Program& program);

/// Fills `Program::steering`: the registers from which, inside loops, a branch, an address or a
/// stored value is computed. If they and memory repeat, the kernel will repeat for ever.
void find_steering_registers(Program& program);

}  // namespace tl::sim::ptx
