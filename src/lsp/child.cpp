#include "lsp/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>

#include "lsp/host.h"

namespace tl::lsp {
namespace {

constexpr int kPollMilliseconds = 50;

/// A descriptor to read the text from. Unlike a pipe, it never makes its writer wait for the reader.
int file_holding(std::string_view text) {
  const int file = memfd_create("input", MFD_CLOEXEC);
  if (file >= 0 && pwrite(file, text.data(), text.size(), 0) == std::ssize(text)) return file;
  if (file >= 0) close(file);
  throw std::runtime_error("its input could not be stored");
}

/// A process in a group of its own, with a text to read and a pipe to write to.
class Child {
 public:
  Child(std::vector<std::string> command, std::string_view input) {
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    int ends[2];
    const int given = file_holding(input);
    if (pipe2(ends, O_CLOEXEC) != 0) {
      close(given);
      throw std::runtime_error(std::strerror(errno));
    }
    id_ = fork();
    if (id_ == 0) {
      setpgid(0, 0);
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(given, STDIN_FILENO);
      dup2(ends[1], STDOUT_FILENO);
      execv(arguments[0], arguments.data());
      _exit(127);
    }
    close(given);
    close(ends[1]);
    output_ = ends[0];
    if (id_ > 0) {
      setpgid(id_, id_);  // Here too, so that the group exists whichever process runs first.
    } else {
      close(output_);
      throw std::runtime_error("no process could be started");
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    kill(-id_, SIGKILL);
    waitpid(id_, nullptr, 0);
    close(output_);
  }

  /// Appends what it writes within a moment. False if that is nothing.
  bool read_into(std::string& text) const {
    pollfd wanted{output_, POLLIN, 0};
    if (poll(&wanted, 1, kPollMilliseconds) <= 0) return false;
    char chunk[1 << 16];
    const ssize_t size = read(output_, chunk, sizeof chunk);
    if (size > 0) text.append(chunk, size);
    if (size == 0) poll(nullptr, 0, kPollMilliseconds);
    return size > 0;
  }

  /// How it ended; empty while it runs. It is not reaped, so its group's number stays ours.
  [[nodiscard]] std::string ending() const {
    siginfo_t info{};
    if (waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) return "";
    return info.si_code == CLD_EXITED ? concat("exited with status ", info.si_status)
                                      : concat("was ended by signal ", info.si_status);
  }

 private:
  pid_t id_ = 0;
  int output_ = -1;
};

}  // namespace

std::string first_line_of(std::vector<std::string> command, std::string_view input, int seconds,
                          const std::atomic<bool>& abandoned) {
  const Child child(std::move(command), input);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  std::string text;
  while (!text.ends_with('\n')) {
    if (abandoned || std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error(concat("the program ran for more than ", seconds, " s"));
    const std::string ending = child.ending();
    if (!child.read_into(text) && !ending.empty()) throw std::runtime_error("the program " + ending);
    if (text.size() > 16 * kLargestFile) throw std::runtime_error("its analysis is too large");
  }
  return text;
}

}  // namespace tl::lsp
