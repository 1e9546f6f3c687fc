#include <utility>

#include "sim/ptx/isa/families.h"
#include "sim/ptx/isa/lanewise.h"
#include "sim/ptx/isa/memory/atomics.h"
#include "sim/ptx/isa/sync/mbarrier.h"

namespace tl::sim::ptx::isa {
namespace {

using Bits = uint64_t;

/// A warp's place in the cluster's barrier.
struct Ticket : Extension {
  std::optional<uint32_t> phase;  ///< In which it has arrived and not yet waited.
};

struct ClusterBarrier : Extension {
  /// Warps that have exited are not waited for.
  [[nodiscard]] uint32_t missing(Cluster& cluster) const {
    uint32_t warps = 0;
    for (Block& block : cluster.blocks) {
      for (Warp& warp : block.warps)
        warps += warp.live() != 0 && warp.extensions.get<Ticket>().phase != phase;
    }
    return warps;
  }

  void release_if_complete(Cluster& cluster) {
    if (missing(cluster) != 0) return;
    if (Tracer* tracer = cluster.device.tracer) tracer->end_phase(this);
    ++phase;
    completed = gathered;
    for (Warp* warp : std::exchange(waiters, {})) {
      depart(*warp);
      warp->resume();
    }
  }

  void depart(Warp& warp) const {
    warp.block.order.acquire(warp.index, kAllLanes, completed);
    warp.extensions.get<Ticket>().phase.reset();
  }

  void warp_exited(Block& block) override { release_if_complete(block.cluster); }

  uint32_t phase = 0;
  News gathered, completed;
  std::vector<Warp*> waiters;
};

ClusterBarrier& barrier_of(Warp& warp) { return warp.block.cluster.extensions.get<ClusterBarrier>(); }

void arrive(Warp& warp, const Instruction& instruction, Lanes lanes) {
  ClusterBarrier& barrier = barrier_of(warp);
  if (std::exchange(warp.extensions.get<Ticket>().phase, barrier.phase)) {
    report::invalid(warp, instruction, std::countr_zero(lanes),
                    "a thread arrives at the cluster's barrier again without having waited");
  }
  const bool relaxed = instruction.options<bool>();
  relaxed ? warp.block.order.release_last_fence(warp.index, barrier.gathered)
          : warp.block.order.release(warp.index, kAllLanes, barrier.gathered);
  warp.block.activity.changed = true;
  if (Tracer* tracer = warp.block.device.tracer) tracer->arrive(warp, instruction, &barrier);
  barrier.release_if_complete(warp.block.cluster);
}

void wait(Warp& warp, const Instruction& instruction, Lanes) {
  ClusterBarrier& barrier = barrier_of(warp);
  const bool is_over = warp.extensions.get<Ticket>().phase.value_or(barrier.phase) != barrier.phase;
  if (Tracer* tracer = warp.block.device.tracer)
    tracer->wait(warp, instruction, &barrier, is_over ? Tracer::Wait::Passes : Tracer::Wait::Sleeps);
  if (is_over) return barrier.depart(warp);
  barrier.waiters.push_back(&warp);
  warp.suspend(instruction, [](Warp& waiter) {
    return concat("the cluster's barrier, which lacks ", barrier_of(waiter).missing(waiter.block.cluster),
                  " of its warps");
  });
}

void decode_barrier(Decoder& d) {
  const bool waits = d.require_one({"arrive", "wait"}) == 1;
  d.instruction.set_options(d.take_one({"relaxed", waits ? "acquire" : "release"}) == 0);
  d.instruction.run = waits ? wait : arrive;
  d.instruction.flow = Flow::Collective;
  d.instruction.aligned = d.take("aligned");
}

void decode_mapa(Decoder& d) {
  d.take("shared::cluster");
  d.compute(lanewise<Bits, uint32_t>([](Bits address, uint32_t rank) {
              return shared_address::in_rank(address, std::min(rank, 64U));
            }),
            {d.type("u32 u64"), kU32});
}

void decode_getctarank(Decoder& d) {
  d.take("shared::cluster");
  d.compute(lanewise<Bits>([](Bits address) { return shared_address::rank(address); }), {d.type("u32 u64")});
}

struct AsyncStore {
  Decoder::Address address;
  int64_t barrier_offset;
  Type type;
  uint8_t count;
  std::optional<Operation> operation;
};

void store_async(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const auto how = instruction.options<AsyncStore>();
  const uint32_t bytes = how.type.bytes() * how.count;
  Payload payload;
  for (int i = 0; i < how.count; ++i)
    payload.take(warp, instruction.in[1 + i], lanes, i * how.type.bytes(), how.type);
  for (const int lane : each(lanes)) {
    const Issuer by{warp, instruction, lane};
    const uint64_t address = by.address(0, how.address),
                   mbarrier = by.address(1 + how.count, {how.address.space, how.barrier_offset});
    if (shared_address::rank(address) != shared_address::rank(mbarrier))
      by.invalid("an asynchronous store and its mbarrier are in different blocks");
    Mbarrier& barrier = Mbarrier::at(by, mbarrier);
    Access access(by.touch(barrier.agent_for(warp)), Space::Cluster, bytes);
    access.lanes = lane_bit(lane);
    access.addresses[lane] = address;
    access.counted = lane == std::countr_zero(lanes);
    access.consistency.strong = how.operation.has_value();
    if (const std::optional<Operation> operation = how.operation) {
      const auto apply = [&](int, const Payload::Row& operand, bool, Payload::Row& value) {
        combine(*operation, how.type, bytes, operand, false, value);
      };
      update(warp, instruction, access, {std::cref(apply), false, true}, payload);
    } else {
      store(warp, instruction, access, payload);
    }
    barrier.complete(by, bytes);
  }
}

template <bool kReduces>
void decode_async_store(Decoder& d) {
  d.require_one({"mbarrier::complete_tx::bytes"});
  const Transfer transfer = decode_transfer(d, "b32 b64 u32 u64 s32 s64 f32 f64");
  AsyncStore how{.address = d.address(d.space()), .type = transfer.type, .count = transfer.count};
  if (kReduces) how.operation = decode_operation(d);
  d.inputs(how.type, how.count);
  how.barrier_offset = d.address(how.address.space).offset;
  d.instruction.set_options(how);
  d.instruction.run = store_async;
  d.instruction.in_generic_proxy = true;
  d.instruction.track = nullptr;
}

// A cluster may take over one that has not started. The answer has the coordinates of that one's first
// block, then whether there was one.

struct Cancellation {
  Decoder::Address answer, barrier;
  bool tells_all;
};

void try_cancel(const Issuer& by) {
  const auto how = by.instruction.options<Cancellation>();
  Device& device = by.warp.block.device;
  std::array<uint32_t, 4> answer{};
  if (const std::optional<uint64_t> number = device.cancel_cluster()) {
    const Dim3 first = device.launch.grid.position(device.block_index(*number, 0));
    answer = {first.x, first.y, first.z, 1};
  }
  Payload payload;
  std::memcpy(payload.data[0].data(), answer.data(), sizeof answer);
  for (const int rank :
       each(how.tells_all ? low_bits(static_cast<int>(device.cluster.count())) : 1U << by.warp.block.rank)) {
    Mbarrier& barrier = Mbarrier::at(by, shared_address::in_rank(by.address(1, how.barrier), rank));
    Access access(by.touch(barrier.agent_for(by.warp)), Space::Cluster, sizeof answer);
    access.add(shared_address::in_rank(by.address(0, how.answer), rank));
    store(by.warp, by.instruction, access, payload);
    barrier.complete(by, sizeof answer);
  }
}

void decode_try_cancel(Decoder& d) {
  d.require_one({"mbarrier::complete_tx::bytes"});
  d.type("b128");
  const Space space = d.space();
  d.instruction.set_options(
      Cancellation{d.address(space), d.address(space), d.take("multicast::cluster::all")});
  d.instruction.run = each_thread<try_cancel>;
}

void decode_query_cancel(Decoder& d) {
  const int first = d.require_one({"get_first_ctaid::x", "get_first_ctaid::y", "get_first_ctaid::z",
                                   "is_canceled", "get_first_ctaid"}) %
                    4;
  d.type("pred b32");
  d.type("b128");
  d.outputs(d.take("v4") ? 4 : 1);
  d.wide_input();
  d.instruction.set_options(first);
  d.instruction.run = [](Warp& warp, const Instruction& instruction, Lanes lanes) {
    for (size_t i = 0; i < instruction.out.size(); ++i) {
      const size_t word = (instruction.options<int>() + i) % 4;
      for (const int lane : each(lanes))
        warp[instruction.out[i]][lane] = warp[instruction.in[word / 2]][lane] >> word % 2 * 32 & low_bits(32);
    }
  };
}

constexpr Opcode kOpcodes[] = {
    {"barrier.cluster", decode_barrier},
    {"mapa", decode_mapa},
    {"getctarank", decode_getctarank},
    {"st.async", decode_async_store<false>},
    {"red.async", decode_async_store<true>},
    {"clusterlaunchcontrol.try_cancel.async", decode_try_cancel},
    {"clusterlaunchcontrol.query_cancel", decode_query_cancel},
};

}  // namespace

Family clusters() { return kOpcodes; }

}  // namespace tl::sim::ptx::isa
