#include "sim/ptx/machine/undefined.h"

#include "sim/ptx/machine/report.h"

namespace tl::sim::ptx::undefined {
namespace {

/// The undefined bits of all inputs but those in `except`, laid over each other.
Register overlay(Warp& warp, const Instruction& instruction, uint32_t except = 0) {
  Register all{};
  for (size_t i = 0; i < instruction.in.size(); ++i) {
    if (i < 32 && (except >> i & 1) != 0) continue;
    const Register& marks = bits(warp, instruction.in[i]);
    for (int lane = 0; lane < kWarpSize; ++lane) all[lane] |= marks[lane];
  }
  return all;
}

bool any(const Register& marks) {
  uint64_t all = 0;
  for (const uint64_t mark : marks) all |= mark;
  return all != 0;
}

void mark_outputs(Warp& warp, const Instruction& instruction, int lane, uint64_t marks) {
  const Origin origin = marks != 0 ? first_origin(warp, instruction, lane) : Origin{};
  for (const Slot slot : instruction.out) mark(warp, slot, lane, marks, origin);
}

}  // namespace

void follow(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for (const int input : each(instruction.decisive))
    require_defined(warp, instruction, instruction.in[input], lanes);
  if (instruction.track == nullptr) return;
  if (any(overlay(warp, instruction))) return instruction.track(warp, instruction, lanes);
  for (const Slot slot : instruction.out) warp.write(warp.shadow(slot), {}, lanes);
}

void require_defined(Warp& warp, const Instruction& instruction, Slot slot, Lanes lanes) {
  for (const int lane : each(lanes)) {
    if (bits(warp, slot)[lane] == 0) continue;
    const bool steers = slot == instruction.guard || instruction.flow != Flow::Straight;
    report::undefined_use(warp, instruction, lane, warp.origins(slot)[lane],
                          steers ? "decides what a thread does" : "forms an address");
  }
}

void mark(Warp& warp, Slot slot, int lane, uint64_t bits, Origin origin) {
  warp[warp.shadow(slot)][lane] = bits & low_bits(warp.program.slot_bits[slot]);
  warp.origins(slot)[lane] = origin;
}

Origin first_origin(Warp& warp, const Instruction& instruction, int lane) {
  for (const Slot slot : instruction.in) {
    if (bits(warp, slot)[lane] != 0) return warp.origins(slot)[lane];
  }
  return {};
}

void mix(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Register all = overlay(warp, instruction);
  for (const int lane : each(lanes)) mark_outputs(warp, instruction, lane, all[lane] != 0 ? ~uint64_t{0} : 0);
}

void mix_halves(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Register all = overlay(warp, instruction);
  const uint64_t low = low_bits(warp.program.slot_bits[instruction.out[0]] / 2);
  for (const int lane : each(lanes)) {
    mark_outputs(warp, instruction, lane, ((all[lane] & low) != 0 ? low : 0) | (all[lane] > low ? ~low : 0));
  }
}

void move(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Register steering = overlay(warp, instruction, instruction.moved);
  std::array<Origin, kWarpSize> origins{};
  for (const int lane : each(lanes)) origins[lane] = first_origin(warp, instruction, lane);

  Instruction on_marks = instruction;
  for (const int input : each(instruction.moved)) on_marks.in[input] = warp.shadow(on_marks.in[input]);
  for (Slot& slot : on_marks.out) slot = warp.shadow(slot);
  instruction.run(warp, on_marks, lanes);

  for (const Slot slot : instruction.out) {
    for (const int lane : each(lanes)) {
      mark(warp, slot, lane, steering[lane] != 0 ? ~uint64_t{0} : bits(warp, slot)[lane], origins[lane]);
    }
  }
}

void mix_members(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Register all = overlay(warp, instruction);
  Lanes spoilt = 0;
  std::array<Origin, kWarpSize> origins{};
  for (const int lane : each(lanes)) {
    spoilt |= all[lane] != 0 ? lane_bit(lane) : 0;
    origins[lane] = first_origin(warp, instruction, lane);
  }
  for (const int lane : each(lanes)) {
    const Lanes sources = spoilt & warp.members(instruction, lane);
    for (const Slot slot : instruction.out) {
      mark(warp, slot, lane, sources != 0 ? ~uint64_t{0} : 0, origins[std::countr_zero(sources) % kWarpSize]);
    }
  }
}

}  // namespace tl::sim::ptx::undefined
