#include "lsp/workspace.h"

#include <algorithm>

#include "lsp/host.h"

namespace tl::lsp {
namespace {

void drop_analysis(Workspace::File& file) {
  file.analysis = nullptr;
  file.published = false;
}

}  // namespace

void Workspace::open(const std::string& uri, Document document, int64_t version) {
  const File& file =
      files_.insert_or_assign(uri, File{path_of_uri(uri), std::move(document), version}).first->second;
  drop_analyses_that_read(file.path);
}

void Workspace::close(const std::string& uri) {
  files_.erase(uri);
  drop_analyses_that_read(path_of_uri(uri));
}

Workspace::File* Workspace::find(const std::string& uri) {
  const auto found = files_.find(uri);
  return found == files_.end() ? nullptr : &found->second;
}

void Workspace::edited(File& file) {
  drop_analysis(file);
  file.tier = Cache::Tier::Memory;
  drop_analyses_that_read(file.path);
}

void Workspace::saved(File& file) {
  drop_stale_analyses();
  drop_analysis(file);
  file.tier = Cache::Tier::Disk;
}

void Workspace::drop_analyses_that_read(const std::string& path) {
  for (auto& [uri, file] : files_) {
    if (file.analysis && std::ranges::count(file.analysis->dependencies, path, &ide::Dependency::path) > 0)
      drop_analysis(file);
  }
}

void Workspace::drop_stale_analyses() {
  for (auto& [uri, file] : files_) {
    if (file.analysis && !is_current(*file.analysis, reader())) drop_analysis(file);
  }
}

std::pair<const std::string, Workspace::File>* Workspace::unpublished() {
  const auto found = std::ranges::find_if(files_, [](const auto& entry) { return !entry.second.published; });
  return found == files_.end() ? nullptr : &*found;
}

ide::Settings Workspace::settings(const std::function<bool()>& cancelled) const {
  ide::Settings settings = settings_;
  settings.cancelled = cancelled;
  return settings;
}

ide::ReadFile Workspace::reader() const {
  return [this](const std::string& path) {
    const auto open =
        std::ranges::find_if(files_, [&](const auto& entry) { return entry.second.path == path; });
    return open != files_.end() ? open->second.document.text() : read_source(path);
  };
}

const ide::Analysis& Workspace::analysis_of(File& file, const std::function<bool()>& cancelled) {
  if (file.analysis && is_current(*file.analysis, reader())) return *file.analysis;
  drop_analysis(file);
  const std::string& text = file.document.text();
  auto analysis = cache_.find(file.path, text, reader(), file.tier);
  if (!analysis)
    analysis = std::make_shared<const ide::Analysis>(
        analyze_guarded(text, file.path, settings(cancelled), reader()));
  // A file without kernels costs nothing to analyse, and its text has no business in our cache.
  if (!analysis->hints.empty()) cache_.store(file.path, text, analysis, file.tier);
  file.analysis = std::move(analysis);
  return *file.analysis;
}

}  // namespace tl::lsp
