#include "sim/ptx/machine/warp.h"

#include "sim/ptx/machine/cluster.h"
#include "sim/ptx/machine/report.h"
#include "sim/ptx/machine/undefined.h"
#include "support/integer.h"

namespace tl::sim::ptx {
namespace {

/// Backward branches before a thread lets others run.
constexpr int kTurnLength = 512;

}  // namespace

Warp::Warp(Block& block, int index)
    : block(block),
      program(block.device.program),
      index(index),
      slots_(program.slot_bits.size()),
      registers_(std::make_unique_for_overwrite<Register[]>(size_t{2} * slots_)) {
  std::fill_n(registers_.get(), slots_, Register{});
  for (const auto& [slot, value] : program.constants) registers_[slot].fill(value);
  for (const auto& [slot, offset] : program.shared_addresses)
    registers_[slot].fill(shared_address::in_rank(offset, block.rank));
}

void Warp::start() {
  const uint64_t threads = block.device.launch.block.count() - thread(0);
  live_ = low_bits(static_cast<int>(std::min<uint64_t>(threads, kWarpSize)));
  paths_ = {{0, live_}};
  tainted_ = false;
  suspended_at_ = nullptr;
  polls_ = {};
  extensions.clear();
  loans = {};
  for (const Slot slot : program.cleared) registers_[slot].fill(0);
  for (const auto& [slot, special] : program.specials) {
    for (int lane = 0; lane < kWarpSize; ++lane) registers_[slot][lane] = special(*this, lane);
  }
}

void Warp::write(Slot slot, const Register& values, Lanes lanes) {
  if (lanes == live_) {
    registers_[slot] = values;
  } else {
    for (const int lane : each(lanes)) registers_[slot][lane] = values[lane];
  }
}

Lanes Warp::where(Slot predicate) const {
  Lanes lanes = 0;
  for (int first = 0; first < kWarpSize; first += 4) {
    const uint64_t* four = &registers_[predicate][first];
    lanes |= ((four[0] & 1) | (four[1] & 1) << 1 | (four[2] & 1) << 2 | (four[3] & 1) << 3) << first;
  }
  return lanes;
}

Lanes Warp::members(const Instruction& instruction, int lane) const {
  return instruction.members == kNoSlot ? live_
                                        : live_ & (registers_[instruction.members][lane] | lane_bit(lane));
}

void Warp::taint() {
  if (tainted_) return;
  tainted_ = true;
  std::fill_n(&registers_[slots_], slots_, Register{});
  origins_.resize(slots_);
}

void Warp::suspend(const Instruction& instruction, std::string (*reason)(Warp&)) {
  suspended_at_ = &instruction;
  suspension_ = reason;
}

void Warp::poll(const Instruction& instruction, uint64_t address) {
  const Poll poll{&instruction, address};
  if (std::ranges::count(polls_, poll) != 0) {
    turns_left_ = 0;
    block.activity.polled_global |= window::of(address) != window::kShared;
  }
  std::shift_right(polls_.begin(), polls_.end(), 1);
  polls_[0] = poll;
}

void Warp::await(const Instruction& instruction, uint64_t address,
                 std::string (*reason)(Warp&, const Instruction&, uint64_t)) {
  turns_left_ = 0;
  polls_[0] = {&instruction, address, reason};
}

bool Warp::run() {
  if (suspended_at_ != nullptr) return false;
  for (size_t i = paths_.size(); i-- > 0;) {
    if (paths_[i].state != Path::State::Yielded) continue;
    const Path path = paths_[i];
    paths_.erase(paths_.begin() + static_cast<ptrdiff_t>(i));
    add({path.pc, path.lanes});
  }

  bool ran = false;
  turns_left_ = kTurnLength;
  while (suspended_at_ == nullptr) {
    constexpr uint32_t kNowhere = ~uint32_t{0};
    auto first = paths_.end();
    uint32_t first_pc = kNowhere, second_pc = kNowhere;
    for (auto path = paths_.begin(); path != paths_.end(); ++path) {
      if (path->state != Path::State::Ready) continue;
      second_pc = std::min(second_pc, std::max(first_pc, path->pc));
      if (path->pc < first_pc) first_pc = (first = path)->pc;
    }
    if (first != paths_.end()) {
      const Path path = *first;
      paths_.erase(first);
      follow(path, second_pc);
    } else if (!gather()) {
      break;
    }
    ran = true;
  }
  return ran;
}

void Warp::add(Path path) {
  if (path.lanes == 0) return;
  for (Path& other : paths_) {
    if (other.pc != path.pc || other.state != path.state) continue;
    other.lanes |= path.lanes;
    return;
  }
  paths_.push_back(path);
}

inline Lanes Warp::enabled(const Instruction& instruction, Lanes lanes) {
  if (instruction.guard == kNoSlot) return lanes;
  if (tainted_) undefined::require_defined(*this, instruction, instruction.guard, lanes);
  return lanes & (instruction.guard_negated ? ~where(instruction.guard) : where(instruction.guard));
}

inline void Warp::execute(const Instruction& instruction, Lanes lanes) {
  if (loans.outstanding()) loans.check(*this, instruction, lanes);
  if (tainted_) undefined::follow(*this, instruction, lanes);
  instruction.run(*this, instruction, lanes);
}

/// Runs up to a branch, or to `limit`, where other threads are ready to join.
void Warp::follow(Path path, uint32_t limit) {
  for (; path.pc < limit && suspended_at_ == nullptr; ++path.pc) {
    const Instruction& instruction = program.code[path.pc];
    ++block.ledger.executions[path.pc];
    const Lanes lanes = enabled(instruction, path.lanes);
    if (lanes == 0) continue;
    if (instruction.flow == Flow::Straight ||
        (instruction.flow == Flow::Collective && complete(instruction, lanes))) {
      execute(instruction, lanes);
      continue;
    }
    add({path.pc + 1, path.lanes & ~lanes});
    if (instruction.flow == Flow::Branch) return branch(instruction, lanes);
    if (instruction.flow == Flow::Exit) return exit(lanes);
    return add({path.pc, lanes, Path::State::Gathering});
  }
  add(path);
}

void Warp::branch(const Instruction& instruction, Lanes lanes) {
  const auto go = [&](uint32_t target, Lanes going) {
    const bool yields = target <= instruction.pc && --turns_left_ < 0;
    if (yields) turns_left_ = kTurnLength;
    add({target, going, yields ? Path::State::Yielded : Path::State::Ready});
  };
  if (instruction.in.empty()) return go(instruction.targets[0], lanes);

  if (tainted_) undefined::require_defined(*this, instruction, instruction.in[0], lanes);
  for (const int lane : each(lanes)) {
    const auto choice = static_cast<uint32_t>(registers_[instruction.in[0]][lane]);
    if (choice >= instruction.targets.size()) {
      report::raise(Fault::Kind::OutOfBounds, *this, instruction, lane,
                    concat("branch to entry ", choice, " of a list of ", instruction.targets.size()));
    }
    go(instruction.targets[choice], lane_bit(lane));
  }
}

void Warp::exit(Lanes lanes) {
  live_ &= ~lanes;
  if (live_ == 0) block.warp_exited();
}

bool Warp::complete(const Instruction& instruction, Lanes lanes) const {
  if (lanes == live_) return true;
  for (const int lane : each(lanes)) {
    if ((members(instruction, lane) & ~lanes) != 0) return false;
  }
  return true;
}

/// Runs one collective whose threads have all arrived, if there is one.
bool Warp::gather() {
  const auto lanes_naming = [&](const Path& path, Lanes wanted) {
    Lanes lanes = 0;
    for (const int lane : each(path.lanes))
      lanes |= members(program.code[path.pc], lane) == wanted ? lane_bit(lane) : 0;
    return lanes;
  };
  const auto same_kind = [&](const Instruction& a, const Instruction& b) {
    return &a == &b ||
           (!a.aligned && !b.aligned && program.positions[a.pc].opcode == program.positions[b.pc].opcode &&
            a.in.size() == b.in.size());
  };

  for (const Path& path : paths_) {
    const Instruction& instruction = program.code[path.pc];
    for (Lanes rest = path.state == Path::State::Gathering ? path.lanes : 0; rest != 0;) {
      const Lanes wanted = members(instruction, std::countr_zero(rest));
      rest &= ~lanes_naming(path, wanted);
      std::vector<Path> group;
      Lanes present = 0;
      for (const Path& other : paths_) {
        if (other.state != Path::State::Gathering || !same_kind(instruction, program.code[other.pc]))
          continue;
        const Lanes lanes = lanes_naming(other, wanted);
        if (lanes != 0) group.push_back({other.pc, lanes});
        present |= lanes;
      }
      if (present != wanted) continue;

      group.size() == 1 ? execute(instruction, present) : execute_apart(group);
      for (Path& other : paths_) other.lanes &= ~present;
      std::erase_if(paths_, [](const Path& other) { return other.lanes == 0; });
      for (const Path& member : group) add({member.pc + 1, member.lanes});
      return true;
    }
  }
  return false;
}

/// Threads may meet from different instructions of one kind, each with operands of its own.
void Warp::execute_apart(const std::vector<Path>& group) {
  const Instruction& first = program.code[group[0].pc];
  Instruction joint = first;
  Slot staging = kFirstStagingSlot;
  for (Slot& slot : joint.out) slot = staging++;
  for (Slot& slot : joint.in) {
    if (slot == first.members) joint.members = staging;
    slot = staging++;
  }

  Lanes present = 0;
  for (const Path& path : group) {
    for (size_t i = 0; i < joint.in.size(); ++i) copy(joint.in[i], program.code[path.pc].in[i], path.lanes);
    present |= path.lanes;
  }
  execute(joint, present);
  if (suspended_at_ != nullptr) suspended_at_ = &first;
  for (const Path& path : group) {
    for (size_t i = 0; i < joint.out.size(); ++i)
      copy(program.code[path.pc].out[i], joint.out[i], path.lanes);
  }
}

void Warp::copy(Slot to, Slot from, Lanes lanes) {
  for (const int lane : each(lanes)) {
    registers_[to][lane] = registers_[from][lane];
    if (!tainted_) continue;
    registers_[shadow(to)][lane] = registers_[shadow(from)][lane];
    origins_[to][lane] = origins_[from][lane];
  }
}

uint64_t Warp::fingerprint() const {
  uint64_t hash = suspended_at_ != nullptr;
  for (const Path& path : paths_)
    hash += hash_combine(hash_combine(path.pc, path.lanes), static_cast<uint64_t>(path.state));
  for (const Slot slot : program.steering) {
    for (const int lane : each(live_)) hash = hash_combine(hash, registers_[slot][lane]);
  }
  return hash;
}

std::vector<Warp::Stuck> Warp::stuck() {
  if (suspended_at_ != nullptr)
    return {{live_, suspended_at_->pc, concat("waiting for ", suspension_(*this))}};
  std::vector<Stuck> groups;
  for (const Path& path : paths_) {
    if (path.state == Path::State::Gathering) {
      groups.push_back({path.lanes, path.pc, "waiting for other threads of the warp"});
    } else if (const auto [instruction, address, reason] = polls_[0]; instruction != nullptr) {
      groups.push_back({path.lanes, instruction->pc,
                        reason != nullptr
                            ? concat("waiting for ", reason(*this, *instruction, address))
                            : concat("polling ", report::place(block, address, {instruction->pc}))});
    } else {
      groups.push_back({path.lanes, path.pc, "looping without changing anything"});
    }
  }
  return groups;
}

}  // namespace tl::sim::ptx
