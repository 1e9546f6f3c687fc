#include "sim/timing/replay.h"

#include <algorithm>

#include <deque>
#include <queue>
#include <stdexcept>
#include <utility>
#include "sim/timing/memory_path.h"

namespace tl::sim::timing {
namespace {

/// The backlog, in cycles, beyond which a warp cannot hand a queue more.
constexpr double kLoadStoreDepth = 32, kMemoryDepth = 2048;

/// With more warps on an SM their order hardly matters, and first come, first served is quicker to work out.
constexpr size_t kMostRanked = 16;
constexpr size_t kMostSpans = 1 << 15;

/// What a wait for each unit is put down to.
constexpr std::array kCauses{Activity::Arithmetic,  Activity::Arithmetic,       Activity::Arithmetic,
                             Activity::Arithmetic,  Activity::SpecialFunctions, Activity::TensorCores,
                             Activity::SharedMemory};

/// When something will have happened, and what to put a wait for it down to.
struct Ready {
  double at = 0;
  uint32_t pc = 0;
  Activity cause = Activity::Arithmetic;

  void include(const Ready& other) {
    if (other.at > at) *this = other;
  }
};

struct Scheduler {
  Server issue;
  std::array<Server, kUnits> units;
  /// The warps with a `wgmma` that has not started. The tensor core takes one from each in turn.
  std::deque<uint32_t> multiplying;
};

struct Multiprocessor {
  std::array<Scheduler, 4> schedulers;
  Server load_store;
  /// TMA and the tensor cores get the passes through the banks that threads leave over.
  Server banks;
  Link link;
  Server fetch;
  std::vector<double> fetched;  ///< By pc; 0 until a warp has come there.
};

struct Phase {
  uint32_t missing;
  Ready end;
  std::vector<uint32_t> sleepers;
};

/// A cluster in flight.
struct Resident {
  std::vector<Phase> phases;
  size_t running = 0;
  double end = 0;
  uint32_t number = 0;  ///< In the order of their starts.
};

/// When a warp can next issue. Of those that can at the same time, the oldest goes first.
struct Turn {
  double at;
  uint32_t cluster, warp;
  bool operator>(const Turn& other) const {
    return at != other.at ? at > other.at : std::pair(cluster, warp) > std::pair(other.cluster, other.warp);
  }
};

struct Groups {
  Ready open;  ///< All that has been issued.
  std::deque<Ready> committed;
};

struct Warp {
  const WarpTrace* trace;
  Resident* resident;
  Multiprocessor* sm;
  Scheduler* scheduler;
  size_t role;
  bool leads;  ///< It is the first of its role.
  std::vector<Ready> registers;

  size_t visit = 0, first_event = 0;
  const Op *op = nullptr, *end = nullptr;
  double now = 0;
  std::array<Groups, kQueues> queues;
  Ready last_miss;
  std::deque<const Op*>
      unstarted;  ///< Each `wgmma` that waits for the tensor core, and the commits among them.
  bool awaits_mma = false;
};

void extend(std::vector<Span>& timeline, const Span& span) {
  if (!timeline.empty() && timeline.back().activity == span.activity &&
      timeline.back().end >= span.start - 1e-6) {
    timeline.back().end = span.end;
  } else if (timeline.size() < kMostSpans) {
    timeline.push_back(span);
  }
}

/// Warps are of one role if they do most of their work in the same region.
std::vector<size_t> assign_roles(const MachineCode& code, const Trace& trace, size_t warps_each,
                                 std::vector<Role>& roles) {
  std::vector<size_t> role_of, hottest;
  for (const WarpTrace& warp : trace.warps) {
    std::vector<double> work(code.regions.size());
    for (const uint32_t region : warp.regions) work[region] += code.regions[region].weight;
    const size_t region = std::ranges::max_element(work) - work.begin();
    const size_t role = std::ranges::find(hottest, region) - hottest.begin();
    if (role == hottest.size()) hottest.push_back(region), roles.emplace_back();
    const auto index = static_cast<int>(role_of.size() % warps_each);
    if (std::ranges::count(roles[role].warps, index) == 0) roles[role].warps.push_back(index);
    role_of.push_back(role);
  }
  return role_of;
}

class Replayer {
 public:
  Replayer(const Survey& survey, const Trace& trace, const Gpu& gpu, const std::vector<Misses>& misses,
           const Share& share)
      : code_(survey.subject.code),
        trace_(trace),
        gpu_(gpu),

        share_(share),
        serialises_(survey.serialises_mmas),
        sms_(survey.subject.kernel.cluster.count(), {.fetched = std::vector<double>(code_.kinds.size())}),
        residents_(std::min(share.resident, share.clusters)),
        use_cycles_(4096 * 4 / gpu.tensor_flops),
        unit_cycles_{0,
                     gpu.integer_cycles,
                     gpu.float_cycles,
                     gpu.double_cycles,
                     gpu.special_cycles,
                     use_cycles_ / gpu.warp_mma_efficiency,
                     gpu.shuffle_cycles},
        unit_latencies_{0,
                        0,
                        0,
                        gpu.arithmetic_latency,
                        gpu.special_latency - gpu.arithmetic_latency,
                        gpu.warp_mma_latency - gpu.arithmetic_latency,
                        gpu.shared_latency - gpu.arithmetic_latency},
        memory_(gpu, misses, share.of_memory) {
    const size_t warps_each = trace.warps.size() / sms_.size();
    const std::vector<size_t> role_of = assign_roles(code_, trace, warps_each, result_.roles);
    spent_.assign(result_.roles.size(), std::vector<Cycles>(code_.kinds.size()));
    for (size_t slot = 0; slot < residents_.size(); ++slot) {
      for (size_t index = 0; index < trace.warps.size(); ++index) {
        Multiprocessor& sm = sms_[index / warps_each];
        const bool leads =
            std::ranges::find(role_of, role_of[index]) - role_of.begin() == static_cast<ptrdiff_t>(index);
        warps_.push_back({&trace.warps[index], &residents_[slot], &sm,
                          &sm.schedulers[(slot * warps_each + index % warps_each) % 4], role_of[index], leads,
                          std::vector<Ready>(code_.slots)});
      }
    }
  }

  Replay run() {
    for (Resident& resident : residents_) start(resident, 0);
    while (!agenda_.empty()) {
      const auto [now, cluster, index] = agenda_.top();
      agenda_.pop();
      index < warps_.size() ? issue(index) : start_mma(*warps_[index - warps_.size()].scheduler, now);
    }
    // The trace's own order ends every phase, so this can come only from a fault in recording it.
    if (std::ranges::any_of(residents_, &Resident::running))
      throw std::logic_error("a replay has deadlocked");
    return summary();
  }

 private:
  void start(Resident& resident, double now) {
    now = std::max(now, static_cast<double>(result_.starts.size()) * share_.dispatch_gap);
    resident.number = result_.starts.size();
    result_.starts.push_back(now);
    resident.phases.clear();
    for (const uint32_t arrivals : trace_.phases) resident.phases.push_back({arrivals});
    resident.running = trace_.warps.size();
    const size_t first = (&resident - residents_.data()) * trace_.warps.size();
    for (size_t index = first; index < first + trace_.warps.size(); ++index) {
      Warp& warp = warps_[index];
      warp.visit = warp.first_event = 0;
      warp.op = warp.end = nullptr;
      warp.now = now;
      warp.queues = {};
      advance(index);
    }
  }

  void finish(Resident& resident) {
    result_.end = std::max(result_.end, resident.end);
    if (result_.starts.size() < share_.clusters) start(resident, resident.end + gpu_.block_cycles);
  }

  void spend(Warp& warp, const Ready& until) {
    if (until.at <= warp.now) return;
    spent_[warp.role][until.pc][static_cast<int>(until.cause)] += until.at - warp.now;
    if (warp.leads && warp.resident->number == 0) {
      const bool is_working = until.cause <= Activity::Arithmetic;
      extend(result_.roles[warp.role].timeline,
             {warp.now, until.at, is_working ? Activity::Issuing : until.cause});
    }
    warp.now = until.at;
  }

  /// Moves the warp on to its next instruction, and puts it on the agenda for when that has its operands.
  void advance(uint32_t index) {
    Warp& warp = warps_[index];
    for (;; ++warp.op) {
      while (warp.op == warp.end) {
        if (warp.visit != 0) warp.first_event += code_.regions[warp.trace->regions[warp.visit - 1]].events;
        if (warp.visit == warp.trace->regions.size()) return exit(warp);
        const std::vector<Op>& ops = code_.regions[warp.trace->regions[warp.visit++]].ops;
        warp.op = ops.data();
        warp.end = ops.data() + ops.size();
      }
      Ready operands;
      for (const ptx::Slot slot : warp.op->in) operands.include(warp.registers[slot]);
      if (warp.op->kind != Kind::Rename) {
        spend(warp, operands);
        return plan(index);
      }
      produce(warp, operands);
    }
  }

  void exit(Warp& warp) {
    Resident& resident = *warp.resident;
    resident.end = std::max(resident.end, warp.now);
    if (--resident.running == 0) finish(resident);
  }

  static void produce(Warp& warp, const Ready& result) {
    for (const ptx::Slot slot : warp.op->out) warp.registers[slot].include(result);
  }

  void plan(uint32_t index) { agenda_.push({warps_[index].now, warps_[index].resident->number, index}); }

  /// When the warp's access or MMA can be taken. Other units serve warps in the order in which they come.
  [[nodiscard]] static Ready unit_free(const Warp& warp) {
    const Op& op = *warp.op;
    if (op.kind >= Kind::Load && op.kind <= Kind::AsyncCopy)
      return {warp.sm->load_store.free - kLoadStoreDepth, op.pc, Activity::SharedMemory};
    if (op.kind != Kind::Compute || op.unit != Unit::Tensor) return {};
    return {warp.scheduler->units[static_cast<int>(op.unit)].free, op.pc, kCauses[static_cast<int>(op.unit)]};
  }

  void issue(uint32_t index) {
    Warp& warp = warps_[index];
    const Op& op = *warp.op;
    warp.awaits_mma = needs_unstarted_mma(warp);
    if (warp.awaits_mma) return;
    if (const Ready free = unit_free(warp);
        free.at > warp.now && warps_.size() <= kMostRanked * sms_.size()) {
      spend(warp, free);
      return plan(index);
    }
    double& fetched = warp.sm->fetched[op.pc];
    if (fetched == 0) {
      warp.sm->fetch.take(warp.now, op.slots * gpu_.cold_fetch_cycles);
      fetched = warp.sm->fetch.free;
    }
    const bool is_narrow = op.kind == Kind::Compute && op.unit != Unit::Float && op.unit < Unit::Tensor;
    const double now = warp.now;
    const bool is_under_mma = op.kind == Kind::Compute && !warp.scheduler->multiplying.empty();
    const double slots = op.slots * (is_narrow ? gpu_.narrow_issue_cycles : gpu_.issue_cycles) *
                         (is_under_mma ? gpu_.slowdown_under_mma : 1);
    const double start = warp.scheduler->issue.take(now, slots);
    spend(warp, {start, op.pc, Activity::Scheduler});
    spend(warp, {fetched - slots, op.pc, Activity::InstructionFetch});
    const Event* event =
        op.event != Op::kNoEvent ? &warp.trace->events[warp.first_event + op.event] : nullptr;
    if (op.kind == Kind::Compute) {
      compute(warp, op, now);
    } else if (event != nullptr && op.kind <= Kind::BulkCopy) {
      access(warp, op, *event, now);
    } else {
      control(warp, op, event);
    }
    spend(warp, {warp.now + slots, op.pc, Activity::Issuing});
    ++warp.op;
    if (event != nullptr && event->awaited != kNone) {
      Phase& phase = warp.resident->phases[event->awaited];
      if (phase.missing != 0) return phase.sleepers.push_back(index);
      pass(warp, phase);
    }
    advance(index);
  }

  void compute(Warp& warp, const Op& op, double now) {
    const auto unit = static_cast<int>(op.unit);
    const double cycles = op.uses * unit_cycles_[unit];
    double start = warp.now;
    if (op.unit == Unit::LoadStore) {
      start = through_load_store(warp, op, now, cycles);
    } else if (op.unit != Unit::Any) {
      start = std::max(start, warp.scheduler->units[unit].take(now, cycles));
      spend(warp, {start, op.pc, kCauses[unit]});
    }
    if (op.unit == Unit::Tensor) show_tensor_core(*warp.scheduler, start, cycles);
    produce(warp, {start + op.steps * gpu_.arithmetic_latency + unit_latencies_[unit], op.pc, kCauses[unit]});
  }

  /// Returns when the last pass starts.
  double through_load_store(Warp& warp, const Op& op, double now, double cycles) {
    warp.sm->banks.take(now, cycles);
    const double start = warp.sm->load_store.take(now, cycles);
    spend(warp, {start - kLoadStoreDepth, op.pc, Activity::SharedMemory});
    return std::max(start, warp.now) + cycles;
  }

  void access(Warp& warp, const Op& op, const Event& event, double now) {
    if (event.bank_passes == 0 && event.lines == 0 && event.first_arrival == kNone) return;
    const bool is_bulk = op.kind == Kind::BulkCopy;
    double sent = 0;
    if (is_bulk) {
      warp.sm->banks.take(now, event.bank_passes * gpu_.tma_bank_share);
      spend(warp, {warp.now + gpu_.tma_issue_cycles, op.pc, Activity::Issuing});
      sent = warp.now + gpu_.tma_latency;
    } else {
      const double passes = std::max(event.bank_passes * (op.kind == Kind::Atomic ? 2 : 1), event.lines);
      sent = through_load_store(warp, op, now,
                                std::max(passes, event.lines != 0 ? gpu_.global_access_cycles : 0));
    }

    Ready done{sent + gpu_.shared_latency, op.pc, Activity::SharedMemory};
    if (event.lines != 0) done = {sent + gpu_.l1_latency, op.pc, Activity::GlobalMemory};
    if (event.requests != 0) {
      const double served = memory_.send(warp.sm->link, event, op.kind == Kind::Atomic, now);
      if (!is_bulk) spend(warp, {served - kMemoryDepth, op.pc, Activity::GlobalMemory});
      done.at = std::max(sent, served);
      if (!event.writes || op.kind == Kind::Atomic) done.at += memory_.latency(event);
      if (!event.writes) warp.last_miss = done;
      result_.end = std::max(result_.end, served + gpu_.l2_latency);
    } else if (event.lines != 0) {
      // A line that hits may still be on its way.
      done.at = std::max(done.at, warp.last_miss.at);
    }
    produce(warp, done);
    if (op.kind == Kind::AsyncCopy || (is_bulk && event.writes))
      warp.queues[static_cast<int>(op.queue)].open.include(done);
    arrive(warp, event, done);
  }

  void control(Warp& warp, const Op& op, const Event* event) {
    Groups& groups = warp.queues[static_cast<int>(op.queue)];
    if (op.kind == Kind::Branch)
      spend(warp, {warp.now + gpu_.branch_latency, op.pc, Activity::InstructionFetch});
    if (op.kind == Kind::Commit && op.queue == Queue::Mmas && !warp.unstarted.empty())
      return warp.unstarted.push_back(&op);
    if (op.kind == Kind::Commit || op.kind == Kind::CommitAndWait) groups.committed.push_back(groups.open);
    if (op.kind == Kind::Wait || op.kind == Kind::CommitAndWait) {
      const size_t left = op.groups_left - (op.queue == Queue::Mmas ? unstarted_groups(warp) : 0);
      for (; groups.committed.size() > left; groups.committed.pop_front())
        spend(warp, groups.committed.front());
    }
    if (event == nullptr) return;
    if (op.kind == Kind::AsyncMma)
      return op.unit == Unit::Tensor ? queue_mma(warp) : multiply_on_all(warp, *event);
    Ready arrival{warp.now, op.pc, Activity::Barrier};
    if (op.kind == Kind::ArriveAfter) arrival.include(groups.open);
    arrival.at += gpu_.barrier_latency;
    arrive(warp, *event, arrival);
    // Even a phase that is long over has to be read from shared memory.
    if (event->awaited != kNone) produce(warp, {warp.now + gpu_.shared_latency, op.pc, Activity::Barrier});
  }

  static size_t unstarted_groups(const Warp& warp) {
    return std::ranges::count(warp.unstarted, Kind::Commit, [](const Op* op) { return op->kind; });
  }

  /// Whether the warp's instruction waits for room in its queue, or for an MMA whose end is not known yet.
  [[nodiscard]] bool needs_unstarted_mma(const Warp& warp) const {
    if (warp.unstarted.empty()) return false;
    if (warp.op->kind == Kind::AsyncMma &&
        static_cast<double>(warp.unstarted.size() - unstarted_groups(warp)) >= gpu_.mma_queue)
      return true;
    return serialises_ || (warp.op->kind == Kind::Wait && warp.op->queue == Queue::Mmas &&
                           unstarted_groups(warp) > warp.op->groups_left);
  }

  /// On the agenda, a tensor core stands as one of its warps plus the number of warps.
  void plan_mma(uint32_t index, double now) {
    const double free = warps_[index].scheduler->units[static_cast<int>(Unit::Tensor)].free;
    agenda_.push({std::max(now, free), kNone, static_cast<uint32_t>(index + warps_.size())});
  }

  void queue_mma(Warp& warp) {
    const auto index = static_cast<uint32_t>(&warp - warps_.data());
    Scheduler& scheduler = *warp.scheduler;
    if (scheduler.multiplying.empty()) plan_mma(index, warp.now);
    if (warp.unstarted.empty()) scheduler.multiplying.push_back(index);
    warp.unstarted.push_back(warp.op);
  }

  void start_mma(Scheduler& scheduler, double now) {
    const uint32_t index = scheduler.multiplying.front();
    scheduler.multiplying.pop_front();
    Warp& warp = warps_[index];
    const Op& op = *warp.unstarted.front();
    Groups& groups = warp.queues[static_cast<int>(Queue::Mmas)];
    groups.open.include(multiply(warp, {&scheduler, 1}, now, op.uses, op.bank_passes, op.pc));
    for (warp.unstarted.pop_front(); !warp.unstarted.empty() && warp.unstarted.front()->kind == Kind::Commit;
         warp.unstarted.pop_front())
      groups.committed.push_back(groups.open);
    if (!warp.unstarted.empty()) scheduler.multiplying.push_back(index);
    if (!scheduler.multiplying.empty()) plan_mma(index, now);
    if (!warp.awaits_mma || needs_unstarted_mma(warp)) return;
    warp.awaits_mma = false;
    spend(warp, serialises_ ? groups.open : Ready{now, op.pc, Activity::TensorCores});
    plan(index);
  }

  /// An MMA that one thread issues runs on all four tensor cores.
  void multiply_on_all(Warp& warp, const Event& event) {
    if (event.tensor_uses == 0) return;
    warp.queues[static_cast<int>(Queue::Mmas)].open.include(multiply(
        warp, warp.sm->schedulers, warp.now, event.tensor_uses / 4.0, event.bank_passes, warp.op->pc));
  }

  Ready multiply(Warp& warp, std::span<Scheduler> schedulers, double now, double uses, double bank_passes,
                 uint32_t pc) {
    const double cycles = uses * use_cycles_ / gpu_.async_mma_efficiency;
    warp.sm->banks.take(now, bank_passes);
    double start = 0;
    for (Scheduler& scheduler : schedulers)
      start = scheduler.units[static_cast<int>(Unit::Tensor)].take(now, cycles);
    show_tensor_core(schedulers[0], start, cycles);
    return {std::max(start + cycles, warp.sm->banks.free) + gpu_.async_mma_latency, pc,
            Activity::TensorCores};
  }

  void show_tensor_core(const Scheduler& scheduler, double start, double cycles) {
    if (&scheduler == sms_[0].schedulers.data() && residents_[0].number == 0)
      extend(result_.tensor_timeline, {start, start + cycles, Activity::TensorCores});
  }

  void arrive(const Warp& warp, const Event& event, const Ready& when) {
    for (uint32_t next = event.first_arrival; next != kNone; next = trace_.arrivals[next].next) {
      Phase& phase = warp.resident->phases[trace_.arrivals[next].phase];
      phase.end.include(when);
      if (--phase.missing != 0) continue;
      for (const uint32_t sleeper : std::exchange(phase.sleepers, {})) {
        pass(warps_[sleeper], phase);
        advance(sleeper);
      }
    }
  }

  /// A wait for other warps counts where it is made, and one for a copy or an MMA at that instruction.
  void pass(Warp& warp, const Phase& phase) {
    Ready end = phase.end;
    if (end.cause == Activity::Barrier) end.pc = warp.op[-1].pc;
    spend(warp, end);
  }

  Replay summary() {
    result_.end = std::max(result_.end, memory_.drained());
    std::array<double, kResources>& busy = result_.busy;
    const auto add = [&](Resource resource, double cycles) {
      busy[static_cast<int>(resource)] += cycles / static_cast<double>(share_.clusters * sms_.size());
    };
    for (const Multiprocessor& sm : sms_) {
      for (const Scheduler& scheduler : sm.schedulers) {
        const auto of = [&](Unit unit) { return scheduler.units[static_cast<int>(unit)].busy / 4; };
        add(Resource::Issue, scheduler.issue.busy / 4);
        add(Resource::Arithmetic, std::max({of(Unit::Integer), of(Unit::Float), of(Unit::Double)}));
        add(Resource::SpecialFunctions, of(Unit::Special));
        add(Resource::TensorCores, of(Unit::Tensor));
      }
      add(Resource::SharedMemory, sm.banks.busy);
      add(Resource::Link, std::max(sm.link.from_l2.busy, sm.link.to_l2.busy));
      add(Resource::L2, memory_.l2.busy);
      add(Resource::Dram, memory_.dram.busy);
    }
    for (size_t role = 0; role < spent_.size(); ++role) {
      for (uint32_t pc = 0; pc < spent_[role].size(); ++pc) {
        if (spent_[role][pc] != Cycles{}) result_.roles[role].cycles[pc] = spent_[role][pc];
      }
    }
    return std::move(result_);
  }

  const MachineCode& code_;
  const Trace& trace_;
  const Gpu& gpu_;

  const Share share_;
  const bool serialises_;
  std::vector<Multiprocessor> sms_;
  std::vector<Resident> residents_;
  const double use_cycles_;
  const std::array<double, kUnits> unit_cycles_;
  const std::array<double, kUnits> unit_latencies_;  ///< Beyond that of plain arithmetic.
  MemoryPath memory_;

  std::vector<Warp> warps_;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> agenda_;

  std::vector<std::vector<Cycles>> spent_;  ///< By role and pc.
  Replay result_;
};

}  // namespace

Replay replay(const Survey& survey, const Trace& trace, const Gpu& gpu, const std::vector<Misses>& misses,
              const Share& share) {
  return Replayer(survey, trace, gpu, misses, share).run();
}

}  // namespace tl::sim::timing
