#include "runtime/cpu/workers.h"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace tl::runtime::cpu {
namespace {

constexpr int kMostWorkers = 1024;
/// Waking a sleeping thread costs about this much, so a wait this short is spent spinning.
constexpr std::chrono::microseconds kSpinTime{100};

template <class Condition>
bool spin_until(const Condition& holds) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

int count_workers() {
  for (const char* name : {"TILELANG_CPU_THREADS", "OMP_NUM_THREADS"}) {
    const char* text = std::getenv(name);
    const long count = text ? std::strtol(text, nullptr, 10) : 0;
    if (count > 0) return static_cast<int>(std::min<long>(count, kMostWorkers));
  }
#ifdef __linux__
  if (cpu_set_t cores; sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

class Pool {
 public:
  void run(int helpers, const std::function<void()>& work, Watch& watch) {
    if (in_use_.exchange(true)) return work();
    start_threads(helpers);
    work_ = &work;
    seats_ = helpers;
    wake(work_offered_);
    work();
    seats_ = 0;
    const auto all_left = [&] { return working_ == 0; };
    while (!spin_until(all_left)) {
      watch.must_stop();
      std::unique_lock lock(mutex_);
      helper_left_.wait_for(lock, Watch::kInterval, all_left);
    }
    in_use_ = false;
  }

 private:
  void start_threads(int wanted) {
    if (threads_ >= wanted) return;
    // Signals are for the program's own threads; new threads inherit the mask.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      for (; threads_ < wanted; ++threads_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): those that did start do the work.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void serve() {
    const auto has_seat = [&] { return seats_ > 0; };
    while (true) {
      if (!spin_until(has_seat)) {
        std::unique_lock lock(mutex_);
        work_offered_.wait(lock, has_seat);
      }
      // Counted before taking a seat, so that the caller cannot miss a helper that has one.
      ++working_;
      int seats = seats_;
      while (seats > 0 && !seats_.compare_exchange_weak(seats, seats - 1)) {
      }
      if (seats > 0) (*work_)();
      if (--working_ == 0) wake(helper_left_);
    }
  }

  void wake(std::condition_variable& sleepers) {
    const std::lock_guard lock(mutex_);
    sleepers.notify_all();
  }

  std::atomic<bool> in_use_ = false;
  int threads_ = 0;                              ///< Guarded by `in_use_`.
  const std::function<void()>* work_ = nullptr;  ///< Valid for whoever takes a seat.
  std::atomic<int> seats_ = 0;
  std::atomic<int> working_ = 0;
  std::mutex mutex_;
  std::condition_variable work_offered_;
  std::condition_variable helper_left_;
};

/// Never freed, because its threads never end. Those do not survive a fork, so the child gets a new one.
Pool& pool() {
  static Pool* current = [] {
    pthread_atfork(nullptr, nullptr, [] { current = new Pool; });
    return new Pool;
  }();
  return *current;
}

}  // namespace

int worker_count() {
  static const int kCount = count_workers();
  return kCount;
}

void work_together(int helpers, const std::function<void()>& work, Watch& watch) {
  if (helpers <= 0) return work();
  pool().run(helpers, work, watch);
}

}  // namespace tl::runtime::cpu
