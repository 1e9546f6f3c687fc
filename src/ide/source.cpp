#include "ide/source.h"

#include <algorithm>

namespace tl::ide {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

}  // namespace

Source::Source(std::string_view text) : text_(text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0)) {
  size_t start = 0;
  for (size_t at = 0; at < text_.size(); ++at) {
    if (text_[at] != '\n' && text_[at] != '\r') continue;
    lines_.push_back(text_.substr(start, at - start));
    at += text_.substr(at, 2) == "\r\n";
    start = at + 1;
  }
  lines_.push_back(text_.substr(start));
}

std::string_view Source::line(int number) const {
  return number >= 1 && number <= std::ssize(lines_) ? lines_[number - 1] : text_.substr(text_.size());
}

size_t Source::offset(int number, int column) const {
  const std::string_view found = line(number);
  return found.data() - text_.data() + std::min<size_t>(std::max(column, 0), found.size());
}

std::string_view Source::before(Position position) const {
  return text_.substr(0, offset(position.line, position.column));
}

std::string_view Source::text_of(const Span& span) const {
  const size_t start = offset(span.line, span.column);
  return text_.substr(start, std::max(start, offset(span.end_line, span.end_column)) - start);
}

Span Source::name_of(const syntax::Node& definition) const {
  const Span& whole = definition.span;
  const std::string_view first = line(whole.line);
  const size_t keyword =
      first.find(definition.kind == syntax::Kind::ClassDef ? "class" : "def", whole.column);
  const size_t name = first.find(definition.text, first.find_first_of(kBlanks, keyword));
  const int column = name == std::string_view::npos ? whole.column : static_cast<int>(name);
  return {whole.file, whole.line, column, whole.line, column + static_cast<int>(definition.text.size())};
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string on_one_line(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const bool is_blank = kBlanks.find(letter) != std::string_view::npos;
    if (!is_blank || !result.ends_with(' ')) result += is_blank ? ' ' : letter;
  }
  return result;
}

}  // namespace tl::ide
