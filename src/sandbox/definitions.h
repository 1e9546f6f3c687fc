#pragma once
#include <functional>
#include <map>

#include "syntax/tree.h"

/// What can be told about a file from its syntax alone.
namespace tl::sandbox {

/// Calls `visit` on the node and, where that gives true, on what is inside it.
void walk(const syntax::Node& node, const std::function<bool(const syntax::Node&)>& visit);

[[nodiscard]] bool is_function(const syntax::Node& node);
/// Those that have a name of their own, in order: not `*args` or `**kwargs`.
[[nodiscard]] syntax::Nodes parameters_of(const syntax::Node& function);
/// Each `Name` that a statement binds, also in the blocks under it, but not in nested functions.
[[nodiscard]] syntax::Nodes names_bound_by(const syntax::Node& statement);
/// `c` for `a.b.c`, `a.b.c(...)` or `a.b.c[...]`.
[[nodiscard]] std::string_view final_name(const syntax::Node& expression);

/// The names that a file's imports bind, wherever they are.
class Imports {
 public:
  explicit Imports(const syntax::Node& root);
  /// `tilelang.language.copy` for `T.copy`. Empty unless it starts with an imported name.
  [[nodiscard]] std::string qualified(const syntax::Node& expression) const;
  [[nodiscard]] std::string qualified(std::string_view dotted) const;

 private:
  std::map<std::string, std::string, std::less<>> origins_;
};

struct Definition {
  enum class Style : uint8_t {
    Jit,      ///< Under `@tilelang.jit`.
    Factory,  ///< A plain function with a `@T.prim_func` directly inside.
    Bare,     ///< A `@T.prim_func` that is in no function.
  };
  const syntax::Node* node = nullptr;
  Style style = Style::Jit;
};

/// In the order of the source. None is inside another.
[[nodiscard]] std::vector<Definition> find_definitions(const syntax::Node& root);

}  // namespace tl::sandbox
