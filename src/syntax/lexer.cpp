#include "syntax/lexer.h"

#include <algorithm>

namespace tl::syntax {
namespace {

using TokenKind = Token::Kind;

constexpr std::string_view kKeywords[] = {
    "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
    "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
    "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
    "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};
/// These cannot occur inside brackets, so meeting one there shows that a bracket was left open.
constexpr std::string_view kStatementKeywords[] = {
    "assert", "break",  "class",    "continue", "def",   "del",    "elif", "except", "finally",
    "global", "import", "nonlocal", "pass",     "raise", "return", "try",  "while",  "with"};
constexpr std::string_view kLongSymbols[] = {"**=", "//=", ">>=", "<<=", "...", "**", "//", ">>",
                                             "<<",  "<=",  ">=",  "==",  "!=",  "->", ":=", "+=",
                                             "-=",  "*=",  "/=",  "%=",  "&=",  "|=", "^=", "@="};
constexpr std::string_view kStringPrefixes[] = {"r", "u", "b", "f", "br", "rb", "fr", "rf"};
constexpr std::string_view kOpening = "([{";
constexpr std::string_view kClosing = ")]}";
constexpr int kDeepestFormatString = 32;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }
bool is_letter(char c) {
  return (lower(c) >= 'a' && lower(c) <= 'z') || c == '_' || static_cast<unsigned char>(c) >= 0x80;
}
bool is_newline(char c) { return c == '\n' || c == '\r'; }
bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

Token invalid(std::string_view why, size_t begin, size_t end) {
  return {TokenKind::Invalid, why, begin, end};
}

}  // namespace

Lexer::Lexer(std::string_view text, std::string_view file)
    : text_(text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text), file_(intern(file)), line_starts_{0} {
  for (size_t offset = 0; offset < text_.size(); ++offset) {
    if (text_[offset] == '\n' || (text_[offset] == '\r' && at(offset + 1) != '\n'))
      line_starts_.push_back(offset + 1);
  }
}

Span Lexer::span(size_t begin, size_t end) const {
  const auto first = std::ranges::upper_bound(line_starts_, begin);
  const auto last = std::upper_bound(first, line_starts_.end(), end);
  return {file_, static_cast<int>(first - line_starts_.begin()), static_cast<int>(begin - first[-1]),
          static_cast<int>(last - line_starts_.begin()), static_cast<int>(end - last[-1])};
}

size_t Lexer::next_line(size_t offset) const {
  const auto next = std::ranges::upper_bound(line_starts_, offset);
  return next == line_starts_.end() ? text_.size() : *next;
}

std::vector<Comment> Lexer::comments() const {
  std::vector<Comment> all;
  all.reserve(comments_.size());
  for (const auto& [begin, end] : comments_)
    all.push_back({span(begin, end), std::string(text_.substr(begin, end - begin))});
  return all;
}

size_t Lexer::skip_comment(size_t offset) {
  return comments_[offset] = std::min(text_.find_first_of("\r\n", offset), text_.size());
}

Lexer::LineStart Lexer::next_code(size_t offset) {
  while (offset < text_.size()) {
    int indent = 0;
    for (; is_one_of(at(offset), " \t\f"); ++offset)
      indent = at(offset) == ' ' ? indent + 1 : at(offset) == '\t' ? indent / 8 * 8 + 8 : 0;
    if (at(offset) == '#') offset = skip_comment(offset);
    if (offset < text_.size() && !is_newline(at(offset))) return {offset, indent};
    offset = next_line(offset);
  }
  return {text_.size(), -1};
}

size_t Lexer::number_end(size_t offset) const {
  const auto skip = [&](const auto& accepts) {
    while (accepts(at(offset)) || at(offset) == '_') ++offset;
  };
  if (at(offset) == '0' && is_one_of(lower(at(offset + 1)), "xob")) {
    const bool hexadecimal = lower(at(offset + 1)) == 'x';
    offset += 2;
    skip([&](char c) { return is_digit(c) || (hexadecimal && is_one_of(lower(c), "abcdef")); });
    return offset;
  }
  skip(is_digit);
  if (at(offset) == '.') {
    if (is_digit(at(++offset))) skip(is_digit);
  }
  const size_t exponent = offset + (is_one_of(at(offset + 1), "+-") ? 2 : 1);
  if (lower(at(offset)) == 'e' && is_digit(at(exponent))) {
    offset = exponent;
    skip(is_digit);
  }
  return offset + (lower(at(offset)) == 'j');
}

size_t Lexer::field_expression_end(size_t offset, size_t limit, int depth) const {
  for (int brackets = 0; offset < limit;) {
    if (is_one_of(at(offset), " \t\r\n\\")) {
      ++offset;
      continue;
    }
    const Token token = token_at(offset, depth + 1);
    const bool ends = token.text == "}" || token.text == "=" || at(offset) == ':' ||
                      (at(offset) == '!' && token.text != "!=");
    if ((brackets == 0 && ends) || token.kind == TokenKind::Invalid) break;
    if (token.kind == TokenKind::Symbol)
      brackets += is_one_of(at(offset), kOpening) - is_one_of(at(offset), kClosing);
    offset = token.end;
  }
  return std::min(offset, limit);
}

Token Lexer::string_at(size_t begin, size_t quote, int depth) const {
  const std::string_view prefix = text_.substr(begin, quote - begin);
  const bool formats = prefix.find_first_of("fF") != std::string_view::npos;
  const bool raw = prefix.find_first_of("rR") != std::string_view::npos;
  const bool triple = at(quote + 1) == at(quote) && at(quote + 2) == at(quote);
  const std::string_view closer = text_.substr(quote, triple ? 3 : 1);
  const size_t limit = triple ? text_.size() : next_line(quote);
  size_t offset = quote + closer.size();
  while (offset < text_.size() && depth < kDeepestFormatString && (triple || !is_newline(at(offset)))) {
    if (text_.substr(offset).starts_with(closer)) {
      offset += closer.size();
      return {TokenKind::String, text_.substr(begin, offset - begin), begin, offset};
    }
    if (at(offset) == '\\' && !(formats && at(offset + 1) == '{')) {
      const bool named = formats && !raw && text_.substr(offset).starts_with("\\N{");
      offset += named || text_.substr(offset + 1).starts_with("\r\n") ? 3 : 2;
    } else if (formats && text_.substr(offset).starts_with("{{")) {
      offset += 2;
    } else if (formats && at(offset) == '{') {
      // A field may hold strings in the same quotes.
      offset = field_expression_end(offset + 1, std::max(limit, next_line(offset)), depth);
      if (!is_one_of(at(offset), "}=:!")) break;
    } else {
      ++offset;
    }
  }
  return invalid("this string is never closed", begin, quote + closer.size());
}

Token Lexer::token_at(size_t offset, int depth) const {
  const auto token = [&](TokenKind kind, size_t end) {
    return Token{kind, text_.substr(offset, end - offset), offset, end};
  };
  const char first = at(offset);
  if (is_digit(first) || (first == '.' && is_digit(at(offset + 1))))
    return token(TokenKind::Number, number_end(offset));
  size_t end = offset;
  while (is_letter(at(end)) || is_digit(at(end))) ++end;
  const std::string_view word = text_.substr(offset, end - offset);
  const auto is_prefix = [&](std::string_view prefix) { return std::ranges::equal(word, prefix, {}, lower); };
  if (is_one_of(at(end), "'\"") && (word.empty() || std::ranges::any_of(kStringPrefixes, is_prefix)))
    return string_at(offset, end, depth);
  if (!word.empty())
    return token(std::ranges::binary_search(kKeywords, word) ? TokenKind::Keyword : TokenKind::Name, end);

  if (is_one_of(at(offset + 1), "*/><.=")) {
    for (const std::string_view symbol : kLongSymbols) {
      if (text_.substr(offset).starts_with(symbol)) return token(TokenKind::Symbol, offset + symbol.size());
    }
  }
  if (is_one_of(first, "()[]{},:;.=+-*/%&|^~<>@")) return token(TokenKind::Symbol, offset + 1);
  return invalid("this character has no meaning here", offset, offset + 1);
}

std::vector<Token> Lexer::tokens(size_t offset, std::optional<size_t> limit) {
  std::vector<Token> line;
  std::vector<size_t> open;
  const auto finish = [&](const Token& last) {
    line.push_back(open.empty() || last.kind == TokenKind::Invalid
                       ? last
                       : invalid("this bracket is never closed", open.back(), open.back() + 1));
    return std::move(line);
  };
  while (offset < limit.value_or(text_.size()) && (limit || !open.empty() || !is_newline(at(offset)))) {
    if (is_one_of(at(offset), " \t\f\r\n")) {
      ++offset;
    } else if (at(offset) == '#') {
      offset = skip_comment(offset);
    } else if (at(offset) == '\\' && is_newline(at(offset + 1))) {
      offset = next_line(offset);
    } else {
      const Token token = token_at(offset);
      if (token.kind == TokenKind::Invalid) return finish(token);
      if (!open.empty() && token.kind == TokenKind::Keyword &&
          std::ranges::binary_search(kStatementKeywords, token.text))
        break;
      if (token.kind == TokenKind::Symbol && is_one_of(at(offset), kOpening)) open.push_back(offset);
      if (token.kind == TokenKind::Symbol && is_one_of(at(offset), kClosing)) {
        if (open.empty()) return finish(invalid("this bracket closes nothing", offset, token.end));
        if (kOpening.find(at(open.back())) != kClosing.find(at(offset))) break;
        open.pop_back();
      }
      line.push_back(token);
      offset = token.end;
    }
  }
  return finish({TokenKind::End, "", offset, offset});
}

}  // namespace tl::syntax
