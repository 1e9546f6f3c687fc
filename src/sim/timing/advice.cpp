#include "sim/timing/advice.h"

#include <algorithm>
#include <cmath>
#include "sim/ptx/machine/grid.h"
#include "support/text.h"

namespace tl::sim::timing {
namespace {

/// Less of the kernel's time than this is not worth a remark.
constexpr double kWorthSaying = 0.1;

std::string percent(double share) { return concat(std::lround(100 * share), "%"); }

std::string ordinal(size_t number) {
  constexpr std::array kWords{"second", "third", "fourth", "fifth", "sixth"};
  return number - 2 < kWords.size() ? concat("a ", kWords[number - 2]) : "another";
}

class Adviser {
 public:
  Adviser(const Survey& survey, const Gpu& gpu, const Estimate& estimate)
      : survey_(survey), program_(survey.subject.kernel.program), gpu_(gpu), estimate_(estimate) {}

  std::vector<Advice> run() {
    on_grid();
    on_registers();
    on_loads();
    on_accesses();
    on_overlap();
    std::ranges::stable_sort(found_, std::greater<>(), [](const auto& entry) { return entry.first; });
    std::vector<Advice> advice;
    advice.reserve(found_.size());
    for (auto& [share, entry] : found_) advice.push_back(std::move(entry));
    return advice;
  }

 private:
  /// `share` is the part of the time that is at stake.
  template <class... Parts>
  void say(double share, Place place, const Parts&... text) {
    if (share >= kWorthSaying) found_.emplace_back(share, Advice{std::move(place), concat(text...)});
  }

  [[nodiscard]] double use(Resource resource) const { return estimate_.use[static_cast<int>(resource)]; }

  struct Waiting {
    double share;
    Place place;    ///< The line with most of it.
    bool is_alone;  ///< That line has nearly all.
  };

  /// Of the largest role.
  [[nodiscard]] Waiting waits_for(Activity activity) const {
    const auto role = std::ranges::max_element(estimate_.roles, {},
                                               [](const RoleEstimate& each) { return each.warps.size(); });
    double total = 0;
    std::pair<double, Place> most;
    for (const auto& [place, seconds] : role->seconds) {
      total += seconds[static_cast<int>(activity)];
      most = std::max(most, {seconds[static_cast<int>(activity)], place});
    }
    return {total / estimate_.seconds, most.second, most.first > 0.9 * total};
  }

  void on_grid() {
    const uint64_t blocks = survey_.subject.launch.grid.count(), sms = gpu_.multiprocessors;
    if (estimate_.bound == "the launch")
      return say(1, {}, "the launch itself takes ",
                 percent(gpu_.launch_microseconds * 1e-6 / estimate_.seconds),
                 " of the time; join this kernel with a neighbour");
    if (use(Resource::Dram) > 0.8) return;
    const uint64_t places = (blocks + sms - 1) / sms * sms;
    const double idle = 1 - static_cast<double>(blocks) / static_cast<double>(places);
    if (blocks < sms) {
      say(idle, {}, "the grid has ", blocks, blocks == 1 ? " block" : " blocks", " for ", sms,
          " SMs; use smaller tiles, or split the longest loop among blocks");
    } else if (!survey_.contrast) {
      say(idle, {}, "the last of the ", blocks, " blocks leave ", sms - blocks % sms, " of the ", sms,
          " SMs idle, for ", percent(idle), " of their time in all; try other tile sizes");
    }
    say(1 - 1 / estimate_.imbalance, {}, "uneven blocks leave SMs idle for ",
        percent(1 - 1 / estimate_.imbalance), " of the time; start the longest first, or split them");
  }

  void on_registers() {
    const MachineCode& code = survey_.subject.code;
    if (code.spilled_bytes != 0)
      say(kWorthSaying, {}, "each thread spills ", code.spilled_bytes,
          " bytes of registers; use smaller tiles or more threads");
    if (survey_.serialises_mmas)
      say(kWorthSaying, {},
          "ptxas waits for each `wgmma` before the next; the warning from the build says why");
  }

  void on_loads() {
    const auto [share, place, is_alone] = waits_for(Activity::GlobalMemory);
    const char* these = is_alone ? "these loads" : "these and other accesses";
    const double traffic = std::max({use(Resource::Dram), use(Resource::L2), use(Resource::Link)});
    if (traffic > 0.8) {
      if (use(Resource::Dram) < 0.6 && use(Resource::TensorCores) > 0)
        say(share, place, these, " wait ", percent(share),
            " of the time for L2, which is read many times over; use larger tiles");
      return;
    }
    size_t stages = 0;
    double stage_bytes = 0;
    for (const auto& [pc, ring] : survey_.typical.rings) {
      if (ring.rounds <= ring.stages.size()) continue;
      stages = std::max(stages, ring.stages.size());
      stage_bytes += ring.bytes / ring.rounds;
    }
    const std::string waiting = concat(these, " wait ", percent(share), " of the time; ");
    if (stages == 0)
      return say(share * (1 - traffic), place, waiting,
                 "have more in flight, with `T.Pipelined`, wider accesses or more threads on each SM");
    ptx::Launch larger = survey_.subject.launch;
    larger.shared_bytes += std::lround(stage_bytes);
    const int64_t resident = resident_blocks(program_, larger, target::cuda_limits(gpu_.sm));
    const int64_t wanted = std::min<int64_t>(
        survey_.resident, static_cast<int64_t>(std::ceil(estimate_.waves * survey_.resident)));
    if (resident == 0)
      return say(share, place, waiting, "no further stage fits, but more stages of smaller tiles would");
    say(share, place, waiting, ordinal(stages + 1), " stage fits",
        resident < wanted
            ? concat(", though an SM would then hold ", resident, " of these blocks and not ", wanted)
            : "");
  }

  void on_accesses() {
    std::map<Place, ptx::Counts> lines;
    double passes = 0, sectors = 0;
    for (const auto& [pc, counts] : survey_.typical.counts) {
      lines[place_of(program_, pc)] += counts;
      passes += static_cast<double>(counts.shared_requests + counts.bank_conflicts);
      sectors += static_cast<double>(counts.global_sectors);
    }
    for (const auto& [place, counts] : lines) {
      if (counts.bank_conflicts != 0) {
        say(use(Resource::SharedMemory) * static_cast<double>(counts.bank_conflicts) / passes, place,
            "bank conflicts make these accesses take ",
            (counts.bank_conflicts + counts.shared_requests * 3 / 2) / counts.shared_requests,
            " passes for each one; pad or swizzle the tile");
      }
      if (counts.global_sectors == 0) continue;
      const double used = static_cast<double>(counts.global_bytes) /
                          static_cast<double>(counts.global_sectors * kSectorBytes);
      say(std::max(
              {use(Resource::SharedMemory), use(Resource::Link), use(Resource::L2), use(Resource::Dram)}) *
              (1 - used) * static_cast<double>(counts.global_sectors) / sectors,
          place, "these accesses use ", percent(used),
          " of the bytes that they fetch; let neighbouring threads take neighbouring elements");
    }
  }

  void on_overlap() {
    const double busy = use(Resource::TensorCores);
    if (busy < 0.3 || busy > 0.75) return;
    double working = 0;
    for (const Activity activity :
         {Activity::Issuing, Activity::Scheduler, Activity::Arithmetic, Activity::SpecialFunctions})
      working += waits_for(activity).share;
    const Activity most =
        use(Resource::SpecialFunctions) > 0.1 ? Activity::SpecialFunctions : Activity::Issuing;
    if (working > 0.3) {
      say(std::min(working, 1 - busy) / 2, waits_for(most).place, "the tensor cores are idle ",
          percent(1 - busy), " of the time, while this and other arithmetic takes ", percent(working),
          "; run it under a product that it does not depend on");
    }
  }

  const Survey& survey_;
  const ptx::Program& program_;
  const Gpu& gpu_;
  const Estimate& estimate_;
  std::vector<std::pair<double, Advice>> found_;
};

}  // namespace

std::vector<Advice> advise(const Survey& survey, const Gpu& gpu, const Estimate& estimate) {
  return estimate.roles.empty() ? std::vector<Advice>() : Adviser(survey, gpu, estimate).run();
}

}  // namespace tl::sim::timing
