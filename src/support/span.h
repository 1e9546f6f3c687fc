#pragma once
#include <string>
#include <string_view>

namespace tl {

/// A range of the user's source. Lines count from 1 and columns from 0, in UTF-8 bytes, as in
/// Python's `ast`. The default value means "nowhere".
struct Span {
  std::string_view file;  ///< Must come from `intern`.
  int line = 0;
  int column = 0;
  int end_line = 0;
  int end_column = 0;

  explicit operator bool() const { return line > 0; }
  bool operator==(const Span&) const = default;
};

/// A copy of `text` that lives as long as the process. Equal texts share one copy.
[[nodiscard]] std::string_view intern(std::string_view text);

/// `file.py:LINE`.
[[nodiscard]] std::string to_string(const Span& span);

}  // namespace tl
