#pragma once
#include "sim/ptx/load/lexer.h"
#include "sim/ptx/load/syntax.h"

namespace tl::sim::ptx::syntax {

/// The lower half of the parser: tokens, constant expressions and operands.
class OperandParser {
 public:
  explicit OperandParser(std::string_view text) : lexer_(text), token_(lexer_.next()) {}

 protected:
  /// Bounds the recursion of whichever rule holds one.
  class Nesting {
   public:
    explicit Nesting(OperandParser& parser);
    Nesting(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  [[nodiscard]] const Token& token() const { return token_; }
  [[nodiscard]] bool at(Token::Kind kind) const { return token_.kind == kind; }
  [[nodiscard]] bool at(std::string_view text) const { return token_.text == text; }
  Token advance();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, std::string_view what);
  [[noreturn]] void expected(std::string_view what) const;

  /// A number from 0 to `limit`.
  uint64_t count(uint64_t limit);
  Operand operand();
  /// Operands up to and including `close`.
  std::vector<Operand> operands(std::string_view close);
  /// With the quotes and escapes resolved.
  std::string string();

 private:
  Operand expression(int tighter_than = 0);
  Operand term();
  Operand number();

  Lexer lexer_;
  Token token_;
  int depth_ = 0;
};

}  // namespace tl::sim::ptx::syntax
