#pragma once
#include <atomic>
#include <deque>
#include <thread>

#include "ide/analysis.h"

namespace tl::lsp {

/// The estimated times of kernels. A child process makes each, since it takes NVRTC and about a second. All
/// members are for the server's main thread, and none of them waits.
class Estimates {
 public:
  /// Has a function called on the main thread.
  using Post = std::function<void(std::function<void()>)>;

  /// `command` runs `tlsp/_estimate.py`; if it is empty, there are no estimates.
  Estimates(std::vector<std::string> command, Post post, std::function<void()> on_new)
      : command_(std::move(command)), post_(std::move(post)), on_new_(std::move(on_new)) {}
  Estimates(const Estimates&) = delete;
  Estimates& operator=(const Estimates&) = delete;
  ~Estimates() { abandon(); }

  /// Those that are known, at the lines of their `T.Kernel`.
  [[nodiscard]] std::vector<ide::Hint> hints(const ide::Analysis& analysis) const;

  /// The first of its builds that has no estimate. Null also while another is being made.
  [[nodiscard]] std::shared_ptr<const ide::Build> next_in(const ide::Analysis& analysis) const;
  void start(const std::shared_ptr<const ide::Build>& build);
  /// Ends the child process, if there is one. Its build is due again.
  void abandon() { abandoned_ = true; }

 private:
  /// What is said of one `T.Kernel`. Lines are the build's.
  struct Estimate {
    int line = 0;
    std::string label;
    std::string detail;
    std::vector<std::pair<int, std::string>> advice;  ///< The line is 0 for the launch as a whole.
  };

  void finish(size_t key, const std::string& reply);

  std::vector<std::string> command_;
  Post post_;
  std::function<void()> on_new_;
  std::map<size_t, std::vector<Estimate>> known_;  ///< By `Build::key`. Empty for a build that failed.
  std::deque<size_t> keys_;                        ///< Those of `known_`, the oldest first.
  std::atomic<bool> abandoned_ = false;
  std::jthread thread_;  ///< Joinable from `start` until `finish`.
};

}  // namespace tl::lsp
