#pragma once
#include "ir/function.h"
#include "ir/traverse.h"

namespace tl::gpu {

/// The part of a kernel that another thread could run for itself, ahead of the rest: arithmetic on block
/// indices, parameters and tensors that the kernel does not write, with the variables and control flow
/// that depend on nothing else.
class ProducerSlice {
 public:
  explicit ProducerSlice(const ir::Kernel& kernel);

  [[nodiscard]] bool knows(const ir::Expr& e) const;
  /// Whether it can tell when the statement runs, and the values of its expressions.
  [[nodiscard]] bool follows(const ir::Stmt& stmt) const { return followed_.contains(stmt.get()); }

  /// The kernel with only the statements that `tasks` replaces, and what they depend on.
  [[nodiscard]] ir::Block slice(const std::map<const ir::StmtNode*, ir::Block>& tasks) const;

 private:
  void visit(const ir::Block& block, bool followed);
  [[nodiscard]] bool has_unknown_jump(const ir::Block& body, bool followed) const;

  ir::Block body_;
  std::set<ir::Buffer> unknown_buffers_;
  std::set<ir::Expr> unknown_vars_;
  std::set<const ir::StmtNode*> followed_;
};

}  // namespace tl::gpu
