#pragma once
#include "sim/ptx/machine/warp.h"

/// Reading memory that nobody wrote is not a fault: right programs copy padding. The bits are marked
/// undefined and followed, and it is a fault when they steer a thread, form an address or reach
/// global memory.
namespace tl::sim::ptx::undefined {

/// Checks the decisive inputs and marks the outputs, before the instruction runs.
void follow(Warp& warp, const Instruction& instruction, Lanes lanes);
void require_defined(Warp& warp, const Instruction& instruction, Slot slot, Lanes lanes);

/// The undefined bits of a register.
inline const Register& bits(Warp& warp, Slot slot) { return warp[warp.shadow(slot)]; }
/// Sets the undefined bits of one lane of a register.
void mark(Warp& warp, Slot slot, int lane, uint64_t bits, Origin origin);
/// The origin of the lane's first input that has undefined bits.
Origin first_origin(Warp& warp, const Instruction& instruction, int lane);

// Values for `Instruction::track`.

/// Any undefined bit in a lane's inputs spoils all of its outputs.
void mix(Warp& warp, const Instruction& instruction, Lanes lanes);
/// Runs the instruction on the marks in place of the inputs that it only moves.
void move(Warp& warp, const Instruction& instruction, Lanes lanes);
/// As `mix`, for each half on its own.
void mix_halves(Warp& warp, const Instruction& instruction, Lanes lanes);
/// For a collective whose result depends on every member's input.
void mix_members(Warp& warp, const Instruction& instruction, Lanes lanes);

}  // namespace tl::sim::ptx::undefined
