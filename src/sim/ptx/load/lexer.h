#pragma once
#include <string_view>

namespace tl::sim::ptx {

struct Token {
  enum class Kind { Word, Directive, Number, String, Punctuation, End };

  Kind kind = Kind::End;
  std::string_view text;
  int line = 1;
};

/// A word keeps its dots (`ld.global.f32`, `%tid.x`); a directive ends at the next one (`.reg.b32`).
class Lexer {
 public:
  explicit Lexer(std::string_view text);
  Token next();

 private:
  void skip_blanks();
  [[nodiscard]] char at(size_t index) const { return index < rest_.size() ? rest_[index] : '\0'; }
  [[nodiscard]] size_t word_length(bool keep_dots) const;
  [[nodiscard]] size_t number_length() const;
  [[nodiscard]] size_t string_length() const;
  Token cut(Token::Kind kind, size_t length);

  std::string_view rest_;
  int line_ = 1;
};

}  // namespace tl::sim::ptx
