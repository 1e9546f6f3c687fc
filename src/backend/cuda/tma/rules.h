#pragma once
#include "backend/cuda/context.h"

/// Which copies between global and shared memory TMA can do.
namespace tl::backend::cuda {

// From the documentation of `cuTensorMapEncodeTiled` and `cp.async.bulk.tensor`.
inline constexpr size_t kMostAxes = 5;
inline constexpr int64_t kLongestBox = 256;
inline constexpr int64_t kGlobalAlignment = 16;
inline constexpr int64_t kSharedAlignment = 128;

[[nodiscard]] inline bool is_load(const ir::Copy& copy) {
  return copy.source.buffer->scope == ir::Scope::Global;
}
[[nodiscard]] inline const ir::Region& global_side(const ir::Copy& copy) {
  return is_load(copy) ? copy.source : copy.destination;
}
[[nodiscard]] inline const ir::Region& shared_side(const ir::Copy& copy) {
  return is_load(copy) ? copy.destination : copy.source;
}

/// The store that an atomic update by TMA is, except that it adds.
[[nodiscard]] inline ir::Copy as_store(const ir::AtomicUpdate& update) {
  return {*update.source, update.destination, 0, {.mode = ir::Transfer::Mode::Awaited}};
}
/// The driver's `CUtensorMapDataType` for a type that TMA can add.
[[nodiscard]] std::optional<int> map_type_to_add(ir::DType dtype);
/// Whether the statement may tell other blocks that the kernel's stores are done, as those of TMA would not
/// be.
[[nodiscard]] bool publishes_stores(const ir::Stmt& stmt);

/// Why TMA cannot do a copy, whatever the tile's layout; empty if it can.
[[nodiscard]] std::string why_no_tma(const ir::Copy& copy, const ir::Kernel& kernel, const Context& context,
                                     const arith::Analyzer& known);
/// The same for a tile that is row-major.
[[nodiscard]] std::string why_not_in_order(const ir::Copy& copy, const arith::Analyzer& known);
/// The same for the layouts that the tile can still be given. `fixed` is from `gpu::fixed_tiles`.
[[nodiscard]] std::string why_no_layout(const ir::Copy& copy, const std::map<ir::Buffer, std::string>& fixed,
                                        const ir::Kernel& kernel, const arith::Analyzer& known);

/// Whether a load whose rows are too short for a box is one aligned run of bytes on both sides, and lies
/// inside its tensor. `cp.async.bulk` can do that with no tensor map.
[[nodiscard]] bool is_contiguous_run(const ir::Copy& copy, const ir::Kernel& kernel, const Context& context,
                                     const arith::Analyzer& known);

/// The largest multiple of `step` that divides `extent` and fits in a box; else 0.
[[nodiscard]] int64_t box_length(int64_t extent, int64_t step);
/// What must hold of a tensor's run-time sizes for it to have a tensor map.
[[nodiscard]] ir::Expr strides_suit(const ir::Buffer& tensor, const arith::Analyzer& known);
/// TMA clips a load at the last element of a row, but a store only at the next multiple of 16 bytes. This is
/// what must hold of the tensor's sizes for the copy to write nothing beyond a row.
[[nodiscard]] ir::Expr clips_exactly(const ir::Copy& copy, const Context& context,
                                     const arith::Analyzer& known);
/// What to tell the user where that does not hold.
[[nodiscard]] std::string overruns_rows_of(const ir::Buffer& tensor);

}  // namespace tl::backend::cuda
