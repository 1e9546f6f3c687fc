#pragma once
#include <string>

#include "support/text.h"

namespace tl::backend {

/// Collects source text, a line at a time, and keeps it indented.
class Writer {
 public:
  template <class... Parts>
  void line(const Parts&... parts) {
    put(concat(parts...));
  }
  /// `header {`, after which lines are indented until `close`.
  template <class... Parts>
  void open(const Parts&... header) {
    const std::string text = concat(header...);
    put(text.empty() ? "{" : text + " {");
    ++depth_;
  }
  /// `} header {`, as in `} else {`.
  template <class... Parts>
  void reopen(const Parts&... header) {
    --depth_;
    open("} ", header...);
  }
  void close(std::string_view suffix = "") {
    --depth_;
    line("}", suffix);
  }
  /// Whole lines, as they are: a preprocessor directive, or the user's own C code.
  void verbatim(std::string_view lines) {
    text_ += lines;
    if (!lines.ends_with('\n')) text_ += '\n';
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void put(std::string_view text) {
    if (!text.empty()) text_.append(2 * depth_, ' ');
    verbatim(text);
  }

  std::string text_;
  size_t depth_ = 0;
};

}  // namespace tl::backend
