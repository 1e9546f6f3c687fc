// libFuzzer counts wall time, which says little on a busy machine. Both limits here are in CPU time.
#include "harness.h"

#include <sanitizer/lsan_interface.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>

namespace {

constexpr int kMostSecondsForAnInput = 10;

volatile std::sig_atomic_t time_is_up = 0;

void time_out(int) {
  constexpr std::string_view kMessage = "ERROR: this input takes too much CPU time\n";
  (void)!write(STDERR_FILENO, kMessage.data(), kMessage.size());
  std::abort();
}

void start_timer(int seconds) {
  const itimerval timer{.it_value = {.tv_sec = seconds}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  std::signal(SIGPROF, time_out);
  std::signal(SIGXCPU, [](int) { time_is_up = 1; });  // The soft limit of `ulimit -t`.
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  start_timer(kMostSecondsForAnInput);
  tl::fuzz::try_input({reinterpret_cast<const char*>(data), size});
  start_timer(0);
  if (time_is_up) {
    // This signal ends libFuzzer in good order, but without a last look for leaks.
    __lsan_do_leak_check();
    std::raise(SIGUSR1);
  }
  return 0;
}
