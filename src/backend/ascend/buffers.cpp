// How buffers and their views lie in memory.
#include "arith/addressing.h"
#include "backend/ascend/tasks.h"
#include "ir/build.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "layout/map.h"
#include "support/integer.h"

namespace tl::backend::ascend {

using ir::Buffer;
using ir::Expr;

bool is_global(const Buffer& buffer) { return buffer->scope == ir::Scope::Global; }

bool is_in(const Buffer& buffer, ir::Memory memory) {
  return buffer->scope == ir::Scope::Shared && memory_of(buffer) == memory;
}

bool is_flipped(const Buffer& buffer, const Context& context) {
  auto found = context.flipped.find(buffer);
  if (found == context.flipped.end()) found = context.flipped.find(buffer.storage());
  return found != context.flipped.end() && found->second;
}

int group_of(const Buffer& buffer) {
  return is_in(buffer, ir::Memory::L0C) ? kFractalRows : kBlockBytes * 8 / buffer->dtype.bits;
}

Expr in_bytes(const Expr& elements, ir::DType dtype) {
  return dtype.is_sub_byte() && dtype.lanes == 1 ? (elements + 1) / 2 : elements * dtype.bytes();
}

Expr offset_in_memory(const Buffer& buffer, const ir::Exprs& indices, const arith::Analyzer& known,
                      const Context& context) {
  const auto given = context.kernel.layouts.find(buffer);
  if (given == context.kernel.layouts.end()) return arith::element_offset(buffer, indices, known);
  const ir::LayoutMap& map = given->second.map;
  return ir::substitute(layout::linearized(map), ir::pair_up(map.vars, indices));
}

bool is_partial_view(const Buffer& buffer) {
  const auto bits = [](const Buffer& each) { return product(ir::static_shape(each)) * each->dtype.bits; };
  return buffer->scope == ir::Scope::Shared && buffer->viewed &&
         (!buffer->strides.empty() || bits(buffer) != bits(buffer.storage()));
}

std::optional<int64_t> fractal_pitch(const Buffer& buffer, int group, const Context& context) {
  const auto given = context.kernel.layouts.find(buffer);
  if (given == context.kernel.layouts.end() || buffer->shape.size() < 2) return std::nullopt;
  const ir::LayoutMap& map = given->second.map;
  const Expr& row = map.vars.rbegin()[1];
  const Expr& column = map.vars.back();
  arith::Analyzer inside;
  for (size_t axis = 0; axis < map.vars.size(); ++axis) inside.bind(map.vars[axis], map.shape[axis]);
  const int64_t rows = map.shape.rbegin()[1]->integer;
  for (const int64_t pitch : {rows, round_up(rows, kFractalRows)}) {
    ir::Exprs position(map.vars.begin(), map.vars.end() - 2);
    ir::Exprs shape(map.shape.begin(), map.shape.end() - 2);
    position.insert(position.end(), {column / group, row, column % group});
    shape.insert(shape.end(), {(map.shape.back() + (group - 1)) / group, ir::index(pitch), ir::index(group)});
    if (inside.proves_equal(layout::linearized(map), ir::flatten(position, shape))) return pitch;
  }
  return std::nullopt;
}

void for_each_input(const ir::Stmt& stmt, const std::function<void(const Expr&)>& visit) {
  ir::for_each_expr(stmt, visit);
  ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
    if (buffer->scope > ir::Scope::Shared) return;
    for (const ir::Exprs* list : {&buffer->shape, &buffer->strides}) {
      for (const Expr& e : *list) visit(e);
    }
    if (buffer.storage()->address) visit(buffer.storage()->address);
  });
}

ir::Block with_values(const ir::Block& block, const ir::Substitution& values) {
  std::map<Buffer, Buffer> views;
  return ir::map_places(ir::substitute(block, values), [&](ir::Place place) {
    if (!place.buffer->viewed) return place;
    const auto [entry, is_new] = views.try_emplace(place.buffer, place.buffer);
    if (is_new) {
      ir::BufferNode view = *place.buffer;
      view.shape = ir::substitute(view.shape, values);
      view.strides = ir::substitute(view.strides, values);
      if (view.shape != place.buffer->shape || view.strides != place.buffer->strides)
        entry->second = Buffer(std::move(view));
    }
    return ir::Place{entry->second, std::move(place.indices)};
  });
}

}  // namespace tl::backend::ascend
