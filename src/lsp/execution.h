#pragma once
#include <atomic>

#include "ide/analysis.h"

namespace tl::lsp {

/// How `--execute` runs a file.
struct Executor {
  std::string python;  ///< Empty if files are never run.
  int seconds = 60;
};

/// Runs the saved file in a child process, and waits for the analysis that it makes of itself. If the
/// child dies or is late, the result is `fallback` with an error that says so. Once `abandoned` is set,
/// the child is ended and the result means nothing. No process of the child's group outlives the call.
[[nodiscard]] ide::Analysis execute(const Executor& executor, const std::string& path,
                                    const ide::Settings& settings, ide::Analysis fallback,
                                    const std::atomic<bool>& abandoned);

}  // namespace tl::lsp
