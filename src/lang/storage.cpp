#include "lang/storage.h"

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

/// Sends the element accesses of one buffer to another.
ir::Block redirect(const ir::Block& block, const ir::Buffer& from, const ir::Buffer& to,
                   const std::function<ir::Exprs(const ir::Exprs&)>& position) {
  const ir::ExprMap change = [&](const Expr& e) {
    if (e->buffer != from) return e;
    ir::ExprNode node = *e;
    node.buffer = to;
    node.args = position(e->indices());
    if (e->op == ir::Op::Atomic) node.args.push_back(e->args.back());
    return ir::make(std::move(node));
  };
  return ir::rewrite(block, [&](const ir::Stmt& original) -> ir::Block {
    const ir::Stmt stmt = ir::map_exprs(original, [&](const Expr& e) { return ir::rewrite(e, change); });
    if (const auto* store = stmt.as<ir::Store>(); store && store->buffer == from) {
      return {ir::Stmt(ir::Store{to, position(store->indices), store->value}, stmt->span)};
    }
    const auto* alloc = stmt.as<ir::Alloc>();
    return {alloc && alloc->buffer == from ? ir::Stmt(ir::Alloc{to}, stmt->span) : stmt};
  });
}

/// The place of some access to `buffer`, or for a tile also to a view of it.
Span find_use(const ir::Block& block, const ir::Buffer& buffer) {
  Span found;
  ir::walk(block, [&](const ir::Stmt& stmt) {
    ir::for_each_access(stmt, [&](const ir::Buffer& used, ir::Access) {
      if (used == buffer || (used->scope != ir::Scope::Global && used.storage() == buffer))
        found = stmt->span;
    });
  });
  return found;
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
  kernel.body = redirect(kernel.body, tensor, flat, position);
  if (const Span use = find_use(kernel.body, tensor)) {
    error("late-layout", given.span, quoted(tensor), " must be given its layout before it is used")
        .note(use, "used here")
        .raise();
  }
}

struct Overrun {
  std::vector<int64_t> shape;  ///< That would hold every access.
  Span span;
};
using Overruns = std::map<ir::Buffer, Overrun>;

/// Looks only at accesses that every iteration makes, and whose index is a loop variable itself.
void find_overruns(const ir::Parallel& loop, Overruns& overruns) {
  for (const ir::Stmt& stmt : loop.body) {
    const auto check = [&](const ir::Buffer& tile, const ir::Exprs& indices) {
      for (size_t axis = 0; axis < indices.size() && tile->scope != ir::Scope::Global; ++axis) {
        const auto var = std::ranges::find(loop.vars, indices[axis]);
        if (var == loop.vars.end()) continue;
        const int64_t extent = ir::as_int(loop.extents[var - loop.vars.begin()]).value_or(0);
        if (extent <= tile->shape[axis]->integer) continue;
        Overrun& overrun =
            overruns.try_emplace(tile, Overrun{ir::static_shape(tile), stmt->span}).first->second;
        overrun.shape[axis] = std::max(overrun.shape[axis], extent);
      }
    };
    const std::function<void(const Expr&)> check_loads = [&](const Expr& e) {
      if (e->op == ir::Op::Load) check(e->buffer, e->args);
      for (const Expr& operand : std::span(e->args).first(ir::is_lazy(e) ? 1 : e->args.size()))
        check_loads(operand);
    };
    if (const auto* store = stmt.as<ir::Store>()) check(store->buffer, store->indices);
    ir::for_each_expr(stmt, check_loads);
  }
}

}  // namespace

void apply_tensor_layouts(ir::Kernel& kernel) {
  const auto is_tensor = [](const auto& entry) { return entry.first->scope == ir::Scope::Global; };
  for (const auto& entry : kernel.layouts) {
    if (is_tensor(entry)) apply_layout(kernel, entry.first, entry.second);
  }
  std::erase_if(kernel.layouts, is_tensor);
}

void fit_tiles_to_loops(ir::Kernel& kernel) {
  Overruns overruns;
  ir::walk(kernel.body, [&](const ir::Stmt& stmt) {
    if (const auto* loop = stmt.as<ir::Parallel>()) find_overruns(*loop, overruns);
  });
  for (const auto& [tile, overrun] : overruns) {
    if (tile->scope == ir::Scope::Fragment && !tile->viewed && !kernel.layouts.contains(tile)) {
      ir::BufferNode larger = *tile;
      larger.shape = ir::indices(overrun.shape);
      kernel.body = redirect(kernel.body, tile, ir::Buffer(std::move(larger)), std::identity());
      if (!find_use(kernel.body, tile)) continue;
    }
    error("index-range", overrun.span, "the loop runs past the end of ", quoted(tile),
          ": it needs the shape ", shape_text(ir::indices(overrun.shape)), ", not ", shape_text(tile->shape))
        .note(tile->span, "allocated here")
        .raise();
  }
}

}  // namespace tl::lang
