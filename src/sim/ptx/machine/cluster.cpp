#include "sim/ptx/machine/cluster.h"

#include "support/integer.h"

namespace tl::sim::ptx {
namespace {

constexpr int kRoundsPerRun = 64;
/// Fingerprints cost time, and right programs have short quiet spells.
constexpr uint64_t kQuietRoundsIgnored = 8;
constexpr size_t kMostNotes = 8;

}  // namespace

Cluster::Cluster(Device& device, Ledger& ledger) : device(device), ledger(ledger) {
  for (uint32_t rank = 0; rank < device.cluster.count(); ++rank) blocks.emplace_back(*this, rank);
}

void Cluster::start(uint64_t number) {
  number_ = number;
  watch_ = {};
  extensions.clear();
  std::vector<uint32_t> indices;
  indices.reserve(blocks.size());
  for (const Block& block : blocks) indices.push_back(device.block_index(number, block.rank));
  roster.start(indices, device.warps_per_block());
  for (Block& block : blocks) block.start(indices[block.rank]);
}

Cluster::Status Cluster::run() {
  for (int round = 0; round < kRoundsPerRun && !device.stopping; ++round) {
    const uint64_t version = device.version;
    activity = {};
    const bool ran = run_round();
    if (activity.changed_global) ++device.version;

    if (std::ranges::all_of(blocks, [](const Block& block) { return block.live_warps() == 0; }))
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

bool Cluster::run_round() {
  bool ran = false;
  try {
    for (Block& block : blocks) ran |= block.run();
  } catch (const Fault& fault) {
    if (fault.kind == Fault::Kind::Uninitialised) look_for_late_write();
    throw;
  }
  return ran;
}

/// A value may be undefined only because a barrier is missing and its writer has not had a turn yet.
/// Then the race is the fault to report, so the other threads run on for as long as they can.
void Cluster::look_for_late_write() {
  constexpr int kMostRounds = 4096;
  bool ran = true;
  for (int round = 0; ran && round < kMostRounds && !device.stopping; ++round) {
    ran = false;
    for (Block& block : blocks) {
      for (Warp& warp : block.warps) {
        try {
          ran |= warp.run();
        } catch (const Fault& fault) {
          if (fault.kind == Fault::Kind::Race) throw;
          ran = true;
        }
      }
    }
  }
}

bool Cluster::repeats(uint64_t version) {
  if (activity.changed || activity.changed_global || version != watch_.version) {
    watch_ = {version};
    return false;
  }
  watch_.read_global |= activity.read_global;
  if (++watch_.quiet_rounds < kQuietRoundsIgnored) return false;
  uint64_t state = 0;
  for (const Block& block : blocks) {
    for (const Warp& warp : block.warps) state = hash_combine(state, warp.fingerprint());
  }
  if (watch_.marked == state) return true;
  if (std::has_single_bit(watch_.quiet_rounds)) watch_.marked = state;
  return false;
}

Fault Cluster::deadlock(std::string message, std::string hint) {
  std::vector<Fault::Note> notes;
  for (Block& block : blocks) std::ranges::move(block.stuck(), std::back_inserter(notes));
  notes.resize(std::min(notes.size(), kMostNotes));
  return {Fault::Kind::Deadlock, std::move(message), std::move(notes), std::move(hint)};
}

}  // namespace tl::sim::ptx
