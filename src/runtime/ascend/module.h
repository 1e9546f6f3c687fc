#pragma once
#include <map>
#include <mutex>

#include "runtime/ascend/acl.h"
#include "runtime/call.h"

namespace tl::runtime::ascend {

/// Built Ascend kernels, loaded on each NPU when they are first launched there.
class Module {
 public:
  Module(const plan::Plan& plan, std::string binary, const std::string& library);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  /// Queues the launches on `stream`, without waiting for them.
  void run(const std::vector<ReadyLaunch>& launches, int device, void* stream);

 private:
  struct Kernel {
    std::string entry;
    uint32_t ub_bytes = 0;
    std::vector<size_t> argument_bytes;
  };
  struct Loaded {
    void* binary = nullptr;
    std::vector<void*> functions;
  };
  const Loaded& loaded_on(int device);

  const Acl& acl_;
  std::vector<Kernel> kernels_;
  std::string binary_;
  std::mutex mutex_;
  std::map<int, Loaded> loaded_;  ///< Guarded by `mutex_`.
};

}  // namespace tl::runtime::ascend
