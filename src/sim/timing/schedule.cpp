#include "sim/timing/schedule.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

namespace tl::sim::timing {
namespace {

/// How many instructions one may be moved up by.
constexpr size_t kReach = 768;

/// Nothing moves across these.
bool is_fence(const Op& op) { return op.kind == Kind::Branch || op.kind > Kind::AsyncCopy; }

bool is_in_scratch(std::string_view opcode) {
  return has_words(opcode, "shared") || has_words(opcode, "shared::cta") || has_words(opcode, "local");
}

struct Node {
  std::vector<std::pair<uint32_t, float>> users;  ///< With the cycles that each must stay behind.
  int waits_for = 0;
  float latency = 0, height = 0, ready = 0;
};

/// The assembler's own rough figures, which are the same for every chip.
float usual_latency(const Op& op, std::string_view opcode) {
  if (op.kind == Kind::Load || op.kind == Kind::Atomic) return is_in_scratch(opcode) ? 30 : 400;
  return 5 * op.steps + (op.unit >= Unit::Special ? 20.0F : 0.0F);
}

float usual_occupancy(const Op& op) {
  return op.uses * (op.unit == Unit::Special || op.unit == Unit::Tensor ? 8.0F : 0.0F);
}

/// The accesses so far to one kind of memory. Those from one base register are taken not to overlap.
struct Accesses {
  std::vector<uint32_t> stores, loads_since;
};

std::vector<Node> dependences(std::span<const Op> ops, const ptx::Program& program) {
  std::vector<Node> nodes(ops.size());
  const auto follow = [&](uint32_t first, uint32_t second, float cycles) {
    if (first == second) return;
    nodes[first].users.emplace_back(second, cycles);
    ++nodes[second].waits_for;
  };
  const auto base = [&](uint32_t index) { return program.code[ops[index].pc].in[0]; };
  std::unordered_map<ptx::Slot, uint32_t> writers;
  std::unordered_map<ptx::Slot, std::vector<uint32_t>> readers;
  std::array<Accesses, 2> memories;
  for (uint32_t index = 0; index < ops.size(); ++index) {
    const Op& op = ops[index];
    const std::string& opcode = program.positions[op.pc].opcode;
    nodes[index].latency = usual_latency(op, opcode);
    for (const ptx::Slot slot : op.in) {
      if (writers.contains(slot)) follow(writers[slot], index, nodes[writers[slot]].latency);
      readers[slot].push_back(index);
    }
    for (const ptx::Slot slot : op.out) {
      // Under a predicate, the old value may be the one that is read.
      if (writers.contains(slot)) {
        follow(writers[slot], index, 0);
        nodes[index].latency = std::max(nodes[index].latency, nodes[writers[slot]].latency);
      }
      for (const uint32_t reader : std::exchange(readers[slot], {})) follow(reader, index, 0);
      writers[slot] = index;
    }
    if (op.kind < Kind::Load || has_words(opcode, "nc")) continue;
    auto& [stores, loads_since] = memories[is_in_scratch(opcode) ? 1 : 0];
    if (op.kind == Kind::Load) {
      const auto other = std::find_if(stores.rbegin(), stores.rend(),
                                      [&](uint32_t store) { return base(store) != base(index); });
      if (other != stores.rend()) follow(*other, index, 0);
      loads_since.push_back(index);
    } else {
      if (!stores.empty()) follow(stores.back(), index, 0);
      for (const uint32_t load : std::exchange(loads_since, {})) follow(load, index, 0);
      stores.push_back(index);
    }
  }
  for (size_t index = nodes.size(); index-- > 0;) {
    Node& node = nodes[index];
    node.height = node.latency;
    for (const auto& [user, cycles] : node.users)
      node.height = std::max(node.height, cycles + nodes[user].height);
  }
  return nodes;
}

class Scheduler {
 public:
  Scheduler(const ptx::Program& program, Pressure pressure, int room)
      : peak(pressure.registers()), program_(program), pressure_(std::move(pressure)), room_(room) {}

  void issue(Op& op) {
    pressure_.issue(op);
    peak = std::max(peak, pressure_.registers());
    ordered.push_back(std::move(op));
  }

  void reorder(std::span<Op> ops) {
    std::vector<Node> nodes = dependences(ops, program_);
    std::vector<uint32_t> free;  // In the program's order.
    for (uint32_t index = 0; index < nodes.size(); ++index) {
      if (nodes[index].waits_for == 0) free.push_back(index);
    }
    float now = 0;
    std::array<float, kUnits> unit_free{};
    const auto start_of = [&](uint32_t index) {
      return std::max({now, nodes[index].ready, unit_free[static_cast<int>(ops[index].unit)]});
    };
    while (!free.empty()) {
      const auto end = std::ranges::upper_bound(free, free[0] + (pressure_.registers() < room_ ? kReach : 0));
      const auto best = std::ranges::min_element(free.begin(), end, {}, [&](uint32_t index) {
        return std::pair(start_of(index), -nodes[index].height);
      });
      const uint32_t index = *best;
      free.erase(best);
      now = start_of(index);
      unit_free[static_cast<int>(ops[index].unit)] = now + usual_occupancy(ops[index]);
      for (const auto& [user, cycles] : nodes[index].users) {
        nodes[user].ready = std::max(nodes[user].ready, now + cycles);
        if (--nodes[user].waits_for == 0) free.insert(std::ranges::upper_bound(free, user), user);
      }
      now += ops[index].slots;
      issue(ops[index]);
    }
  }

  std::vector<Op> ordered;
  int peak;

 private:
  const ptx::Program& program_;
  Pressure pressure_;
  const int room_;
};

}  // namespace

int schedule(Region& region, const ptx::Program& program, Pressure pressure, int room) {
  Scheduler scheduler(program, std::move(pressure), room);
  for (auto first = region.ops.begin(); first != region.ops.end();) {
    const auto fence = std::find_if(first, region.ops.end(), is_fence);
    scheduler.reorder({first, fence});
    first = fence;
    if (first != region.ops.end()) scheduler.issue(*first++);
  }
  region.ops = std::move(scheduler.ordered);
  return scheduler.peak;
}

}  // namespace tl::sim::timing
