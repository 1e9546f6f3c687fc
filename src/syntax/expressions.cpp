#include <algorithm>

#include "syntax/parser.h"

namespace tl::syntax {
namespace {

/// 0 if it is not a left-associative binary operator.
int precedence_of(const Token& token) {
  constexpr std::pair<std::string_view, int> kOperators[] = {{"|", 1},  {"^", 2},  {"&", 3}, {"<<", 4},
                                                             {">>", 4}, {"+", 5},  {"-", 5}, {"*", 6},
                                                             {"/", 6},  {"//", 6}, {"%", 6}, {"@", 6}};
  for (const auto& [symbol, precedence] : kOperators) {
    if (token.kind == Token::Kind::Symbol && token.text == symbol) return precedence;
  }
  return 0;
}

}  // namespace

bool Parser::at_expression() const {
  constexpr std::string_view kStarts[] = {"(",   "[",   "{",      "-",     "+",    "~",    "*",
                                          "...", "not", "lambda", "await", "None", "True", "False"};
  const Token::Kind kind = peek().kind;
  return kind == Token::Kind::Name || kind == Token::Kind::Number || kind == Token::Kind::String ||
         std::ranges::any_of(kStarts, [&](std::string_view text) { return at(text); });
}

const Node* Parser::list_of(const Node* (Parser::*item)()) {
  const size_t begin = here();
  const Node* first = (this->*item)();
  if (!at(",")) return first;
  Node* tuple = start(Kind::Tuple);
  add(tuple, Field::elts, first);
  while (accept(",") && (at_expression() || (item == &Parser::slice && at(":"))))
    add(tuple, Field::elts, (this->*item)());
  return finish(tuple, begin);
}

const Node* Parser::expressions() {
  const size_t begin = here();
  if (!accept("yield")) return list_of(&Parser::starred_or_named);
  Node* yield = start(accept("from") ? Kind::YieldFrom : Kind::Yield);
  if (yield->kind == Kind::YieldFrom || at_expression())
    add(yield, Field::value, list_of(&Parser::starred_or_named));
  return finish(yield, begin);
}

const Node* Parser::starred_or_named() {
  const size_t begin = here();
  if (!accept("*")) return named();
  Node* starred = start(Kind::Starred);
  add(starred, Field::value, expression());
  return finish(starred, begin);
}

/// What stands before the `in` of a `for`, which an expression would swallow.
const Node* Parser::target() {
  const size_t begin = here();
  Node* starred = accept("*") ? start(Kind::Starred) : nullptr;
  const Node* value = binary();
  require_target(value, begin);
  if (!starred) return value;
  add(starred, Field::value, value);
  return finish(starred, begin);
}

const Node* Parser::named() {
  if (peek().kind != Token::Kind::Name || !at(":=", 1)) return expression();
  const size_t begin = here();
  Node* node = start(Kind::NamedExpr);
  add(node, Field::target, atom());
  take();
  add(node, Field::value, expression());
  return finish(node, begin);
}

const Node* Parser::expression() {
  const Nesting nesting(*this);
  const size_t begin = here();
  if (accept("lambda")) {
    Node* lambda = start(Kind::Lambda);
    add(lambda, Field::args, parameters(":"));
    add(lambda, Field::body, expression());
    return finish(lambda, begin);
  }
  const Node* value = logical("or");
  if (!accept("if")) return value;
  Node* choice = start(Kind::IfExp);
  add(choice, Field::body, value);
  add(choice, Field::test, logical("or"));
  expect("else");
  add(choice, Field::orelse, expression());
  return finish(choice, begin);
}

const Node* Parser::logical(std::string_view op) {
  const size_t begin = here();
  const auto operand = [&] { return op == "or" ? logical("and") : inversion(); };
  const Node* first = operand();
  if (!at(op)) return first;
  Node* node = start(Kind::BoolOp, op);
  add(node, Field::values, first);
  while (accept(op)) add(node, Field::values, operand());
  return finish(node, begin);
}

const Node* Parser::inversion() {
  const size_t begin = here();
  if (accept("not")) {
    const Nesting nesting(*this);
    Node* node = start(Kind::UnaryOp, "not");
    add(node, Field::operand, inversion());
    return finish(node, begin);
  }
  const Node* left = binary();
  Node* comparison = nullptr;
  constexpr std::string_view kComparisons[] = {"==", "!=", "<", "<=", ">", ">=", "in", "is"};
  while (std::ranges::any_of(kComparisons, [&](std::string_view op) { return at(op); }) ||
         (at("not") && at("in", 1))) {
    if (!comparison) add(comparison = start(Kind::Compare), Field::left, left);
    const size_t op_begin = here();
    std::string op(take().text);
    if (op == "not" || (op == "is" && at("not"))) op += concat(' ', take().text);
    add(comparison, Field::ops, word(op, op_begin));
    add(comparison, Field::comparators, binary());
  }
  return comparison ? finish(comparison, begin) : left;
}

const Node* Parser::binary(int least_precedence) {
  const size_t begin = here();
  const Node* left = unary();
  for (int precedence = precedence_of(peek()); precedence > least_precedence;
       precedence = precedence_of(peek())) {
    Node* node = start(Kind::BinOp, take().text);
    add(node, Field::left, left);
    add(node, Field::right, binary(precedence));
    left = finish(node, begin);
  }
  return left;
}

const Node* Parser::unary() {
  const size_t begin = here();
  if (at("-") || at("+") || at("~")) {
    const Nesting nesting(*this);
    Node* node = start(Kind::UnaryOp, take().text);
    add(node, Field::operand, unary());
    return finish(node, begin);
  }
  Node* awaited = accept("await") ? start(Kind::Await) : nullptr;
  const Node* base = primary();
  if (awaited) {
    add(awaited, Field::value, base);
    base = finish(awaited, begin);
  }
  if (!accept("**")) return base;
  const Nesting nesting(*this);
  Node* power = start(Kind::BinOp, "**");
  add(power, Field::left, base);
  add(power, Field::right, unary());
  return finish(power, begin);
}

const Node* Parser::primary() {
  const size_t begin = here();
  const Node* value = atom();
  while (true) {
    const size_t opening = here();
    Node* node = nullptr;
    if (accept(".")) {
      add(node = start(Kind::Attribute, name()), Field::value, value);
    } else if (accept("(")) {
      add(node = start(Kind::Call), Field::func, value);
      arguments(node, Field::args, opening);
    } else if (accept("[")) {
      add(node = start(Kind::Subscript), Field::value, value);
      const Node* index = list_of(&Parser::slice);
      if (index->kind == Kind::Starred) {
        Node* tuple = start(Kind::Tuple);
        add(tuple, Field::elts, index);
        tuple->span = index->span;
        index = tuple;
      }
      add(node, Field::slice, index);
      expect("]");
    } else {
      return value;
    }
    value = finish(node, begin);
  }
}

const Node* Parser::slice() {
  const size_t begin = here();
  const Node* lower = at(":") ? nullptr : starred_or_named();
  if (!accept(":")) return lower;
  Node* node = start(Kind::Slice);
  if (lower) add(node, Field::lower, lower);
  if (at_expression()) add(node, Field::upper, expression());
  if (accept(":") && at_expression()) add(node, Field::step, expression());
  return finish(node, begin);
}

void Parser::arguments(Node* call, Field positional, size_t opening) {
  while (!at(")")) {
    const size_t begin = here();
    if (at("**") || (peek().kind == Token::Kind::Name && at("=", 1))) {
      Node* keyword = start(Kind::keyword, at("**") ? "" : take().text);
      take();
      add(keyword, Field::value, expression());
      add(call, Field::keywords, finish(keyword, begin));
    } else if (const Node* value = starred_or_named(); at_comprehension()) {
      Node* generator = start(Kind::GeneratorExp);
      add(generator, Field::elt, value);
      comprehensions(generator);
      expect(")");
      return add(call, positional, finish(generator, opening));
    } else {
      if (value->kind != Kind::Starred && call->one(Field::keywords))
        throw Mistake{begin, last_end_, "a positional argument cannot follow a keyword argument"};
      add(call, positional, value);
    }
    if (!accept(",")) break;
  }
  expect(")");
}

void Parser::comprehensions(Node* owner) {
  while (at_comprehension()) {
    const size_t begin = here();
    Node* clause = start(Kind::comprehension, accept("async") ? "async" : "");
    take();
    add(clause, Field::target, list_of(&Parser::target));
    expect("in");
    add(clause, Field::iter, logical("or"));
    while (accept("if")) add(clause, Field::ifs, logical("or"));
    add(owner, Field::generators, finish(clause, begin));
  }
}

const Node* Parser::sequence(Kind plain, Kind comprehension, std::string_view closer) {
  const size_t begin = take().begin;
  const Node* first = at(closer)                            ? nullptr
                      : plain == Kind::Tuple && at("yield") ? expressions()
                                                            : starred_or_named();
  if (first && plain == Kind::Tuple && accept(closer)) return first;
  Node* node = start(at_comprehension() ? comprehension : plain);
  if (first) add(node, node->kind == plain ? Field::elts : Field::elt, first);
  comprehensions(node);
  while (node->kind == plain && accept(",") && !at(closer)) add(node, Field::elts, starred_or_named());
  expect(closer);
  return finish(node, begin);
}

const Node* Parser::braces() {
  const size_t begin = take().begin;
  Node* node = start(Kind::Dict);
  while (!at("}")) {
    const Node* key = accept("**") ? nullptr : starred_or_named();
    if (key && node->children.empty() && !at(":")) node->kind = Kind::Set;
    const bool is_set = node->kind == Kind::Set;
    if (key && !is_set) expect(":");
    const Node* value = is_set ? nullptr : expression();
    if (key && node->children.empty() && at_comprehension()) {
      node->kind = is_set ? Kind::SetComp : Kind::DictComp;
      add(node, is_set ? Field::elt : Field::key, key);
      if (value) add(node, Field::value, value);
      comprehensions(node);
      break;
    }
    if (is_set && !key) fail("an element");
    add(node, is_set ? Field::elts : Field::keys, key);
    if (value) add(node, Field::values, value);
    if (!accept(",")) break;
  }
  expect("}");
  return finish(node, begin);
}

const Node* Parser::atom() {
  const size_t begin = here();
  if (peek().kind == Token::Kind::Name) return finish(start(Kind::Name, take().text), begin);
  if (peek().kind == Token::Kind::Number) return number();
  if (peek().kind == Token::Kind::String) return strings();
  if (at("(")) return sequence(Kind::Tuple, Kind::GeneratorExp, ")");
  if (at("[")) return sequence(Kind::List, Kind::ListComp, "]");
  if (at("{")) return braces();
  Node* constant = start(Kind::Constant);
  if (at("True") || at("False")) {
    constant->constant = take().text == "True";
  } else if (accept("...")) {
    constant->constant = Ellipsis();
  } else if (!accept("None")) {
    fail("an expression");
  }
  return finish(constant, begin);
}

}  // namespace tl::syntax
