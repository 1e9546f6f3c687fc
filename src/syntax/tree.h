#pragma once
#include <deque>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "support/diagnostic.h"

/// Python's syntax tree, with the kinds, fields and spans of its `ast` module.
namespace tl::syntax {

// clang-format off
#define TL_SYNTAX_KINDS(X)                                                                             \
  X(Module) X(FunctionDef) X(AsyncFunctionDef) X(ClassDef) X(Return) X(Delete) X(Assign) X(TypeAlias)  \
  X(AugAssign) X(AnnAssign) X(For) X(AsyncFor) X(While) X(If) X(With) X(AsyncWith) X(Match) X(Raise)   \
  X(Try) X(TryStar) X(Assert) X(Import) X(ImportFrom) X(Global) X(Nonlocal) X(Expr) X(Pass) X(Break)   \
  X(Continue) X(BoolOp) X(NamedExpr) X(BinOp) X(UnaryOp) X(Lambda) X(IfExp) X(Dict) X(Set)             \
  X(ListComp) X(SetComp) X(DictComp) X(GeneratorExp) X(Await) X(Yield) X(YieldFrom) X(Compare)         \
  X(Call) X(FormattedValue) X(JoinedStr) X(Constant) X(Attribute) X(Subscript) X(Starred) X(Name)      \
  X(List) X(Tuple) X(Slice) X(comprehension) X(ExceptHandler) X(arguments) X(arg) X(keyword) X(alias)  \
  X(withitem) X(match_case) X(MatchValue) X(MatchSingleton) X(MatchSequence) X(MatchMapping)           \
  X(MatchClass) X(MatchStar) X(MatchAs) X(MatchOr) X(TypeVar) X(ParamSpec) X(TypeVarTuple)             \
  X(Word) X(Error)

#define TL_SYNTAX_FIELDS(X)                                                                            \
  X(annotation) X(args) X(asname) X(bases) X(body) X(bound) X(cases) X(cause) X(cls) X(comparators)    \
  X(context_expr) X(decorator_list) X(default_value) X(defaults) X(elt) X(elts) X(exc) X(finalbody)    \
  X(format_spec) X(func) X(generators) X(guard) X(handlers) X(ifs) X(items) X(iter) X(key) X(keys)     \
  X(keywords) X(kw_defaults) X(kwarg) X(kwd_attrs) X(kwd_patterns) X(kwonlyargs) X(left) X(lower)      \
  X(msg) X(name) X(names) X(operand) X(ops) X(optional_vars) X(orelse) X(pattern) X(patterns)          \
  X(posonlyargs) X(returns) X(right) X(slice) X(step) X(subject) X(target) X(targets) X(test) X(type)  \
  X(type_params) X(upper) X(value) X(values) X(vararg)
// clang-format on

/// Two kinds are not Python's. A `Word` is an operator or a name where `ast` has a list of strings. An
/// `Error` is a statement that did not parse; its `text` is its first word, its `targets` the names that
/// it seems to bind, and its `body` the block under it.
enum class Kind : uint8_t {
#define TL_ENUMERATOR(name) name,
  TL_SYNTAX_KINDS(TL_ENUMERATOR)
};
enum class Field : uint8_t { TL_SYNTAX_FIELDS(TL_ENUMERATOR) };
#undef TL_ENUMERATOR

[[nodiscard]] std::string_view name_of(Kind kind);
[[nodiscard]] std::string_view name_of(Field field);

struct None {};
struct Ellipsis {};
struct Bytes {
  std::string data;
};
struct Imaginary {
  double value;
};
/// An integer beyond int64, as it was written, without underscores.
struct LargeInteger {
  std::string digits;
};
/// Strings are UTF-8. A `\N{...}` escape is left as it was written.
using Constant =
    std::variant<None, Ellipsis, bool, int64_t, LargeInteger, double, Imaginary, std::string, Bytes>;

struct Node;
using Nodes = std::vector<const Node*>;

struct Node {
  Kind kind;
  Span span;
  /// The node's one name or operator: `id`, `attr`, `name`, `arg`, `module`, `rest`, or `op` as it is
  /// written (`+`, `not`, `is not`). An `ImportFrom` starts with its dots; a `FormattedValue` has its
  /// conversion here, and an asynchronous `comprehension` has `async`.
  std::string text;
  Constant constant;
  std::vector<std::pair<Field, const Node*>> children;
  int height = 1;  ///< At most `kTallestTree`, so that walks may recurse.

  /// Null if it is absent.
  [[nodiscard]] const Node* one(Field field) const;
  /// Holds nulls where `ast` holds `None`: in `keys` and `kw_defaults`.
  [[nodiscard]] Nodes many(Field field) const;
};

inline constexpr int kTallestTree = 400;

struct Comment {
  Span span;
  std::string text;  ///< From the `#`.
};

struct Tree {
  const Node* root = nullptr;
  std::vector<Diagnostic> errors;
  std::vector<Comment> comments;
  std::deque<Node> nodes;  ///< Owns them all. Moving the tree keeps them where they are.

  Tree() = default;
  Tree(Tree&&) = default;
  Tree& operator=(Tree&&) = default;
  ~Tree() = default;
};

/// Always gives a tree. A statement that does not parse becomes an `Error`, and parsing goes on at the
/// next line that is indented no further, so an unclosed bracket costs only its own statement.
/// The text is UTF-8, with any line endings; a byte-order mark is skipped and counts for no column.
[[nodiscard]] Tree parse(std::string_view text, std::string_view file);

/// One expression, or a bare tuple, as the tree's root. The root is null if there are errors.
[[nodiscard]] Tree parse_expression(std::string_view text, std::string_view file);

}  // namespace tl::syntax
