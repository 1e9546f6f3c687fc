#include "sim/timing/recorder.h"

#include <algorithm>
#include <utility>
#include "sim/ptx/machine/counters.h"
#include "sim/ptx/machine/report.h"

namespace tl::sim::timing {
namespace {

using ptx::Access;
using ptx::Instruction;
using ptx::Payload;
using ptx::Warp;

/// Ends a run from inside an instruction.
struct Enough {};

/// As long as so many other instructions take the host.
constexpr double kEffortOfAccess = 12;
/// Some seconds of the host's, and enough for a persistent GEMM that takes a GPU half a second.
constexpr double kMostEffortOfRun = 2e8;

uint32_t size_of(const Access& access, int lane) {
  return access.partial != nullptr ? (*access.partial)[lane] : access.bytes;
}

std::string blind_spots(const std::set<std::string>& arrays) {
  std::string hint =
      "an estimate takes inputs that were left out as zeros, and does not see what MMAs, other blocks or "
      "earlier kernels compute";
  return arrays.empty() ? hint : concat(hint, "; this kernel is steered by `", join(arrays, "`, `"), "`");
}

uint64_t word_of(const Payload::Row& row) { return std::bit_cast<std::array<uint64_t, 4>>(row)[0]; }

void add_to(Payload::Row& row, uint64_t amount) {
  const uint64_t sum = word_of(row) + amount;
  std::memcpy(row.data(), &sum, sizeof sum);
}

bool is_scratch(uint64_t address) {
  return ptx::window::of(address) == ptx::window::kShared || ptx::window::of(address) == ptx::window::kLocal;
}

}  // namespace

Recorder::Recorder(Subject& subject, Wanted wanted, Feeders& feeders)
    : subject_(subject),
      wanted_(wanted),
      slice_(timing::slice(subject.kernel.program, subject.code, wanted, feeders, on_milestone)),
      lengths_(subject.code.regions.size()),
      device_{slice_.program,
              subject.launch,
              subject.kernel.cluster,
              {slice_.program, subject.launch, subject.kernel.variables}},
      ledger_{std::vector<ptx::Counts>(slice_.origins.size()), std::vector<uint64_t>(slice_.origins.size())},
      cluster_(device_, ledger_),
      memory_(feeders) {
  device_.tracer = this;
  // Each cluster does its own work, as if none were taken over.
  device_.cancel_cluster = [] { return std::nullopt; };
  for (size_t pc = 0; pc < slice_.origins.size(); ++pc) {
    const std::string& opcode = slice_.program.positions[pc].opcode;
    uses_l1_.push_back(!has_words(opcode, "cg") && !has_words(opcode, "L1::no_allocate"));
    ++lengths_[subject.code.region_of[slice_.origins[pc]]];
  }
}

Trace Recorder::run(uint64_t cluster, double work_each, const std::function<bool(const Trace&)>& has_enough) {
  const size_t warps = cluster_.blocks.size() * device_.warps_per_block();
  trace_ = {.warps = std::vector<WarpTrace>(warps), .buffers = std::vector<Traffic>(buffers_.size())};
  work_each_ = work_each;
  effort_limit_ = effort_ + kMostEffortOfRun;
  // A start sets up each warp's registers, and clears shared memory.
  const size_t steps = 4 * warps + cluster_.blocks[0].shared.bytes.size() / 2048;
  effort_ += kEffortOfAccess * static_cast<double>(steps);
  has_enough_ = has_enough ? &has_enough : nullptr;
  cursors_.assign(warps, {});
  phases_.clear();
  l1_.assign(cluster_.blocks.size(), LineCache(wanted_ == Wanted::Branches ? 0 : subject_.l1_bytes));
  read_.clear();
  memory_.clear();
  ledger_.facts.clear();
  cluster_.start(cluster);
  try {
    while (cluster_.run() != ptx::Cluster::Status::Finished) subject_.host.poll();
  } catch (const Enough&) {
    trace_.is_cut = true;
  } catch (const ptx::Fault& fault) {
    if (fault.kind != ptx::Fault::Kind::Deadlock) throw;
    if (!trace_.is_cut)
      throw ptx::Fault(fault.kind, fault.message, fault.notes, blind_spots(memory_.arrays_read));
  }
  for (const Cursor& cursor : cursors_) trace_.work += cursor.work;
  for (size_t pc = 0; pc < ledger_.counts.size(); ++pc) {
    if (ledger_.counts[pc] != ptx::Counts{})
      trace_.counts[slice_.origins[pc]] = std::exchange(ledger_.counts[pc], {});
  }
  return std::move(trace_);
}

void Recorder::on_milestone(Warp& warp, const Instruction& instruction, ptx::Lanes lanes) {
  auto& recorder = *static_cast<Recorder*>(warp.block.device.tracer);
  const auto [region, bytes] = instruction.options<Milestone>();
  recorder.trace_.bytes += std::popcount(lanes) * static_cast<double>(bytes);
  if (region != kNone) recorder.enter(warp, instruction);
}

void Recorder::enter(Warp& warp, const Instruction& instruction) {
  const uint32_t number = instruction.options<Milestone>().region;
  const Region& region = subject_.code.regions[number];
  Cursor& cursor = cursors_[index_of(warp)];
  WarpTrace& trace = trace_.warps[index_of(warp)];
  effort_ += lengths_[number];
  if (effort_ > effort_limit_) {
    throw ptx::Fault(ptx::Fault::Kind::Deadlock, "a block does not end, or runs too long to be estimated",
                     {ptx::report::note(slice_.program, instruction.pc, "a loop")});
  }
  if (cursor.retry && cursor.retry->region == number) {
    trace.regions.resize(cursor.retry->regions);
    trace.events.resize(cursor.retry->events);
    cursor.work = cursor.retry->work;
    cursor.retry.reset();
  }
  if (cursor.work > work_each_) {
    trace_.is_cut = true;
    return warp.suspend(instruction, [](Warp&) { return std::string("nothing"); });
  }
  cursor.entry = {number, trace.regions.size(), trace.events.size(), cursor.work};
  cursor.has_arrived = false;
  cursor.work += region.weight;
  if (wanted_ == Wanted::Branches) return;
  trace.regions.push_back(number);
  trace.events.resize(trace.events.size() + region.events);
}

Event* Recorder::event_of(const Warp& warp, const Instruction& instruction) {
  const uint32_t pc = slice_.origins[instruction.pc], event = subject_.code.event_of[pc];
  const Mark& entry = cursors_[index_of(warp)].entry;
  if (wanted_ == Wanted::Branches || event == Op::kNoEvent || entry.region != subject_.code.region_of[pc])
    return nullptr;
  return &trace_.warps[index_of(warp)].events[entry.events + event];
}

/// What is not counted is the simulator's own: the marks of barriers, and tensor maps.
bool Recorder::moves_data(const Instruction& instruction, const Access& access) const {
  return slice_.moves_data[instruction.pc] ||
         (!access.counted && (access.bytes == 8 || access.space == ptx::Space::Generic));
}

bool Recorder::follows_copy(const Instruction& instruction) const {
  return wanted_ == Wanted::BranchesAndAccesses || slice_.moves_data[instruction.pc];
}

void Recorder::load(Warp& warp, const Instruction& instruction, const Access& access, Payload& payload) {
  for (const int lane : ptx::each(moves_data(instruction, access) ? access.lanes : 0))
    memory_.read(warp, lane, access.addresses[lane], size_of(access, lane), payload.data[lane].data());
  count(warp, instruction, access, false);
}

void Recorder::store(Warp& warp, const Instruction& instruction, const Access& access,
                     const Payload& payload) {
  for (const int lane : ptx::each(moves_data(instruction, access) ? access.lanes : 0))
    memory_.write(warp, lane, access.addresses[lane], size_of(access, lane), payload.data[lane].data());
  note_stores(warp, instruction, access);
  count(warp, instruction, access, true);
}

/// A counter in global memory is taken to hand out work: the clusters in flight draw from it in turn.
void Recorder::update(Warp& warp, const Instruction& instruction, const Access& access,
                      const ptx::Update& change, Payload& payload) {
  for (const int lane : ptx::each(moves_data(instruction, access) ? access.lanes : 0)) {
    const uint64_t address = access.addresses[lane];
    const uint32_t bytes = size_of(access, lane);
    const Payload::Row operand = payload.data[lane];
    const auto applied = [&](Payload::Row value) {
      change.apply(lane, operand, !is_scratch(address), value);
      return value;
    };
    ptx::Lanes same = 0;
    for (const int other : ptx::each(access.lanes))
      same |= access.addresses[other] == address ? ptx::lane_bit(other) : 0;
    // What another cluster's warp would add. Only a sum of integers adds the same twice.
    const uint64_t once = word_of(applied({})), twice = word_of(applied(applied({})));
    const uint64_t step = twice == 2 * once && !is_scratch(address) ? once * std::popcount(same) : 0;

    Payload::Row value{};
    memory_.read(warp, lane, address, bytes, value.data());
    if (!memory_.has_written(address)) add_to(value, step * (cluster_.number() % subject_.clusters_at_once));
    payload.data[lane] = value;
    value = applied(value);
    if (same >> lane == 1) add_to(value, step * (subject_.clusters_at_once - 1));
    memory_.write(warp, lane, address, bytes, value.data());
  }
  note_stores(warp, instruction, access);
  count(warp, instruction, access, true);
}

void Recorder::note_stores(const Warp& warp, const Instruction& instruction, const Access& access) {
  const bool may_feed = wanted_ == Wanted::BranchesAndAccesses && slice_.reads_scratch && access.counted;
  for (const int lane : ptx::each(may_feed ? access.lanes : 0))
    memory_.note_store(warp, access.addresses[lane], size_of(access, lane), slice_.origins[instruction.pc],
                       access.actor.has_value());
}

void Recorder::count(Warp& warp, const Instruction& instruction, const Access& access, bool writes) {
  effort_ += kEffortOfAccess * (moves_data(instruction, access) ? 2 : 1);
  Event* event = access.counted && access.lanes != 0 ? event_of(warp, instruction) : nullptr;
  if (event == nullptr) return;
  const uint64_t address = access.addresses[std::countr_zero(access.lanes)];
  if (ptx::window::of(address) == ptx::window::kLocal) {
    event->bank_passes += (access.bytes + 3) / 4;
  } else if (ptx::window::of(address) == ptx::window::kShared) {
    if (writes) count_stage(warp, instruction, access, *event);
    ptx::Counts counts;
    count_shared(access, access.lanes, counts);
    if (!access.actor) ledger_.counts[instruction.pc] += counts;
    // A multicast fills the banks of each block at once.
    if (!access.actor || ptx::shared_address::rank(address) == warp.block.rank)
      event->bank_passes += counts.shared_requests + counts.bank_conflicts;
  } else {
    if (!access.actor && has_enough_ == nullptr)
      ptx::count_global(access, access.lanes, ledger_.counts[instruction.pc]);
    count_global(warp, instruction, access, writes, *event);
  }
}

void Recorder::count_stage(const Warp& warp, const Instruction& instruction, const Access& access,
                           const Event& event) {
  const uint32_t pc = slice_.origins[instruction.pc];
  const Kind kind = subject_.code.kinds[pc];
  const uint64_t address = access.addresses[std::countr_zero(access.lanes)];
  if ((kind != Kind::AsyncCopy && kind != Kind::BulkCopy) || ptx::shared_address::rank(address) != 0) return;
  Ring& ring = trace_.rings[pc];
  ring.bytes += std::popcount(access.lanes) * access.bytes;
  if (ring.rounds == 0) ring.warp = index_of(warp);
  if (ring.warp != index_of(warp) || event.bank_passes != 0) return;
  ++ring.rounds;
  ring.stages.insert(ptx::shared_address::offset(address));
}

void Recorder::count_global(Warp& warp, const Instruction& instruction, const Access& access, bool writes,
                            Event& event) {
  std::array<std::pair<uint64_t, uint32_t>, ptx::kWarpSize> lines;
  auto end = lines.begin();
  for (const int lane : ptx::each(access.lanes)) {
    if (size_of(access, lane) == 0) continue;
    const uint64_t line = access.addresses[lane] / kLineBytes;
    const auto known = std::find_if(std::reverse_iterator(end), lines.rend(),
                                    [&](const auto& entry) { return entry.first == line; });
    (known != lines.rend() ? * known : * end++ = {line, 0}).second |=
        1U << access.addresses[lane] % kLineBytes / kSectorBytes;
  }
  if (end == lines.begin()) return;
  event.buffer =
      buffer_at(lines[0].first * kLineBytes + std::countr_zero(lines[0].second) * uint64_t{kSectorBytes});
  event.writes = writes;
  event.lines += end - lines.begin();
  Traffic& traffic = trace_.buffers[event.buffer];
  const bool uses_l1 = !writes && !access.actor && !access.consistency.strong && uses_l1_[instruction.pc];
  for (auto [line, sectors] : std::span(lines.begin(), end)) {
    if (uses_l1) sectors = l1_[warp.block.rank].fetch(line, sectors);
    if (sectors == 0) continue;
    ++event.requests;
    event.sectors += std::popcount(sectors);
    (writes ? traffic.written : traffic.read) += std::popcount(sectors) * kSectorBytes;
    if (writes) continue;
    traffic.distinct += read_.add(line, sectors) * kSectorBytes;
    distinct_bytes_[event.buffer] += read_by_all_.add(line, sectors) * kSectorBytes;
  }
  if (has_enough_ != nullptr && (*has_enough_)(trace_)) throw Enough{};
}

/// Addresses that lie in no buffer count as one, which is null.
uint16_t Recorder::buffer_at(uint64_t address) {
  const ptx::Buffer* buffer = device_.memory.find(address);
  const auto known = std::ranges::find(buffers_, buffer);
  if (known != buffers_.end()) return known - buffers_.begin();
  if (buffers_.size() > UINT16_MAX) return UINT16_MAX;
  buffers_.push_back(buffer);
  distinct_bytes_.emplace_back();
  trace_.buffers.emplace_back();
  return buffers_.size() - 1;
}

uint32_t Recorder::present_phase(const void* barrier) {
  uint32_t& phase = phases_[barrier].present;
  if (phase == kNone) {
    phase = trace_.phases.size();
    trace_.phases.push_back(0);
  }
  return phase;
}

void Recorder::arrive(Warp& warp, const Instruction& instruction, const void* barrier) {
  // Other lanes may get here while some are retrying a wait. What they do cannot be taken back.
  Cursor& cursor = cursors_[index_of(warp)];
  cursor.has_arrived = true;
  cursor.retry.reset();
  Event* event = event_of(warp, instruction);
  if (event == nullptr) return;
  const uint32_t phase = present_phase(barrier);
  if (event->first_arrival != kNone && trace_.arrivals[event->first_arrival].phase == phase) return;
  trace_.arrivals.push_back({phase, std::exchange(event->first_arrival, trace_.arrivals.size())});
  ++trace_.phases[phase];
}

void Recorder::end_phase(const void* barrier) {
  Phases& phases = phases_[barrier];
  phases.last = std::exchange(phases.present, kNone);
}

void Recorder::wait(Warp& warp, const Instruction& instruction, const void* barrier, Wait how) {
  effort_ += kEffortOfAccess;
  if (how == Wait::Sleeps) memory_.note_barrier();
  Cursor& cursor = cursors_[index_of(warp)];
  cursor.retry = how == Wait::Retries && !cursor.has_arrived ? std::optional(cursor.entry) : std::nullopt;
  Event* event = event_of(warp, instruction);
  if (event != nullptr && how != Wait::Retries)
    event->awaited = how == Wait::Sleeps ? present_phase(barrier) : phases_[barrier].last;
}

void Recorder::multiply(Warp& warp, const Instruction& instruction, int rows, int columns, int rows_read) {
  // Fewer than 128 rows leave part of the tensor cores idle.
  const int uses = std::max(rows, 128) / 16 * columns / 8;

  if (Event* event = event_of(warp, instruction)) {
    event->tensor_uses += uses;
    event->bank_passes += rows_read / 4;
  }
}

}  // namespace tl::sim::timing
