// libFuzzer counts wall time, which says little on a busy machine. Both limits here are in CPU time.
#include "harness.h"

#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>

namespace {

constexpr int kMostSecondsForAnInput = 10;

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
  // The run ends in good order at the soft limit of `ulimit -t`.
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  start_timer(kMostSecondsForAnInput);
  tl::fuzz::try_input({reinterpret_cast<const char*>(data), size});
  start_timer(0);
  return 0;
}
