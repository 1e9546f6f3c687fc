#include "arith/addressing.h"

#include "arith/hashes.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::arith {
namespace {

using ir::Expr;
using ir::Op;

bool fits_int32(const ir::Buffer& buffer, const ir::Exprs& strides, const Analyzer& known) {
  Interval reach{0, 0};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    reach = reach + Interval{0, known.bounds(buffer->shape[axis]).max} * known.bounds(strides[axis]);
  }
  return reach.inside(INT32_MIN, INT32_MAX);
}

bool has_product(const Expr& e) {
  return ir::contains(e, [](const Expr& part) { return part->op == Op::Mul; });
}

}  // namespace

Expr widen(const Expr& index) {
  const bool may_overflow = index->op == Op::Add || index->op == Op::Sub || index->op == Op::Mul;
  if (index->dtype != ir::kInt32 || !may_overflow) return ir::cast(index, ir::kInt64);
  return ir::binary(index->op, widen(index->args[0]), widen(index->args[1]));
}

Expr element_offset(const ir::Buffer& buffer, const ir::Exprs& indices, const Analyzer& known) {
  const ir::Exprs strides = ir::strides_of(buffer);
  const bool narrow = fits_int32(buffer, strides, known);
  Expr offset = ir::int_const(0, narrow ? ir::kInt32 : ir::kInt64);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    offset = offset + (narrow ? ir::cast(indices[axis], ir::kInt32) * ir::cast(strides[axis], ir::kInt32)
                              : widen(indices[axis]) * widen(strides[axis]));
  }
  return known.simplify(offset);
}

Expr in_bounds(const ir::Buffer& buffer, const ir::Exprs& indices, const Analyzer& known) {
  ir::Exprs checked = indices, shape = buffer->shape;
  for (size_t axis = 0; axis < checked.size(); ++axis) {
    const bool is_long =
        shape[axis]->dtype == ir::kInt64 || (has_product(shape[axis]) && !fits_its_type(shape[axis], known));
    // The last tile of an axis that nearly fills int32 may reach past it.
    const bool overhangs =
        ir::as_int(shape[axis]).value_or(0) > INT32_MAX / 2 && !fits_its_type(checked[axis], known);
    if (!is_long && !overhangs && !wraps_on_purpose(checked[axis], known)) continue;
    checked[axis] = widen(checked[axis]);
    shape[axis] = widen(shape[axis]);
  }
  return known.simplify(ir::within(checked, shape));
}

}  // namespace tl::arith
