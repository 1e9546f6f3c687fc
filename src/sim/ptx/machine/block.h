#pragma once
#include <mutex>

#include "sim/ptx/machine/global_memory.h"
#include "sim/ptx/machine/warp.h"

namespace tl::sim::ptx {

class Tracer;

/// What all the blocks of a launch share.
struct Device {
  const Program& program;
  const Launch& launch;
  Dim3 cluster;
  GlobalMemory memory;
  IgnoredRaces ignored{program, launch.ignored_races};
  /// Takes a cluster that has not started out of the launch, and gives its number.
  std::function<std::optional<uint64_t>()> cancel_cluster;
  /// Grows after global memory has changed, which is what a waiting block needs.
  std::atomic<uint64_t> version = 0;
  std::atomic<bool> stopping = false;
  std::mutex output_mutex;
  std::string output;  ///< Printed and not yet passed on. Guarded by `output_mutex`.
  std::mutex stage_uses_mutex;
  Tracer* tracer = nullptr;  ///< Null in a run that checks the kernel.

  [[nodiscard]] Dim3 clusters() const {
    return {launch.grid.x / cluster.x, launch.grid.y / cluster.y, launch.grid.z / cluster.z};
  }
  /// Where in the grid the block of this rank in this cluster is.
  [[nodiscard]] uint32_t block_index(uint64_t cluster_number, uint32_t rank) const;
  [[nodiscard]] uint32_t warps_per_block() const {
    return (launch.block.count() + kWarpSize - 1) / kWarpSize;
  }
};

/// What one host thread gathers; it outlives the blocks.
struct Ledger {
  std::vector<Counts> counts;        ///< By instruction.
  std::vector<uint64_t> executions;  ///< By instruction.
  std::deque<Fact> facts;
};

/// Memory that starts out undefined.
struct Scratch {
  explicit Scratch(size_t size) : bytes(size), undefined(size) {}
  void clear();

  std::vector<std::byte> bytes;
  std::vector<std::byte> undefined;              ///< A set bit for each undefined bit.
  std::unordered_map<uint32_t, Origin> origins;  ///< Of undefined bytes that were stored.
};

/// What happened since each warp of a cluster last had a turn.
struct Activity {
  bool changed = false;  ///< Any state outside registers.
  bool changed_global = false;
  bool read_global = false;
  bool polled_global = false;
};

class Cluster;

/// One block in flight. Its storage is used again for later ones.
class Block {
 public:
  Block(Cluster& cluster, uint32_t rank);
  void start(uint32_t index);
  /// Gives each warp a turn; false if none could run.
  bool run();
  [[nodiscard]] uint32_t index() const { return index_; }
  [[nodiscard]] uint32_t live_warps() const { return live_warps_; }
  void warp_exited();
  /// A thread of another block uses this one's `what`, which exists only once this one has started.
  void require_running(const Warp& user, const Touch& touch, const std::function<std::string()>& what) const;
  /// Another block accesses this one's memory, which it may do only before this one exits.
  void receive_visit(const Touch& touch, uint64_t address);
  /// Adds one to the launch's `stage_uses`.
  void use_stage(uint32_t pc, uint64_t address);
  /// Says what each thread is waiting for.
  [[nodiscard]] std::vector<Fault::Note> stuck();

  Cluster& cluster;
  const uint32_t rank;
  Device& device;
  Ledger& ledger;
  Activity& activity;
  std::vector<Warp> warps;
  Order order;
  Scratch shared;
  std::unique_ptr<Page[]> shared_pages;
  Scratch local;  ///< One thread's after another's.
  Extensions extensions;

 private:
  void outlived(const Touch& visit, uint64_t address) const;

  uint32_t index_ = 0;
  uint32_t live_warps_ = 0;
  std::vector<std::pair<Touch, uint64_t>> visits_;  ///< Each visitor's latest, with its address.
};

}  // namespace tl::sim::ptx
