#pragma once
#include "syntax/lexer.h"

namespace tl::syntax {

/// Recursive descent over one logical line at a time. Private to this layer.
class Parser {
 public:
  Parser(std::string_view text, std::string_view file) : lexer_(text, file) {}

  Tree parse_module() &&;
  Tree parse_lone_expression() &&;

 private:
  /// Counts recursion, which brackets can drive without making the tree taller.
  class Nesting {
   public:
    explicit Nesting(Parser& parser);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --parser_.nesting_; }

   private:
    Parser& parser_;
  };

  // parser.cpp: tokens and nodes
  [[nodiscard]] const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  [[nodiscard]] bool at(std::string_view text, size_t ahead = 0) const;
  [[nodiscard]] size_t here() const { return peek().begin; }
  const Token& take();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string name();
  [[noreturn]] void fail(std::string_view expected) const;
  Node* start(Kind kind, std::string_view text = {});
  static void add(Node* node, Field field, const Node* child);
  /// Gives the node the span from `begin` to the last token taken.
  Node* finish(Node* node, size_t begin);
  Node* word(std::string_view text, size_t begin);
  [[nodiscard]] Mistake cause_of(const Mistake& mistake) const;
  void report(const Mistake& mistake);

  // statements.cpp
  void read_line();
  void block(Node* parent, Field field, int outer_indent);
  void statement(Node* parent, Field field);
  const Node* recover(Lexer::LineStart line, const Mistake& mistake);
  void simple_statements(Node* parent, Field field);
  const Node* simple_statement();
  const Node* assignment_or_expression();
  const Node* import();
  const Node* compound_statement();
  void suite(Node* parent, Field field);
  /// Moves on to the next line if it starts with `keyword` at `indent`.
  bool continues_with(std::string_view keyword, int indent);
  const Node* if_statement();
  const Node* try_statement();
  void with_items(Node* with);
  const Node* definition();
  void type_parameters(Node* owner);
  const Node* parameters(std::string_view closer);
  void require_target(const Node* target, size_t begin) const;

  // patterns.cpp
  const Node* match_statement();
  const Node* pattern();
  const Node* closed_pattern();
  const Node* named_pattern();
  void pattern_items(Node* sequence, std::string_view closer);

  // expressions.cpp
  [[nodiscard]] bool at_expression() const;
  /// Items separated by commas; more than one, or a last comma, makes a tuple.
  const Node* list_of(const Node* (Parser::*item)());
  const Node* expressions();
  const Node* starred_or_named();
  const Node* target();
  const Node* named();
  const Node* expression();
  const Node* logical(std::string_view op);
  const Node* inversion();
  const Node* binary(int least_precedence = 0);
  const Node* unary();
  const Node* primary();
  const Node* atom();
  const Node* sequence(Kind plain, Kind comprehension, std::string_view closer);
  const Node* braces();
  const Node* slice();
  void arguments(Node* call, Field positional, size_t opening);
  [[nodiscard]] bool at_comprehension() const { return at("for") || (at("async") && at("for", 1)); }
  void comprehensions(Node* owner);

  // literals.cpp
  const Node* number();
  const Node* strings();
  size_t format_parts(Node* joined, std::string& pending, size_t offset, size_t end, bool raw, bool in_spec);
  size_t format_field(Node* joined, std::string& pending, size_t offset, size_t end, bool raw);
  void flush_text(Node* joined, std::string& pending);

  Lexer lexer_;
  Tree tree_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
  size_t last_end_ = 0;
  int indent_ = 0;            ///< Of the line being parsed.
  Lexer::LineStart ahead_{};  ///< The line after it.
  int nesting_ = 0;
};

}  // namespace tl::syntax
