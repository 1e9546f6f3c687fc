#pragma once
#include <map>
#include <memory>
#include <vector>

#include "runtime/cpu/watch.h"
#include "runtime/memory.h"
#include "tl_abi.h"

namespace tl::runtime::cpu {

/// A block whose warps are fibers, so that they can wait for each other and for other blocks.
/// One thread at a time runs it, but not always the same one.
class FiberBlock {
 public:
  enum class State : uint8_t {
    Running,  ///< It gave way while waiting for a value in memory, or for the watch.
    AtGridBarrier,
    Finished,
    Failed,
  };

  FiberBlock(const abi::Kernel& kernel, int64_t scratch_bytes);
  FiberBlock(const FiberBlock&) = delete;
  FiberBlock& operator=(const FiberBlock&) = delete;
  ~FiberBlock();

  /// Makes it a new block. `block` needs only its routines, arguments, index and `Watch`.
  void start(const abi::Block& block);
  /// Runs its warps until none can go on without another block, or the watch needs attention.
  void resume();
  void pass_grid_barrier();

  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] const char* failure() const { return failure_; }

 private:
  struct Fiber;
  struct Wait;

  static void enter(unsigned high, unsigned low);
  static bool wait(void* fiber, Wait reason);
  void release_if_complete(Wait reason);

  const abi::Kernel& kernel_;
  Pages scratch_;
  Pages stacks_;
  std::vector<Fiber> fibers_;
  std::map<int, unsigned> arrived_;  ///< At each named barrier, the threads that did not stay to wait.
  State state_ = State::Finished;
  const char* failure_ = nullptr;
};

}  // namespace tl::runtime::cpu
