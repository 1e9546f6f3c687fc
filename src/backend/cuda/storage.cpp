#include "backend/cuda/storage.h"

#include <tuple>

#include "arith/addressing.h"
#include "backend/cuda/panels.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "layout/map.h"
#include "layout/swizzle.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tl::backend::cuda {
namespace {

using ir::Buffer;
using ir::Expr;

Buffer widest_view(const ir::Block& body, const Buffer& owner) {
  Buffer widest = owner;
  ir::walk(body, [&](const ir::Stmt& stmt) {
    ir::for_each_access(stmt, [&](const Buffer& view, ir::Access) {
      if (view.storage() == owner && view->dtype.bits > widest->dtype.bits) widest = view;
    });
  });
  return widest;
}

/// Whether each `group` of neighbours stays one aligned run.
bool keeps_together(ir::LayoutMap map, int64_t group) {
  if (group == 1) return true;
  map.outputs = {layout::linearized(map)};
  try {
    std::ignore = layout::reshaped(map, {ir::index(product(*ir::as_ints(map.shape)) / group)}, 1, group);
    return true;
  } catch (const CompileError&) {
    return false;
  }
}

void apply_annotation(Lowering& lowering, const Buffer& buffer,
                      const ir::Kernel::AnnotatedLayout& annotation) {
  const Buffer& owner = buffer.storage();
  try {
    const bool as_declared = owner == buffer && annotation.map.shape == owner->shape;
    ir::LayoutMap map =
        as_declared ? annotation.map
                    : layout::reshaped(annotation.map, owner->shape, buffer->dtype.bits, owner->dtype.bits);
    if (!layout::is_injective(map)) {
      error("layout", {}, "it puts two elements in one place").raise();
    }
    std::string description = "the layout that `T.annotate_layout` gives";
    const Buffer view = widest_view(lowering.kernel.body, owner);
    if (!keeps_together(map, view->dtype.bits / owner->dtype.bits)) {
      const std::string harm = concat("splits or misaligns the elements of `", view->name, '`');
      // Only a program that sees addresses can tell one layout from another.
      const auto exposed = exposed_tiles(lowering.kernel);
      if (exposed.contains(owner)) error("layout", {}, "it ", harm, ", and ", exposed.at(owner)).raise();
      description = concat("row-major, since ", description, ' ', harm);
      map = layout::row_major(owner->shape);
    }
    const ir::Exprs extents = layout::output_shape(map);
    lowering.storage.set_layout(
        owner, {map.vars, ir::flatten(map.outputs, extents), product(*ir::as_ints(extents))});
    lowering.facts.push_back({Fact::Kind::Layout, buffer->span, buffer->name, description, map});
  } catch (const CompileError& failure) {
    error("layout", annotation.span, "`", buffer->name,
          "` cannot have this layout: ", failure.diagnostic().message)
        .raise();
  }
}

}  // namespace

std::set<Buffer> accessed_across_rows(const ir::Block& body) {
  const bool has_gemm =
      ir::contains(body, [](const ir::Stmt& stmt) { return stmt.as<ir::Gemm>() != nullptr; });
  std::set<Buffer> found;
  ir::walk(body, [&](const ir::Stmt& stmt) {
    if (const auto* gemm = stmt.as<ir::Gemm>()) found.insert({gemm->a.buffer, gemm->b.buffer});
    const auto* loop = stmt.as<ir::Parallel>();
    if (!loop) return;
    bool follows_accumulator = false;
    ir::walk(loop->body, [&](const ir::Stmt& inner) {
      ir::for_each_access(inner, [&](const Buffer& buffer, ir::Access) {
        follows_accumulator |= has_gemm && buffer->scope == ir::Scope::Fragment;
      });
    });
    ir::for_each_element(loop->body, [&](const Buffer& buffer, const ir::Exprs& indices, ir::Access) {
      if (indices.size() < 2 || loop->vars.size() < 2) return;
      if (follows_accumulator || ir::uses(indices[indices.size() - 2], loop->vars.back()))
        found.insert(buffer);
    });
  });
  return found;
}

void Storage::set_panels(const Buffer& owner, int span) {
  const ir::LayoutMap map = layout::in_panels(owner->shape, owner->dtype.bits, span);
  const ir::Exprs extents = layout::output_shape(map);
  set_layout(owner, {map.vars, ir::flatten(map.outputs, extents), product(ir::static_shape(owner))});
  panel_spans_[owner] = span;
}

int Storage::panel_span(const Buffer& buffer) const {
  const auto found = panel_spans_.find(buffer);
  return found == panel_spans_.end() ? 0 : found->second;
}

Expr Storage::unswizzled_bytes(const Buffer& tile, const ir::Exprs& indices,
                               const arith::Analyzer& known) const {
  const int size = tile->dtype.bytes();
  const int width = panel_span(tile) / size;
  if (width == 0) return known.simplify(ir::flatten(indices, tile->shape) * size);
  const size_t row = indices.size() - 2;
  ir::Exprs first = indices;
  first[row] = first.back() = ir::index(0);
  const Expr in_panel = indices[row] * width + indices.back() % width;
  return known.simplify(
      (ir::flatten(first, tile->shape) + indices.back() / width * width * tile->shape[row] + in_panel) *
      size);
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
  // Nothing is known about the alignment of an address that the program computed.
  if (buffer.storage()->address) return width == 1;
  const Expr at = offset(buffer, indices, known);
  return width == 1 || (known.stride(at, lane) == 1 && known.divisor(at - lane) % width == 0);
}

void choose_storage_layouts(Lowering& lowering) {
  choose_panels(lowering);
  const Storage by_hardware = lowering.storage;
  for (const auto& [buffer, annotation] : lowering.kernel.layouts) {
    if (buffer->scope == ir::Scope::Shared && !by_hardware.is_settled(buffer))
      apply_annotation(lowering, buffer, annotation);
  }
  std::set<Buffer> candidates = accessed_across_rows(lowering.kernel.body);
  for (const auto& [tile, reason] : fixed_tiles(lowering.kernel)) candidates.erase(tile);
  for (const Buffer& buffer : candidates) {
    if (buffer->scope != ir::Scope::Shared || buffer->viewed || lowering.storage.is_settled(buffer)) continue;
    if (const int span = lowering.storage.swizzle(buffer)) {
      lowering.facts.push_back(
          {Fact::Kind::Layout, buffer->span, buffer->name,
           concat("a ", span, "-byte swizzle, since it is accessed across its rows"),
           layout::completed(layout::swizzled(buffer->shape, buffer->dtype.bits, span))});
    }
  }
}

}  // namespace tl::backend::cuda
