#include "sim/ptx/load/loader.h"

namespace tl::sim::ptx {
namespace {

/// Calls `visit` on each slot that the instruction reads. `members` is also one of the inputs.
template <class Visit>
void for_each_read(const Instruction& instruction, const Visit& visit) {
  if (instruction.guard != kNoSlot) visit(instruction.guard);
  for (const Slot slot : instruction.in) visit(slot);
}

std::vector<bool> block_starts(const Program& program) {
  std::vector<bool> starts(program.code.size() + 1);
  for (const Instruction& instruction : program.code) {
    for (const uint32_t target : instruction.targets) starts[target] = starts[instruction.pc + 1] = true;
  }
  return starts;
}

struct Lifetime {
  static constexpr uint32_t kUnused = ~uint32_t{0};
  uint32_t block = kUnused;
  uint32_t last = 0;
  uint32_t collectives_before = 0;
  bool meets_collective = false;
  bool temporary = false;  ///< Written before it is read, and used in one basic block only.
};

std::vector<Lifetime> lifetimes(const Program& program) {
  const std::vector<bool> starts = block_starts(program);
  std::vector<Lifetime> lives(program.slot_bits.size());
  uint32_t block = 0, collectives = 0;
  for (const Instruction& instruction : program.code) {
    block += starts[instruction.pc];
    collectives += instruction.flow == Flow::Collective;
    const auto use = [&](Slot slot, bool overwrites) {
      Lifetime& life = lives[slot];
      if (life.block == Lifetime::kUnused) life.collectives_before = collectives;
      life.meets_collective = life.collectives_before != collectives;
      life.temporary = life.block == Lifetime::kUnused ? overwrites : life.temporary && life.block == block;
      life.temporary &= !instruction.borrows;
      life.block = block;
      life.last = instruction.pc;
    };
    for_each_read(instruction, [&](Slot slot) { use(slot, false); });
    for (const Slot slot : instruction.out) use(slot, instruction.guard == kNoSlot && slot >= kFirstFreeSlot);
  }
  return lives;
}

std::vector<bool> inside_loops(const Program& program) {
  std::vector<bool> inside(program.code.size());
  uint32_t loop_start = program.code.size();
  for (uint32_t pc = program.code.size(); pc-- > 0;) {
    for (const uint32_t target : program.code[pc].targets) loop_start = std::min(loop_start, target);
    inside[pc] = loop_start <= pc;
  }
  return inside;
}

}  // namespace

void drop_unused_vector_ends(Program& program) {
  std::vector<bool> is_read(program.slot_bits.size());
  for (const Instruction& instruction : program.code)
    for_each_read(instruction, [&](Slot slot) { is_read[slot] = true; });
  for (Instruction& instruction : program.code) {
    if (instruction.in.size() != 1 || instruction.flow != Flow::Straight || instruction.borrows) continue;
    for (size_t end = instruction.out.size(); end > 1 && !is_read[instruction.out[end - 1]]; --end)
      instruction.out[end - 1] = kSinkSlot;
  }
}

void share_temporaries(Program& program) {
  const std::vector<Lifetime> lives = lifetimes(program);
  const std::vector<uint8_t> old_bits = program.slot_bits;
  std::vector<Slot> renamed(old_bits.size(), kNoSlot);
  program.slot_bits.resize(kFirstFreeSlot);
  const auto fresh = [&](Slot slot) {
    program.slot_bits.push_back(old_bits[slot]);
    return static_cast<Slot>(program.slot_bits.size() - 1);
  };

  renamed[kSinkSlot] = kSinkSlot;
  for (auto& [slot, value] : program.constants) slot = renamed[slot] = fresh(slot);
  for (auto& [slot, offset] : program.shared_addresses) slot = renamed[slot] = fresh(slot);
  for (auto& [slot, special] : program.specials) slot = renamed[slot] = fresh(slot);
  for (Slot slot = kFirstFreeSlot; slot < old_bits.size(); ++slot) {
    if (lives[slot].block != Lifetime::kUnused && !lives[slot].temporary && renamed[slot] == kNoSlot)
      program.cleared.push_back(renamed[slot] = fresh(slot));
  }

  std::map<uint8_t, std::vector<Slot>> unused_by_width;
  std::vector<Slot> ending;
  for (Instruction& instruction : program.code) {
    const auto rename = [&](Slot& slot) {
      if (slot == kNoSlot) return;
      if (renamed[slot] == kNoSlot) {
        std::vector<Slot>& unused = unused_by_width[old_bits[slot]];
        if (unused.empty()) unused.push_back(fresh(slot));
        renamed[slot] = unused.back();
        unused.pop_back();
      }
      const bool ends = lives[slot].temporary && lives[slot].last == instruction.pc;
      slot = renamed[slot];
      if (ends && std::ranges::count(ending, slot) == 0) ending.push_back(slot);
    };
    rename(instruction.guard);
    rename(instruction.members);
    std::ranges::for_each(instruction.in, rename);
    std::ranges::for_each(instruction.out, rename);
    for (const Slot slot : ending) unused_by_width[program.slot_bits[slot]].push_back(slot);
    ending.clear();
  }

  // Threads pause only at branches and collectives, where other temporaries hold nothing.
  std::erase_if(program.steering,
                [&](Slot slot) { return lives[slot].temporary && !lives[slot].meets_collective; });
  for (Slot& slot : program.steering) slot = renamed[slot];
}

void find_steering_registers(Program& program) {
  const std::vector<bool> inside = inside_loops(program);
  std::vector<std::vector<const Instruction*>> writers(program.slot_bits.size());
  std::vector<bool> steers(program.slot_bits.size());
  std::vector<Slot> found;
  const auto add = [&](Slot slot) {
    if (!steers[slot]) found.push_back(slot);
    steers[slot] = true;
  };

  for (const Instruction& instruction : program.code) {
    if (!inside[instruction.pc]) continue;
    for (const Slot slot : instruction.out) writers[slot].push_back(&instruction);
    if (instruction.has_effect || instruction.flow != Flow::Straight) for_each_read(instruction, add);
  }
  for (size_t done = 0; done < found.size();) {
    const Slot slot = found[done++];
    for (const Instruction* writer : writers[slot]) for_each_read(*writer, add);
    if (!writers[slot].empty()) program.steering.push_back(slot);
  }
}

}  // namespace tl::sim::ptx
