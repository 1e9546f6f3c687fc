#include "syntax/parser.h"

namespace tl::syntax {

const Node* Parser::match_statement() {
  const int outer_indent = indent_;
  const size_t begin = take().begin;
  Node* node = start(Kind::Match);
  add(node, Field::subject, expressions());
  expect(":");
  for (const int indent = ahead_.indent; indent > outer_indent && continues_with("case", indent);) {
    const size_t case_begin = take().begin;
    const size_t pattern_begin = here();
    Node* clause = start(Kind::match_case);
    const Node* first = pattern();
    if (at(",") || first->kind == Kind::MatchStar) {
      Node* sequence = start(Kind::MatchSequence);
      add(sequence, Field::patterns, first);
      while (accept(",") && !at(":") && !at("if")) add(sequence, Field::patterns, pattern());
      first = finish(sequence, pattern_begin);
    }
    add(clause, Field::pattern, first);
    if (accept("if")) add(clause, Field::guard, named());
    suite(clause, Field::body);
    add(node, Field::cases, finish(clause, case_begin));
  }
  if (!node->one(Field::cases)) fail("an indented `case`");
  return finish(node, begin);
}

const Node* Parser::pattern() {
  const Nesting nesting(*this);
  const size_t begin = here();
  if (accept("*")) {
    const std::string bound = name();
    return finish(start(Kind::MatchStar, bound == "_" ? "" : bound), begin);
  }
  const Node* result = closed_pattern();
  if (at("|")) {
    Node* either = start(Kind::MatchOr);
    add(either, Field::patterns, result);
    while (accept("|")) add(either, Field::patterns, closed_pattern());
    result = finish(either, begin);
  }
  if (!accept("as")) return result;
  Node* bound = start(Kind::MatchAs, name());
  add(bound, Field::pattern, result);
  return finish(bound, begin);
}

void Parser::pattern_items(Node* sequence, std::string_view closer) {
  while (!at(closer)) {
    const bool by_keyword = sequence->kind == Kind::MatchClass && at("=", 1);
    if (by_keyword) {
      const size_t begin = here();
      add(sequence, Field::kwd_attrs, word(name(), begin));
      take();
    }
    add(sequence, by_keyword ? Field::kwd_patterns : Field::patterns, pattern());
    if (!accept(",")) break;
  }
  expect(closer);
}

const Node* Parser::named_pattern() {
  const size_t begin = here();
  const Node* path = atom();
  while (accept(".")) {
    Node* attribute = start(Kind::Attribute, name());
    add(attribute, Field::value, path);
    path = finish(attribute, begin);
  }
  if (path->kind == Kind::Name && !at("("))
    return finish(start(Kind::MatchAs, path->text == "_" ? "" : path->text), begin);
  Node* node = start(at("(") ? Kind::MatchClass : Kind::MatchValue);
  add(node, at("(") ? Field::cls : Field::value, path);
  if (accept("(")) pattern_items(node, ")");
  return finish(node, begin);
}

const Node* Parser::closed_pattern() {
  const size_t begin = here();
  if (peek().kind == Token::Kind::Name) return named_pattern();
  Node* node = nullptr;
  if (at("(") || at("[")) {
    const bool round = take().text == "(";
    pattern_items(node = start(Kind::MatchSequence), round ? ")" : "]");
    const Node* only = node->children.size() == 1 ? node->children[0].second : nullptr;
    if (round && only && only->kind != Kind::MatchStar && tokens_[next_ - 2].text != ",") return only;
  } else if (accept("{")) {
    node = start(Kind::MatchMapping);
    while (!at("}")) {
      if (accept("**")) {
        node->text = name();
      } else {
        add(node, Field::keys, binary());
        expect(":");
        add(node, Field::patterns, pattern());
      }
      if (!accept(",")) break;
    }
    expect("}");
  } else if (at("None") || at("True") || at("False")) {
    node = start(Kind::MatchSingleton);
    node->constant = atom()->constant;
  } else {
    constexpr int kAboveBitwiseOr = 1;
    add(node = start(Kind::MatchValue), Field::value, binary(kAboveBitwiseOr));
  }
  return finish(node, begin);
}

}  // namespace tl::syntax
