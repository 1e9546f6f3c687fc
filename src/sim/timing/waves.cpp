#include "sim/timing/waves.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>
#include <set>

namespace tl::sim::timing {
namespace {

/// The work that a replay may have, if that is more than two waves of it.
constexpr double kMostReplayed = 400'000;
constexpr uint64_t kMostWaves = 6;

/// The time of a grid whose clusters differ in size. Those on one group of SMs slow each other: with `k` of
/// them there, one of size 1 takes `alone + (k - 1) * each_more`.
double time_of(std::span<const double> sizes, uint64_t groups, uint64_t resident, double alone,
               double each_more) {
  struct Group {
    double now = 0, progress = 0;
    std::priority_queue<double, std::vector<double>, std::greater<>> ends;  ///< In terms of progress.
  };
  std::vector<Group> all(groups);
  size_t next = 0;
  for (; next < std::min<uint64_t>(sizes.size(), groups * resident); ++next)
    all[next % groups].ends.push(sizes[next]);
  std::set<std::pair<double, Group*>> agenda;
  const auto plan = [&](Group& group) {
    if (group.ends.empty()) return;
    const double pace = alone + static_cast<double>(group.ends.size() - 1) * each_more;
    agenda.emplace(group.now + (group.ends.top() - group.progress) * pace, &group);
  };
  std::ranges::for_each(all, plan);
  double now = 0;
  while (!agenda.empty()) {
    Group& group = *agenda.begin()->second;
    now = group.now = agenda.begin()->first;
    agenda.erase(agenda.begin());
    group.progress = group.ends.top();
    group.ends.pop();
    if (next < sizes.size()) group.ends.push(group.progress + sizes[next++]);
    plan(group);
  }
  return now;
}

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

class Grid {
 public:
  Grid(const Survey& survey, const Gpu& gpu)
      : survey_(survey),
        gpu_(gpu),
        misses_(misses(survey, gpu)),
        groups_(gpu.multiprocessors / survey.subject.kernel.cluster.count()),
        busiest_((survey.clusters + groups_ - 1) / groups_),
        resident_(std::min<uint64_t>(survey.resident, busiest_)) {
    // The SMs with the most blocks are the last to finish, and have bandwidth in proportion.
    share_ = {1, resident_, static_cast<double>(busiest_) / static_cast<double>(survey.clusters),
              gpu.dispatch_cycles * static_cast<double>(std::min(groups_, survey.clusters) *
                                                        survey.subject.kernel.cluster.count()) +
                  gpu.warp_start_cycles *
                      std::ceil(static_cast<double>(survey.subject.launch.block.count()) / ptx::kWarpSize)};
  }

  Waves run() {
    Waves result;
    const double stretch = survey_.typical_work / survey_.typical.work;
    const auto affordable =
        static_cast<uint64_t>(kMostReplayed / survey_.typical.work / static_cast<double>(resident_));
    Share share = share_;
    // The last wave is as full as the real one.
    share.clusters = std::min(
        busiest_, std::clamp<uint64_t>(affordable, 2, kMostWaves) * resident_ + busiest_ % resident_);
    result.replay = replay(survey_, survey_.typical, gpu_, misses_, share);
    const Replay& replayed = result.replay;
    const double each = share.clusters < 2 * resident_ ? replayed.end / static_cast<double>(share.clusters)
                                                       : steady_cycles(replayed);
    result.cycles = (replayed.end + static_cast<double>(busiest_ - share.clusters) * each) * stretch;

    result.busy_cycles = busy_cycles(replayed, stretch);
    if (survey_.contrast)
      allow_for_uneven_work(*survey_.contrast, each * stretch * static_cast<double>(resident_), result);
    result.cycles = std::max(result.cycles, std::ranges::max(result.busy_cycles));
    return result;
  }

 private:
  /// If every cluster were like the replayed one, which did `1 / stretch` of its work.
  [[nodiscard]] std::array<double, kResources> busy_cycles(const Replay& replayed, double stretch) const {
    std::array<double, kResources> cycles = replayed.busy;
    for (int resource = 0; resource < kResources; ++resource) {
      const bool is_shared = resource >= static_cast<int>(Resource::L2);
      cycles[resource] *= stretch * static_cast<double>(survey_.clusters) *
                          (is_shared ? share_.of_memory : 1.0 / static_cast<double>(groups_));
    }
    return cycles;
  }

  /// For each cluster, once the SM is full. No queue can go on growing, however short the replay was.
  [[nodiscard]] double steady_cycles(const Replay& replayed) const {
    const std::span<const double> starts = replayed.starts;
    const size_t first = starts.size() >= 3 * resident_ ? resident_ : 0, last = starts.size() - resident_;
    const double between = (mean(starts.subspan(last)) - mean(starts.subspan(first, resident_))) /
                           static_cast<double>(last - first);
    return std::max(between, std::ranges::max(replayed.busy));
  }

  /// A cluster's time and use of resources are taken to be straight lines in its size, through the two that
  /// were traced.
  void allow_for_uneven_work(const Trace& contrast, double crowded, Waves& result) const {
    const double stretch = survey_.contrast_work / contrast.work;
    const Replay other = replay(survey_, contrast, gpu_, misses_, share_);
    const std::array<double, kResources> others = busy_cycles(other, stretch);
    for (int resource = 0; resource < kResources; ++resource)
      result.busy_cycles[resource] =
          std::max(0.0, std::lerp(result.busy_cycles[resource], others[resource],
                                  (survey_.mean_size - 1) / (survey_.contrast_size - 1)));

    const double typical = (replay(survey_, survey_.typical, gpu_, misses_, share_).end + gpu_.block_cycles) *
                           survey_.typical_work / survey_.typical.work;
    const double slope = std::clamp(
        ((other.end + gpu_.block_cycles) * stretch / typical - 1) / (survey_.contrast_size - 1), 0.0, 1.0);
    std::vector<double> sizes;
    sizes.reserve(survey_.sizes.size());
    for (const double size : survey_.sizes) sizes.push_back(1 + slope * (size - 1));

    const double each_more =
        resident_ > 1 ? std::max(crowded - typical, 0.0) / static_cast<double>(resident_ - 1) : 0;
    const auto time = [&](const std::vector<double>& listed) {
      const double earlier =
          static_cast<double>(survey_.clusters - listed.size()) / static_cast<double>(groups_ * resident_);
      return earlier * mean(listed) * std::max(crowded, typical) +
             time_of(listed, groups_, resident_, typical, each_more);
    };
    const double even = time(std::vector(sizes.size(), 1.0)), uneven = time(sizes);
    result.cycles *= uneven / even;
    result.imbalance = uneven / (even * mean(sizes));
  }

  const Survey& survey_;
  const Gpu& gpu_;
  const std::vector<Misses> misses_;
  const uint64_t groups_;   ///< Of as many SMs as a cluster has blocks.
  const uint64_t busiest_;  ///< The most clusters that one group runs.
  const uint64_t resident_;
  Share share_;
};

}  // namespace

Waves run_waves(const Survey& survey, const Gpu& gpu) {
  return survey.clusters == 0 ? Waves{} : Grid(survey, gpu).run();
}

}  // namespace tl::sim::timing
