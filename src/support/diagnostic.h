#pragma once
#include <exception>
#include <source_location>
#include <string>
#include <vector>

#include "support/span.h"
#include "support/text.h"

namespace tl {

/// A mistake in the user's program, told in the user's names: what was found first, a way out second.
///
///   error("gemm-depth", call.span, "`", a.name, "` has ", k, " columns but ...")
///       .note(a.span, "allocated here")
///       .help("pass `transpose_B=True` if it is stored transposed")
///       .raise();
struct Diagnostic {
  struct Note {
    Span span;
    std::string message;
  };

  std::string code;  ///< Stable and kebab-case; tests and editors match on it.
  Span span;
  std::string message;
  std::vector<Note> notes;
  std::string hint;

  Diagnostic& note(Span where, std::string text);
  Diagnostic& help(std::string text);
  [[noreturn]] void raise() const;
};

template <class... Parts>
[[nodiscard]] Diagnostic error(std::string_view code, Span span, const Parts&... message) {
  return {.code = std::string(code), .span = span, .message = concat(message...)};
}

/// Carries a diagnostic out of the compiler. `what()` has the places but not the source lines, which
/// the layer that can read files adds.
class CompileError : public std::exception {
 public:
  explicit CompileError(Diagnostic diagnostic);
  [[nodiscard]] const Diagnostic& diagnostic() const { return diagnostic_; }
  [[nodiscard]] const char* what() const noexcept override { return text_.c_str(); }

 private:
  Diagnostic diagnostic_;
  std::string text_;
};

/// Reports a bug in the compiler itself as an `internal` diagnostic; the process goes on.
[[noreturn]] void internal_error(std::string_view what,
                                 std::source_location where = std::source_location::current());

inline void ensure(bool holds, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!holds) internal_error(what, where);
}

}  // namespace tl
