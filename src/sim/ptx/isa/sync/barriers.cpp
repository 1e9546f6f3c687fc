#include "sim/ptx/isa/families.h"
#include "sim/ptx/machine/report.h"
#include "sim/ptx/machine/tracer.h"

namespace tl::sim::ptx::isa {
namespace {

constexpr uint32_t kBarriers = 16;

enum class Mode : uint8_t { Arrive, Sync, Count, All, Any };

/// Barriers count warps, not threads: a warp arrives once all its live threads have.
struct Barriers : Extension {
  struct Waiter {
    Warp* warp;
    Mode mode;
    Slot result;
  };
  struct Barrier {
    uint32_t threads = 0;  ///< As the first warp to arrive gave it; 0 for the whole block.
    uint32_t votes = 0, voters = 0;
    std::vector<Waiter> waiters;
    Order::Meeting meeting;
    std::vector<Touch> arrived;
    std::vector<Touch> arrived_last_time;
  };

  /// A barrier for the whole block does not wait for warps that have exited.
  static uint32_t warps_needed(const Block& block, const Barrier& barrier) {
    return barrier.threads != 0 ? barrier.threads / kWarpSize : block.live_warps();
  }

  static void release_if_complete(Block& block, Barrier& barrier) {
    if (barrier.arrived.empty() || barrier.arrived.size() < warps_needed(block, barrier)) return;
    if (Tracer* tracer = block.device.tracer) tracer->end_phase(&barrier);
    const bool whole_block = barrier.threads == 0 || barrier.waiters.size() == block.warps.size();
    if (whole_block) block.order.synchronise_block();
    for (const auto& [warp, mode, result] : barrier.waiters) {
      if (!whole_block) block.order.depart(warp->index, barrier.meeting);
      if (mode != Mode::Sync) {
        (*warp)[result].fill(mode == Mode::Count ? barrier.votes
                             : mode == Mode::All ? barrier.votes == barrier.voters
                                                 : barrier.votes != 0);
      }
      warp->resume();
    }
    if (whole_block) barrier.arrived.clear();
    barrier = {.arrived_last_time = std::move(barrier.arrived)};
  }

  void warp_exited(Block& block) override {
    for (Barrier& barrier : barriers) release_if_complete(block, barrier);
  }

  std::array<Barrier, kBarriers> barriers;
};

std::string describe_wait(Warp& warp) {
  const auto& barriers = warp.block.extensions.get<Barriers>().barriers;
  const auto barrier = std::ranges::find_if(barriers, [&](const Barriers::Barrier& candidate) {
    return std::ranges::count(candidate.waiters, &warp, &Barriers::Waiter::warp) != 0;
  });
  return concat("barrier ", barrier - barriers.begin(), ", which has ", barrier->arrived.size(), " of its ",
                Barriers::warps_needed(warp.block, *barrier), " warps");
}

/// A barrier does not know whom it is waiting for. Unless its last use is over before a warp arrives,
/// that warp could on another day be counted in the wrong company.
void check_reuse(Block& block, uint32_t id, const Barriers::Barrier& barrier) {
  const Touch& now = barrier.arrived.back();
  for (const Touch& earlier : barrier.arrived_last_time) {
    if (block.order.concurrent(earlier, now.warp, std::countr_zero(now.lanes)) == 0 ||
        block.device.ignored.between(earlier, now))
      continue;
    throw Fault(Fault::Kind::Race,
                concat("nothing orders two uses of barrier ", id, ", so the wrong warps can meet at it"),
                {report::note(block, earlier, "arrival"), report::note(block, now, "arrival")},
                "groups of warps that run at the same time need different barriers");
  }
}

void arrive(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const auto mode = instruction.options<Mode>();
  const auto refuse = [&](int lane, const auto&... why) {
    report::raise(Fault::Kind::Deadlock, warp, instruction, lane, concat(why...));
  };
  const int first = std::countr_zero(lanes);
  const auto operand = [&](int index, int lane) {
    return static_cast<uint32_t>(warp[instruction.in[index]][lane]);
  };
  const uint32_t id = operand(0, first), threads = operand(1, first);
  for (const int lane : each(lanes)) {
    if (operand(0, lane) != id)
      refuse(lane, "threads of one warp wait at barriers ", id, " and ", operand(0, lane));
  }
  if (id >= kBarriers) refuse(first, "there is no barrier ", id, "; a block has ", kBarriers);
  if (threads % kWarpSize != 0 || (threads == 0 && mode == Mode::Arrive)) {
    refuse(first, "barrier ", id, " is to wait for ", threads, " threads, but it can count only whole warps");
  }

  Block& block = warp.block;
  Barriers::Barrier& barrier = block.extensions.get<Barriers>().barriers[id];
  const auto count = [&](uint32_t given) { return given != 0 ? given : block.warps.size() * kWarpSize; };
  if (!barrier.arrived.empty() && count(barrier.threads) != count(threads)) {
    refuse(first, "barrier ", id, " is waiting for ", count(barrier.threads), " threads, and is now told ",
           count(threads));
  }
  barrier.threads = std::max(barrier.threads, threads);
  barrier.arrived.push_back(block.order.touch(warp.index, instruction.pc, 0).by(lane_bit(first)));
  check_reuse(block, id, barrier);
  block.order.arrive(warp.index, barrier.meeting);
  if (Tracer* tracer = block.device.tracer) {
    tracer->arrive(warp, instruction, &barrier);
    if (mode != Mode::Arrive) tracer->wait(warp, instruction, &barrier, Tracer::Wait::Sleeps);
  }
  if (mode > Mode::Sync) {
    barrier.votes += std::popcount(warp.where(instruction.in[2]) & lanes);
    barrier.voters += std::popcount(lanes);
  }
  if (mode != Mode::Arrive) {
    barrier.waiters.push_back({&warp, mode, mode == Mode::Sync ? kSinkSlot : instruction.out[0]});
    warp.suspend(instruction, describe_wait);
  }
  Barriers::release_if_complete(block, barrier);
}

template <bool kAlwaysAligned>
void decode_barrier(Decoder& d) {
  d.take("cta");
  auto mode = static_cast<Mode>(d.require_one({"arrive", "sync", "red"}));
  const bool reduces = mode > Mode::Sync;
  if (reduces) {
    mode = static_cast<Mode>(static_cast<int>(Mode::Count) + d.require_one({"popc", "and", "or"}));
    d.type(mode == Mode::Count ? "u32" : "pred");
    d.output();
  }
  d.decisive_input(kU32);
  d.peek(reduces ? 1 : 0) != nullptr ? d.decisive_input(kU32)
                                     : d.instruction.in.push_back(d.symbols.constant(0));
  if (reduces) d.decisive_input(kPredicate);

  d.instruction.set_options(mode);
  d.instruction.run = arrive;
  d.instruction.flow = Flow::Collective;
  // A result arrives later, and so could not be handed back to threads at other instructions.
  d.instruction.aligned = d.take("aligned") || kAlwaysAligned || reduces;
}

void decode_warp_barrier(Decoder& d) {
  d.members();
  d.instruction.run = [](Warp& warp, const Instruction& instruction, Lanes lanes) {
    while (lanes != 0) {
      const Lanes group = warp.members(instruction, std::countr_zero(lanes));
      warp.block.order.synchronise_lanes(warp.index, group, group == warp.live());
      lanes &= ~group;
    }
  };
}

constexpr Opcode kOpcodes[] = {
    {"bar", decode_barrier<true>},
    {"barrier", decode_barrier<false>},
    {"bar.warp.sync", decode_warp_barrier},
};

}  // namespace

Family barriers() { return kOpcodes; }

}  // namespace tl::sim::ptx::isa
