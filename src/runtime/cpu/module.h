#pragma once
#include <atomic>
#include <deque>

#include "runtime/call.h"
#include "runtime/cpu/watch.h"
#include "runtime/library.h"
#include "tl_abi.h"

namespace tl::runtime::cpu {

/// A shared library of compiled CPU kernels.
class Module {
 public:
  Module(const plan::Plan& plan, const std::string& path);
  /// For kernels that are linked in: the `abi::Kernel` of each launch.
  Module(const plan::Plan& plan, std::span<const void* const> entries);

  /// Runs the launches in order, each on all cores. A failed assertion or a deadlock throws
  /// `std::runtime_error`. Several threads may call this at once. What `poll` throws is passed on.
  void run(const std::vector<ReadyLaunch>& launches, Watch::Poll poll = nullptr);

 private:
  struct Kernel {
    const abi::Kernel* code;
    int64_t scratch_bytes;
    bool waits_for_other_blocks;
    std::atomic<double> seconds_per_block = 1;  ///< As last measured.
  };

  void add(const plan::Launch& launch, const void* entry);
  static void run_blocks(Kernel& kernel, const ReadyLaunch& launch, int64_t first, int64_t blocks,
                         Watch& watch);
  static void run_side_by_side(const Kernel& kernel, const ReadyLaunch& launch, Watch& watch);

  std::optional<SharedLibrary> library_;
  std::deque<Kernel> kernels_;
};

}  // namespace tl::runtime::cpu
