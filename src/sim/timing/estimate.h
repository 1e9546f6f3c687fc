#pragma once
#include "sim/timing/waves.h"

/// Estimates a kernel's time on a GPU, from its PTX.
///
///   machine_code ─> slice ─> recorder ─> survey ─> misses ─> replay ─> waves ─> estimate ─> advice
///
/// Up to the survey, parts of the kernel are run. From there on, the GPU's constants are applied.
namespace tl::sim::timing {

/// Without line information `file` is empty and `line` is a line of the PTX.
struct Place {
  std::string file;
  int line = 0;
  auto operator<=>(const Place&) const = default;
};

struct RoleEstimate {
  std::vector<int> warps;
  /// The kernel's time, shared out by what the role's warps were doing.
  std::map<Place, std::array<double, kActivities>> seconds;
  std::vector<Span> timeline;  ///< In seconds, for the first block.
};

struct Advice {
  Place place;  ///< Its line is 0 if it is about the launch as a whole.
  std::string text;
};

struct Estimate {
  double seconds = 0;
  std::string bound;
  std::array<double, kResources> use{};  ///< The share of the time for which each resource is busy.
  /// Of the data sheet's peak, at this clock: the tensor cores' or DRAM's, whichever is greater.
  double peak_share = 0;
  double dram_bytes = 0;
  double waves = 0;
  double imbalance = 1;
  std::vector<RoleEstimate> roles;
  std::vector<Span> tensor_timeline;
  std::vector<Advice> advice;
};

[[nodiscard]] std::string_view name_of(Activity activity);
[[nodiscard]] std::string_view name_of(Resource resource);
[[nodiscard]] Place place_of(const ptx::Program& program, uint32_t pc);

[[nodiscard]] Estimate estimate(const Survey& survey, const Gpu& gpu);

}  // namespace tl::sim::timing
