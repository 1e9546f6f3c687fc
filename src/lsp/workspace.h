#pragma once
#include <map>

#include "lsp/cache.h"
#include "lsp/document.h"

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
  };

  explicit Workspace(ide::Settings settings) : settings_(std::move(settings)), cache_(settings_) {}

  void open(const std::string& uri, Document document, int64_t version);
  void close(const std::string& uri);
  /// Null if it is not open.
  [[nodiscard]] File* find(const std::string& uri);
  /// To be called after the file's text has changed.
  void edited(File& file);
  void saved(File& file);
  /// Drops the analyses that read a file which has changed since, in the editor or on disk.
  void drop_stale_analyses();
  /// A file whose diagnostics are due, with its URI.
  [[nodiscard]] std::pair<const std::string, File>* unpublished();

  /// Throws `ide::Cancelled` once `cancelled` answers true.
  const ide::Analysis& analysis_of(File& file, const std::function<bool()>& cancelled);
  [[nodiscard]] ide::Settings settings(const std::function<bool()>& cancelled) const;
  [[nodiscard]] ide::ReadFile reader() const;

 private:
  void drop_analyses_that_read(const std::string& path);

  ide::Settings settings_;
  Cache cache_;
  std::map<std::string, File> files_;
};

}  // namespace tl::lsp
