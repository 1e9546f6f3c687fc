#include "backend/cuda/tma/rules.h"
#include <algorithm>
#include "backend/cuda/tma/swizzle_atoms.h"
#include "passes/expand.h"
#include "passes/types/narrow_operands.h"
#include "support/tensor_map.h"

namespace tl::backend::cuda {

using arith::Analyzer;
using ir::Buffer;
using ir::Expr;
using ir::Exprs;
using Mode = ir::Transfer::Mode;

std::optional<int> map_type_to_add(ir::DType dtype) {
  if (dtype == ir::kFloat16) return kMapOfFloat16;
  if (dtype == ir::kBFloat16) return kMapOfBFloat16;
  if (dtype == ir::kFloat32) return kMapOfFloat32;
  // A sum wraps alike with and without a sign.
  if (dtype.is_integer() && dtype.bits >= 32 && dtype.lanes == 1) return map_type_of_size(dtype.bytes());
  return std::nullopt;
}

bool publishes_stores(const ir::Stmt& stmt) {
  const auto may_publish = [](const Expr& e) {
    return ir::is_foreign(e) || ir::calls(e, ir::kHelperCall) ||
           (e->op == ir::Op::Atomic && e->order() != ir::MemoryOrder::Relaxed);
  };
  return (stmt.as<ir::Barrier>() && stmt.as<ir::Barrier>()->whole_grid) || ir::evaluates(stmt, may_publish) ||
         ir::issued(stmt, ir::kLaunchDependents);
}

int64_t box_length(int64_t extent, int64_t step) {
  if (extent <= kLongestBox) return extent;
  int64_t length = kLongestBox / step * step;
  while (length > 0 && extent % length != 0) length -= step;
  return length;
}

Expr strides_suit(const Buffer& tensor, const Analyzer& known) {
  const Exprs strides = ir::strides_of(tensor);
  Expr condition = ir::eq(strides.back(), 1);
  for (size_t axis = 0; axis + 1 < strides.size(); ++axis) {
    constexpr int64_t kSpreadStep = 64;  // The driver wants 32 bytes for those.
    const int64_t step = passes::is_spread(tensor) ? kSpreadStep : kGlobalAlignment / tensor->dtype.bytes();
    // In a row-major tensor, each stride is a multiple of the last extent.
    const Expr& stride = tensor->strides.empty() ? tensor->shape.back() : strides[axis];
    if (!tensor->strides.empty()) condition = ir::both(condition, ir::lt(ir::index(0), stride));
    if (known.divisor(stride) % step != 0 && (!tensor->strides.empty() || axis == 0))
      condition = ir::both(condition, ir::eq(stride % step, 0));
  }
  for (const Expr& extent : tensor->shape) {
    if (extent->dtype == ir::kInt64) condition = ir::both(condition, ir::le(extent, INT32_MAX));
  }
  return known.simplify(condition);
}

Expr clips_exactly(const ir::Copy& copy, const Context& context, const Analyzer& known) {
  const ir::Region& to = copy.destination;
  const Expr& length = to.buffer->shape.back();
  const int64_t step = kGlobalAlignment / to.buffer->dtype.bytes();
  if (is_load(copy) || known.divisor(length) % step == 0 ||
      known.proves(ir::le(to.origin.back() + to.extents.back(), length)))
    return ir::bool_const(true);
  return context.known.simplify(ir::eq(length % step, 0));
}

std::string overruns_rows_of(const Buffer& tensor) {
  return concat("it stores whole pieces of 16 bytes, and the rows of `", tensor->name, "` end inside one");
}

std::string why_no_tma(const ir::Copy& copy, const ir::Kernel& kernel, const Context& context,
                       const Analyzer& known) {
  const ir::Region &tile = shared_side(copy), &region = global_side(copy);
  const Buffer& tensor = region.buffer;
  const std::string name = concat('`', tensor->name, '`');
  if (tensor->scope != ir::Scope::Global || tile.buffer->scope != ir::Scope::Shared)
    return "it is not between global and shared memory";
  if (tile.buffer->dtype != tensor->dtype) return "it converts elements";
  if (tensor->shape.empty() || tensor->shape.size() > kMostAxes)
    return concat(name, " must have from 1 to 5 axes");
  const auto is_kernels_own = [&](const Expr& size) {
    return ir::contains(size,
                        [&](const Expr& e) { return e->op == ir::Op::Var && !context.symbols.contains(e); });
  };
  if (tensor.storage()->address || std::ranges::any_of(tensor->shape, is_kernels_own) ||
      std::ranges::any_of(tensor->strides, is_kernels_own))
    return concat("the host does not know where ", name, " lies");
  if (context.options.alignment_of(tensor) < kGlobalAlignment * (passes::is_spread(tensor) ? 2 : 1))
    return concat(name, " does not start at an address that is aligned for it");
  if (!ir::as_ints(tile.extents) || !ir::as_ints(region.extents)) return "its size is known only at run time";
  if (tile.extents.empty() || ir::is_int(tile.extents.back(), 1) || ir::is_int(region.extents.back(), 1))
    return "it does not run along the last axis of both sides";
  const int64_t step = kGlobalAlignment / tensor->dtype.bytes();
  if (ir::is_int(strides_suit(tensor, known), 0))
    return concat("the rows of ", name, " are not contiguous, a multiple of 16 bytes apart, and below 2^31");
  if (tile.extents.back()->integer % step != 0) return "its rows are not a multiple of 16 bytes long";
  if (ir::is_int(clips_exactly(copy, context, known), 0)) return overruns_rows_of(tensor);
  if (passes::is_spread(tensor)) {
    const bool in_runs =
        tile.extents.back()->integer % 128 == 0 && known.divisor(tensor->shape.back()) % 128 == 0;
    return in_runs && fit_boxes(tile, 128, known).span == 128
               ? ""
               : "it spreads 4-bit elements only in runs of 128";
  }
  const Expr safe = kernel.safe_value(tensor);
  if (is_load(copy) && safe != ir::number(0, tensor->dtype) &&
      !(known.proves(ir::within(region.origin, tensor->shape)) &&
        known.proves(ir::within(region.at(ir::map_all(region.extents, [](const Expr& e) { return e - 1; })),
                                tensor->shape))))
    return concat("it can fill only with zeros, and ", name, " has another safe value");

  // A program that asks for TMA vouches for what cannot be proved.
  const bool vouched_for = copy.transfer.mode == Mode::Started;
  const Expr& column = region.origin.back();
  if (vouched_for ? known.proves(ir::ne(column % step, 0)) : known.divisor(column) % step != 0)
    return concat("its start in ", name, " is not known to be aligned to 16 bytes");
  for (size_t axis = 0; !vouched_for && axis < tile.origin.size(); ++axis) {
    if (!known.proves(ir::both(ir::ge(tile.origin[axis], 0),
                               ir::le(tile.origin[axis] + tile.extents[axis], tile.buffer->shape[axis]))))
      return concat("it may overhang `", tile.buffer->name, '`');
  }
  const auto may_be_negative = [&](const Expr& start) { return !known.proves(ir::ge(start, 0)); };
  if (!vouched_for && !is_load(copy) && std::ranges::any_of(region.origin, may_be_negative))
    return concat("it may start before ", name, " does");
  const auto extents = *ir::as_ints(tile.squeezed_extents());
  if (extents.size() > 1 && box_length(*(extents.end() - 2), 8) == 0)
    return "no box of at most 256 rows divides it";
  return "";
}

bool is_contiguous_run(const ir::Copy& copy, const ir::Kernel& kernel, const Context& context,
                       const Analyzer& known) {
  const ir::Region &from = copy.source, &to = copy.destination;
  const Buffer& tensor = from.buffer;
  const size_t rank = from.extents.size();
  if (!is_load(copy) || tensor->dtype != to.buffer->dtype || tensor.storage()->address ||
      !tensor->strides.empty() || context.patch_matrices.contains(tensor) || passes::is_spread(tensor) ||
      context.options.alignment_of(tensor) < kGlobalAlignment || kernel.layouts.contains(to.buffer) ||
      !ir::as_ints(from.extents) || rank < 2 || from.squeezed_extents().size() != 2 ||
      ir::is_int(from.extents[rank - 2], 1) || from.extents.back() != tensor->shape.back() ||
      to.extents.back() != to.buffer->shape.back() || to.extents.back() != from.extents.back() ||
      *(to.extents.end() - 2) != from.extents[rank - 2])
    return false;
  const int size = tensor->dtype.bytes();
  const Exprs last = from.at(ir::map_all(from.extents, [](const Expr& extent) { return extent - 1; }));
  return from.extents.back()->integer * size % kGlobalAlignment != 0 &&
         gpu::bytes_of(copy) % kGlobalAlignment == 0 &&
         known.divisor(ir::flatten(from.origin, tensor->shape)) * size % kGlobalAlignment == 0 &&
         known.proves(ir::within(from.origin, tensor->shape)) &&
         known.proves(ir::within(last, tensor->shape));
}

std::string why_not_in_order(const ir::Copy& copy, const Analyzer& known) {
  const ir::Region& tile = shared_side(copy);
  const auto extents = ir::as_ints(tile.extents);
  if (!extents || extents->empty()) return "its size is known only at run time";
  const int size = tile.buffer->dtype.bytes();
  const int64_t columns = extents->back();
  const int64_t rows = extents->size() > 1 ? *(extents->end() - 2) : 1;
  const std::string name = concat('`', tile.buffer->name, '`');
  if (rows > 1 && (columns > kLongestBox || columns != tile.buffer->shape.back()->integer))
    return concat("its rows are not whole rows of ", name, " of at most 256 elements");
  if (box_length(columns, kSharedAlignment / size) == 0) return "no box of at most 256 elements divides it";
  Exprs corner = passes::loop_vars(tile.extents);
  for (size_t axis = 0; axis < corner.size(); ++axis) {
    if ((*extents)[axis] == 1 || axis + 2 >= corner.size()) corner[axis] = ir::index(0);
  }
  if (known.divisor(ir::flatten(tile.at(corner), tile.buffer->shape)) * size % kSharedAlignment != 0)
    return concat("its start in ", name, " is not aligned to 128 bytes");
  return "";
}

std::string why_no_layout(const ir::Copy& copy, const std::map<Buffer, std::string>& fixed,
                          const ir::Kernel& kernel, const Analyzer& known) {
  const ir::Region& tile = shared_side(copy);
  if (const auto found = fixed.find(tile.buffer.storage()); found != fixed.end())
    return kernel.layouts.contains(tile.buffer) || !why_not_in_order(copy, known).empty() ? found->second
                                                                                          : "";
  return fit_boxes(tile, tile.extents.back()->integer, known).span > 0 ? "" : why_not_in_order(copy, known);
}

}  // namespace tl::backend::cuda
