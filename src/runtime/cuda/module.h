#pragma once
#include <map>
#include <mutex>

#include "runtime/call.h"

namespace tl::runtime::cuda {

/// Compiled CUDA kernels, loaded into each device's primary context (the one PyTorch uses) when first
/// launched there. They stay loaded, since a queued launch or a captured graph may still refer to them.
class Module {
 public:
  /// The driver builds `ptx` for a chip that `cubin` does not fit.
  Module(const plan::Plan& plan, std::string cubin, std::string ptx);

  /// Queues the launches on `stream`, without waiting for them.
  void run(std::vector<ReadyLaunch>& launches, int device, void* stream);

 private:
  struct Loaded {
    void* context = nullptr;
    std::vector<void*> functions;
  };
  const Loaded& loaded_on(int ordinal);

  std::vector<plan::Launch> kernels_;
  std::string cubin_;
  std::string ptx_;
  std::mutex mutex_;
  std::map<int, Loaded> loaded_;  ///< Guarded by `mutex_`.
};

}  // namespace tl::runtime::cuda
