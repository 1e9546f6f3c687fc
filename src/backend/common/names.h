#pragma once
#include <unordered_map>
#include <unordered_set>

#include "ir/function.h"

namespace tl::backend {

/// Gives variables and buffers C identifiers that stay close to the user's names, but are never a
/// keyword, a built-in name, or a name that is visible already. Scopes nest as C's do.
class Names {
 public:
  /// Keeps every identifier that occurs in `code` from being given out.
  void reserve(std::string_view code);
  /// Reserves what the user's own C code may mean: the words of the prelude, and the functions called.
  void reserve(const ir::Kernel& kernel);

  /// An identifier like `wish`, taken until the scope closes.
  [[nodiscard]] std::string fresh(std::string_view wish);
  const std::string& declare(const ir::Expr& var);
  const std::string& declare(const ir::Buffer& buffer);
  /// Spells it as `text`, such as `threadIdx.x`, which must need no parentheses.
  const std::string& alias(const ir::Expr& var, std::string text);
  const std::string& alias(const ir::Buffer& buffer, std::string text);

  [[nodiscard]] bool has(const ir::Buffer& buffer) const;
  [[nodiscard]] const std::string& of(const ir::Expr& var) const;
  [[nodiscard]] const std::string& of(const ir::Buffer& buffer) const;

  void open_scope();
  void close_scope();

 private:
  struct Scope {
    std::vector<std::string> taken;
    std::unordered_map<int64_t, std::string> spellings;  ///< Variables by id, buffers by negated id.
  };
  [[nodiscard]] const std::string* find(int64_t key) const;

  std::unordered_set<std::string> taken_;
  std::vector<Scope> scopes_{1};
};

}  // namespace tl::backend
