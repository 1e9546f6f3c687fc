#include "sim/ptx/isa/sync/mbarrier.h"

#include "sim/ptx/isa/families.h"
#include "sim/ptx/isa/lanewise.h"

namespace tl::sim::ptx::isa {
namespace {

constexpr int64_t kLargestCount = (1 << 20) - 1;
/// What a barrier's eight bytes hold. Its state is kept beside the memory.
constexpr uint64_t kLiveMark = 0x7265'6972'7261'626d;

struct Mbarriers : Extension {
  std::unordered_map<uint64_t, Mbarrier> by_address;
};

auto& all_barriers(Warp& warp) { return warp.block.cluster.extensions.get<Mbarriers>().by_address; }

Access access_to(const Touch& touch, uint64_t address, Space space) {
  Access access(touch, space, sizeof kLiveMark);
  access.counted = false;
  access.add(address);
  return access;
}

void set_mark(const Issuer& by, uint64_t address, uint64_t mark) {
  if (window::of(address) != window::kShared)
    by.invalid("an mbarrier must be in shared memory, unlike ", by.place(address));
  Payload payload;
  std::memcpy(payload.data[0].data(), &mark, sizeof mark);
  store(by.warp, by.instruction, access_to(by.touch(), address, Space::Shared), payload);
}

void initialise(const Issuer& by) {
  const uint64_t address = by.address(0, by.instruction.options<Decoder::Address>());
  set_mark(by, address, kLiveMark);
  all_barriers(by.warp)[address].start(by, address, by.word(1));
}

void invalidate(const Issuer& by) {
  set_mark(by, by.address(0, by.instruction.options<Decoder::Address>()), 0);
}

struct Arrival {
  Decoder::Address address;
  bool drops, expects_bytes, must_not_complete, relaxed;
};

void arrive(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const auto how = instruction.options<Arrival>();
  for_each_mbarrier(warp, instruction, lanes, how.address, [&](Mbarrier& barrier, Lanes group) {
    Order& order = warp.block.order;
    how.relaxed ? order.release_last_fence(warp.index, barrier.gathered)
                : order.release(warp.index, warp.widened(group), barrier.gathered);
    for (const int lane : each(group)) {
      const Issuer by{warp, instruction, lane};
      const uint32_t phase = barrier.phase(), pending = barrier.pending(),
                     count = how.expects_bytes ? 1 : by.word(1);
      if (how.expects_bytes) barrier.expect(by, by.word(1));
      if (how.drops) barrier.drop(count);
      barrier.arrive(by, count);
      if (how.must_not_complete && barrier.phase() != phase)
        by.invalid("an arrival with .noComplete completes its phase");
      warp[instruction.out[0]][lane] = uint64_t{pending} << 32 | phase;
    }
  });
}

template <int kSign>
void count_bytes(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_mbarrier(warp, instruction, lanes, instruction.options<Decoder::Address>(),
                    [&](Mbarrier& barrier, Lanes group) {
                      for (const int lane : each(group)) {
                        const Issuer by{warp, instruction, lane};
                        barrier.expect(by, kSign * int64_t{by.word(1)});
                      }
                    });
}

std::string describe_wait(Warp& warp, const Instruction& instruction, uint64_t address) {
  return concat("the mbarrier at ", report::place(warp.block, address, {instruction.pc}), ", ",
                all_barriers(warp)[address].describe());
}

/// The hardware too tells phases apart only by their parity, whichever form names them.
void test(Warp& warp, const Instruction& instruction, Lanes lanes) {
  auto operand = instruction.options<Decoder::Address>();
  for_each_mbarrier(warp, instruction, lanes, operand, [&](Mbarrier& barrier, Lanes group) {
    const Issuer first{warp, instruction, std::countr_zero(group)};
    const uint64_t address = first.address(0, operand);
    if (shared_address::rank(address) != warp.block.rank)
      first.invalid("a thread cannot wait at another block's mbarrier");
    const Lanes odd = warp.where(instruction.in[1]);
    const Lanes done = group & ((barrier.phase() & 1) != 0 ? ~odd : odd);
    for (const int lane : each(group)) warp[instruction.out[0]][lane] = done >> lane & 1;
    if (done != 0) warp.block.order.acquire(warp.index, warp.widened(done), barrier.completed);
    if (done != group) warp.await(instruction, address, describe_wait);
    if (Tracer* tracer = warp.block.device.tracer)
      tracer->wait(warp, instruction, &barrier, done == group ? Tracer::Wait::Passes : Tracer::Wait::Retries);
  });
}

/// Barriers order accesses throughout the cluster, whatever scope they name.
Decoder::Address decode_barrier_address(Decoder& d) {
  d.type("b64");
  d.take_one({"cta", "cluster"});
  return d.address(d.space());
}

template <Handler kRun, bool kHasCount = true>
void decode_update(Decoder& d) {
  d.take("relaxed");
  d.instruction.set_options(decode_barrier_address(d));
  if (kHasCount) d.decisive_input(kU32);
  d.instruction.writes_control_word = true;
  d.instruction.run = kRun;
}

template <bool kDrops>
void decode_arrive(Decoder& d) {
  d.output();
  d.instruction.set_options(Arrival{decode_barrier_address(d), kDrops, d.take("expect_tx"),
                                    d.take("noComplete"), d.take_one({"release", "relaxed"}) == 1});
  d.peek() != nullptr ? d.decisive_input(kU32) : d.instruction.in.push_back(d.symbols.constant(1));
  d.instruction.run = arrive;
}

void decode_test(Decoder& d) {
  d.take("parity");
  d.take("acquire");
  d.output();
  decode_update<test>(d);
  if (d.peek() != nullptr) d.skip_operand();  // How long it may sleep.
}

void decode_pending_count(Decoder& d) {
  d.compute(lanewise<uint64_t>([](uint64_t state) { return state >> 32; }), {d.type("b64")});
}

constexpr Opcode kOpcodes[] = {
    {"mbarrier.init", decode_update<each_thread<initialise>>},
    {"mbarrier.inval", decode_update<each_thread<invalidate>, false>},
    {"mbarrier.expect_tx", decode_update<count_bytes<1>>},
    {"mbarrier.complete_tx", decode_update<count_bytes<-1>>},
    {"mbarrier.arrive", decode_arrive<false>},
    {"mbarrier.arrive_drop", decode_arrive<true>},
    {"mbarrier.test_wait", decode_test},
    {"mbarrier.try_wait", decode_test},
    {"mbarrier.pending_count", decode_pending_count},
};

}  // namespace

Mbarrier& Mbarrier::at(Warp& warp, const Instruction& instruction, Lanes lanes, uint64_t address,
                       Space space) {
  Payload payload;
  load(warp, instruction,
       access_to(warp.block.order.touch(warp.index, instruction.pc, 0).by(lanes), address, space), payload);
  const auto found = all_barriers(warp).find(address);
  if (found == all_barriers(warp).end() ||
      std::memcmp(payload.data[0].data(), &kLiveMark, sizeof kLiveMark) != 0) {
    const Issuer by{warp, instruction, std::countr_zero(lanes)};
    by.raise(
        Fault::Kind::Uninitialised, by.place(address), " is used as an mbarrier, but ",
        found == all_barriers(warp).end() ? "was never initialised" : "has been invalidated or overwritten");
  }
  return found->second;
}

void Mbarrier::start(const Issuer& by, uint64_t address, uint32_t count) {
  if (count < 1 || count > kLargestCount)
    by.invalid("an mbarrier counts 1 to ", kLargestCount, " arrivals, not ", count);
  address_ = address;
  phase_ = 0;
  bytes_ = 0;
  expected_ = pending_ = count;
  gathered = completed = {};
}

void Mbarrier::arrive(const Issuer& by, uint32_t count) {
  if (count == 0 || count > pending_) {
    by.invalid("an arrival counts ", count, " at the mbarrier at ", by.place(address_), ", ", describe());
  }
  pending_ -= count;
  advance(by);
}

void Mbarrier::expect(const Issuer& by, int64_t bytes) {
  bytes_ += bytes;
  if (std::abs(bytes_) > kLargestCount)
    by.invalid("an mbarrier counts up to ", kLargestCount, " bytes, not ", std::abs(bytes_));
  advance(by);
}

void Mbarrier::complete(const Issuer& by, int64_t bytes) {
  Agent& agent = agent_for(by.warp);
  gathered.horizon.finish(agent, ++agent.step);
  by.warp.block.order.release(by.warp.index, by.warp.widened(lane_bit(by.lane)), gathered);
  expect(by, -bytes);
}

void Mbarrier::advance(const Issuer& by) {
  by.warp.block.activity.changed = true;
  Tracer* tracer = by.warp.block.device.tracer;
  if (tracer != nullptr) tracer->arrive(by.warp, by.instruction, this);
  if (pending_ != 0 || bytes_ != 0) return;
  if (tracer != nullptr) tracer->end_phase(this);
  ++phase_;
  by.warp.block.use_stage(by.instruction.pc, address_);
  pending_ = expected_;
  completed = gathered;
}

std::string Mbarrier::describe() const {
  return concat("whose phase ", phase_, " has had ", expected_ - pending_, " of its ", expected_, " arrivals",
                bytes_ > 0   ? concat(" and lacks ", bytes_, " bytes")
                : bytes_ < 0 ? concat(" and ", -bytes_, " bytes more than expected")
                             : "");
}

void for_each_mbarrier(Warp& warp, const Instruction& instruction, Lanes lanes, Decoder::Address operand,
                       const std::function<void(Mbarrier&, Lanes)>& visit) {
  const auto address = [&](int lane) { return Issuer{warp, instruction, lane}.address(0, operand); };
  while (lanes != 0) {
    const uint64_t first = address(std::countr_zero(lanes));
    Lanes group = 0;
    for (const int lane : each(lanes)) group |= address(lane) == first ? lane_bit(lane) : 0;
    lanes &= ~group;
    visit(Mbarrier::at(warp, instruction, group, first, operand.space), group);
  }
}

Family mbarriers() { return kOpcodes; }

}  // namespace tl::sim::ptx::isa
