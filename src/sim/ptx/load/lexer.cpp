#include "sim/ptx/load/lexer.h"

#include <algorithm>

#include "sim/ptx/fault.h"

namespace tl::sim::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }

}  // namespace

Lexer::Lexer(std::string_view text) : rest_(text) {
  if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
  while (rest_.ends_with('\0')) rest_.remove_suffix(1);  // NVRTC counts the terminator as text.
}

Token Lexer::next() {
  skip_blanks();
  if (rest_.empty()) return cut(Token::Kind::End, 0);
  const char first = at(0);
  if (is_letter(first) || (first == '%' && (is_letter(at(1)) || is_digit(at(1))))) {
    return cut(Token::Kind::Word, word_length(true));
  }
  if (first == '.' && is_letter(at(1))) return cut(Token::Kind::Directive, word_length(false));
  if (is_digit(first)) return cut(Token::Kind::Number, number_length());
  if (first == '"') return cut(Token::Kind::String, string_length());
  if (rest_.starts_with("<<") || rest_.starts_with(">>")) return cut(Token::Kind::Punctuation, 2);
  if (std::string_view("{}[]()<>,;:@!|+-*/~=&^").find(first) == std::string_view::npos) {
    malformed(line_, "unexpected character ", c_string_literal(rest_.substr(0, 1)));
  }
  return cut(Token::Kind::Punctuation, 1);
}

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//")) {
      length = std::min(rest_.find('\n'), rest_.size());
    } else if (rest_.starts_with("/*")) {
      length = rest_.find("*/", 2);
      if (length == std::string_view::npos) malformed(line_, "this comment is never closed");
      length += 2;
    } else if (at(0) != ' ' && (at(0) < '\t' || at(0) > '\r')) {
      return;
    }
    line_ += static_cast<int>(std::count(rest_.begin(), rest_.begin() + length, '\n'));
    rest_.remove_prefix(length);
  }
}

size_t Lexer::word_length(bool keep_dots) const {
  size_t length = 1;
  while (true) {
    const char c = at(length);
    if (is_letter(c) || is_digit(c) || (keep_dots && c == '.')) {
      ++length;
    } else if (c == ':' && at(length + 1) == ':') {
      length += 2;
    } else {
      return length;
    }
  }
}

size_t Lexer::number_length() const {
  const bool decimal = !is_letter(at(1)) || at(1) == 'e' || at(1) == 'E';
  size_t length = 1;
  while (true) {
    const char c = at(length);
    const bool exponent_sign = decimal && (c == '+' || c == '-') && (at(length - 1) | 0x20) == 'e';
    if (!is_letter(c) && !is_digit(c) && c != '.' && !exponent_sign) return length;
    ++length;
  }
}

size_t Lexer::string_length() const {
  for (size_t length = 1; length < rest_.size() && at(length) != '\n'; ++length) {
    if (at(length) == '"') return length + 1;
    if (at(length) == '\\') ++length;
  }
  malformed(line_, "this string is never closed");
}

Token Lexer::cut(Token::Kind kind, size_t length) {
  const Token token{kind, rest_.substr(0, length), line_};
  rest_.remove_prefix(length);
  return token;
}

}  // namespace tl::sim::ptx
