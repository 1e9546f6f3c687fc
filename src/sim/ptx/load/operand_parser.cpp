#include "sim/ptx/load/operand_parser.h"

#include <charconv>
#include <utility>

namespace tl::sim::ptx::syntax {
namespace {

using Kind = Operand::Kind;

int precedence(std::string_view op) {
  if (op == "*" || op == "/") return 6;
  if (op == "+" || op == "-") return 5;
  if (op == "<<" || op == ">>") return 4;
  return op == "&" ? 3 : op == "^" ? 2 : op == "|" ? 1 : 0;
}

uint64_t fold(const Token& op, uint64_t a, uint64_t b) {
  switch (op.text[0]) {
    case '+':
      return a + b;
    case '-':
      return a - b;
    case '*':
      return a * b;
    case '&':
      return a & b;
    case '^':
      return a ^ b;
    case '|':
      return a | b;
    case '<':
      return a << (b & 63);
    case '>':
      return static_cast<int64_t>(a) >> (b & 63);
    default:
      if (b == 0) malformed(op.line, "division by zero in a constant");
      return b == ~uint64_t{0} ? -a : static_cast<int64_t>(a) / static_cast<int64_t>(b);
  }
}

template <class Number, class... Base>
bool read_whole(std::string_view text, Number& value, Base... base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

OperandParser::Nesting::Nesting(OperandParser& parser) : depth_(parser.depth_) {
  constexpr int kDeepest = 100;
  if (depth_ == kDeepest) malformed(parser.token_.line, "nested more than ", kDeepest, " deep");
  ++depth_;
}

Token OperandParser::advance() { return std::exchange(token_, lexer_.next()); }

bool OperandParser::accept(std::string_view text) {
  if (!at(text)) return false;
  advance();
  return true;
}

void OperandParser::expect(std::string_view text) {
  if (!accept(text)) expected(concat("`", text, "`"));
}

std::string_view OperandParser::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) expected(what);
  return advance().text;
}

void OperandParser::expected(std::string_view what) const {
  malformed(token_.line, "expected ", what, " but found ",
            at(Token::Kind::End) ? "the end of the text" : concat("`", token_.text, "`"));
}

uint64_t OperandParser::count(uint64_t limit) {
  const Token first = token_;
  const Operand value = number();
  if (value.kind != Kind::Integer || value.value > limit) {
    malformed(first.line, "expected a whole number up to ", limit, " but found `", first.text, "`");
  }
  return value.value;
}

Operand OperandParser::operand() {
  const Nesting nesting(*this);
  if (accept("{")) return {.kind = Kind::Vector, .items = operands("}")};
  if (accept("[")) return {.kind = Kind::Address, .items = operands("]")};
  return expression();
}

std::vector<Operand> OperandParser::operands(std::string_view close) {
  std::vector<Operand> items;
  if (accept(close)) return items;
  do {
    items.push_back(operand());
  } while (accept(","));
  if (!accept(close)) expected(concat("`,` or `", close, "`"));
  return items;
}

Operand OperandParser::expression(int tighter_than) {
  Operand left = term();
  while (precedence(token_.text) > tighter_than) {
    const Token op = advance();
    Operand right = expression(precedence(op.text));
    if (op.text == "|" && left.kind == Kind::Name && right.kind == Kind::Name) {
      return {.kind = Kind::Pair, .items = {std::move(left), std::move(right)}};
    }
    const bool offsets_name = left.kind == Kind::Name && (op.text == "+" || op.text == "-");
    if (right.kind != Kind::Integer || (left.kind != Kind::Integer && !offsets_name)) {
      malformed(op.line, "`", op.text, "` needs whole-number constants");
    }
    left.value = fold(op, left.value, right.value);
  }
  return left;
}

Operand OperandParser::term() {
  const Nesting nesting(*this);
  if (at(Token::Kind::Number)) return number();
  if (accept("WARP_SZ")) return {.value = 32};
  if (at(Token::Kind::Word)) {
    std::string_view name = advance().text;
    if (name == "generic" && accept("(")) {  // Addresses of module variables are generic already.
      name = expect(Token::Kind::Word, "a variable");
      expect(")");
    }
    return {.kind = Kind::Name, .name = name};
  }
  if (accept("(")) {
    std::vector<Operand> items = operands(")");
    if (items.size() == 1 && items[0].kind == Kind::Integer) return items[0];
    return {.kind = Kind::List, .items = std::move(items)};
  }
  if (!at("-") && !at("+") && !at("~") && !at("!")) expected("an operand");

  const Token op = advance();
  Operand value = term();
  if (op.text == "!" && value.kind == Kind::Name) {
    value.negated = !value.negated;
  } else if (op.text == "-" && (value.kind == Kind::Single || value.kind == Kind::Double)) {
    value.value ^= uint64_t{1} << (value.kind == Kind::Single ? 31 : 63);
  } else if (value.kind != Kind::Integer) {
    malformed(op.line, "`", op.text, "` needs a constant");
  } else if (op.text != "+") {
    value.value = op.text == "-" ? -value.value : op.text == "~" ? ~value.value : uint64_t{value.value == 0};
  }
  return value;
}

Operand OperandParser::number() {
  const int line = token_.line;
  const std::string_view whole = expect(Token::Kind::Number, "a number");
  const std::string_view text = whole.ends_with('U') ? whole.substr(0, whole.size() - 1) : whole;
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  Operand result;
  bool valid = false;
  if (prefix == 'f' || prefix == 'd') {
    result.kind = prefix == 'f' ? Kind::Single : Kind::Double;
    valid = text.size() == (prefix == 'f' ? 10 : 18) && read_whole(text.substr(2), result.value, 16);
  } else if (prefix == 'x' || prefix == 'b') {
    valid = read_whole(text.substr(2), result.value, prefix == 'x' ? 16 : 2);
  } else if (text.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    valid = read_whole(text, value);
    result = {.kind = Kind::Double, .value = std::bit_cast<uint64_t>(value)};
  } else {
    valid = read_whole(text, result.value, text[0] == '0' ? 8 : 10);
  }
  if (!valid) malformed(line, "`", whole, "` is not a number");
  return result;
}

std::string OperandParser::string() {
  const std::string_view quoted = expect(Token::Kind::String, "a string");
  std::string text;
  for (size_t i = 1; i + 1 < quoted.size(); ++i) {
    unsigned char code = 0;
    if (quoted[i] != '\\') {
      text += quoted[i];
    } else if (read_whole(quoted.substr(i + 1, 3), code, 8)) {
      text += static_cast<char>(code);
      i += 3;
    } else {
      const char escaped = quoted[++i];
      text += escaped == 't' ? '\t' : escaped == 'n' ? '\n' : escaped;
    }
  }
  return text;
}

}  // namespace tl::sim::ptx::syntax
