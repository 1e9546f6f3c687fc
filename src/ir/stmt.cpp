#include "ir/stmt.h"

#include "ir/build.h"

namespace tl::ir {
namespace {

int64_t matrix_extent(const Region& region, bool columns) {
  return region.extents.at(region.extents.size() - (columns ? 1 : 2))->integer;
}

}  // namespace

Region Region::whole(const Buffer& buffer) {
  return {buffer, Exprs(buffer->shape.size(), index(0)), buffer->shape};
}

bool Region::is_whole() const {
  for (size_t axis = 0; axis < origin.size(); ++axis) {
    const Expr& full = buffer->shape[axis];
    const bool same = extents[axis] == full || (as_int(full) && as_int(full) == as_int(extents[axis]));
    if (!is_int(origin[axis], 0) || !same) return false;
  }
  return true;
}

Exprs Region::squeezed_extents() const {
  Exprs kept = extents;
  std::erase_if(kept, [](const Expr& extent) { return is_int(extent, 1); });
  return kept;
}

Exprs Region::at_squeezed(const Exprs& position) const {
  Exprs result = origin;
  size_t next = 0;
  for (size_t axis = 0; axis < origin.size(); ++axis) {
    if (!is_int(extents[axis], 1)) result[axis] = origin[axis] + position.at(next++);
  }
  return result;
}

Exprs Region::at(const Exprs& position) const {
  Exprs result;
  for (size_t axis = 0; axis < origin.size(); ++axis) result.push_back(origin[axis] + position.at(axis));
  return result;
}

int64_t Gemm::m() const { return matrix_extent(c, false); }
int64_t Gemm::n() const { return matrix_extent(c, true); }
int64_t Gemm::k() const { return matrix_extent(a, !transpose_a); }

bool is_tile_operation(const Stmt& stmt) {
  return stmt.as<Parallel>() || stmt.as<Copy>() || stmt.as<Fill>() || stmt.as<Gemm>() || stmt.as<Reduce>() ||
         stmt.as<Scan>() || stmt.as<FinishReducer>();
}

}  // namespace tl::ir
