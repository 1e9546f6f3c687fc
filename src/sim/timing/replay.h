#pragma once
#include <array>
#include "sim/timing/misses.h"

namespace tl::sim::timing {

/// What a warp spends a cycle on.
enum class Activity : uint8_t {
  Issuing,
  Scheduler,
  Arithmetic,
  SpecialFunctions,
  TensorCores,
  SharedMemory,
  GlobalMemory,
  Barrier,
  InstructionFetch
};
constexpr int kActivities = 9;
using Cycles = std::array<double, kActivities>;

/// What can be the limit of a kernel's speed.
enum class Resource : uint8_t {
  Issue,
  Arithmetic,
  SpecialFunctions,
  TensorCores,
  SharedMemory,
  Link,
  L2,
  Dram
};
constexpr int kResources = 8;

struct Span {
  double start, end;
  Activity activity;
};

/// The warps of a block that run the same code.
struct Role {
  std::vector<int> warps;
  /// By pc, summed over its warps in every block. A wait counts at the instruction that it is for.
  std::map<uint32_t, Cycles> cycles;
  std::vector<Span> timeline;  ///< Of its first warp in the first block.
};

/// The clusters that one group of SMs runs, each like the trace.
struct Share {
  uint64_t clusters = 1;
  uint64_t resident = 1;
  double of_memory = 1;     ///< The part of L2's and DRAM's bandwidth that these SMs get.
  double dispatch_gap = 0;  ///< The least time between the starts of two of its clusters.
};

struct Replay {
  std::vector<double> starts;  ///< Of each cluster.
  double end = 0;
  /// For one cluster: the cycles for which it keeps each resource, on an average SM or of its share.
  std::array<double, kResources> busy{};
  std::vector<Role> roles;
  std::vector<Span> tensor_timeline;  ///< Of the first SM's first tensor core, while the first block runs.
};

/// Issues the trace's instructions in order on each warp, against the units, queues and latencies of the GPU.
[[nodiscard]] Replay replay(const Survey& survey, const Trace& trace, const Gpu& gpu,
                            const std::vector<Misses>& misses, const Share& share);

}  // namespace tl::sim::timing
