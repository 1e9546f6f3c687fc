#include "ir/function.h"

#include "ir/build.h"

namespace tl::ir {

Expr Kernel::thread_number() const {
  Expr number = index(0);
  for (int axis = 2; axis >= 0; --axis) {
    if (threads[axis] > 1) number = number * threads[axis] + thread_index[axis];
  }
  return number;
}

std::map<Expr, Expr> Kernel::thread_indices_of(const Expr& number) const {
  const Exprs digits = unflatten(number, indices({threads[2], threads[1], threads[0]}));
  return {{thread_index[2], digits[0]}, {thread_index[1], digits[1]}, {thread_index[0], digits[2]}};
}

Expr Kernel::block_rank() const {
  Expr rank = index(0);
  for (int axis = 2; axis >= 0; --axis) {
    if (cluster[axis] > 1) rank = rank * cluster[axis] + block_index[axis] % cluster[axis];
  }
  return rank;
}

Expr Kernel::safe_value(const Buffer& buffer) const {
  const auto found = safe_values.find(buffer);
  return found != safe_values.end() ? found->second : number(0, buffer->dtype);
}

std::set<Expr> Function::scalar_parameters() const {
  std::set<Expr> scalars;
  for (const Param& param : params) {
    if (!param.buffer) scalars.insert(param.var);
  }
  return scalars;
}

}  // namespace tl::ir
