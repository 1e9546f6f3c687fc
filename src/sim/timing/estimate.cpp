#include "sim/timing/estimate.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include "sim/timing/advice.h"

namespace tl::sim::timing {
namespace {

/// A resource that is busy for less of the time is not what the kernel waits for.
constexpr double kSaturated = 0.65;
/// Bringing the operands takes the rest of the power that busy tensor cores cost. This is a rule of thumb.
constexpr double kPowerWithoutL2 = 0.6;

double sum(const Cycles& cycles) { return std::accumulate(cycles.begin(), cycles.end(), 0.0); }

double cycles_for_each_warp(const Role& role) {
  double total = 0;
  for (const auto& [pc, cycles] : role.cycles) total += sum(cycles);
  return total / static_cast<double>(role.warps.size());
}

std::vector<Span> in_seconds(std::vector<Span> timeline, double hertz) {
  for (Span& span : timeline) span.start /= hertz, span.end /= hertz;
  return timeline;
}

/// Warps that leave almost at once, such as the rest of a producer's warpgroup, are no role.
std::vector<RoleEstimate> roles_of(const Survey& survey, const Replay& replay, double seconds, double hertz) {
  double longest = 0;
  for (const Role& role : replay.roles) longest = std::max(longest, cycles_for_each_warp(role));
  std::vector<RoleEstimate> roles;
  for (const Role& role : replay.roles) {
    if (cycles_for_each_warp(role) < 0.2 * longest) continue;
    RoleEstimate& result = roles.emplace_back(RoleEstimate{role.warps, {}, in_seconds(role.timeline, hertz)});
    for (const auto& [pc, cycles] : role.cycles) {
      auto& line = result.seconds[place_of(survey.subject.kernel.program, pc)];
      for (int activity = 0; activity < kActivities; ++activity)
        line[activity] += cycles[activity] / static_cast<double>(role.warps.size()) / longest * seconds;
    }
  }
  return roles;
}

std::string bound_of(const Estimate& estimate, const Survey& survey, const Gpu& gpu) {
  const auto* const busiest = std::ranges::max_element(estimate.use);
  if (*busiest >= kSaturated)
    return std::string(name_of(static_cast<Resource>(busiest - estimate.use.begin())));
  if (gpu.launch_microseconds * 1e-6 > 0.4 * estimate.seconds) return "the launch";
  if (static_cast<double>(survey.subject.launch.grid.count()) < kSaturated * gpu.multiprocessors)
    return "too few blocks";
  return "latency";
}

}  // namespace

std::string_view name_of(Activity activity) {
  constexpr std::array kNames{"issuing",           "scheduler",    "arithmetic",
                              "special functions", "tensor cores", "shared memory",
                              "global memory",     "barrier",      "branches"};
  return kNames[static_cast<int>(activity)];
}

std::string_view name_of(Resource resource) {
  constexpr std::array kNames{"issue slots",  "arithmetic",    "special functions",
                              "tensor cores", "shared memory", "the link to L2",
                              "L2",           "DRAM"};
  return kNames[static_cast<int>(resource)];
}

Place place_of(const ptx::Program& program, uint32_t pc) {
  const ptx::Position& position = program.positions[pc];
  return position.file < 0 ? Place{"", position.ptx_line}
                           : Place{program.files[position.file], position.line};
}

Estimate estimate(const Survey& survey, const Gpu& at_full_clock) {
  Gpu gpu = at_full_clock;
  Waves waves = run_waves(survey, gpu);
  if (const double busy = waves.busy_cycles[static_cast<int>(Resource::TensorCores)];
      gpu.clock_droop * busy > 0) {
    const double of_l2 = waves.busy_cycles[static_cast<int>(Resource::L2)] / waves.cycles;
    gpu.megahertz *= 1 - gpu.clock_droop * busy / waves.cycles * std::lerp(kPowerWithoutL2, 1.0, of_l2);
    waves = run_waves(survey, gpu);
  }
  const double hertz = gpu.megahertz * 1e6, running = waves.cycles / hertz;
  Estimate result{.seconds = running + gpu.launch_microseconds * 1e-6, .imbalance = waves.imbalance};
  for (int resource = 0; resource < kResources; ++resource)
    result.use[resource] = waves.busy_cycles[resource] / hertz / result.seconds;
  result.bound = bound_of(result, survey, gpu);

  const bool is_async = std::ranges::count(survey.subject.code.kinds, Kind::AsyncMma) != 0;
  const double of_tensor_cores = result.use[static_cast<int>(Resource::TensorCores)] *
                                 (is_async ? gpu.async_mma_efficiency : gpu.warp_mma_efficiency);
  const double of_dram = result.use[static_cast<int>(Resource::Dram)] * gpu.dram_efficiency;
  result.peak_share = std::max(of_tensor_cores, of_dram);
  result.dram_bytes = of_dram * result.seconds * gpu.dram_gigabytes_per_second * 1e9;
  result.waves =
      static_cast<double>(survey.subject.launch.grid.count()) / (gpu.multiprocessors * survey.resident);
  result.roles = roles_of(survey, waves.replay, running, hertz);
  result.tensor_timeline = in_seconds(waves.replay.tensor_timeline, hertz);
  result.advice = advise(survey, gpu, result);
  return result;
}

}  // namespace tl::sim::timing
