#include "sim/timing/machine_code.h"

#include <algorithm>
#include <numeric>
#include "sim/timing/registers.h"
#include "sim/timing/schedule.h"
#include "support/integer.h"

namespace tl::sim::timing {
namespace {

using ptx::Flow;
using ptx::Instruction;
using ptx::Program;
using ptx::Slot;

/// The most instructions that are issued for nothing, rather than jumped over.
constexpr float kLongestPredicated = 20;
/// Those of the stack, of the instruction being put together, and the like.
constexpr int kReservedRegisters = 8;

bool has_event(Kind kind) {
  return kind == Kind::Load || kind == Kind::Store || kind == Kind::Atomic || kind == Kind::AsyncCopy ||
         kind == Kind::BulkCopy || kind == Kind::AsyncMma || kind == Kind::ArriveAfter ||
         kind == Kind::Barrier;
}

std::vector<Op> plain_ops(const Program& program) {
  std::vector<Op> ops;
  ops.reserve(program.code.size());
  for (const Instruction& instruction : program.code) {
    Op op{cost_of(instruction, program.positions[instruction.pc].opcode, program.sm), instruction.pc};
    op.groups_left = instruction.groups_left;
    op.in = instruction.in;
    op.out = instruction.out;
    if (instruction.guard != ptx::kNoSlot) op.in.push_back(instruction.guard);
    std::erase(op.out, ptx::kSinkSlot);
    if (op.kind == Kind::AsyncMma && op.unit == Unit::Tensor) {
      // The four warps share B, which is 32 bytes deep. With A in registers it has six inputs or more.
      const bool reads_a = instruction.in.size() < instruction.out.size() + 6;
      op.bank_passes = op.uses / 2 + (reads_a ? 4.0F : 0.0F);
    }
    ops.push_back(std::move(op));
  }
  return ops;
}

/// What folding needs to know of a register.
struct Value {
  int writes = 0, reads = 0;
  uint32_t writer = 0;
  bool is_constant = false;
  Slot alias = ptx::kNoSlot;
};

void make_free(Op& op) { static_cast<Cost&>(op) = {Kind::Rename, Unit::Any, 0, 0, 0}; }

bool fuses(Shape first, Shape second) {
  return (second == Shape::Sum && (first == Shape::Scale || first == Shape::Sum)) ||
         (second == Shape::Logic && first == Shape::Logic) ||
         (second == Shape::FloatSum && first == Shape::FloatProduct);
}

/// Constants and parameters become immediate operands, and a copy shares its original's register.
std::vector<Value> propagate_copies(std::vector<Op>& ops, const Program& program) {
  std::vector<Value> values(program.slot_bits.size());
  for (const auto& [slot, value] : program.constants) values[slot].is_constant = true;
  for (const auto& [slot, offset] : program.shared_addresses) values[slot].is_constant = true;
  for (const Op& op : ops) {
    for (const Slot slot : op.out) ++values[slot].writes, values[slot].writer = op.pc;
  }
  const auto resolve = [&](Op& op) {
    for (Slot& slot : op.in) slot = values[slot].alias != ptx::kNoSlot ? values[slot].alias : slot;
    std::erase_if(op.in, [&](Slot slot) { return values[slot].is_constant; });
  };
  const auto is_written_once = [&](Slot slot) { return values[slot].writes == 1; };
  for (Op& op : ops) {
    resolve(op);
    const bool is_pure =
        op.kind == Kind::Rename || (op.kind == Kind::Compute && program.code[op.pc].flow == Flow::Straight);
    if (!is_pure || op.out.empty()) continue;
    if (!std::ranges::all_of(op.out, is_written_once)) {
      // A register that starts a loop with a constant. They are cleared two at a time.
      if (op.kind == Kind::Rename && op.in.empty()) static_cast<Cost&>(op) = {Kind::Compute, Unit::Any, 0.5F};
    } else if (op.in.empty() || (op.kind == Kind::Rename && op.in.size() == 1)) {
      for (const Slot slot : op.out) {
        values[slot].is_constant = op.in.empty();
        values[slot].alias = op.in.empty() ? ptx::kNoSlot : op.in[0];
      }
      make_free(op);
      op.in = op.out = {};
    }
  }
  for (Op& op : ops) {
    resolve(op);
    for (const Slot slot : op.in) ++values[slot].reads;
  }
  return values;
}

void fold(std::vector<Op>& ops, const Program& program) {
  std::vector<Value> values = propagate_copies(ops, program);
  for (size_t pc = ops.size(); pc-- > 0;) {
    Op& op = ops[pc];
    const bool is_unused =
        !op.out.empty() && std::ranges::all_of(op.out, [&](Slot slot) { return values[slot].reads == 0; });
    if (!is_unused || (op.kind != Kind::Compute && op.kind != Kind::Rename)) continue;
    for (const Slot slot : op.in) --values[slot].reads;
    make_free(op);
    op.in = op.out = {};
  }
  for (Op& op : ops) {
    for (size_t i = 0; i < op.in.size() && op.shape != Shape::Other; ++i) {
      const Value& value = values[op.in[i]];
      Op& first = ops[value.writer];
      if (value.writes != 1 || value.reads != 1 || first.pc > op.pc || !fuses(first.shape, op.shape))
        continue;
      // One instruction scales a narrow index and adds it to a wide address.
      if (first.shape == Shape::Scale && first.slots == 1) op.slots = op.uses = op.steps = 1;
      op.shape = Shape::Other;
      op.in.erase(op.in.begin() + static_cast<ptrdiff_t>(i));
      op.in.insert(op.in.end(), first.in.begin(), first.in.end());
      make_free(first);
      first.in = first.out = {};
    }
  }
}

/// Marks the branches that become predicates, and gives the places where regions start.
std::vector<bool> predicate_short_branches(const Program& program, const std::vector<Op>& ops,
                                           std::vector<bool>& predicated) {
  predicated.assign(ops.size(), false);
  for (const Instruction& branch : program.code) {
    if (branch.targets.size() != 1 || !branch.in.empty() || branch.targets[0] <= branch.pc) continue;
    float slots = 0;
    for (uint32_t pc = branch.pc + 1; pc < branch.targets[0] && slots <= kLongestPredicated; ++pc)
      slots += ops[pc].kind == Kind::Branch      ? 0
               : ops[pc].kind <= Kind::AsyncCopy ? ops[pc].slots
                                                 : kLongestPredicated + 1;
    predicated[branch.pc] = slots <= kLongestPredicated;
  }
  std::vector<bool> starts(ops.size() + 1);
  starts[0] = true;
  for (bool changed = true; changed;) {
    changed = false;
    for (const Instruction& branch : program.code) {
      if (ops[branch.pc].kind != Kind::Branch) continue;
      const auto first = starts.begin() + branch.pc + 1;
      if (predicated[branch.pc] && std::count(first, starts.begin() + branch.targets[0], true) == 0) continue;
      changed |= predicated[branch.pc] || !*first;
      predicated[branch.pc] = false;
      *first = true;
      for (const uint32_t target : branch.targets) starts[target] = true;
    }
  }
  return starts;
}

void cut_into_regions(const Program& program, std::vector<Op> ops, MachineCode& code) {
  const std::vector<bool> starts = predicate_short_branches(program, ops, code.is_predicated);
  for (Op& op : ops) {
    if (starts[op.pc]) code.regions.push_back({op.pc});
    Region& region = code.regions.back();
    region.end_pc = op.pc + 1;
    if (has_event(op.kind)) op.event = region.events++;
    code.region_of.push_back(code.regions.size() - 1);
    code.event_of.push_back(op.event);
    if (!code.is_predicated[op.pc] && (op.kind != Kind::Rename || !op.out.empty()))
      region.ops.push_back(std::move(op));
  }
  for (Region& region : code.regions) {
    for (uint32_t pc = region.first_pc; pc < region.end_pc; ++pc) {
      for (const uint32_t target : program.code[pc].targets) {
        if (starts[target]) region.successors.push_back(code.region_of[target]);
      }
    }
    const Instruction& last = program.code[region.end_pc - 1];
    region.falls_through =
        (last.flow != Flow::Branch && last.flow != Flow::Exit) || last.guard != ptx::kNoSlot;
    if (region.falls_through) region.successors.push_back(code.region_of[region.end_pc]);
  }
}

int most_registers(const Program& program, const ptx::Launch& launch) {
  const ptx::Tuning& tuning = program.tuning;
  const auto threads = static_cast<int64_t>(tuning.largest_block.value_or(launch.block).count());
  const int64_t by_bounds = (64 << 10) /
                            std::max<int64_t>(static_cast<int64_t>(tuning.fewest_resident_blocks), 1) /
                            round_up(threads, 128) / 8 * 8;
  return static_cast<int>(
      std::min<uint64_t>({255, static_cast<uint64_t>(by_bounds), tuning.most_registers.value_or(255)}));
}

double weight_of(const Op& op) {
  constexpr double kUsualMma = 128;  // Where the shape is known only at run time.
  if (op.unit == Unit::Tensor) return 4 * op.uses;
  return op.kind == Kind::AsyncMma ? kUsualMma : op.slots;
}

/// A word that does not fit is stored and loaded once in each pass through the region.
void add_spills(Region& region, int words) {
  for (int word = words; word-- > 0;) {
    const auto place = region.ops.begin() + (std::ssize(region.ops) - words + word + 1) * word / words;
    region.ops.insert(place, {{Kind::Compute, Unit::LoadStore, 2, 1}, place->pc});
  }
}

}  // namespace

MachineCode assemble(const Program& program, const ptx::Launch& launch, const Assembled& known) {
  MachineCode code{.slots = program.slot_bits.size()};
  std::vector<Op> ops = plain_ops(program);
  for (const Op& op : ops) code.kinds.push_back(op.kind);
  fold(ops, program);
  cut_into_regions(program, std::move(ops), code);

  // Warps that trade registers keep all that the launch gave the block, and each role may have up to 255.
  const bool trades = std::ranges::any_of(program.positions, [](const ptx::Position& position) {
    return has_words(position.opcode, "setmaxnreg");
  });
  const int allowed = known.registers.value_or(most_registers(program, launch));
  const int room = (trades ? 255 : allowed) - kReservedRegisters;
  const Liveness liveness(code.regions, program);
  std::vector<int> pressures(code.regions.size());
  for (size_t index = 0; index < code.regions.size(); ++index)
    pressures[index] = schedule(code.regions[index], program, liveness.pressure_in(index), room);

  const int peak = std::ranges::max(pressures);
  code.registers = known.registers || trades ? allowed : std::min(allowed, peak + kReservedRegisters);
  code.spilled_bytes =
      known.spilled_bytes.value_or(known.registers ? 0 : 4 * std::max(peak - room - kReservedRegisters, 0));
  for (size_t index = 0; index < code.regions.size(); ++index) {
    Region& region = code.regions[index];
    add_spills(region, std::min(pressures[index] - peak + code.spilled_bytes / 4,
                                static_cast<int>(region.ops.size())));
    for (const Op& op : region.ops) region.weight += weight_of(op);
  }
  return code;
}

}  // namespace tl::sim::timing
