#pragma once
#include <exception>
#include <string>
#include <vector>

#include "support/text.h"

namespace tl::sim::ptx {

/// Why a simulated kernel was stopped, or could not be loaded.
class Fault : public std::exception {
 public:
  enum class Kind {
    Race,
    OutOfBounds,
    Misaligned,
    Uninitialised,
    Deadlock,
    Invalid,
    Unsupported,
    Trap,
    Malformed
  };

  /// One event behind the fault. `file` is empty where the PTX has no line information.
  struct Note {
    std::string text;
    std::string file;
    int line = 0;
  };

  Fault(Kind kind, std::string message, std::vector<Note> notes = {}, std::string hint = {});
  [[nodiscard]] const char* what() const noexcept override { return text_.c_str(); }

  Kind kind;
  std::string message;
  std::vector<Note> notes;
  std::string hint;

 private:
  std::string text_;
};

[[nodiscard]] std::string to_string(Fault::Kind kind);

template <class... Parts>
[[noreturn]] void malformed(int ptx_line, const Parts&... cause) {
  throw Fault(Fault::Kind::Malformed, concat("PTX line ", ptx_line, ": ", cause...));
}

template <class... Parts>
[[noreturn]] void unsupported(int ptx_line, const Parts&... cause) {
  throw Fault(Fault::Kind::Unsupported, concat("PTX line ", ptx_line, ": ", cause...));
}

}  // namespace tl::sim::ptx
