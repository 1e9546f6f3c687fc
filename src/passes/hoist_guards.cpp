#include "passes/hoist_guards.h"

#include "ir/traverse.h"

namespace tl::passes {
namespace {

const ir::If* only_branch(const ir::Block& body) {
  if (body.size() != 1) return nullptr;
  if (const auto* operation = body[0].as<ir::Lowered>()) return only_branch(operation->body);
  const auto* branch = body[0].as<ir::If>();
  return branch && branch->otherwise.empty() ? branch : nullptr;
}

}  // namespace

ir::Block hoist_guards(const ir::Block& body) {
  return ir::rewrite(body, [](const ir::Stmt& stmt) -> ir::Block {
    const auto* loop = stmt.as<ir::For>();
    const ir::If* branch = loop ? only_branch(loop->body) : nullptr;
    if (!branch || !ir::is_pure(branch->condition) || ir::uses(branch->condition, loop->var) ||
        ir::contains(branch->condition, ir::divides_by_variable))
      return {stmt};
    ir::For inner = *loop;
    inner.body = branch->then;
    return {{ir::If{branch->condition, {{inner, stmt->span}}}, stmt->span}};
  });
}

}  // namespace tl::passes
