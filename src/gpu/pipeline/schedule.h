#pragma once
#include "gpu/context.h"

namespace tl::gpu {

/// Which loads of a kernel start early, how early, and in which threads. A scheduler decides this without
/// changing the kernel, and vouches that no statement can tell the difference. `pipeline` carries it out.
struct Schedule {
  enum class Role : uint8_t {
    Consumer,  ///< The threads that use the tiles also start the loads, as asynchronous copies.
    Producer,  ///< An added thread gives the loads to a copy engine.
  };
  struct Load {
    ir::Stmt stmt;  ///< Fills all of `tile`, for the statements after it in its block.
    ir::Buffer tile;
    std::optional<ir::Stmt> loop;  ///< The innermost one around it. Only a producer's load may have none.
    /// The versions of the tile. The load may run `stages - 1` iterations ahead.
    int stages = 1;
    /// A consumer starts the load after this many statements of the loop's body. With one stage, it is for
    /// the next use of the tile, in this iteration or the next. A producer has nothing else to do, so it
    /// keeps the order of the program.
    size_t order = 0;
  };

  Role role = Role::Consumer;
  std::vector<Load> loads;
  std::vector<ir::Stmt> serial_loops;  ///< The pipelined loops that are to be plain ones after all.
  int producer_threads = 0;
  int raster_width = 0;  ///< If not 0, replaces the kernel's.
};

/// Hardware that copies whole tiles from global memory by itself, and counts their bytes on an mbarrier.
struct CopyEngine {
  std::string_view name;
  bool is_enabled;       ///< False if `pass_configs` turns it off.
  int granule_bytes;     ///< Each version of a tile must be a multiple of this, to keep the next one aligned.
  int most_consumers;    ///< Beyond this many threads, too few registers would be left for each.
  int producer_threads;  ///< The fewest that can be added to a block. The block must be a multiple of this.
  /// Why it cannot do a copy; empty if it can.
  std::function<std::string(const ir::Copy&, const arith::Analyzer&)> why_not;
  /// Whether a call of C code may depend on the size of the block, as one with a barrier does.
  std::function<bool(const ir::Expr&)> may_count_threads;
};

/// Gives a producer every copy that the engine can do and whose place the producer can work out by itself.
/// The schedule is empty unless the kernel has a pipelined loop with a GEMM.
///
/// Needs: copies that are still `ir::Copy`s.
[[nodiscard]] Schedule schedule_producer(const ir::Kernel& kernel, const CopyEngine& engine,
                                         const Context& context);

/// Starts the loads of each pipelined loop as early as its stages allow, at the top of an iteration. With one
/// stage, a load starts once its tile has been used, if there is other work that it can run under.
///
/// Needs: core operations.
[[nodiscard]] Schedule schedule_async_copies(const ir::Kernel& kernel, const Context& context);

/// The first statement of `block`, other than `load` itself, that uses the tile which it fills.
[[nodiscard]] size_t first_use_of(const Schedule::Load& load, const ir::Block& block);

/// The statement of `block`, from `first` on, after which the threads are done with `tile`. Nothing if an
/// asynchronous GEMM may still be reading it at the end.
[[nodiscard]] std::optional<size_t> last_use_of(const ir::Buffer& tile, const ir::Block& block, size_t first);

}  // namespace tl::gpu
