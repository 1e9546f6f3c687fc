#include "sim/timing/survey.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numbers>
#include <numeric>
#include <ranges>
#include <stdexcept>
#include <utility>
#include "sim/ptx/machine/grid.h"
#include "sim/ptx/tensor_map.h"
#include "support/integer.h"

namespace tl::sim::timing {
namespace {

/// The work that is replayed for one wave of an SM. A longer block is cut off, and taken to go on as it
/// began.
constexpr double kMostReplayed = 1'000'000;
/// For a look at each of many clusters, in the units of `Recorder::effort`.
constexpr double kMostEffort = 4'000'000;

/// Where only its index decides a cluster's size, neighbours are alike, and so many samples are enough.
constexpr size_t kMostCounted = 256;
constexpr size_t kMostListed = 1 << 16;

struct Count {
  double work = 0;
  /// A scheduler issues about one instruction while its share of DRAM brings five bytes.
  double size = 0;
};

/// The launch's arrays are only read, so they need no record of their accesses, and races are no concern.
ptx::Launch unchecked(ptx::Launch launch) {
  for (const ptx::Argument& argument : launch.arguments) {
    const auto* bytes = std::get_if<std::vector<std::byte>>(&argument);
    if (const auto map = bytes != nullptr ? ptx::TensorMap::made_on_host(*bytes) : std::nullopt)
      launch.mapped_arrays.push_back(map->tensor("a tensor map's tensor"));
  }
  for (ptx::Argument& argument : launch.arguments) {
    if (auto* array = std::get_if<ptx::Array>(&argument)) array->writable = false;
  }
  for (ptx::Array& array : launch.mapped_arrays) array.writable = false;
  launch.find_array = [find = launch.find_array](uint64_t address) {
    std::optional<ptx::Array> array = find(address);
    if (array) array->writable = false;
    return array;
  };
  launch.ignored_races = {{"", 0, INT_MAX}};
  return launch;
}

void place_on(const Gpu& gpu, Survey& survey) {
  Subject& subject = survey.subject;
  const ptx::Program& program = subject.kernel.program;
  const bool is_for_one_chip = std::ranges::any_of(program.positions, [](const ptx::Position& position) {
    return has_words(position.opcode, "wgmma") || has_words(position.opcode, "tcgen05");
  });
  if (subject.kernel.cluster.count() > 1 && gpu.sm < 90)
    throw std::invalid_argument(concat("the ", gpu.name, " has no clusters"));
  if (is_for_one_chip ? program.sm / 10 != gpu.sm / 10 : program.sm / 10 > gpu.sm / 10)
    throw std::invalid_argument(concat("`", program.name, "` is code for sm_", program.sm, ", which the ",
                                       gpu.name, " (sm_", gpu.sm, ") cannot run"));
  const target::CudaLimits limits = target::cuda_limits(gpu.sm);
  subject.launch.registers = subject.code.registers;
  survey.resident = static_cast<int>(resident_blocks(program, subject.launch, limits));
  const int64_t shared_bytes = shared_bytes_taken(program, subject.launch, limits);
  const uint64_t blocks_each = subject.kernel.cluster.count();
  if (survey.resident == 0 || blocks_each > static_cast<uint64_t>(gpu.multiprocessors)) {
    throw std::invalid_argument(concat("a block of `", program.name, "`, with ",
                                       shared_bytes - limits.reserved_bytes, " bytes of shared memory and ",
                                       subject.code.registers,
                                       " registers a thread, does not fit an SM of the ", gpu.name));
  }
  survey.clusters = subject.launch.grid.count() / blocks_each;
  subject.clusters_at_once = std::min(survey.clusters, gpu.multiprocessors / blocks_each * survey.resident);
  // L1 has what shared memory leaves of their common storage.
  constexpr int64_t kOnlyL1 = 28 << 10;
  const auto together = static_cast<int64_t>(
      ceil_div(static_cast<int64_t>(subject.clusters_at_once * blocks_each), gpu.multiprocessors));
  subject.l1_bytes =
      (limits.shared_bytes + limits.reserved_bytes + kOnlyL1) / std::max<int64_t>(together, 1) - shared_bytes;
}

class Surveyor {
 public:
  explicit Surveyor(Survey& survey) : survey_(survey), subject_(survey.subject) {
    const double waves = survey.clusters > subject_.clusters_at_once ? 2 : 1;
    const double warps = static_cast<double>(subject_.kernel.cluster.count()) *
                         std::ceil(static_cast<double>(subject_.launch.block.count()) / ptx::kWarpSize);
    work_each_ = kMostReplayed / waves / survey.resident / warps;
  }

  void run() {
    Trace first = find_feeders();
    std::map<uint64_t, Count> works;
    try {
      works = count_work();
    } catch (const ptx::Fault&) {
      // Plain barriers may rely on mbarriers to keep their users in step.
      if (std::exchange(feeders_.use_mbarriers, true)) throw;
      works = count_work();
    }
    // Time and traffic are in the large blocks, so each weighs as much as it has beyond the smallest.
    const double least = std::ranges::min(works | std::views::values, {}, &Count::size).size;
    double sum = 0, weighted = 0, weights = 0;
    for (const auto& [cluster, count] : works) {
      const double weight = count.size - least + 1;
      sum += count.size, weighted += weight * count.size, weights += weight;
    }
    const auto distance_from = [](double target) {
      return [target](const auto& entry) { return std::abs(entry.second.size - target); };
    };
    const auto typical = *std::ranges::min_element(works, {}, distance_from(weighted / weights));
    const auto contrast = *std::ranges::max_element(works, {}, distance_from(typical.second.size));
    survey_.typical_work = typical.second.work;
    survey_.mean_size = sum / static_cast<double>(works.size()) / typical.second.size;
    survey_.contrast_size = contrast.second.size / typical.second.size;
    for (double& size : survey_.sizes) size /= typical.second.size;
    survey_.typical = typical.first == 0 ? std::move(first) : tracer_->run(typical.first, work_each_);
    if (std::abs(survey_.contrast_size - 1) > 0.01) {
      survey_.contrast_work = contrast.second.work;
      survey_.contrast = tracer_->run(contrast.first, work_each_);
    } else {
      survey_.sizes.clear();
    }
    survey_.arrays_read.insert(tracer_->arrays_read().begin(), tracer_->arrays_read().end());
    survey_.waits_for_other_blocks = tracer_->slice().waits_for_other_blocks;
    measure_sharing();
  }

 private:
  /// Runs the first cluster until the slice has every store whose value it reads back.
  Trace find_feeders() {
    for (;;) {
      const Feeders known = feeders_;
      tracer_.emplace(subject_, Wanted::BranchesAndAccesses, feeders_);
      try {
        Trace trace = tracer_->run(0, work_each_);
        if (feeders_ == known) return trace;
      } catch (const ptx::Fault&) {
        // A value that was not there yet may have led the threads astray.
        if (feeders_ == known) throw;
      }
    }
  }

  /// Clusters that differ only along axes that no branch reads are of one class. Gives the work of a sample
  /// of the classes, each by its first cluster, and fills in `sizes` from the nearest of them.
  std::map<uint64_t, Count> count_work() {
    Recorder counter(subject_, Wanted::Branches, feeders_);
    const ptx::Dim3 grid = subject_.launch.grid, cluster = subject_.kernel.cluster;
    const ptx::Dim3 all{grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z};
    const std::array<bool, 3> matters = counter.slice().reads_block_index;

    const ptx::Dim3 classes = {matters[0] ? all.x : 1, matters[1] ? all.y : 1, matters[2] ? all.z : 1};
    const auto number = [](ptx::Dim3 size, ptx::Dim3 at) {
      return (uint64_t{at.z % size.z} * size.y + at.y % size.y) * size.x + at.x % size.x;
    };

    std::map<uint64_t, Count> by_class;
    const auto count = [&](uint64_t index) {
      if (by_class.contains(index)) return;
      const Trace trace = counter.run(number(all, classes.position(index)), HUGE_VAL);

      by_class[index] = {trace.work, trace.work + trace.bytes / 5};
    };
    count(0);
    if (counter.effort() < 2 * kMostEffort) count(classes.count() - 1);
    // The golden ratio spreads any number of samples evenly, and is in step with no axis.
    auto stride = static_cast<uint64_t>(static_cast<double>(classes.count()) / std::numbers::phi);
    while (std::gcd(stride, classes.count()) != 1) ++stride;
    const auto wanted = [&] {
      return std::min<uint64_t>(classes.count(), counter.arrays_read().empty() ? kMostCounted : kMostListed);
    };
    for (uint64_t sample = 1; sample < wanted() && counter.effort() < kMostEffort; ++sample)
      count(sample * stride % classes.count());
    survey_.arrays_read = counter.arrays_read();
    survey_.is_sampled = by_class.size() < classes.count() && !counter.arrays_read().empty();

    for (uint64_t index = survey_.clusters - std::min<uint64_t>(survey_.clusters, kMostListed);
         index < survey_.clusters; ++index) {
      const uint64_t own = number(classes, all.position(index));
      const auto after = by_class.upper_bound(own), before = std::prev(after);
      survey_.sizes.push_back(
          (after == by_class.end() || own - before->first < after->first - own ? before : after)
              ->second.size);
    }
    std::map<uint64_t, Count> by_cluster;
    for (const auto& [index, work] : by_class) by_cluster[number(all, classes.position(index))] = work;
    return by_cluster;
  }

  /// Runs the start of each cluster of the first two waves, to see how much of what they read is the same.
  void measure_sharing() {
    constexpr double kEnoughBytes = 4096, kNegligible = 0.02;
    const std::vector<Traffic>& typical = survey_.typical.buffers;
    const std::vector<const ptx::Buffer*> buffers = tracer_->buffers();
    double total = 0;
    for (const Traffic& traffic : typical) total += traffic.read;
    const auto has_enough = [&](const Trace& trace) {
      for (size_t index = 0; index < typical.size(); ++index) {
        if (typical[index].read > kNegligible * total &&
            trace.buffers[index].read < std::min(typical[index].read, kEnoughBytes))
          return false;
      }
      return true;
    };

    survey_.sharing.resize(buffers.size());
    for (size_t index = 0; index < buffers.size(); ++index)
      survey_.sharing[index].bytes =
          buffers[index] != nullptr ? static_cast<double>(buffers[index]->span()) : HUGE_VAL;
    tracer_->forget_reads();
    const double effort = tracer_->effort();
    for (uint64_t wave = 0; wave < 2; ++wave) {
      std::vector<double> read(buffers.size()), before = tracer_->distinct_bytes();
      const uint64_t end = std::min(survey_.clusters, (wave + 1) * subject_.clusters_at_once);
      for (uint64_t cluster = wave * subject_.clusters_at_once;
           cluster < end && tracer_->effort() < effort + kMostEffort; ++cluster) {
        const Trace trace = tracer_->run(cluster, work_each_, has_enough);
        for (size_t index = 0; index < buffers.size(); ++index) read[index] += trace.buffers[index].distinct;
      }
      for (size_t index = 0; index < buffers.size(); ++index) {
        Sharing& sharing = survey_.sharing[index];
        if (read[index] == 0) continue;
        sharing.new_in_next_wave = (tracer_->distinct_bytes()[index] - before[index]) / read[index];
        if (wave == 0) sharing.new_in_wave = sharing.new_in_next_wave;
      }
    }
  }

  Survey& survey_;
  Subject& subject_;
  double work_each_;
  Feeders feeders_;
  std::optional<Recorder> tracer_;
};

}  // namespace

std::unique_ptr<Survey> survey(const ptx::Module& module, const std::string& kernel, ptx::Launch launch,
                               const Assembled& assembled, const Gpu& gpu, ptx::Host host) {
  auto result = std::make_unique<Survey>();
  Subject& subject = result->subject;
  subject.kernel = module.inspect(kernel, launch);
  subject.launch = unchecked(std::move(launch));
  subject.code = assemble(subject.kernel.program, subject.launch, assembled);
  subject.host = std::move(host);
  result->serialises_mmas = assembled.serialises_mmas;
  place_on(gpu, *result);
  if (result->clusters != 0) Surveyor(*result).run();
  // These belong to the caller, and may be gone by the time that the survey is used.
  subject.launch.arguments.clear();
  subject.launch.mapped_arrays.clear();
  subject.launch.find_array = {};
  subject.host = {};
  return result;
}

}  // namespace tl::sim::timing
