#include "sim/timing/slice.h"

#include <algorithm>
#include <utility>
#include "sim/ptx/isa/families.h"
#include "sim/ptx/load/loader.h"
#include "sim/ptx/machine/warp.h"
#include "support/text.h"

namespace tl::sim::timing {
namespace {

using ptx::Flow;
using ptx::Instruction;
using ptx::Slot;

constexpr uint32_t kLongestSpin = 24;

/// A region, or the one jump back to it.
struct Stop {
  uint32_t region;
  bool is_latch = false;
};

/// The simulator runs the earliest of a warp's diverged threads first. In this order that brings them
/// together where the chip would: each region comes after all that lead to it, and a loop goes round only
/// from its end.
std::vector<Stop> converging_order(const std::vector<Region>& regions) {
  std::vector<uint32_t> order;
  std::vector<bool> seen(regions.size());
  std::vector<uint32_t> path{0};
  for (seen[0] = true; !path.empty();) {
    // What is visited first ends up last, so the compiler's order stays where it can.
    uint32_t next = 0;
    for (const uint32_t successor : regions[path.back()].successors)
      next = seen[successor] ? next : std::max(next, successor);
    if (next == 0) order.push_back(path.back());
    next == 0 ? path.pop_back() : path.push_back(next);
    seen[next] = true;
  }

  std::vector<Stop> stops;  // From the last to the first.
  std::vector<bool> is_later(regions.size()), has_latch(regions.size());
  for (const uint32_t region : order) {
    for (const uint32_t successor : regions[region].successors) {
      if (is_later[successor] || has_latch[successor]) continue;
      has_latch[successor] = true;
      stops.push_back({successor, true});
    }
    stops.push_back({region});
    is_later[region] = true;
  }
  std::ranges::reverse(stops);
  return stops;
}

class Slicer {
 public:
  Slicer(const ptx::Program& kernel, const MachineCode& code)
      : kernel_(kernel),
        code_(code),
        needs_(kernel.code.size()),
        writers_(code.slots),
        is_read_(code.slots),
        is_conditional_(kernel.code.size()) {
    for (const Instruction& instruction : kernel.code) {
      for (const Slot slot : instruction.out) writers_[slot].push_back(instruction.pc);
    }
  }

  void choose(Wanted wanted, const Feeders& feeders) {
    for (const Instruction& instruction : kernel_.code) {
      const uint32_t pc = instruction.pc;
      if (code_.kinds[pc] == Kind::Branch && !code_.is_predicated[pc]) need(pc, Need::Values);
      if (wanted == Wanted::Branches && global_bytes(pc) != 0) is_conditional_[pc] = need_conditions(pc);
      if (wanted == Wanted::BranchesAndAccesses && (is_access(pc) || synchronises(pc))) need_effect(pc);
    }
    settle();
    keeps_phases_ = wanted == Wanted::BranchesAndAccesses || (reads_scratch_ && feeders.use_mbarriers);
    if (!reads_scratch_) return;
    // Values pass between threads, which must then keep their order.
    for (const uint32_t pc : feeders.stores) need(pc, Need::Values);
    for (uint32_t pc = 0; pc < needs_.size(); ++pc) {
      if (keeps_phases_ ? synchronises(pc) : has(pc, "bar") || has(pc, "barrier")) need_effect(pc);
    }
    settle();
  }

  [[nodiscard]] Slice cut(ptx::Handler on_milestone) const {
    Slice slice{kernel_};
    slice.reads_scratch = reads_scratch_;
    ptx::Program& program = slice.program;
    program.code.clear();
    program.positions.clear();
    const auto add = [&](Instruction instruction, uint32_t pc) {
      instruction.pc = program.code.size();
      program.code.push_back(std::move(instruction));
      program.positions.push_back(kernel_.positions[pc]);
      slice.origins.push_back(pc);
      slice.moves_data.push_back(needs_[pc] == Need::Values);
    };
    const auto milestone = [&](const Instruction& guarded, Milestone options) {
      Instruction instruction{
          .run = on_milestone, .guard = guarded.guard, .guard_negated = guarded.guard_negated};
      instruction.set_options(options);
      return instruction;
    };
    const auto jump = [](uint32_t target) { return Instruction{.flow = Flow::Branch, .targets = {target}}; };
    // Until the end, a target is a pc of the kernel's.
    std::vector<uint32_t> moved_to(needs_.size()), latch_of(needs_.size());
    const std::vector<Stop> stops = converging_order(code_.regions);
    for (auto stop = stops.begin(); stop != stops.end(); ++stop) {
      const Region& region = code_.regions[stop->region];
      if (stop->is_latch) {
        latch_of[region.first_pc] = program.code.size();
        add(jump(region.first_pc), region.first_pc);
        continue;
      }
      for (uint32_t pc = region.first_pc; pc < region.end_pc; ++pc) {
        moved_to[pc] = program.code.size();
        if (pc == region.first_pc) {
          uint32_t bytes = 0;
          for (uint32_t inner = pc; inner < region.end_pc; ++inner)
            bytes += is_conditional_[inner] ? 0 : global_bytes(inner);
          add(milestone({}, {stop->region, bytes}), pc);
        }
        if (is_conditional_[pc]) add(milestone(kernel_.code[pc], {kNone, global_bytes(pc)}), pc);
        if (needs_[pc] == Need::Nothing) continue;
        Instruction instruction = reduced(pc);
        if (const std::optional<uint32_t> exit = exit_of_spin(instruction)) {
          instruction.targets = {*exit};
          slice.waits_for_other_blocks = true;
        }
        add(std::move(instruction), pc);
      }
      const bool is_followed =
          stop + 1 != stops.end() && stop[1].region == stop->region + 1 && !stop[1].is_latch;
      if (region.falls_through && !is_followed) add(jump(region.end_pc), region.end_pc - 1);
    }
    for (Instruction& instruction : program.code) {
      for (uint32_t& target : instruction.targets)
        target = moved_to[target] <= instruction.pc && latch_of[target] > instruction.pc ? latch_of[target]
                                                                                         : moved_to[target];
    }
    const auto is_unread = [&](const auto& entry) { return !is_read_[entry.first]; };
    std::erase_if(program.constants, is_unread);
    std::erase_if(program.specials, is_unread);
    for (int axis = 0; axis < 3; ++axis) {
      for (const char* name : {"%ctaid.", "%clusterid."}) {
        const ptx::SpecialRegister index =
            ptx::isa::special_register(concat(name, std::string(1, "xyz"[axis])));
        slice.reads_block_index[axis] |=
            std::ranges::any_of(program.specials, [&](const auto& entry) { return entry.second == index; });
      }
    }
    program = made_runnable(std::move(program));
    return slice;
  }

 private:
  enum class Need : uint8_t { Nothing, Addresses, Values };

  [[nodiscard]] bool has(uint32_t pc, std::string_view words) const {
    return has_words(kernel_.positions[pc].opcode, words);
  }
  [[nodiscard]] bool is_access(uint32_t pc) const {
    return code_.kinds[pc] >= Kind::Load && code_.kinds[pc] <= Kind::BulkCopy;
  }

  [[nodiscard]] bool synchronises(uint32_t pc) const {
    const Kind kind = code_.kinds[pc];
    if (has(pc, "wgmma")) return false;
    return kind >= Kind::BulkCopy && kind < Kind::Fence;
  }

  void need_effect(uint32_t pc) { need(pc, is_access(pc) ? Need::Addresses : Need::Values); }

  void need(uint32_t pc, Need level) {
    // What is computed from an MMA's result is not followed.
    const bool is_data = has(pc, "mma") ? has(pc, "sync") : has(pc, "wgmma") || has(pc, "tcgen05.ld");
    if (needs_[pc] >= level || is_data) return;
    needs_[pc] = level;
    pending_.push_back(pc);
  }

  /// The first input of an access is its address.
  [[nodiscard]] bool needs_input(const Instruction& instruction, size_t input) const {
    return needs_[instruction.pc] == Need::Values || input == 0 ||
           (input < 32 && (instruction.decisive >> input & 1) != 0) ||
           code_.kinds[instruction.pc] >= Kind::AsyncCopy;
  }

  void read(Slot slot) {
    if (is_read_[slot]) return;
    is_read_[slot] = true;
    for (const uint32_t pc : writers_[slot]) need(pc, Need::Values);
  }

  /// The branches that were made predicates matter only where they skip something. False if the instruction
  /// runs whenever its region does.
  bool need_conditions(uint32_t pc) {
    bool has_any = kernel_.code[pc].guard != ptx::kNoSlot;
    read(kernel_.code[pc].guard);
    const Region& region = code_.regions[code_.region_of[pc]];
    for (uint32_t branch = pc - std::min(pc - region.first_pc, kLongestSkip); branch < pc; ++branch) {
      if (!code_.is_predicated[branch] || kernel_.code[branch].targets[0] <= pc) continue;
      need(branch, Need::Values);
      has_any = true;
    }
    return has_any;
  }

  [[nodiscard]] uint32_t global_bytes(uint32_t pc) const {
    constexpr uint32_t kUsualCopy = 16, kUsualBox = 8192;
    if (!is_access(pc) || !has(pc, "global")) return 0;
    if (code_.kinds[pc] >= Kind::AsyncCopy)
      return code_.kinds[pc] == Kind::AsyncCopy ? kUsualCopy : kUsualBox;
    const Instruction& instruction = kernel_.code[pc];
    return 4 * std::max(instruction.out.size(), instruction.in.size() - 1);
  }

  void settle() {
    while (!pending_.empty()) {
      for (const uint32_t pc : std::exchange(pending_, {})) {
        const Instruction& instruction = kernel_.code[pc];
        need_conditions(pc);
        for (size_t input = 0; input < instruction.in.size(); ++input) {
          if (needs_input(instruction, input)) read(instruction.in[input]);
        }
        const Kind kind = code_.kinds[pc];
        const bool loads = (kind == Kind::Load || kind == Kind::Atomic) && !has(pc, "global");
        reads_scratch_ |= needs_[pc] == Need::Values &&
                          (loads || has(pc, "tensormap") || (kind == Kind::Barrier && has(pc, "red")));
      }
    }
  }

  [[nodiscard]] Instruction reduced(uint32_t pc) const {
    Instruction instruction = kernel_.code[pc];
    for (size_t input = 0; input < instruction.in.size(); ++input) {
      if (!needs_input(instruction, input)) instruction.in[input] = ptx::kNoSlot;
    }
    if (needs_[pc] == Need::Addresses) std::ranges::fill(instruction.out, ptx::kSinkSlot);
    if (has(pc, "trap")) instruction.flow = Flow::Exit;
    // Where no value depends on it, every phase of an mbarrier is complete at once.
    if (!keeps_phases_ && has(pc, "mbarrier")) {
      instruction.run = [](ptx::Warp& warp, const Instruction& test, ptx::Lanes) {
        warp[test.out[0]].fill(1);
      };
    }
    return instruction;
  }

  /// Where threads go after a loop that does nothing but poll global memory, if this branch closes one.
  [[nodiscard]] std::optional<uint32_t> exit_of_spin(const Instruction& branch) const {
    if (branch.targets.size() != 1 || branch.targets[0] > branch.pc ||
        branch.pc - branch.targets[0] > kLongestSpin)
      return std::nullopt;
    bool polls = false;
    uint32_t exit = branch.pc + 1;
    for (uint32_t pc = branch.targets[0]; pc < branch.pc; ++pc) {
      const Kind kind = code_.kinds[pc];
      if (kind == Kind::Store || (kind > Kind::Atomic && kind != Kind::Fence)) return std::nullopt;
      const bool is_strong =
          kind == Kind::Atomic || has(pc, "volatile") || has(pc, "acquire") || has(pc, "relaxed");
      polls |= is_strong && needs_[pc] == Need::Values && !has(pc, "shared");
      const std::vector<uint32_t>& targets = kernel_.code[pc].targets;
      if (branch.guard == ptx::kNoSlot && !targets.empty() && targets[0] > branch.pc) exit = targets[0];
    }
    return polls ? std::optional(exit) : std::nullopt;
  }

  /// Folded instructions take no slots, so a short branch may skip many.
  static constexpr uint32_t kLongestSkip = 256;

  const ptx::Program& kernel_;
  const MachineCode& code_;
  std::vector<Need> needs_;
  std::vector<std::vector<uint32_t>> writers_;
  std::vector<bool> is_read_;
  std::vector<bool> is_conditional_;  ///< An access that has a milestone of its own.
  std::vector<uint32_t> pending_;
  bool reads_scratch_ = false, keeps_phases_ = false;
};

}  // namespace

Slice slice(const ptx::Program& kernel, const MachineCode& code, Wanted wanted, const Feeders& feeders,
            ptx::Handler on_milestone) {
  Slicer slicer(kernel, code);
  slicer.choose(wanted, feeders);
  return slicer.cut(on_milestone);
}

}  // namespace tl::sim::timing
