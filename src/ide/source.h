#pragma once
#include "ide/analysis.h"
#include "syntax/tree.h"

namespace tl::ide {

/// A file's text by lines and columns. It does not own the text.
class Source {
 public:
  explicit Source(std::string_view text);

  /// Without its end. Empty if there is no such line.
  [[nodiscard]] std::string_view line(int number) const;
  [[nodiscard]] std::string_view before(Position position) const;
  [[nodiscard]] std::string_view text_of(const Span& span) const;
  /// The name in a `def` or `class`.
  [[nodiscard]] Span name_of(const syntax::Node& definition) const;

 private:
  [[nodiscard]] size_t offset(int line, int column) const;

  std::string_view text_;
  std::vector<std::string_view> lines_;
};

[[nodiscard]] std::string_view trimmed(std::string_view text);
/// Each run of white space as one space.
[[nodiscard]] std::string on_one_line(std::string_view text);

}  // namespace tl::ide
