#pragma once
#include "backend/cuda/context.h"

/// In im2col mode, TMA sees an image as its *patch matrix*, and loads boxes of that. So until it is known who
/// loads a tile, an `ir::Im2col` is a plain copy from a view with that matrix's shape, and is scheduled like
/// any other. Nothing but TMA can read such a view.
namespace tl::backend::cuda {

/// Makes a copy of each im2col load that is within TMA's limits, and a gather loop of the others.
///
///   im2col(X, tile, pixel=m, tap=k, window=3)   =>   copy(X_patches[m :+ 64, k :+ 32], tile)
///
/// Gives: no `ir::Im2col`, and the views in `context.patch_matrices`.
[[nodiscard]] ir::Block name_patch_matrices(const ir::Kernel& kernel, Context& context);

/// Makes gather loops of those copies that were not given to TMA after all.
[[nodiscard]] ir::Block gather_patches(const ir::Kernel& kernel, const Context& context);

/// The load that a copy stands for, or null if its source is not a patch matrix.
[[nodiscard]] const ir::Im2col* im2col_of(const ir::Copy& copy, const Context& context);

/// Each box of a copy must lie within a run of this many of its columns. In a patch matrix a box cannot go on
/// from one tap to the next.
[[nodiscard]] int64_t unbroken_columns(const ir::Copy& copy, const Context& context);

[[nodiscard]] TensorMap::Window window_of(const ir::Im2col& load);
/// What must hold of the image's run-time sizes for boxes of so many channels.
[[nodiscard]] ir::Expr image_suits(const ir::Im2col& load, int64_t channels, const arith::Analyzer& known);
/// The coordinates of `kTmaIm2col` for the box that starts at a row and a column of the patch matrix.
[[nodiscard]] ir::Exprs im2col_coordinates(const ir::Im2col& load, const ir::Exprs& place);

}  // namespace tl::backend::cuda
