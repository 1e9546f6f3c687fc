#pragma once
#include "backend/cuda/instructions.h"
#include "gpu/chip.h"
#include "gpu/memory/async_tiles.h"
#include "target/target.h"

namespace tl::backend::cuda {

using gpu::AsyncTiles;
using gpu::Storage;
using layout::Fragment;

inline constexpr int kWarpGroupThreads = 128;

/// What the passes of this back end may know, beyond those of the GPU layer.
struct Context : gpu::Context {
  target::Target target;
  std::set<ir::Expr> symbols;  ///< The values that the host knows.
  std::set<ir::Expr> scalars;  ///< Those of them that a caller passes as numbers, which may be anything.
  bool paired = false;         ///< Whether the kernel's MMAs work in pairs of blocks.
  /// The views that stand for patch matrices, each with the load that it came from. See `tma/im2col.h`.
  std::map<ir::Buffer, ir::Im2col> patch_matrices;
};

}  // namespace tl::backend::cuda
