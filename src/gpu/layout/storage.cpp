#include "gpu/layout/storage.h"

#include "arith/addressing.h"
#include "ir/build.h"
#include "ir/inspect/print.h"
#include "ir/traverse.h"
#include "layout/map.h"
#include "layout/swizzle.h"
#include "support/integer.h"
#include "support/text.h"

namespace tl::gpu {

using ir::Buffer;
using ir::Expr;

Expr address_of(const Buffer& tensor) { return ir::reinterpret(tensor.storage()->address, ir::kInt64); }

void Storage::set_swizzle_atoms(const Buffer& owner, int span) {
  const ir::LayoutMap map = layout::in_swizzle_atoms(owner->shape, owner->dtype.bits, span);
  const int64_t width = span / owner->dtype.bytes();
  ir::Exprs extents = owner->shape;
  extents.back() = ir::index(width);
  extents.insert(extents.end() - 2, owner->shape.back() / width);
  set_layout(owner, {map.vars, ir::flatten(map.outputs, extents), product(ir::static_shape(owner))});
  swizzle_bytes_[owner] = span;
}

int Storage::swizzle_bytes(const Buffer& buffer) const {
  const auto found = swizzle_bytes_.find(buffer);
  return found == swizzle_bytes_.end() ? 0 : found->second;
}

Expr Storage::unswizzled_bytes(const Buffer& tile, const ir::Exprs& indices,
                               const arith::Analyzer& known) const {
  const int size = tile->dtype.bytes();
  const int width = swizzle_bytes(tile) / size;
  if (width == 0) return known.simplify(ir::flatten(indices, tile->shape) * size);
  const size_t row = indices.size() - 2;
  ir::Exprs first = indices;
  first[row] = first.back() = ir::index(0);
  const Expr in_atom = indices[row] * width + indices.back() % width;
  return known.simplify(
      (ir::flatten(first, tile->shape) + indices.back() / width * width * tile->shape[row] + in_atom) * size);
}

int Storage::swizzle(const Buffer& owner) {
  if (owner->shape.size() < 2) return 0;
  const std::vector<int64_t> shape = ir::static_shape(owner);
  const int span = layout::widest_swizzle(shape.back() * owner->dtype.bytes());
  if (span == 16) return 0;
  const ir::LayoutMap map = layout::swizzled(owner->shape, owner->dtype.bits, span);
  set_layout(owner, {map.vars, ir::flatten(map.outputs, owner->shape), product(shape)});
  return span;
}

Expr Storage::offset(const Buffer& buffer, const ir::Exprs& indices, const arith::Analyzer& known) const {
  const Buffer& owner = buffer.storage();
  const auto found = layouts_.find(owner);
  if (found == layouts_.end()) return arith::element_offset(buffer, indices, known);
  const Layout& layout = found->second;
  const auto place = [&](const ir::Exprs& at) {
    return ir::substitute(layout.offset, ir::pair_up(layout.vars, at));
  };
  if (buffer == owner) return known.simplify(place(indices));
  const int size = buffer->dtype.bytes();
  const int owner_size = owner->dtype.bytes();
  const Expr byte = arith::element_offset(buffer, indices, known) * size;
  return known.simplify(
      (place(ir::unflatten(byte / owner_size, owner->shape)) * owner_size + byte % owner_size) / size);
}

int64_t Storage::bytes(const Buffer& shared) const {
  const auto found = layouts_.find(shared);
  return (found != layouts_.end() ? found->second.elements : product(ir::static_shape(shared))) *
         shared->dtype.bytes();
}

bool Storage::is_aligned_run(const Buffer& buffer, const ir::Exprs& indices, const Expr& lane, int64_t width,
                             const arith::Analyzer& known) const {
  if (buffer.storage()->address && width > 1 &&
      known.divisor(address_of(buffer)) % (width * buffer->dtype.bytes()) != 0)
    return false;
  const Expr at = offset(buffer, indices, known);
  return width == 1 || (known.stride(at, lane) == 1 && known.divisor(at - lane) % width == 0);
}

std::string to_string(const Storage& storage) {
  return join(storage.layouts_, "", [](const auto& each) {
    const auto& [tile, layout] = each;
    return concat(tile->name, '[', join(layout.vars, ", ", [](const Expr& var) { return var->name; }),
                  "] is at ", ir::to_string(layout.offset), '\n');
  });
}

}  // namespace tl::gpu
