#pragma once
#include <map>

#include "syntax/tree.h"

namespace tl::syntax {

/// Thrown inside the parser, and caught at the statement.
struct Mistake {
  size_t begin;
  size_t end;
  std::string message;
};

struct Token {
  enum class Kind : uint8_t { Name, Keyword, Number, String, Symbol, End, Invalid };
  Kind kind;
  std::string_view text;  ///< For `Invalid`, what is wrong.
  size_t begin;
  size_t end;
};

/// Splits text into tokens, a logical line at a time, so that the parser can choose where to resume.
/// Places are byte offsets.
class Lexer {
 public:
  Lexer(std::string_view text, std::string_view file);

  struct LineStart {
    size_t offset;  ///< Of its first token.
    int indent;     ///< -1 at the end of the text.
  };
  /// The first line with code that starts at or after `offset`, which is the start of a line.
  LineStart next_code(size_t offset);
  /// The start of the physical line after the one that holds `offset`.
  [[nodiscard]] size_t next_line(size_t offset) const;

  /// The tokens from `offset` to the end of the logical line; the last is `End` or `Invalid`.
  /// With `limit`, those up to it instead, as if they were in brackets.
  std::vector<Token> tokens(size_t offset, std::optional<size_t> limit = std::nullopt);

  /// Where the expression of an f-string's field that starts at `offset` ends.
  [[nodiscard]] size_t field_expression_end(size_t offset, size_t limit, int depth = 0) const;

  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] Span span(size_t begin, size_t end) const;
  [[nodiscard]] std::vector<Comment> comments() const;

 private:
  [[nodiscard]] char at(size_t offset) const { return offset < text_.size() ? text_[offset] : '\0'; }
  size_t skip_comment(size_t offset);
  [[nodiscard]] Token token_at(size_t offset, int depth = 0) const;
  [[nodiscard]] Token string_at(size_t begin, size_t quote, int depth) const;
  [[nodiscard]] size_t number_end(size_t offset) const;

  std::string_view text_;
  std::string_view file_;
  std::vector<size_t> line_starts_;
  std::map<size_t, size_t> comments_;
};

}  // namespace tl::syntax
