#include "sim/timing/gpu.h"

#include <algorithm>
#include "target/chips.h"

namespace tl::sim::timing {
namespace {

constexpr Constant kConstants[] = {
    {"megahertz", &Gpu::megahertz},
    {"clock_droop", &Gpu::clock_droop},
    {"launch_microseconds", &Gpu::launch_microseconds},
    {"dispatch_cycles", &Gpu::dispatch_cycles},
    {"warp_start_cycles", &Gpu::warp_start_cycles},
    {"block_cycles", &Gpu::block_cycles},
    {"cold_fetch_cycles", &Gpu::cold_fetch_cycles},
    {"issue_cycles", &Gpu::issue_cycles},
    {"narrow_issue_cycles", &Gpu::narrow_issue_cycles},
    {"float_cycles", &Gpu::float_cycles},
    {"integer_cycles", &Gpu::integer_cycles},
    {"double_cycles", &Gpu::double_cycles},
    {"special_cycles", &Gpu::special_cycles},
    {"arithmetic_latency", &Gpu::arithmetic_latency},
    {"special_latency", &Gpu::special_latency},
    {"branch_latency", &Gpu::branch_latency},
    {"tensor_flops", &Gpu::tensor_flops},
    {"warp_mma_efficiency", &Gpu::warp_mma_efficiency},
    {"async_mma_efficiency", &Gpu::async_mma_efficiency},
    {"slowdown_under_mma", &Gpu::slowdown_under_mma},
    {"mma_queue", &Gpu::mma_queue},
    {"warp_mma_latency", &Gpu::warp_mma_latency},
    {"async_mma_latency", &Gpu::async_mma_latency},
    {"shuffle_cycles", &Gpu::shuffle_cycles},
    {"global_access_cycles", &Gpu::global_access_cycles},
    {"shared_latency", &Gpu::shared_latency},
    {"l1_latency", &Gpu::l1_latency},
    {"barrier_latency", &Gpu::barrier_latency},
    {"tma_bank_share", &Gpu::tma_bank_share},
    {"tma_issue_cycles", &Gpu::tma_issue_cycles},
    {"tma_latency", &Gpu::tma_latency},
    {"link_bytes", &Gpu::link_bytes},
    {"request_cycles", &Gpu::request_cycles},
    {"store_cost", &Gpu::store_cost},
    {"l2_bytes", &Gpu::l2_bytes},
    {"burst_cycles", &Gpu::burst_cycles},
    {"l2_latency", &Gpu::l2_latency},
    {"l2_megabytes", &Gpu::l2_megabytes},
    {"l2_usable", &Gpu::l2_usable},
    {"l2_dirty", &Gpu::l2_dirty},
    {"dram_gigabytes_per_second", &Gpu::dram_gigabytes_per_second},
    {"dram_efficiency", &Gpu::dram_efficiency},
    {"dram_write_cost", &Gpu::dram_write_cost},
    {"dram_latency", &Gpu::dram_latency},
    {"crowding", &Gpu::crowding},
    {"following", &Gpu::following},
};

constexpr const char* kFitted = "fitted to measured kernels, at 1,500 MHz";
constexpr const char* kMicrobenchmarks = "from published microbenchmarks and the H200's fit; not fitted";
constexpr const char* kDataSheet = "from its data sheet and the H200's latencies; not fitted";

/// The card of target/chips.h. Its tensor cores reach the data sheet's peak at `megahertz`.
Gpu from_data_sheet(int sm, std::string name, double megahertz) {
  const target::Chip& chip = *std::ranges::find(target::kChips, sm, &target::Chip::sm);
  Gpu gpu{std::move(name), kDataSheet, sm, chip.multiprocessors, megahertz};
  gpu.tensor_flops = chip.tflops * 1e6 / megahertz / chip.multiprocessors;
  gpu.l2_megabytes = chip.l2_mib;
  gpu.dram_gigabytes_per_second = chip.gigabytes_per_second;
  return gpu;
}

Gpu h100() {
  Gpu gpu = from_data_sheet(90, "H100", 1830);
  gpu.basis = kMicrobenchmarks;
  // Its boost clock. The best published GEMMs on random data, near 770 TFLOPS, need only 1,500 MHz.
  gpu.megahertz = 1980;
  gpu.clock_droop = 0.27;
  return gpu;
}

Gpu h200() {
  Gpu gpu = h100();
  gpu.name = "H200";
  gpu.basis = kFitted;
  gpu.megahertz = 1500;
  gpu.clock_droop = 0;
  gpu.dram_gigabytes_per_second = 4800;
  return gpu;
}

/// TileSight (arXiv 2607.22432) measured 299 TFLOPS, 1.7 TB/s from DRAM and 3.2 from L2. It gives the H200's
/// L2 9.2 TB/s, but kernels whose blocks read the same lines get more, and the A100 is taken to gain as much.
Gpu a100() {
  Gpu gpu = from_data_sheet(80, "A100", 1410);
  gpu.basis = kMicrobenchmarks;
  gpu.float_cycles = 2;
  gpu.double_cycles = 4;
  gpu.warp_mma_efficiency = 299.0 / 312;
  gpu.dram_efficiency = 1700.0 / 2039;
  gpu.l2_bytes *= (3.2 / gpu.megahertz) / (9.2 / h100().megahertz);
  return gpu;
}

Gpu b200() {
  Gpu gpu = from_data_sheet(100, "B200", 1860);
  gpu.warp_mma_efficiency = 0.25;  // `mma.sync` has the rate that it had on the A100.
  // The data sheet says nothing of these. L2 is taken to have doubled with the tensor cores, and the clock to
  // fall until a GEMM reaches 63% of the peak, as cuBLAS does in Pallas's tutorial.
  gpu.link_bytes *= 2;
  gpu.request_cycles /= 2;
  gpu.l2_bytes *= 2;
  gpu.megahertz = 1965;
  gpu.clock_droop = 0.42;
  gpu.tma_bank_share = 0.25;  // Else the banks could not feed that tutorial's MMAs of one block.
  return gpu;
}

/// These have one L2 partition, two float64 lanes in an SM, and no MMA but a warp's.
Gpu geforce(int sm, std::string name, double megahertz, double l2_bytes) {
  Gpu gpu = from_data_sheet(sm, std::move(name), megahertz);
  gpu.double_cycles = 64;
  gpu.warp_mma_efficiency = 1;
  gpu.l2_usable = 1;
  gpu.l2_bytes = l2_bytes;
  return gpu;
}

}  // namespace

std::span<const Constant> constants() { return kConstants; }

const std::vector<Gpu>& gpus() {
  // L2 is taken to give 32 bytes a cycle for each 8 bits of the memory bus.
  static const std::vector<Gpu> kGpus{
      a100(), geforce(86, "RTX 3090", 1695, 1536), geforce(89, "RTX 4090", 2520, 1536), h100(), h200(),
      b200(), geforce(120, "RTX 5090", 2407, 2048)};
  return kGpus;
}

}  // namespace tl::sim::timing
