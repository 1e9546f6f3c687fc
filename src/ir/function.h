#pragma once
#include <array>
#include <set>

#include "ir/stmt.h"

namespace tl::ir {

/// One `with T.Kernel(...)`. Its grid and condition are pure, and use only the function's symbols.
struct Kernel {
  std::string name;  ///< From `name=`; may be empty.
  Span span;
  Expr condition;  ///< Launched only if this bool holds.
  std::array<Expr, 3> grid;
  std::array<Expr, 3> block_index;  ///< int32 variables, as the thread indices are.
  std::array<int, 3> threads{128, 1, 1};
  bool threads_declared = true;  ///< False if `threads` is only the default.
  std::array<Expr, 3> thread_index;
  std::array<int, 3> cluster{1, 1, 1};  ///< In blocks; it divides the grid.
  Block body;

  /// A shared array of mbarriers, which are ready when the kernel starts.
  struct Mbarriers {
    std::vector<int> arrivals;  ///< That complete a phase of each.
    bool cluster_wide = false;
  };
  std::map<Buffer, Mbarriers> mbarriers;
  std::optional<std::pair<int, int>> role_registers;  ///< For an added producer and the rest; 0: as launched.

  struct AnnotatedLayout {
    LayoutMap map;
    Span span;
  };
  std::map<Buffer, AnnotatedLayout> layouts;
  std::map<Buffer, Expr> safe_values;     ///< What a stray read gives, where that is not zero. Pure.
  std::map<Buffer, int> pipeline_depths;  ///< The versions of a tile, where the program asks for a number.
  std::vector<Buffer> may_alias;          ///< Global buffers that are not assumed to be disjoint from others.
  /// From `T.use_swizzle`: blocks are rasterised in strips of this many rows, or columns.
  int raster_width = 0;
  bool raster_columns = false;
  int min_blocks_per_sm = 0;
  std::string prelude;  ///< The user's own C code.

  [[nodiscard]] int thread_count() const { return threads[0] * threads[1] * threads[2]; }
  [[nodiscard]] int cluster_size() const { return cluster[0] * cluster[1] * cluster[2]; }
  /// The thread's number in its block.
  [[nodiscard]] Expr thread_number() const;
  /// The inverse: each of `thread_index` in terms of such a number.
  [[nodiscard]] std::map<Expr, Expr> thread_indices_of(const Expr& number) const;
  /// The block's number in its cluster.
  [[nodiscard]] Expr block_rank() const;
  [[nodiscard]] Expr safe_value(const Buffer& buffer) const;
};

/// A tensor (`buffer`) or a scalar or pointer (`var`).
struct Param {
  Buffer buffer;
  Expr var;
  Span span;

  [[nodiscard]] const std::string& name() const { return buffer ? buffer->name : var->name; }
};

/// A traced `T.prim_func`. Its *symbols* are its scalar parameters and the other variables in its
/// parameters' shapes and strides, whose values each call works out from the arguments.
struct Function {
  std::string name;
  Span span;
  std::vector<Param> params;
  std::vector<Buffer> workspaces;   ///< From `T.alloc_global`: allocated for each call.
  std::vector<Buffer> host_mapped;  ///< Parameters that a GPU reaches in the host's pinned memory.
  Block checks;                     ///< `Assert`s on the symbols, tested before anything is launched.
  std::vector<Kernel> kernels;      ///< Launched in order.

  /// The variables of the parameters that are not tensors.
  [[nodiscard]] std::set<Expr> scalar_parameters() const;
};

}  // namespace tl::ir
