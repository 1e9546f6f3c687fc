#include "syntax/parser.h"

#include <algorithm>

namespace tl::syntax {
namespace {

constexpr int kDeepestNesting = 220;
/// A file with more than this is not a program being typed.
constexpr size_t kMostErrors = 200;

}  // namespace

Parser::Nesting::Nesting(Parser& parser) : parser_(parser) {
  if (parser.nesting_ >= kDeepestNesting)
    throw Mistake{parser.here(), parser.peek().end, "this is nested too deeply"};
  ++parser.nesting_;
}

bool Parser::at(std::string_view text, size_t ahead) const {
  const Token& token = peek(ahead);
  return token.text == text && token.kind != Token::Kind::Invalid;
}

const Token& Parser::take() {
  const Token& token = peek();
  ++next_;
  last_end_ = token.end;
  return token;
}

bool Parser::accept(std::string_view text) {
  if (!at(text)) return false;
  take();
  return true;
}

void Parser::expect(std::string_view text) {
  if (!accept(text)) fail(concat("`", text, "`"));
}

std::string Parser::name() {
  if (peek().kind != Token::Kind::Name) fail("a name");
  return std::string(take().text);
}

void Parser::fail(std::string_view expected) const {
  const Token& found = peek();
  if (found.kind == Token::Kind::End)
    throw Mistake{last_end_, last_end_, concat("expected ", expected, " before the end of the line")};
  throw Mistake{found.begin, found.end, concat("expected ", expected, " here")};
}

Node* Parser::start(Kind kind, std::string_view text) {
  return &tree_.nodes.emplace_back(Node{.kind = kind, .text = std::string(text)});
}

void Parser::add(Node* node, Field field, const Node* child) {
  node->children.emplace_back(field, child);
  if (child) node->height = std::max(node->height, child->height + 1);
}

Node* Parser::finish(Node* node, size_t begin) {
  if (node->height > kTallestTree - nesting_) throw Mistake{begin, last_end_, "this is nested too deeply"};
  node->span = lexer_.span(begin, std::max(begin, last_end_));
  return node;
}

Node* Parser::word(std::string_view text, size_t begin) { return finish(start(Kind::Word, text), begin); }

/// What the lexer found wrong is the cause, even where the parser stumbles before it.
Mistake Parser::cause_of(const Mistake& mistake) const {
  const Token& last = tokens_.back();
  return last.kind == Token::Kind::Invalid ? Mistake{last.begin, last.end, std::string(last.text)} : mistake;
}

void Parser::report(const Mistake& mistake) {
  tree_.errors.push_back(error("syntax", lexer_.span(mistake.begin, mistake.end), mistake.message));
  if (tree_.errors.size() == kMostErrors)
    tree_.errors.back().message = "too many syntax errors; the rest of the file is ignored";
  if (tree_.errors.size() >= kMostErrors) ahead_ = lexer_.next_code(lexer_.text().size());
}

Tree Parser::parse_module() && {
  Node* module = start(Kind::Module);
  ahead_ = lexer_.next_code(0);
  if (ahead_.indent > 0) report({ahead_.offset, ahead_.offset, "this line is indented for no reason"});
  while (ahead_.indent >= 0) statement(module, Field::body);
  module->span = lexer_.span(0, lexer_.text().size());
  tree_.root = module;
  tree_.comments = lexer_.comments();
  return std::move(tree_);
}

Tree Parser::parse_lone_expression() && {
  try {
    tokens_ = lexer_.tokens(0, lexer_.text().size());
    const Node* root = expressions();
    if (peek().kind != Token::Kind::End) fail("the end of the expression");
    tree_.root = root;
  } catch (const Mistake& mistake) {
    report(cause_of(mistake));
  }
  return std::move(tree_);
}

Tree parse(std::string_view text, std::string_view file) { return Parser(text, file).parse_module(); }

Tree parse_expression(std::string_view text, std::string_view file) {
  return Parser(text, file).parse_lone_expression();
}

}  // namespace tl::syntax
