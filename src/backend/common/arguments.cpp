#include "backend/common/arguments.h"

#include "ir/traverse.h"

namespace tl::backend {
namespace {

void for_each_var(const ir::Expr& root, const std::function<void(const ir::Expr&)>& visit) {
  ir::walk(root, [&](const ir::Expr& e) {
    if (e->op == ir::Op::Var) visit(e);
  });
}

void for_each_var(const ir::Buffer& buffer, const std::function<void(const ir::Expr&)>& visit) {
  for (const ir::Expr& extent : buffer->shape) for_each_var(extent, visit);
  for (const ir::Expr& stride : buffer->strides) for_each_var(stride, visit);
  if (buffer->address) for_each_var(buffer->address, visit);
}

}  // namespace

ir::Exprs symbols_of(const ir::Function& function) {
  ir::Exprs symbols;
  std::set<ir::Expr> seen;
  const auto add = [&](const ir::Expr& var) {
    if (seen.insert(var).second) symbols.push_back(var);
  };
  for (const ir::Param& param : function.params) {
    if (param.buffer) {
      for_each_var(param.buffer, add);
    } else {
      add(param.var);
    }
  }
  return symbols;
}

std::vector<Entry::Argument> arguments_of(const ir::Function& function, const ir::Kernel& kernel) {
  std::set<ir::Buffer> buffers;
  std::set<ir::Expr> vars;
  const auto use = [&](const ir::Expr& var) { vars.insert(var); };
  ir::walk(kernel.body, [&](const ir::Stmt& stmt) {
    ir::for_each_expr(stmt, [&](const ir::Expr& e) { for_each_var(e, use); });
    ir::for_each_access(stmt, [&](const ir::Buffer& buffer, ir::Access) {
      buffers.insert(buffer);
      buffers.insert(buffer.storage());
    });
  });
  for (const ir::Buffer& buffer : buffers) for_each_var(buffer, use);
  for (const auto& [buffer, value] : kernel.safe_values) for_each_var(value, use);

  std::vector<Entry::Argument> arguments;
  const auto add_tensor = [&](const ir::Buffer& buffer) {
    if (buffers.contains(buffer)) arguments.push_back({.buffer = buffer, .alignment = buffer->dtype.bytes()});
  };
  for (const ir::Param& param : function.params) add_tensor(param.buffer);
  for (const ir::Buffer& workspace : function.workspaces) add_tensor(workspace);
  for (const ir::Expr& symbol : symbols_of(function)) {
    if (vars.contains(symbol)) arguments.push_back({.var = symbol});
  }
  return arguments;
}

}  // namespace tl::backend
