#include "lsp/execution.h"

#include "lsp/child.h"
#include "lsp/host.h"
#include "lsp/workspace/cache.h"

namespace tl::lsp {

ide::Analysis execute(const Executor& executor, const std::string& path, const ide::Settings& settings,
                      ide::Analysis fallback, const std::atomic<bool>& abandoned) {
  try {
    std::vector<std::string> command = {executor.python,
                                        "-B",
                                        "-m",
                                        "tlsp._execute",
                                        path,
                                        settings.target,
                                        settings.check_races ? "1" : "0"};
    command.insert(command.end(), settings.import_paths.begin(), settings.import_paths.end());
    ide::Analysis analysis =
        parse_analysis(first_line_of(std::move(command), "", executor.seconds, abandoned));
    analysis.dependencies = std::move(fallback.dependencies);
    return analysis;
  } catch (const std::exception& failure) {
    fallback.problems.insert(fallback.problems.begin(), unavailable(path, failure.what()));
    return fallback;
  }
}

}  // namespace tl::lsp
