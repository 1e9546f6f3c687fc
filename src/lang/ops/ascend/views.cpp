// Views of a part of a tile in UB, and tiles whose shape is known only at run time.
//
// A buffer on the chip has a constant shape and starts where its memory does. So either of these is a slice
// of a buffer that is large enough for every case:
//
//   T.decl_buffer((2, n), data=x.data, elem_offset=8)   =>   view[0:2, 8:8 + n], with the strides (n, 1)
#include "ir/build.h"
#include "lang/ops/ascend/dialect.h"
#include "lang/values/scalar.h"
#include "support/integer.h"

namespace tl::lang::ops::ascend {
namespace {

using ir::Expr;

constexpr int64_t kBitsOfUb = int64_t{256} << 13;

/// The most that each can be, but no more than `limit`.
std::vector<int64_t> bounds_of(Builder& b, const ir::Exprs& extents, int64_t limit) {
  std::vector<int64_t> bounds;
  for (const Expr& extent : extents)
    bounds.push_back(
        ir::as_int(extent).value_or(std::clamp<int64_t>(b.facts().bounds(extent).max, 1, limit)));
  return bounds;
}

/// No more than `limit`.
int64_t count_of(const std::vector<int64_t>& shape, int64_t limit) {
  int64_t count = 1;
  for (const int64_t extent : shape) count = std::min(count * std::min(extent, limit), limit);
  return count;
}

}  // namespace

bool is_ub(Builder& b, const ir::Buffer& buffer) {
  return (in_ascend_kernel(b) || !b.in_kernel()) && buffer->scope == ir::Scope::Shared &&
         memory_of(buffer) == ir::Memory::Main;
}

Value part_of_ub(Builder& b, ir::BufferNode view, const Expr& offset) {
  const ir::Buffer& tile = view.viewed;
  const auto size = ir::as_ints(tile->shape);
  const int64_t room = size ? count_of(*size, INT32_MAX) * tile->dtype.bits / view.dtype.bits : INT32_MAX;
  for (ir::Exprs* list : {&view.shape, &view.strides})
    *list = ir::map_all(*list, [&](const Expr& e) { return b.once(e); });
  if (view.strides.empty()) view.strides = ir::strides_of(ir::Buffer({.shape = view.shape}));
  const Expr first = b.once(offset);
  Expr last = first;
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    last = last + (view.shape[axis] - 1) * view.strides[axis];
  if (b.facts().proves(ir::lt(first, 0)) || b.facts().proves(ir::ge(last, room))) {
    mistake("view-size", "this view reaches from element ", first, " to ", b.facts().simplify(last), ", but ",
            quoted(tile), " has room for ", room, " of ", view.dtype)
        .note(tile->span, "declared here")
        .raise();
  }

  ir::Region part{{}, ir::Exprs(view.shape.size(), ir::index(0)), view.shape};
  if (!ir::is_int(first, 0) && !view.strides.empty() && ir::is_int(view.strides.back(), 1)) {
    part.origin.back() = first;
    view.shape.back() = first + view.shape.back();
  } else if (!ir::is_int(first, 0)) {
    part.origin.insert(part.origin.begin(), first);
    part.extents.insert(part.extents.begin(), ir::index(1));
    view.shape.insert(view.shape.begin(), first + 1);
    view.strides.insert(view.strides.begin(), ir::index(1));
  }
  view.shape = ir::indices(bounds_of(b, view.shape, room));
  if (view.strides == ir::strides_of(ir::Buffer({.shape = view.shape}))) view.strides.clear();
  view.span = b.here();
  part.buffer = ir::Buffer(std::move(view));
  return part.is_whole() ? Value(part.buffer) : Value(part);
}

Value allocate_on_chip(Builder& b, ir::BufferNode tile) {
  if (ir::as_ints(tile.shape)) return b.allocate(std::move(tile));
  const ir::Exprs shape = b.pin(tile.shape);
  const bool in_ub = tile.memory == ir::Memory::Main;
  // L1, which is twice as large, has the most room of all.
  const int64_t limit = kBitsOfUb * (in_ub ? 1 : 2) / tile.dtype.bits;
  std::vector<int64_t> bounds = bounds_of(b, shape, limit);
  const int64_t count = count_of(bounds, limit);
  if (count == limit && !in_ub) {
    mistake("run-time-tile-size", "nothing shows that a tile of shape ", shape_text(shape),
            " fits in its memory")
        .help("give each extent a bound, as in `T.min(n, 128)`")
        .raise();
  }
  const bool has_fixed_rows = !in_ub || ir::as_ints({shape.begin() + 1, shape.end()});
  if (count == limit && has_fixed_rows)
    bounds[0] = limit / count_of({bounds.begin() + 1, bounds.end()}, limit);
  tile.shape = ir::indices(has_fixed_rows ? bounds : std::vector{count});
  const ir::Buffer whole = b.allocate(std::move(tile));
  if (count == limit) {
    Expr bits = ir::int_const(whole->dtype.bits, ir::kInt64);
    for (const Expr& extent : shape) {
      b.require_host_value(extent, "the shape of a tile that has no bound");
      bits = bits * extent;
    }
    emit(b, kRunTimeSize, {(bits + 7) / 8}, {{ir::Region::whole(whole)}});
  }
  if (has_fixed_rows) return ir::Region{whole, ir::Exprs(shape.size(), ir::index(0)), shape};
  return part_of_ub(b, {.dtype = whole->dtype, .scope = whole->scope, .shape = shape, .viewed = whole},
                    ir::index(0));
}

}  // namespace tl::lang::ops::ascend
