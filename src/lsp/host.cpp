#include "lsp/host.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace tl::lsp {
namespace {

bool switch_from_environment(const char* name, bool otherwise) {
  std::string value = environment(name);
  std::ranges::transform(value, value.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return value.empty() ? otherwise : value == "1" || value == "true" || value == "yes" || value == "on";
}

ide::Analysis only(ide::Problem::Severity severity, std::string_view code, const std::string& path,
                   const std::string& message) {
  return {
      .problems = {{.severity = severity, .diagnostic = error(code, {intern(path), 1, 0, 1, 0}, message)}}};
}

}  // namespace

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

ide::Settings settings_from_environment() {
  ide::Settings settings;
  settings.check_races = switch_from_environment("TILELANG_ENABLE_DATA_RACE_CHECK", false);
  settings.ir_spans = switch_from_environment("TILELANG_ENABLE_IR_SPAN", true);
  std::istringstream folders(environment("PYTHONPATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (!folder.empty()) settings.import_paths.push_back(folder);
  }
  return settings;
}

std::optional<std::string> read_file(const std::string& path, size_t limit) {
  std::error_code failure;
  const uintmax_t size = std::filesystem::file_size(path, failure);
  if (failure || size > limit) return std::nullopt;
  std::string text(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(text.data(), static_cast<std::streamsize>(size)))
    return std::nullopt;
  return text;
}

ide::Analysis analyze_guarded(std::string_view text, const std::string& path, const ide::Settings& settings,
                              const ide::ReadFile& read) {
  using Severity = ide::Problem::Severity;
  if (text.size() > kLargestFile) {
    if (text.find("tilelang") == std::string_view::npos) return {};
    return only(Severity::Warning, "file-limit", path,
                concat("files of more than ", kLargestFile >> 20, " MiB are not analysed"));
  }
  try {
    return ide::analyze(text, path, settings, read);
  } catch (const std::exception& failure) {
    return {.problems = {unavailable(path, failure.what())}};
  }
}

ide::Problem unavailable(const std::string& path, std::string_view why) {
  return {.diagnostic = error("unavailable", {intern(path), 1, 0, 1, 0},
                              "tilelang analyzer unavailable (crash/timeout): ", why)};
}

std::string full_message(const Diagnostic& diagnostic) {
  return diagnostic.hint.empty() ? diagnostic.message
                                 : concat(diagnostic.message, "\nhelp: ", diagnostic.hint);
}

}  // namespace tl::lsp
