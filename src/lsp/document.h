#pragma once
#include "ide/analysis.h"

namespace tl::lsp {

/// What a column counts.
enum class Encoding : uint8_t { Utf8, Utf16, Utf32 };

/// A place as the protocol has it: both numbers count from 0.
struct Place {
  int64_t line = 0;
  int64_t character = 0;
};

/// A text, and the conversions between the editor's places in it and the compiler's.
class Document {
 public:
  Document(std::string text, Encoding encoding);

  [[nodiscard]] const std::string& text() const { return text_; }
  /// Places past the end of a line, or of the text, stand for that end.
  void replace(Place start, Place end, std::string_view replacement);

  [[nodiscard]] ide::Position position_of(Place place) const;
  [[nodiscard]] Place place_of(ide::Position position) const;
  /// Without its ending. Lines count from 1, and those that are not there are empty.
  [[nodiscard]] std::string_view line(int number) const;

 private:
  void index_lines();
  [[nodiscard]] size_t offset_of(Place place) const;
  [[nodiscard]] size_t first_column_of(size_t line_index) const;
  [[nodiscard]] size_t end_of(size_t line_index) const;
  [[nodiscard]] int units_of(char byte) const;

  std::string text_;
  Encoding encoding_;
  std::vector<size_t> line_starts_;
};

/// Empty unless it is a `file:` URI.
[[nodiscard]] std::string path_of_uri(std::string_view uri);
[[nodiscard]] std::string uri_of_path(std::string_view path);

}  // namespace tl::lsp
