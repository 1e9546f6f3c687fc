#include "runtime/cpu/watch.h"

#include <ctime>

namespace tl::runtime::cpu {
namespace {

/// Good to a few milliseconds, and several times quicker to read than `steady_clock`.
std::chrono::nanoseconds rough_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

bool Watch::needs_attention() {
  if (stopped_) return true;
  if (!poll_ || std::this_thread::get_id() != caller_) return false;
  const auto now = rough_time();
  if (next_poll_.count() == 0) next_poll_ = now + kInterval;
  return now >= next_poll_;
}

bool Watch::must_stop() {
  if (needs_attention() && !stopped_) {
    try {
      poll_();
    } catch (const std::exception&) {
      thrown_ = std::current_exception();
      stop();
    }
    next_poll_ = rough_time() + kInterval;
  }
  return stopped_;
}

void Watch::rethrow() const {
  if (thrown_) std::rethrow_exception(thrown_);
}

}  // namespace tl::runtime::cpu
