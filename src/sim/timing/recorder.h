#pragma once
#include <functional>
#include <limits>
#include "sim/ptx/machine/tracer.h"
#include "sim/timing/memory.h"
#include "sim/timing/slice.h"
#include "sim/timing/trace.h"

namespace tl::sim::timing {

/// What is known of a launch before any of it runs.
struct Subject {
  ptx::Kernel kernel;
  ptx::Launch launch;
  MachineCode code;
  uint64_t clusters_at_once = 0;  ///< On the whole chip.
  size_t l1_bytes = 0;            ///< For each block.
  ptx::Host host;
};

/// Runs a slice of the kernel for one cluster at a time, and writes down what it does.
class Recorder final : ptx::Tracer {
 public:
  /// Adds to `feeders` the stores that the slice turns out to need. A recorder that is made afterwards has
  /// them.
  Recorder(Subject& subject, Wanted wanted, Feeders& feeders);

  /// Cuts each warp off after so much work, and all of them as soon as `has_enough` says so or the run has
  /// taken too long. Where only branches are wanted, the trace has nothing but its work.
  Trace run(uint64_t cluster, double work_each, const std::function<bool(const Trace&)>& has_enough = {});

  [[nodiscard]] const Slice& slice() const { return slice_; }
  /// The sectors that all runs so far have read, in bytes for each buffer.
  [[nodiscard]] const std::vector<double>& distinct_bytes() const { return distinct_bytes_; }
  void forget_reads() { read_by_all_.clear(); }
  [[nodiscard]] const std::vector<const ptx::Buffer*>& buffers() const { return buffers_; }
  [[nodiscard]] const std::set<std::string>& arrays_read() const { return memory_.arrays_read; }
  /// The instructions of the slice that have been run, as a measure of the host's time.
  [[nodiscard]] double effort() const { return effort_; }

 private:
  /// A warp's trace as it was just before it entered a region.
  struct Mark {
    uint32_t region = 0;
    size_t regions = 0, events = 0;
    double work = 0;
  };
  struct Cursor {
    double work = 0;
    Mark entry;
    bool has_arrived = false;   ///< At some barrier, since that entry.
    std::optional<Mark> retry;  ///< Of the region in which a wait has failed. Failed tries are taken back.
  };
  struct Phases {
    uint32_t present = kNone, last = kNone;
  };

  static void on_milestone(ptx::Warp& warp, const ptx::Instruction& instruction, ptx::Lanes lanes);
  void enter(ptx::Warp& warp, const ptx::Instruction& instruction);
  void load(ptx::Warp& warp, const ptx::Instruction& instruction, const ptx::Access& access,
            ptx::Payload& payload) override;
  void store(ptx::Warp& warp, const ptx::Instruction& instruction, const ptx::Access& access,
             const ptx::Payload& payload) override;
  void update(ptx::Warp& warp, const ptx::Instruction& instruction, const ptx::Access& access,
              const ptx::Update& change, ptx::Payload& payload) override;
  [[nodiscard]] bool follows_copy(const ptx::Instruction& instruction) const override;
  void arrive(ptx::Warp& warp, const ptx::Instruction& instruction, const void* barrier) override;
  void end_phase(const void* barrier) override;
  void wait(ptx::Warp& warp, const ptx::Instruction& instruction, const void* barrier, Wait how) override;
  void multiply(ptx::Warp& warp, const ptx::Instruction& instruction, int rows, int columns,
                int rows_read) override;

  [[nodiscard]] size_t index_of(const ptx::Warp& warp) const {
    return warp.block.rank * warp.block.warps.size() + warp.index;
  }
  [[nodiscard]] bool moves_data(const ptx::Instruction& instruction, const ptx::Access& access) const;
  /// Null if the instruction has none, or none are wanted.
  Event* event_of(const ptx::Warp& warp, const ptx::Instruction& instruction);
  uint32_t present_phase(const void* barrier);
  uint16_t buffer_at(uint64_t address);
  void count(ptx::Warp& warp, const ptx::Instruction& instruction, const ptx::Access& access, bool writes);
  void count_global(ptx::Warp& warp, const ptx::Instruction& instruction, const ptx::Access& access,
                    bool writes, Event& event);
  void count_stage(const ptx::Warp& warp, const ptx::Instruction& instruction, const ptx::Access& access,
                   const Event& event);
  void note_stores(const ptx::Warp& warp, const ptx::Instruction& instruction, const ptx::Access& access);

  const Subject& subject_;
  const Wanted wanted_;
  const Slice slice_;
  std::vector<bool> uses_l1_;      ///< By the slice's pc.
  std::vector<uint32_t> lengths_;  ///< Of each region, in the slice.
  ptx::Device device_;
  ptx::Ledger ledger_;
  ptx::Cluster cluster_;
  PrivateMemory memory_;
  std::vector<const ptx::Buffer*> buffers_;
  Footprint read_by_all_;
  std::vector<double> distinct_bytes_;
  double effort_ = 0;

  // Of the present run.
  Trace trace_;
  double work_each_ = 0, effort_limit_ = 0;
  const std::function<bool(const Trace&)>* has_enough_ = nullptr;
  std::vector<Cursor> cursors_;
  std::unordered_map<const void*, Phases> phases_;
  std::vector<LineCache> l1_;
  Footprint read_;
};

}  // namespace tl::sim::timing
