#pragma once
#include "arith/analyzer.h"
#include "backend/common/artifact.h"
#include "backend/cuda/storage.h"
#include "support/text.h"
#include "target/target.h"

namespace tl::backend::cuda {

/// One kernel on its way to CUDA. Each pass below rewrites `kernel.body`; `generate.cpp` has their order.
struct Lowering {
  target::Target target;
  Options options;
  ir::Kernel kernel;      ///< With one-dimensional threads.
  arith::Analyzer known;  ///< At the kernel's entry.
  Storage storage;
  std::vector<SharedPlacement> shared;
  std::vector<Fact> facts;

  [[nodiscard]] const ir::Expr& thread() const { return kernel.thread_index[0]; }
};

/// Leaves four kinds of tile operation, each reached by a range of threads together: parallel loops,
/// reductions, the steps of reducers, and GEMMs that tensor cores can do. The others become loops.
void reduce_to_core_operations(Lowering& lowering);

/// Starts a pipelined loop's loads `stages - 1` iterations early, into as many versions of their tiles.
///
///   for k in pipelined(n, 3):        load(0); commit; load(1); commit
///     tile = load(k)            =>   for k in range(n):
///     use(tile)                        wait(1); barrier; load(k + 2); commit
///                                      use(tile[k % 3])
///
/// A load is moved only if nothing can tell, so a loop with none that qualifies stays serial.
void pipeline_loops(Lowering& lowering);

/// Gives shared buffers their annotated layouts, and swizzles the other ones that are
/// read or written across their rows.
void choose_storage_layouts(Lowering& lowering);

/// Infers who holds which element of each fragment, and turns tile operations into per-thread code on
/// arrays of registers. It is total: an access that a layout cannot serve goes through shared memory.
void distribute_over_threads(Lowering& lowering);

/// Places shared buffers, letting those that are never live together overlap.
void pack_shared_memory(Lowering& lowering);

/// Puts a barrier between any two statements through which different threads could meet in memory.
/// Needs: per-thread code, and packed shared memory.
void plan_barriers(Lowering& lowering);

/// Turns the accesses of vector loops into accesses of up to 16 bytes, and copies from global to shared
/// memory into `cp.async`. Where that depends on run-time sizes, it tests them and keeps both versions.
void vectorize_accesses(Lowering& lowering);

/// Changes nothing, but adds a fact for each buffer in memory that a tile operation touches: with which
/// instruction, and how the first warp's first access falls on sectors or banks.
void explain_accesses(Lowering& lowering);

}  // namespace tl::backend::cuda
