#pragma once
#include "lsp/execution.h"

/// The ways to run the program. Each gives its exit status.
namespace tl::lsp {

/// The language server, on standard input and output. `estimator` is the command that `Estimates` takes.
int serve(const ide::Settings& settings, const Executor& executor, const std::vector<std::string>& estimator,
          bool verbose);

/// Prints one file's analysis in schema version 2. `kwargs` is a JSON object, or empty.
int analyze_once(const std::string& path, const ide::Settings& settings, const std::string& kwargs);
/// Answers requests for such analyses, a line of JSON each.
int run_worker(const ide::Settings& settings);

/// Prints the diagnostics of files, and of the Python files in folders. Fails if any is an error,
/// and with `is_strict` also unless there are kernels and all were compiled.
int check(const std::vector<std::string>& paths, const ide::Settings& settings, bool as_json, bool is_strict);
/// Prints the generated source of a file's kernels.
int print_source(const std::string& path, const ide::Settings& settings);

}  // namespace tl::lsp
