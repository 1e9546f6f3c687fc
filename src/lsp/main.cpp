// `tlsp COMMAND [NAME=VALUE ...]`. Users reach it through the `tlsp` and `tilewright` commands, which
// check their flags and then become this program.
#include <cstdio>
#include <map>
#include <span>

#include "lsp/commands.h"
#include "lsp/host.h"

namespace tl::lsp {
namespace {

int run(std::string_view command, std::span<char*> arguments) {
  ide::Settings settings = settings_from_environment();
  std::vector<std::string> paths, estimator;
  std::map<std::string, std::string, std::less<>> options;
  for (const std::string_view argument : arguments) {
    const std::string_view name = argument.substr(0, argument.find('='));
    const std::string value(argument.substr(std::min(name.size() + 1, argument.size())));
    if (name == "path") paths.push_back(value);
    if (name == "estimator") estimator.push_back(value);
    if (name == "target") settings.target = value;
    if (name == "kernel") settings.kernel = value;
    options.emplace(name, value);
  }
  Executor executor{.python = options["python"]};
  if (options.contains("seconds")) executor.seconds = std::stoi(options["seconds"]);
  if (command == "serve") return serve(settings, executor, estimator, options.contains("verbose"));
  if (command == "worker") return run_worker(settings);
  if (command == "check") return check(paths, settings, options.contains("json"), options.contains("strict"));
  if (command == "once" && paths.size() == 1) return analyze_once(paths[0], settings, options["kwargs"]);
  if (command == "compile" && paths.size() == 1) return print_source(paths[0], settings);
  std::fputs(
      "usage: tlsp serve|worker|once|check|compile [path=P] [target=T] [kernel=K] [kwargs=JSON] [json] "
      "[strict] [verbose]\n",
      stderr);
  return 2;
}

}  // namespace
}  // namespace tl::lsp

int main(int count, char** arguments) {
  try {
    const std::span all(arguments, count);
    return count < 2 ? tl::lsp::run("serve", {}) : tl::lsp::run(all[1], all.subspan(2));
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "tlsp: %s\n", failure.what());
    return 1;
  }
}
