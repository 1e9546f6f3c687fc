// The edges of a tile that a kernel stores, but never writes.
#include <algorithm>

#include "backend/ascend/tasks.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::backend::ascend {
namespace {

using ir::Block;
using ir::Region;
using ir::Stmt;

/// For each axis, the first index and the one after the last.
using Box = std::vector<arith::Interval>;

/// Widens `written` to hold all that the block may write of a tile. False once that holds `read` too, or if
/// the tile is written through another view.
bool add_writes(const Block& block, const ir::Buffer& tile, const Box& read, Box& written,
                const Context& context) {
  for (const Stmt& stmt : block) {
    if (!ir::effects_of({stmt}).written.contains(tile.storage())) continue;
    if (stmt.as<ir::For>() || stmt.as<ir::If>() || match(stmt, kStage)) {
      bool leaves_some = true;
      ir::for_each_block(stmt, [&](const Block& inner) {
        leaves_some = leaves_some && add_writes(inner, tile, read, written, context);
      });
      // A condition may call C code that writes the tile.
      ir::for_each_expr(stmt, [&](const ir::Expr& e) { leaves_some &= !e->has_effects; });
      if (!leaves_some) return false;
      continue;
    }
    for (const Touch& touch : touches_of({stmt}, context)) {
      if (touch.storage != tile.storage() || !ir::writes(touch.access)) continue;
      if (touch.box.buffer != tile) return false;
      written.resize(read.size(), {INT64_MAX, INT64_MIN});
      bool holds_all = true;
      for (size_t axis = 0; axis < read.size(); ++axis) {
        const ir::Expr& origin = touch.box.origin[axis];
        auto& [first, end] = written[axis];
        first = std::min(first, context.known.bounds(origin).min);
        end = std::max(end, context.known.bounds(origin + touch.box.extents[axis]).max);
        holds_all &= first <= read[axis].min && read[axis].max <= end;
      }
      if (holds_all) return false;
    }
  }
  return true;
}

/// The parts of its source that a copy to global memory certainly stores, and that `body` never writes.
std::vector<Region> unwritten_edges(const ir::Intrinsic& copy, const Block& body, const Context& context) {
  const Region& source = copy.operands[0].region;
  const Region& tensor = copy.operands[1].region;
  const auto origin = ir::as_ints(source.origin);
  const auto extents = ir::as_ints(source.extents);
  if (!is_in(source.buffer, ir::Memory::Main) || !is_global(tensor.buffer) || !origin || !extents ||
      source.buffer->dtype.is_sub_byte())
    return {};
  Box read;
  Box written;
  for (size_t axis = 0; axis < origin->size(); ++axis)
    read.push_back({(*origin)[axis], (*origin)[axis] + (*extents)[axis]});
  if (!add_writes(body, source.buffer, read, written, context)) return {};
  for (size_t axis = 0; axis < tensor.origin.size(); ++axis) {
    const ir::Expr end = tensor.origin[axis] + tensor.extents[axis];
    if (!ir::is_constant(tensor.extents[axis]) ||
        !context.known.proves(ir::le(end, tensor.buffer->shape[axis])))
      return {};
  }
  std::vector<Region> edges;
  for (size_t axis = 0; axis < written.size(); ++axis) {
    const auto add = [&](int64_t first, int64_t end) {
      if (first >= end) return;
      Region& edge = edges.emplace_back(source);
      edge.origin[axis] = ir::index(first);
      edge.extents[axis] = ir::index(end - first);
    };
    add(read[axis].min, std::min(written[axis].min, read[axis].max));
    add(std::max(written[axis].max, read[axis].min), read[axis].max);
  }
  return edges;
}

Block with_cleared_edges(const Block& block, const Block& body, Context& context) {
  Block result;
  for (const Stmt& stmt : block) {
    const auto* copy = match(stmt, kCopy);
    for (const Region& edge : copy ? unwritten_edges(*copy, body, context) : std::vector<Region>()) {
      const Stmt fill(ir::Fill{edge, ir::number(0, edge.buffer->dtype)}, stmt->span);
      result.push_back(in_vector_scope(fill, context));
      context.warnings.push_back(error("unwritten-edge", stmt->span, "this stores ",
                                       ir::shape_text(edge.extents), " elements at ",
                                       ir::shape_text(edge.origin), " of `", edge.buffer->name,
                                       "` that nothing writes, so they are set to zero first")
                                     .help("copy only the part that is written, or fill the rest"));
    }
    // A task of the program's own has room for only one pipe.
    const bool is_one_task = stmt.as<ir::Intrinsic>() && !match(stmt, kStage) && !match(stmt, kVectorOnly);
    result.push_back(is_one_task ? stmt : ir::map_blocks(stmt, [&](const Block& inner) {
      return with_cleared_edges(inner, body, context);
    }));
  }
  return result;
}

}  // namespace

Block clear_unwritten_edges(const Block& body, Context& context) {
  return with_cleared_edges(body, body, context);
}

}  // namespace tl::backend::ascend
