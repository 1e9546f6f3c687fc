#include <tuple>

#include "harness.h"
#include "syntax/tree.h"

namespace tl::fuzz {
namespace {

void check(const Span& span) {
  ensure(span.line >= 1 && span.column >= 0 && span.end_column >= 0 &&
             std::tie(span.line, span.column) <= std::tie(span.end_line, span.end_column),
         "a span is not a range of the text");
}

void check(const syntax::Node& node, int depth) {
  ensure(depth <= syntax::kTallestTree + 1, "the tree is too tall to walk");
  check(node.span);
  for (const auto& [field, child] : node.children) {
    if (child) check(*child, depth + 1);
  }
}

void check(const syntax::Tree& tree) {
  if (tree.root) check(*tree.root, 1);
  for (const Diagnostic& mistake : tree.errors) check(mistake.span);
  for (const syntax::Comment& comment : tree.comments) check(comment.span);
}

}  // namespace

void try_input(std::string_view text) {
  const syntax::Tree module = syntax::parse(text, "fuzzed.py");
  ensure(module.root != nullptr, "a file has no tree");
  check(module);
  const syntax::Tree expression = syntax::parse_expression(text, "fuzzed.py");
  ensure(expression.root || !expression.errors.empty(), "an expression has neither a tree nor an error");
  check(expression);
}

}  // namespace tl::fuzz
