#include "runtime/cpu/module.h"

#include <algorithm>
#include <chrono>

#include "runtime/cpu/fibers.h"
#include "runtime/cpu/routines.h"
#include "runtime/cpu/workers.h"
#include "runtime/memory.h"
#include "support/text.h"

namespace tl::runtime::cpu {
namespace {

/// A launch gets one more thread for each this much work; less is not worth the handing over.
constexpr double kSecondsPerHelper = 10e-6;
/// More than a GPU holds at once, so a kernel that relies on its blocks being resident works here too.
constexpr int64_t kResidentBlocks = 8192;
/// A block that takes more than about a millisecond also checks by itself.
constexpr int64_t kBlocksBetweenChecks = 64;

using State = FiberBlock::State;

int64_t block_count(const Grid& grid) { return grid[0] * grid[1] * grid[2]; }

abi::Block first_block(const abi::Kernel& code, const ReadyLaunch& launch, Watch& watch) {
  return {.routines = &routines_for(code.level),
          .arguments = launch.arguments.data(),
          .must_stop = [](abi::Block& block) { return static_cast<Watch*>(block.watch)->must_stop(); },
          .watch = &watch};
}

void move_to(abi::Block& block, int64_t number, const Grid& grid) {
  for (int axis = 0; axis < 3; number /= grid[axis++])
    block.index[axis] = static_cast<int>(number % grid[axis]);
}

void move_to_next(abi::Block& block, const Grid& grid) {
  for (int axis = 0; axis < 3 && ++block.index[axis] == grid[axis]; ++axis) block.index[axis] = 0;
}

/// Hands out runs of consecutive blocks: long ones first, for locality, and single blocks at the end.
class BlockQueue {
 public:
  BlockQueue(int64_t first, int64_t end, int workers)
      : next_(first), blocks_(end), shares_(workers == 1 ? 1 : 4 * workers) {}

  bool take(int64_t& first, int64_t& end) {
    first = next_.load(std::memory_order_relaxed);
    do {
      if (first >= blocks_) return false;
      end = first + std::max<int64_t>(1, (blocks_ - first) / shares_);
    } while (!next_.compare_exchange_weak(first, end, std::memory_order_relaxed));
    return true;
  }

 private:
  std::atomic<int64_t> next_;
  int64_t blocks_;
  int shares_;
};

/// Each thread keeps its scratch memory from launch to launch, so that it stays mapped and in cache. It is
/// taken out while in use, because a poll may launch another kernel.
class Scratch {
 public:
  explicit Scratch(int64_t bytes) : pages_(std::move(kept())) {
    if (static_cast<int64_t>(pages_.size()) < bytes) pages_ = Pages(bytes);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { kept() = std::move(pages_); }

  [[nodiscard]] char* data() const { return pages_.data(); }

 private:
  static Pages& kept() {
    thread_local Pages pages;
    return pages;
  }

  Pages pages_;
};

/// Runs blocks until the queue is empty or the watch says to stop, and counts them. Gives the first failure,
/// if any.
const char* drain(BlockQueue& queue, const abi::Kernel& code, int64_t scratch_bytes,
                  const ReadyLaunch& launch, Watch& watch, int64_t& count) {
  abi::Block block = first_block(code, launch, watch);
  std::optional<FiberBlock> fibers;
  if (code.fibers > 0) fibers.emplace(code, scratch_bytes);
  const Scratch scratch(fibers ? 0 : scratch_bytes);
  block.scratch = scratch.data();
  for (int64_t number = 0, end = 0, done = 0; queue.take(number, end);) {
    count += end - number;
    for (move_to(block, number, launch.grid); number < end; ++number, move_to_next(block, launch.grid)) {
      if (fibers) {
        for (fibers->start(block); fibers->state() == State::Running && !watch.must_stop();) fibers->resume();
        block.failure = fibers->failure();
      } else {
        code.run(block);
      }
      if (block.failure) return block.failure;
      if (++done % kBlocksBetweenChecks == 0 ? watch.must_stop() : watch.is_stopped()) return nullptr;
    }
  }
  return nullptr;
}

}  // namespace

Module::Module(const plan::Plan& plan, const std::string& path) : library_(std::in_place, path) {
  for (const plan::Launch& launch : plan.launches) add(launch, library_->find<const void>(launch.entry));
}

Module::Module(const plan::Plan& plan, std::span<const void* const> entries) {
  for (size_t i = 0; i < entries.size(); ++i) add(plan.launches[i], entries[i]);
}

void Module::add(const plan::Launch& launch, const void* entry) {
  const auto* code = static_cast<const abi::Kernel*>(entry);
  if (code->version != abi::kVersion)
    throw std::runtime_error("a kernel was built by another version of Tilewright");
  if (code->level > supported_level()) {
    throw std::runtime_error("the kernel was compiled for vector instructions that this processor lacks");
  }
  kernels_.emplace_back(code, launch.shared_bytes, launch.cooperative);
}

void Module::run(const std::vector<ReadyLaunch>& launches, Watch::Poll poll) {
  Watch watch(poll);
  for (const ReadyLaunch& launch : launches) {
    Kernel& kernel = kernels_[launch.number];
    if (launch.chosen_blocks) {
      for (const int64_t block : *launch.chosen_blocks) run_blocks(kernel, launch, block, 1, watch);
    } else if (kernel.waits_for_other_blocks) {
      run_side_by_side(kernel, launch, watch);
    } else {
      run_blocks(kernel, launch, 0, block_count(launch.grid), watch);
    }
    if (launches.size() > 1) watch.must_stop();
    watch.rethrow();
  }
}

void Module::run_blocks(Kernel& kernel, const ReadyLaunch& launch, int64_t first, int64_t blocks,
                        Watch& watch) {
  const double worthwhile = static_cast<double>(blocks) * kernel.seconds_per_block / kSecondsPerHelper;
  const int most = static_cast<int>(std::min<int64_t>(blocks, worker_count())) - 1;
  const int helpers = static_cast<int>(std::min<double>(most, worthwhile));

  BlockQueue queue(first, first + blocks, helpers + 1);
  std::atomic<const char*> failure = nullptr;
  const auto work = [&] {
    using Clock = std::chrono::steady_clock;
    const auto start = most > 0 ? Clock::now() : Clock::time_point();
    int64_t count = 0;
    const char* problem = nullptr;
    try {
      problem = drain(queue, *kernel.code, kernel.scratch_bytes, launch, watch, count);
    } catch (const std::bad_alloc&) {
      problem = "there is not enough memory for the kernel's tiles";
    }
#ifdef __x86_64__
    asm volatile("sfence" ::: "memory");  // Kernels may store past the caches, which is weakly ordered.
#endif
    if (problem) {
      failure = problem;
      watch.stop();
    } else if (most > 0 && count > 0 && !watch.is_stopped()) {
      const std::chrono::duration<double> spent = Clock::now() - start;
      kernel.seconds_per_block.store(spent.count() / static_cast<double>(count), std::memory_order_relaxed);
    }
  };
  work_together(helpers, std::ref(work), watch);
  watch.rethrow();
  if (failure) throw std::runtime_error(failure);
}

/// Keeps many blocks alive at once, and gives each a turn until all have finished.
void Module::run_side_by_side(const Kernel& kernel, const ReadyLaunch& launch, Watch& watch) {
  const int64_t blocks = block_count(launch.grid);
  if (blocks > kResidentBlocks && kernel.code->has_grid_barrier) {
    throw std::runtime_error(concat("a kernel with `T.sync_grid` may have at most ", kResidentBlocks,
                                    " blocks, but this one has ", blocks));
  }
  std::deque<FiberBlock> resident;
  abi::Block block = first_block(*kernel.code, launch, watch);
  for (int64_t started = 0; !watch.is_stopped();) {
    // Room is made for as many more blocks as are waiting, so a kernel that seldom waits needs little.
    const auto waiting =
        std::ranges::count_if(resident, [](const auto& each) { return each.state() != State::Finished; });
    const int64_t room = std::min({blocks, kResidentBlocks, 2 * waiting + 4 * worker_count()});
    while (std::ssize(resident) < room) resident.emplace_back(*kernel.code, kernel.scratch_bytes);

    std::vector<FiberBlock*> running;
    std::vector<FiberBlock*> at_barrier;
    for (FiberBlock& each : resident) {
      if (each.state() == State::Failed) throw std::runtime_error(each.failure());
      if (each.state() == State::Finished && started < blocks) {
        move_to(block, started++, launch.grid);
        each.start(block);
      }
      if (each.state() == State::Running) running.push_back(&each);
      if (each.state() == State::AtGridBarrier) at_barrier.push_back(&each);
    }
    if (running.empty()) {
      if (at_barrier.empty()) return;
      for (FiberBlock* each : at_barrier) each->pass_grid_barrier();
      running = std::move(at_barrier);
    }
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t i = next++; i < running.size() && !watch.must_stop(); i = next++) running[i]->resume();
    };
    work_together(std::min(static_cast<int>(running.size()), worker_count()) - 1, std::ref(work), watch);
  }
}

}  // namespace tl::runtime::cpu
