#include "lang/tensor_layouts.h"

#include "arith/addressing.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/value.h"

namespace tl::lang {
namespace {

using ir::Expr;

Expr element_count(const ir::Exprs& shape) {
  Expr count = ir::int_const(1, ir::kInt64);
  for (const Expr& extent : shape) count = count * extent;
  return count->op == ir::Op::Int ? ir::index(count->integer) : count;
}

/// One more than the largest value of each output. One that grows with a dynamic extent ends with it.
ir::Exprs stored_shape(const ir::LayoutMap& layout) {
  arith::Analyzer known;
  ir::Substitution last;
  for (size_t axis = 0; axis < layout.vars.size(); ++axis) {
    if (ir::is_constant(layout.shape[axis])) {
      known.bind(layout.vars[axis], layout.shape[axis]);
    } else {
      known.bind(layout.vars[axis], arith::Interval{0, INT32_MAX});
    }
    last[layout.vars[axis]] = layout.shape[axis] - 1;
  }
  return ir::map_all(layout.outputs, [&](const Expr& output) {
    const int64_t largest = known.bounds(output).max;
    const Expr at_end = known.simplify(ir::substitute(output, last));
    const bool grows = !ir::is_constant(at_end) && largest > INT16_MAX;
    return grows ? at_end + 1 : ir::index(largest + 1);
  });
}

void apply_layout(ir::Kernel& kernel, const ir::Buffer& tensor, const ir::Kernel::AnnotatedLayout& given) {
  const ir::Exprs stored = stored_shape(given.map);
  const Expr size = element_count(tensor->shape);
  if (!tensor->strides.empty() ||
      ir::as_int(element_count(stored)).value_or(0) > ir::as_int(size).value_or(INT64_MAX)) {
    error("layout-size", given.span, "this layout needs ", shape_text(stored), " contiguous elements, which ",
          quoted(tensor), " does not have")
        .raise();
  }
  const ir::Buffer flat({.name = tensor->name,
                         .dtype = tensor->dtype,
                         .shape = {size},
                         .viewed = tensor.storage(),
                         .span = tensor->span});
  if (kernel.safe_values.contains(tensor)) kernel.safe_values[flat] = kernel.safe_values[tensor];

  const auto position = [&](const ir::Exprs& indices) {
    Expr offset =
        ir::flatten(ir::substitute(given.map.outputs, ir::pair_up(given.map.vars, indices)), stored);
    if (size->dtype == ir::kInt64) offset = arith::widen(offset);
    return ir::Exprs{ir::select(ir::within(indices, tensor->shape), offset, ir::index(-1))};
  };
  const ir::ExprMap redirect = [&](const Expr& e) {
    if (e->buffer != tensor) return e;
    ir::ExprNode node = *e;
    node.buffer = flat;
    node.args = position(e->indices());
    if (e->op == ir::Op::Atomic) node.args.push_back(e->args.back());
    return ir::make(std::move(node));
  };
  kernel.body = ir::rewrite(kernel.body, [&](const ir::Stmt& original) {
    ir::Stmt stmt = ir::map_exprs(original, [&](const Expr& e) { return ir::rewrite(e, redirect); });
    if (const auto* store = stmt.as<ir::Store>(); store && store->buffer == tensor) {
      stmt = ir::Stmt(ir::Store{flat, position(store->indices), store->value}, stmt->span);
    }
    ir::for_each_access(stmt, [&](const ir::Buffer& buffer, ir::Access) {
      if (buffer != tensor) return;
      error("late-layout", given.span, quoted(tensor), " must be given its layout before it is used")
          .note(stmt->span, "used here")
          .raise();
    });
    return ir::Block{stmt};
  });
}

}  // namespace

void apply_tensor_layouts(ir::Kernel& kernel) {
  const auto is_tensor = [](const auto& entry) { return entry.first->scope == ir::Scope::Global; };
  for (const auto& entry : kernel.layouts) {
    if (is_tensor(entry)) apply_layout(kernel, entry.first, entry.second);
  }
  std::erase_if(kernel.layouts, is_tensor);
}

}  // namespace tl::lang
