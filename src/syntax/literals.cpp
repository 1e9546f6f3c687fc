#include <charconv>
#include <cmath>
#include <utility>

#include "syntax/parser.h"

namespace tl::syntax {
namespace {

bool has_any(std::string_view text, std::string_view letters) {
  return text.find_first_of(letters) != std::string_view::npos;
}

void append_utf8(std::string& out, uint32_t code) {
  const int continuations = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr uint32_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(kLeads[continuations] | code >> 6 * continuations);
  for (int i = continuations - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

/// Appends the character, line ending or escape at `offset`, and gives the offset after it.
size_t decode_one(std::string_view text, size_t offset, bool raw, bool bytes, std::string& out) {
  const std::string_view rest = text.substr(offset);
  if (rest[0] == '\r') {
    out += '\n';
    return offset + (rest.starts_with("\r\n") ? 2 : 1);
  }
  if (rest[0] != '\\' || raw || rest.size() < 2) {
    out += rest[0];
    return offset + 1;
  }
  const char letter = rest[1];
  if (letter == '\n' || letter == '\r') return offset + (rest.starts_with("\\\r\n") ? 3 : 2);
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  if (const size_t which = kLetters.find(letter); which != std::string_view::npos) {
    out += "\\'\"\a\b\f\n\r\t\v"[which];
    return offset + 2;
  }
  if (letter == 'N' && !bytes && rest.starts_with("\\N{") && has_any(rest, "}")) {
    out += rest.substr(0, rest.find('}') + 1);
    return offset + rest.find('}') + 1;
  }
  const bool octal = letter >= '0' && letter <= '7';
  const size_t digits = octal ? 3 : letter == 'x' ? 2 : bytes ? 0 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  if (digits == 0) {
    out += '\\';
    return offset + 1;
  }
  const std::string_view number = rest.substr(octal ? 1 : 2, digits);
  uint32_t code = 0;
  const size_t used =
      std::from_chars(number.data(), number.data() + number.size(), code, octal ? 8 : 16).ptr - number.data();
  if ((!octal && used != digits) || code > 0x10FFFF)
    throw Mistake{offset, offset + 2, "this escape is not valid"};
  if (bytes) {
    out += static_cast<char>(code);
  } else {
    append_utf8(out, code);
  }
  return offset + (octal ? 1 : 2) + used;
}

}  // namespace

const Node* Parser::number() {
  const Token& token = take();
  std::string digits(token.text);
  std::erase(digits, '_');
  const char* first = digits.data();
  const char* last = first + digits.size();
  Node* node = start(Kind::Constant);
  const int base = has_any(digits, "xX") ? 16 : has_any(digits, "oO") ? 8 : has_any(digits, "bB") ? 2 : 10;
  bool valid = !token.text.ends_with('_') && token.text.find("__") == std::string_view::npos;
  if (base == 10 && has_any(digits, ".eEjJ")) {
    double value = 0;
    if (std::from_chars(first, last, value).ec == std::errc::result_out_of_range)
      value = has_any(digits, "-") ? 0 : INFINITY;
    node->constant = has_any(digits, "jJ") ? Constant(Imaginary{value}) : Constant(value);
  } else {
    int64_t value = 0;
    const auto [end, failure] = std::from_chars(first + (base == 10 ? 0 : 2), last, value, base);
    valid &= end == last && failure != std::errc::invalid_argument &&
             (base != 10 || digits[0] != '0' || value == 0);
    node->constant =
        failure == std::errc::result_out_of_range ? Constant(LargeInteger{digits}) : Constant(value);
  }
  if (!valid) throw Mistake{token.begin, token.end, "this number is not valid"};
  return finish(node, token.begin);
}

void Parser::flush_text(Node* joined, std::string& pending) {
  if (pending.empty()) return;
  Node* text = start(Kind::Constant);
  text->constant = std::exchange(pending, {});
  add(joined, Field::values, finish(text, last_end_));
}

/// From after the `{` of a field to after its `}`.
size_t Parser::format_field(Node* joined, std::string& pending, size_t offset, size_t end, bool raw) {
  const Nesting nesting(*this);
  const std::string_view text = lexer_.text().substr(0, end);
  const size_t begin = offset;
  offset = lexer_.field_expression_end(begin, end);

  Node* field = start(Kind::FormattedValue);
  std::vector<Token> line = std::exchange(tokens_, lexer_.tokens(begin, offset));
  const std::pair place(std::exchange(next_, 0), last_end_);
  try {
    add(field, Field::value, expressions());
    if (peek().kind != Token::Kind::End) fail("`}`");
  } catch (const Mistake&) {
    tokens_ = std::move(line);
    throw;
  }
  tokens_ = std::move(line);
  std::tie(next_, last_end_) = place;

  const auto next_is = [&](char symbol) { return offset < end && text[offset] == symbol; };
  const bool shows_itself = next_is('=');
  if (shows_itself) {
    offset = std::min(end, text.find_first_not_of(" \t\r\n", offset + 1));
    pending += text.substr(begin, offset - begin);
  }
  flush_text(joined, pending);
  if (next_is('!') && offset + 1 < end) {
    field->text = text[offset + 1];
    offset += 2;
  } else if (shows_itself && !next_is(':')) {
    field->text = 'r';
  }
  if (next_is(':')) {
    Node* spec = start(Kind::JoinedStr);
    offset = format_parts(spec, pending, offset + 1, end, raw, true);
    flush_text(spec, pending);
    add(field, Field::format_spec, finish(spec, begin));
  }
  if (!next_is('}')) throw Mistake{begin - 1, begin, "this field is never closed"};
  add(joined, Field::values, finish(field, begin));
  return offset + 1;
}

size_t Parser::format_parts(Node* joined, std::string& pending, size_t offset, size_t end, bool raw,
                            bool in_spec) {
  const std::string_view text = lexer_.text().substr(0, end);
  while (offset < end && !(in_spec && text[offset] == '}')) {
    const std::string_view rest = text.substr(offset);
    if (!in_spec && (rest.starts_with("{{") || rest.starts_with("}}"))) {
      pending += rest[0];
      offset += 2;
    } else if (rest[0] == '{') {
      offset = format_field(joined, pending, offset + 1, end, raw);
    } else if (rest[0] == '}') {
      throw Mistake{offset, offset + 1, "this brace closes nothing"};
    } else {
      offset = decode_one(text, offset, raw, false, pending);
    }
  }
  return offset;
}

const Node* Parser::strings() {
  const size_t begin = here();
  Node* node = start(Kind::Constant);
  std::string pending;
  std::optional<bool> all_bytes;
  while (peek().kind == Token::Kind::String) {
    const Token token = take();
    const size_t quote = token.text.find_first_of("'\"");
    const std::string_view prefix = token.text.substr(0, quote);
    const size_t quotes =
        token.text.size() - quote >= 6 && token.text[quote + 1] == token.text[quote] ? 3 : 1;
    const bool raw = has_any(prefix, "rR"), bytes = has_any(prefix, "bB");
    if (all_bytes.value_or(bytes) != bytes)
      throw Mistake{token.begin, token.end, "bytes and strings cannot be joined"};
    all_bytes = bytes;

    size_t offset = token.begin + quote + quotes;
    const size_t end = token.end - quotes;
    if (has_any(prefix, "fF")) {
      node->kind = Kind::JoinedStr;
      offset = format_parts(node, pending, offset, end, raw, false);
    }
    while (offset < end) offset = decode_one(lexer_.text().substr(0, end), offset, raw, bytes, pending);
  }
  if (node->kind == Kind::JoinedStr) {
    flush_text(node, pending);
  } else {
    node->constant = *all_bytes ? Constant(Bytes{pending}) : Constant(pending);
  }
  return finish(node, begin);
}

}  // namespace tl::syntax
