#include <algorithm>

#include "syntax/parser.h"

namespace tl::syntax {
namespace {

bool opens_block(std::string_view word) {
  constexpr std::string_view kWords[] = {"async",   "case", "class", "def",   "elif", "else",  "except",
                                         "finally", "for",  "if",    "match", "try",  "while", "with"};
  return std::ranges::binary_search(kWords, word);
}

bool is_augmented_assignment(const Token& token) {
  constexpr std::string_view kOthers[] = {"=", "==", "!=", "<=", ">=", ":="};
  return token.kind == Token::Kind::Symbol && token.text.ends_with('=') &&
         std::ranges::find(kOthers, token.text) == std::end(kOthers);
}

}  // namespace

void Parser::read_line() {
  tokens_ = lexer_.tokens(ahead_.offset);
  next_ = 0;
  indent_ = ahead_.indent;
  last_end_ = ahead_.offset;
  ahead_ = lexer_.next_code(
      lexer_.next_line(tokens_.back().kind == Token::Kind::End ? tokens_.back().end : ahead_.offset));
}

void Parser::block(Node* parent, Field field, int outer_indent) {
  const Nesting nesting(*this);
  const int indent = ahead_.indent;
  for (int previous = indent; ahead_.indent > outer_indent;) {
    if (ahead_.indent != indent && ahead_.indent != previous)
      report({ahead_.offset, ahead_.offset, "this line's indentation matches no block"});
    previous = ahead_.indent;
    if (previous >= 0) statement(parent, field);
  }
}

void Parser::statement(Node* parent, Field field) {
  const Lexer::LineStart line = ahead_;
  const size_t before = parent->children.size();
  if (parent->kind == Kind::Module && line.indent > 0 && indent_ != line.indent && before > 0)
    report({line.offset, line.offset, "this line's indentation matches no block"});
  read_line();
  try {
    if (const Node* compound = compound_statement()) return add(parent, field, compound);
    simple_statements(parent, field);
  } catch (const Mistake& mistake) {
    parent->children.resize(before);
    add(parent, field, recover(line, cause_of(mistake)));
  }
}

/// Skips the statement at `line`. Indentation says where it ends, since its brackets may not.
const Node* Parser::recover(Lexer::LineStart line, const Mistake& mistake) {
  ahead_ = line;
  read_line();
  const bool balanced = tokens_.back().kind == Token::Kind::End;
  const size_t first_line_end = lexer_.next_line(line.offset);
  Node* node = start(Kind::Error, tokens_.size() > 1 ? peek().text : "");
  const bool has_block =
      opens_block(node->text) || (balanced && tokens_.size() > 1 && tokens_[tokens_.size() - 2].text == ":");

  const bool declares = accept("def") || accept("class") || accept("for");
  Nodes targets;
  while (peek().kind == Token::Kind::Name && peek().begin < first_line_end) {
    targets.push_back(atom());
    if (!accept(",")) break;
  }
  for (const Node* bound : declares || at("=") || at(":") ? targets : Nodes())
    add(node, Field::targets, bound);

  // A later line's bracket may happen to close this one's; a line at its own level shows that it did not.
  const size_t lexed_end = ahead_.offset;
  ahead_ = lexer_.next_code(first_line_end);
  Lexer::LineStart scan = ahead_;
  const auto closes = [&] {
    return std::string_view(")]}").find(lexer_.text()[scan.offset]) != std::string_view::npos;
  };
  while (scan.indent > line.indent || (scan.indent == line.indent && closes())) {
    const bool ends_statement = scan.indent == line.indent;
    scan = lexer_.next_code(lexer_.next_line(scan.offset));
    if (!has_block || ends_statement || (balanced && scan.offset <= lexed_end)) ahead_ = scan;
  }

  last_end_ = std::min(first_line_end, lexer_.text().find_first_of("\r\n", line.offset));
  report(mistake);
  if (ahead_.indent > line.indent && nesting_ < kTallestTree / 4) block(node, Field::body, line.indent);
  node->span = lexer_.span(line.offset, last_end_);
  return node;
}

void Parser::simple_statements(Node* parent, Field field) {
  do {
    add(parent, field, simple_statement());
  } while (accept(";") && peek().kind != Token::Kind::End);
  if (peek().kind != Token::Kind::End) fail("the end of the statement");
}

const Node* Parser::simple_statement() {
  const size_t begin = here();
  if (at("import") || at("from")) return import();
  Node* node = nullptr;
  if (at("pass") || at("break") || at("continue")) {
    node = start(at("pass") ? Kind::Pass : at("break") ? Kind::Break : Kind::Continue);
    take();
  } else if (accept("return")) {
    node = start(Kind::Return);
    if (at_expression()) add(node, Field::value, expressions());
  } else if (accept("raise")) {
    node = start(Kind::Raise);
    if (at_expression()) add(node, Field::exc, expression());
    if (accept("from")) add(node, Field::cause, expression());
  } else if (accept("assert")) {
    add(node = start(Kind::Assert), Field::test, expression());
    if (accept(",")) add(node, Field::msg, expression());
  } else if (accept("del")) {
    node = start(Kind::Delete);
    do {
      add(node, Field::targets, target());
    } while (accept(",") && at_expression());
  } else if (at("global") || at("nonlocal")) {
    node = start(take().text == "global" ? Kind::Global : Kind::Nonlocal);
    do {
      const size_t name_begin = here();
      add(node, Field::names, word(name(), name_begin));
    } while (accept(","));
  } else if (at("type") && peek(1).kind == Token::Kind::Name) {
    take();
    add(node = start(Kind::TypeAlias), Field::name, atom());
    type_parameters(node);
    expect("=");
    add(node, Field::value, expression());
  } else {
    return assignment_or_expression();
  }
  return finish(node, begin);
}

void Parser::require_target(const Node* target, size_t begin) const {
  if (target->kind == Kind::Tuple || target->kind == Kind::List || target->kind == Kind::Starred) {
    for (const auto& [field, part] : target->children) require_target(part, begin);
  } else if (target->kind != Kind::Name && target->kind != Kind::Attribute &&
             target->kind != Kind::Subscript) {
    throw Mistake{begin, last_end_, "this cannot be assigned to"};
  }
}

const Node* Parser::assignment_or_expression() {
  const size_t begin = here();
  const Node* value = expressions();
  Node* node = nullptr;
  if (at(":") || is_augmented_assignment(peek())) {
    require_target(value, begin);
    const std::string_view op = take().text;
    add(node = start(op == ":" ? Kind::AnnAssign : Kind::AugAssign, op.substr(0, op.size() - 1)),
        Field::target, value);
    if (op == ":") add(node, Field::annotation, expression());
    if (op != ":" || accept("=")) add(node, Field::value, expressions());
    return finish(node, begin);
  }
  node = start(at("=") ? Kind::Assign : Kind::Expr);
  while (at("=")) {
    require_target(value, begin);
    add(node, Field::targets, value);
    take();
    value = expressions();
  }
  add(node, Field::value, value);
  return finish(node, begin);
}

const Node* Parser::import() {
  const size_t begin = here();
  const auto dotted = [&] {
    std::string path = name();
    while (accept(".")) path += "." + name();
    return path;
  };
  Node* node = start(accept("from") ? Kind::ImportFrom : Kind::Import);
  const bool from = node->kind == Kind::ImportFrom;
  while (from && (at(".") || at("..."))) node->text += take().text;
  if (from && (node->text.empty() || !at("import"))) node->text += dotted();
  expect("import");
  const bool bracketed = from && accept("(");
  do {
    const size_t alias_begin = here();
    Node* alias = start(Kind::alias, from && accept("*") ? "*" : from ? name() : dotted());
    if (accept("as")) {
      const size_t name_begin = here();
      add(alias, Field::asname, word(name(), name_begin));
    }
    add(node, Field::names, finish(alias, alias_begin));
  } while (accept(",") && !(bracketed && at(")")));
  if (bracketed) expect(")");
  return finish(node, begin);
}

void Parser::suite(Node* parent, Field field) {
  expect(":");
  if (peek().kind != Token::Kind::End) return simple_statements(parent, field);
  if (ahead_.indent > indent_) return block(parent, field, indent_);
  report({last_end_ - 1, last_end_, "expected an indented block after this"});
}

bool Parser::continues_with(std::string_view keyword, int indent) {
  if (ahead_.indent != indent || !lexer_.text().substr(ahead_.offset).starts_with(keyword)) return false;
  const std::vector<Token> line = lexer_.tokens(ahead_.offset);
  // A clause that is being typed is left to fail by itself, so that the ones before it stand.
  if (line.front().text != keyword || line.back().kind != Token::Kind::End ||
      std::ranges::count(line, ":", &Token::text) == 0)
    return false;
  read_line();
  return true;
}

const Node* Parser::if_statement() {
  const Nesting nesting(*this);
  const int indent = indent_;
  const size_t begin = take().begin;
  Node* node = start(Kind::If);
  add(node, Field::test, named());
  suite(node, Field::body);
  if (continues_with("elif", indent)) {
    add(node, Field::orelse, if_statement());
  } else if (continues_with("else", indent) && accept("else")) {
    suite(node, Field::orelse);
  }
  return finish(node, begin);
}

const Node* Parser::try_statement() {
  const int indent = indent_;
  const size_t begin = take().begin;
  Node* node = start(Kind::Try);
  suite(node, Field::body);
  while (continues_with("except", indent)) {
    const size_t handler_begin = take().begin;
    if (accept("*")) node->kind = Kind::TryStar;
    Node* handler = start(Kind::ExceptHandler);
    if (at_expression()) add(handler, Field::type, list_of(&Parser::expression));
    if (accept("as")) handler->text = name();
    suite(handler, Field::body);
    add(node, Field::handlers, finish(handler, handler_begin));
  }
  if (continues_with("else", indent) && accept("else")) suite(node, Field::orelse);
  if (continues_with("finally", indent) && accept("finally")) suite(node, Field::finalbody);
  if (!node->one(Field::handlers) && !node->one(Field::finalbody))
    report({begin, begin + 3, "this `try` has no `except` or `finally`"});
  return finish(node, begin);
}

void Parser::with_items(Node* with) {
  // Brackets hold the items if the colon follows them, unless they are an expression of their own.
  bool bracketed = at("(") && !at(")", 1) && !at("yield", 1);
  size_t ahead = 0;
  for (int depth = 0; bracketed && (depth > 0 || ahead == 0) && next_ + ahead + 1 < tokens_.size(); ++ahead) {
    depth += (at("(", ahead) || at("[", ahead) || at("{", ahead)) -
             (at(")", ahead) || at("]", ahead) || at("}", ahead));
    if (depth == 1 && (at("for", ahead) || at(":=", ahead))) bracketed = false;
  }
  bracketed = bracketed && at(":", ahead) && accept("(");
  do {
    const size_t begin = here();
    Node* item = start(Kind::withitem);
    add(item, Field::context_expr, expression());
    if (accept("as")) add(item, Field::optional_vars, target());
    add(with, Field::items, finish(item, begin));
  } while (accept(",") && !(bracketed && at(")")));
  if (bracketed) expect(")");
}

void Parser::type_parameters(Node* owner) {
  if (!accept("[")) return;
  do {
    const size_t begin = here();
    Node* parameter = start(accept("*")    ? Kind::TypeVarTuple
                            : accept("**") ? Kind::ParamSpec
                                           : Kind::TypeVar);
    parameter->text = name();
    if (accept(":")) add(parameter, Field::bound, expression());
    if (accept("=")) add(parameter, Field::default_value, starred_or_named());
    add(owner, Field::type_params, finish(parameter, begin));
  } while (accept(",") && !at("]"));
  expect("]");
}

const Node* Parser::parameters(std::string_view closer) {
  const size_t begin = here();
  Node* all = start(Kind::arguments);
  const auto parameter = [&] {
    const size_t name_begin = here();
    Node* node = start(Kind::arg, name());
    if (closer != ":" && accept(":")) add(node, Field::annotation, starred_or_named());
    return finish(node, name_begin);
  };
  bool keyword_only = false;
  while (!at(closer)) {
    if (accept("/")) {
      for (auto& [field, child] : all->children) field = field == Field::args ? Field::posonlyargs : field;
    } else if (accept("*")) {
      keyword_only = true;
      if (!at(",")) add(all, Field::vararg, parameter());
    } else if (accept("**")) {
      add(all, Field::kwarg, parameter());
    } else {
      const size_t name_begin = here();
      add(all, keyword_only ? Field::kwonlyargs : Field::args, parameter());
      const Node* value = accept("=") ? expression() : nullptr;
      if (value || keyword_only) {
        add(all, keyword_only ? Field::kw_defaults : Field::defaults, value);
      } else if (all->one(Field::defaults)) {
        throw Mistake{name_begin, last_end_, "a parameter without a default cannot follow one that has one"};
      }
    }
    if (!accept(",")) break;
  }
  finish(all, begin);
  expect(closer);
  return all;
}

const Node* Parser::definition() {
  Node* node = start(Kind::FunctionDef);
  const int indent = indent_;
  while (accept("@")) {
    add(node, Field::decorator_list, named());
    if (peek().kind != Token::Kind::End || ahead_.indent != indent) fail("a definition after the decorator");
    read_line();
  }
  const size_t begin = here();
  if (accept("class")) {
    node->kind = Kind::ClassDef;
    node->text = name();
    type_parameters(node);
    if (const size_t opening = here(); accept("(")) arguments(node, Field::bases, opening);
  } else {
    if (accept("async")) node->kind = Kind::AsyncFunctionDef;
    expect("def");
    node->text = name();
    type_parameters(node);
    expect("(");
    add(node, Field::args, parameters(")"));
    if (accept("->")) add(node, Field::returns, expression());
  }
  suite(node, Field::body);
  return finish(node, begin);
}

/// Null if the line is not one.
const Node* Parser::compound_statement() {
  const bool is_async = at("async");
  if (at("@") || at("class") || at("def", is_async)) return definition();
  if (at("if")) return if_statement();
  if (at("try")) return try_statement();
  if (at("match") && tokens_.size() > 3 && tokens_[tokens_.size() - 2].text == ":") return match_statement();
  if (!at("while") && !at("for", is_async) && !at("with", is_async)) return nullptr;

  const int indent = indent_;
  const size_t begin = here();
  accept("async");
  Node* node = nullptr;
  if (accept("with")) {
    with_items(node = start(is_async ? Kind::AsyncWith : Kind::With));
    suite(node, Field::body);
    return finish(node, begin);
  }
  if (accept("while")) {
    add(node = start(Kind::While), Field::test, named());
  } else {
    take();
    add(node = start(is_async ? Kind::AsyncFor : Kind::For), Field::target, list_of(&Parser::target));
    expect("in");
    add(node, Field::iter, expressions());
  }
  suite(node, Field::body);
  if (continues_with("else", indent) && accept("else")) suite(node, Field::orelse);
  return finish(node, begin);
}

}  // namespace tl::syntax
