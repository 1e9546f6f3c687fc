#pragma once
#include "ide/analysis.h"
#include "sandbox/sandbox.h"

/// Analysis with the help of a real run of the file, which is the caller's to make.
namespace tl::ide {

/// A kernel that the sandbox could not follow in full.
struct Unfollowed {
  std::string name;
  Span span;  ///< The whole definition.
  /// From its directive: a name, and its value as a Python expression.
  std::vector<std::pair<std::string, std::string>> arguments;
};
[[nodiscard]] std::vector<Unfollowed> find_unfollowed(std::string_view text, const std::string& path,
                                                      const Settings& settings, const ReadFile& read_file);

/// What a run found.
struct Execution {
  struct Kernel {
    int line = 0;              ///< The first of its `Unfollowed::span`.
    sandbox::Program program;  ///< Without events.
    std::string target;        ///< May be empty.
  };
  std::vector<Kernel> kernels;
  std::vector<Diagnostic> errors;
};
/// As `analyze`, with the kernels of `execution` in place of the sandbox's.
[[nodiscard]] Analysis analyze_executed(std::string_view text, const std::string& path,
                                        const Settings& settings, const ReadFile& read_file,
                                        const Execution& execution);

/// The calls that must have made the function, as far as its statements tell.
[[nodiscard]] std::vector<sandbox::Event> events_of(const ir::Function& function);

}  // namespace tl::ide
