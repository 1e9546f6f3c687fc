#pragma once
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tl::sim::timing {

/// What the timing model knows of a GPU. Times are in cycles of its SMs, unless their names say otherwise.
/// The defaults are the H200's: those that benchmarks/timing/fit.py lists are fitted, and the rest published.
struct Gpu {
  std::string name;
  std::string basis;  ///< Where its constants come from, for the reader of an estimate.
  int sm = 90;        ///< The compute capability.
  int multiprocessors = 0;
  double megahertz = 0;
  /// The share of that clock which its power limit takes away when the tensor cores and L2 are always busy.
  double clock_droop = 0;

  // Launches.
  double launch_microseconds = 1.04;  ///< Of a kernel that does nothing, from its start to its end.
  double dispatch_cycles = 0.44;      ///< Between the starts of two blocks, anywhere on the chip.
  double warp_start_cycles = 16.7;    ///< What each warp of a block adds to that, on its own SM.
  double block_cycles = 92.7;         ///< From a block's exit to the start of the next in its place.
  double cold_fetch_cycles = 1.12;    ///< For each instruction, the first time that an SM runs it.

  // One of an SM's four schedulers. A rate is the time that one warp's instruction keeps the unit.
  double issue_cycles = 1.03;
  /// Arithmetic other than on floats has half as many lanes, and measured kernels show it holding up the
  /// rest.
  double narrow_issue_cycles = 2.01;
  double float_cycles = 1;
  double integer_cycles = 2;
  double double_cycles = 2;
  double special_cycles = 8;
  double arithmetic_latency = 3.45;
  double special_latency = 28;
  double branch_latency = 9.82;

  // Tensor cores.
  double tensor_flops = 4096;  ///< In dense float16, for each SM and cycle.
  double warp_mma_efficiency = 0.64;
  double async_mma_efficiency = 0.942;
  double slowdown_under_mma = 1.31;  ///< Of arithmetic, which shares the registers' ports with a `wgmma`.
  double mma_queue =
      4;  ///< How many of a warp's `wgmma` can wait for the tensor core before the warp has to.
  double warp_mma_latency = 33;
  double async_mma_latency = 68.2;

  // Inside an SM.
  double shuffle_cycles =
      1.65;  ///< A pass through the banks of shared memory takes one, as does a line of L1.
  double global_access_cycles = 2.34;  ///< The least that a warp's access to global memory keeps L1.
  double shared_latency = 29;
  double l1_latency = 39;
  double barrier_latency = 28.2;
  double tma_bank_share = 1.04;  ///< Of a pass through the banks, for each that TMA fills or reads.
  double tma_issue_cycles = 32;
  double tma_latency = 170;  ///< Beyond that of a load.

  // Between the SMs and memory.
  double link_bytes = 64;  ///< For each cycle, between one SM and L2.
  double request_cycles =
      2.38;                   ///< The least time on that link for one line, however little of it is needed.
  double store_cost = 1.74;   ///< On that link and in L2, beside a load of the same bytes.
  double l2_bytes = 6450;     ///< For each cycle, over the whole chip.
  double burst_cycles = 722;  ///< How far ahead of its share of L2 an SM can get, as the SMs are not in step.
  double l2_latency = 262;
  double l2_megabytes = 0;
  double l2_usable = 0.5;  ///< Each half of a large L2 keeps its own copy of what both read.
  double l2_dirty =
      0.266;  ///< The share that earlier work has left to be written back, as loads displace it.
  double dram_gigabytes_per_second = 0;  ///< As on the data sheet.
  double dram_efficiency = 0.891;
  double dram_write_cost = 0.995;  ///< Of a byte, beside one that is read.
  double dram_latency = 340;       ///< Beyond L2's.
  double crowding = 0.707;         ///< The latency that a fully used DRAM adds, as a share of its own.
  double following = 0.565;  ///< The share of that latency that a block sees when another has missed for it.
};

/// A constant of `Gpu`, for those who read or set one by its name.
struct Constant {
  const char* name;
  double Gpu::* member;
};
[[nodiscard]] std::span<const Constant> constants();

[[nodiscard]] const std::vector<Gpu>& gpus();

}  // namespace tl::sim::timing
