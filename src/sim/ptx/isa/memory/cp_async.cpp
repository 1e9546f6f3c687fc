#include "sim/ptx/isa/families.h"
#include "sim/ptx/isa/sync/mbarrier.h"
#include "sim/ptx/machine/report.h"

// The bytes move when the copy is issued, but the write stays "in flight", and races with every
// other access, until the thread has waited for it. So no program can see the difference.
namespace tl::sim::ptx::isa {
namespace {

struct Copy {
  int64_t to_offset, from_offset;
  uint32_t bytes;
  bool by_predicate;  ///< The third input says whether to skip the source, not how much of it to take.
};

struct CopiesInFlight : Extension {
  struct Entry {
    const Instruction* instruction;
    Access destination;  ///< Its lanes are those that have not waited yet.
    std::array<uint32_t, kWarpSize> groups;
  };
  std::vector<Entry> entries;
  std::array<uint32_t, kWarpSize> committed{};  ///< Each lane's number of groups so far.
  News handed_over;                             ///< The copies that barriers have taken charge of.

  void forget_finished() {
    std::erase_if(entries, [](const Entry& entry) { return entry.destination.lanes == 0; });
  }
};

void issue(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const auto copy = instruction.options<Copy>();
  Register sizes;
  for (const int lane : each(lanes)) {
    const uint64_t given = warp[instruction.in[2]][lane];
    sizes[lane] = copy.by_predicate ? ((given & 1) != 0 ? 0 : copy.bytes) : static_cast<uint32_t>(given);
    if (sizes[lane] > copy.bytes) {
      report::raise(Fault::Kind::OutOfBounds, warp, instruction, lane,
                    concat("an asynchronous copy of ", copy.bytes, " bytes is told to read ", sizes[lane]));
    }
  }
  Access source(warp, lanes, instruction.in[1], copy.from_offset, Space::Global, copy.bytes);
  source.partial = &sizes;
  Payload payload;
  payload.data = {};
  load(warp, instruction, source, payload);

  Access destination(warp, lanes, instruction.in[0], copy.to_offset, Space::Shared, copy.bytes);
  destination.asynchronous = true;
  store(warp, instruction, destination, payload);
  if (lanes != 0) warp.block.use_stage(instruction.pc, destination.addresses[std::countr_zero(lanes)]);
  auto& copies = warp.extensions.get<CopiesInFlight>();
  copies.entries.push_back({&instruction, destination, copies.committed});
}

void commit(Warp& warp, const Instruction&, Lanes lanes) {
  auto& copies = warp.extensions.get<CopiesInFlight>();
  for (const int lane : each(lanes)) ++copies.committed[lane];
}

/// Waits until no more than the given number of the newest groups are in flight.
void wait(Warp& warp, const Instruction& instruction, Lanes lanes) {
  auto& copies = warp.extensions.get<CopiesInFlight>();
  for (CopiesInFlight::Entry& entry : copies.entries) {
    Lanes done = 0;
    for (const int lane : each(lanes & entry.destination.lanes)) {
      if (copies.committed[lane] - entry.groups[lane] > instruction.groups_left) done |= lane_bit(lane);
    }
    complete(warp, warp.block.order.touch(warp.index, entry.instruction->pc, 0), entry.destination, done);
    entry.destination.lanes &= ~done;
  }
  copies.forget_finished();
  if (copies.handed_over.horizon.size() != 0)
    warp.block.order.acquire(warp.index, warp.widened(lanes), copies.handed_over);
}

struct Handover {
  Decoder::Address barrier;
  bool counted_in_advance;
};

/// The lanes' copies become known through a barrier.
void arrive_when_done(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const auto how = instruction.options<Handover>();
  auto& copies = warp.extensions.get<CopiesInFlight>();
  for_each_mbarrier(warp, instruction, lanes, how.barrier, [&](Mbarrier& barrier, Lanes group) {
    if (Tracer* tracer = warp.block.device.tracer) tracer->arrive(warp, instruction, &barrier);
    Agent& agent = barrier.agent_for(warp);
    for (CopiesInFlight::Entry& entry : copies.entries) {
      const Touch writer = warp.block.order.touch(agent, warp.index, group, entry.instruction->pc);
      complete(warp, writer, entry.destination, entry.destination.lanes & group);
      entry.destination.lanes &= ~group;
    }
    copies.handed_over.horizon.finish(agent, ++agent.step);
    barrier.gathered.horizon.merge(copies.handed_over.horizon);
    warp.block.order.release(warp.index, warp.widened(group), barrier.gathered);
    for (const int lane : each(how.counted_in_advance ? group : 0))
      barrier.arrive({warp, instruction, lane}, 1);
  });
  copies.forget_finished();
}

void decode_handover(Decoder& d) {
  d.type("b64");
  d.instruction.set_options(Handover{d.address(d.space()), d.take("noinc")});
  d.instruction.run = arrive_when_done;
}

void decode_copy(Decoder& d) {
  d.require_one({"shared", "shared::cta"});
  d.require_one({"global"});
  const bool has_policy = d.take("L2::cache_hint");
  d.ignore({"L2::"});
  Copy copy{d.address(Space::Shared).offset, d.address(Space::Global).offset};
  const uint64_t bytes = d.immediate();
  if (bytes != 4 && bytes != 8 && bytes != 16) d.malformed("copies 4, 8 or 16 bytes, not ", bytes);
  copy.bytes = bytes;
  if (d.peek(has_policy ? 1 : 0) != nullptr) {
    copy.by_predicate = d.next_is_predicate();
    d.decisive_input(kU32);
  } else {
    d.instruction.in.push_back(d.symbols.constant(bytes));
  }
  if (has_policy) d.skip_operand();
  d.instruction.set_options(copy);
  d.instruction.run = issue;
  d.instruction.in_generic_proxy = true;
}

void decode_wait_group(Decoder& d) {
  d.groups_left();
  d.instruction.run = wait;
}

void decode_wait_all(Decoder& d) {
  d.instruction.run = [](Warp& warp, const Instruction& instruction, Lanes lanes) {
    commit(warp, instruction, lanes);
    wait(warp, instruction, lanes);
  };
}

constexpr Opcode kOpcodes[] = {
    {"cp.async.ca", decode_copy},
    {"cp.async.cg", decode_copy},
    {"cp.async.commit_group", [](Decoder& d) { d.instruction.run = commit; }},
    {"cp.async.mbarrier.arrive", decode_handover},
    {"cp.async.wait_group", decode_wait_group},
    {"cp.async.wait_all", decode_wait_all},
};

}  // namespace

Family cp_async() { return kOpcodes; }

}  // namespace tl::sim::ptx::isa
