#include "sim/ptx/machine/block.h"

#include <map>

#include "sim/ptx/machine/report.h"
#include "support/integer.h"

namespace tl::sim::ptx {
namespace {

constexpr int kRoundsPerRun = 64;
/// Fingerprints cost time, and right programs have short quiet spells.
constexpr uint64_t kQuietRoundsIgnored = 8;
constexpr size_t kMostNotes = 8;

int warps_in(const Launch& launch) {
  return static_cast<int>(ceil_div(static_cast<int64_t>(launch.block.count()), kWarpSize));
}

}  // namespace

void Scratch::clear() {
  std::ranges::fill(bytes, std::byte{0});
  std::ranges::fill(undefined, std::byte{0xff});
  origins.clear();
}

Block::Block(Device& device, Ledger& ledger)
    : device(device),
      ledger(ledger),
      order(warps_in(device.launch), ledger.facts),
      shared(round_up(device.program.dynamic_shared_offset + device.launch.shared_bytes, Page::kBytes)),
      shared_pages(std::make_unique<Page[]>(shared.bytes.size() / Page::kBytes)),
      local(device.program.local_bytes * device.launch.block.count()) {
  warps.reserve(warps_in(device.launch));
  for (int warp = 0; warp < warps_in(device.launch); ++warp) warps.emplace_back(*this, warp);
}

void Block::start(uint32_t index) {
  index_ = index;
  watch_ = {};
  order.start(index);
  shared.clear();
  local.clear();
  extensions.clear();
  for (size_t page = 0; page < shared.bytes.size() / Page::kBytes; ++page) shared_pages[page].clear();
  for (Warp& warp : warps) warp.start();
}

Block::Status Block::run() {
  for (int round = 0; round < kRoundsPerRun && !device.stopping; ++round) {
    const uint64_t version = device.version;
    activity = {};
    const bool ran = run_round();
    if (activity.changed_global) ++device.version;

    if (std::ranges::all_of(warps, [](const Warp& warp) { return warp.live() == 0; }))
      return Status::Finished;
    if (!ran) {
      throw deadlock("every thread that is left waits for another",
                     "a barrier, shuffle or vote must be reached by all the threads that it names");
    }
    if (repeats(version)) {
      if (watch_.read_global) return Status::Stalled;
      throw deadlock("threads are in a loop that nothing can end", "");
    }
    if (activity.polled_global && !activity.changed_global) return Status::Waiting;
  }
  return Status::Working;
}

bool Block::run_round() {
  bool ran = false;
  try {
    for (Warp& warp : warps) ran |= warp.run();
  } catch (const Fault& fault) {
    if (fault.kind == Fault::Kind::Uninitialised) look_for_late_write();
    throw;
  }
  return ran;
}

/// A value may be undefined only because a barrier is missing and its writer has not had a turn yet.
/// Then the race is the fault to report, so the other threads run on for as long as they can.
void Block::look_for_late_write() {
  constexpr int kMostRounds = 4096;
  bool ran = true;
  for (int round = 0; ran && round < kMostRounds && !device.stopping; ++round) {
    ran = false;
    for (Warp& warp : warps) {
      try {
        ran |= warp.run();
      } catch (const Fault& fault) {
        if (fault.kind == Fault::Kind::Race) throw;
        ran = true;
      }
    }
  }
}

bool Block::repeats(uint64_t version) {
  if (activity.changed || activity.changed_global || version != watch_.version) {
    watch_ = {version};
    return false;
  }
  watch_.read_global |= activity.read_global;
  if (++watch_.quiet_rounds < kQuietRoundsIgnored) return false;
  uint64_t state = 0;
  for (const Warp& warp : warps) state = hash_combine(state, warp.fingerprint());
  if (watch_.marked == state) return true;
  if (std::has_single_bit(watch_.quiet_rounds)) watch_.marked = state;
  return false;
}

Fault Block::deadlock(std::string message, std::string hint) {
  std::map<std::pair<uint32_t, std::string>, std::vector<uint32_t>> groups;
  for (Warp& warp : warps) {
    for (const Warp::Stuck& stuck : warp.stuck()) {
      for (const int lane : each(stuck.lanes)) groups[{stuck.pc, stuck.why}].push_back(warp.thread(lane));
    }
  }
  std::vector<Fault::Note> notes;
  for (const auto& [where, threads] : groups) {
    if (notes.size() == kMostNotes) break;
    notes.push_back(
        report::note(device.program, where.first,
                     concat(report::threads(device.launch, index_, threads), ", ", where.second, ",")));
  }
  return {Fault::Kind::Deadlock, std::move(message), std::move(notes), std::move(hint)};
}

}  // namespace tl::sim::ptx
