// A library of kernels that are written by hand, so that they are built with the tests' sanitizers.
#include "tl_abi.h"

namespace {

using tl::abi::Block;

constexpr int kBlocks = 48;

struct Arguments {
  int* cells;
  int number;
};
const Arguments& arguments(const Block& block) { return *static_cast<const Arguments*>(block.arguments); }

void run_count(Block& block) {
  int& tile = *reinterpret_cast<int*>(block.scratch);
  tile = arguments(block).number + block.index[0];
  arguments(block).cells[block.index[0]] = tile;
}

/// The same result, handed from warp to warp and then from block to block.
void run_exchange(Block& block) {
  const auto [cells, number] = arguments(block);
  const int own = block.index[0], other = kBlocks - 1 - own;
  int& tile = *reinterpret_cast<int*>(block.scratch);
  if (block.warp == 1) tile = number + other;
  block.waits->barrier(block.fiber, 0, 0);
  if (block.warp == 0) cells[kBlocks + other] = tile;
  block.waits->grid_barrier(block.fiber);
  if (block.warp == 1) cells[own] = cells[kBlocks + own];
}

void run_fail_or_spin(Block& block) {
  if (block.index[0] == arguments(block).number) block.failure = "it failed";
  while (!block.failure && !block.must_stop(block)) {
  }
}

}  // namespace

#define TL_KERNEL(name, ...) \
  extern "C" [[gnu::visibility("default")]] const tl::abi::Kernel name { tl::abi::kVersion, __VA_ARGS__ }
TL_KERNEL(count, run_count);
TL_KERNEL(exchange, run_exchange, 0, 2, true);
TL_KERNEL(fail_or_spin, run_fail_or_spin);
TL_KERNEL(spin_in_fibers, run_fail_or_spin, 0, 2);
