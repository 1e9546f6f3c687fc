#pragma once
#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

namespace tl::runtime::cpu {

/// Lets the caller of a long run stop it. The workers ask `must_stop` often; on the calling thread, that
/// calls the caller's `poll` several times a second.
class Watch {
 public:
  /// Stops the run by throwing. May be null.
  using Poll = void (*)();
  static constexpr std::chrono::milliseconds kInterval{100};

  explicit Watch(Poll poll) : poll_(poll) {}

  /// Whether `must_stop` would do more than answer no.
  [[nodiscard]] bool needs_attention();
  bool must_stop();
  [[nodiscard]] bool is_stopped() const { return stopped_; }
  /// Makes the other workers give up too, because one has failed.
  void stop() { stopped_ = true; }
  /// Passes on what `poll` threw, if anything. For the calling thread.
  void rethrow() const;

 private:
  const Poll poll_;
  const std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<bool> stopped_ = false;
  std::chrono::nanoseconds next_poll_{};  ///< Like `thrown_`, only for the calling thread.
  std::exception_ptr thrown_;
};

}  // namespace tl::runtime::cpu
