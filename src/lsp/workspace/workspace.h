#pragma once
#include <map>

#include "lsp/document.h"
#include "lsp/workspace/cache.h"
#include "lsp/workspace/projects.h"

namespace tl::lsp {

/// The open files and their analyses. An import of an open file reads the editor's text, not the disk's.
class Workspace {
 public:
  struct File {
    std::string path;  ///< Empty for an untitled buffer.
    Document document;
    int64_t version = 0;
    Cache::Tier tier = Cache::Tier::Disk;
    std::shared_ptr<const ide::Analysis> analysis;  ///< Null after an edit.
    bool published = false;                         ///< Whether the editor has this analysis's diagnostics.
    bool was_executed = false;                      ///< Whether the analysis is from `--execute`.
    std::vector<ide::Run> runs;
    std::optional<std::filesystem::file_time_type> recorded;  ///< When the record of those last changed.
    std::map<std::string, std::string> chosen;                ///< As in `ide::Settings`.
  };

  /// `on_indexed` is called from another thread when `outdate_searches` is due.
  Workspace(ide::Settings settings, std::function<void()> on_indexed)
      : settings_(std::move(settings)), cache_(settings_), projects_(std::move(on_indexed)) {}

  [[nodiscard]] Projects& projects() { return projects_; }

  void open(const std::string& uri, Document document, int64_t version);
  void close(const std::string& uri);
  [[nodiscard]] const std::map<std::string, File>& files() const { return files_; }
  /// Null if it is not open.
  [[nodiscard]] File* find(const std::string& uri);
  /// To be called after the file's text has changed.
  void edited(File& file);
  void saved(File& file);
  /// Drops the analyses that read a file which has changed since, in the editor or on disk.
  void drop_stale_analyses();
  /// Drops those whose kernels have been compiled by a program since.
  void notice_runs();
  /// Other files have changed, and may now lead to other arguments.
  void outdate_searches();
  void choose(File& file, const std::string& kernel, const std::string& instance);
  /// A file whose diagnostics or search are due, with its URI.
  [[nodiscard]] std::pair<const std::string, File>* unpublished();

  /// Throws `ide::Cancelled` once `cancelled` answers true.
  const ide::Analysis& analysis_of(File& file, const std::function<bool()>& cancelled);
  /// Also makes the searches that `analysis_of` puts off, until `hurried` answers true.
  void search(File& file, const std::function<bool()>& cancelled, const std::function<bool()>& hurried);
  /// For answering a request, so hurried.
  [[nodiscard]] ide::Settings settings(const File& file, const std::function<bool()>& cancelled);
  [[nodiscard]] ide::ReadFile reader() const;

 private:
  void drop_analyses_that_read(const std::string& path);
  void analyze(File& file, const ide::Settings& settings);

  ide::Settings settings_;
  Cache cache_;
  Projects projects_;
  std::map<std::string, File> files_;
};

}  // namespace tl::lsp
