#include "sim/ptx/machine/grid.h"

#include <cfenv>
#include <condition_variable>
#include <thread>
#include <utility>

#include "support/integer.h"

namespace tl::sim::ptx {
namespace {

using namespace std::chrono_literals;

int multiprocessors_of(const Device& device) {
  const int given = device.launch.multiprocessors;
  return given > 0 ? given : target::cuda_limits(device.program.sm).multiprocessors;
}

/// How many blocks the chip can hold at once.
uint64_t most_resident_blocks(const Device& device) {
  const int64_t blocks_each =
      resident_blocks(device.program, device.launch, target::cuda_limits(device.program.sm));
  return std::max<uint64_t>(multiprocessors_of(device) * std::max<int64_t>(blocks_each, 1),
                            device.cluster.count());
}

class Grid {
 public:
  explicit Grid(Device& device)
      : device_(device),
        clusters_(std::min(device.clusters().count(), device.launch.sampled_clusters != 0
                                                          ? device.launch.sampled_clusters
                                                          : UINT64_MAX)),
        capacity_(most_resident_blocks(device) / device.cluster.count()),
        ledgers_(std::clamp<uint64_t>(device.launch.workers, 1, clusters_)),
        idle_at_(ledgers_.size(), kBusy) {
    device.cancel_cluster = [this]() -> std::optional<uint64_t> {
      const std::lock_guard lock(mutex_);
      return started_ < clusters_ ? std::optional(take_cluster()) : std::nullopt;
    };
  }

  std::vector<Counts> run(const Host& host) {
    std::vector<std::thread> workers;
    guarded([&] {
      for (size_t worker = 0; worker < ledgers_.size(); ++worker) {
        workers.emplace_back([this, worker] {
          guarded([&] { work(worker); });
          const std::lock_guard lock(mutex_);
          idle_at_[worker] = kGone;
          changed_.notify_all();
        });
      }
      while (!wait_for_workers()) {
        pass_on_output(host);
        host.poll();
      }
    });
    for (std::thread& worker : workers) worker.join();
    pass_on_output(host);
    if (failure_) std::rethrow_exception(failure_);

    std::vector<Counts> total(device_.program.code.size());
    for (const Ledger& ledger : ledgers_) {
      for (size_t pc = 0; pc < total.size(); ++pc) total[pc] += ledger.counts[pc];
    }
    if (device_.launch.profile != nullptr) *device_.launch.profile = profile(total);
    return total;
  }

 private:
  static constexpr uint64_t kBusy = ~uint64_t{0}, kGone = kBusy - 1;

  struct Resident {
    std::unique_ptr<Cluster> cluster;
    Cluster::Status status = Cluster::Status::Working;
  };

  [[nodiscard]] std::vector<InstructionCounts> profile(const std::vector<Counts>& total) const {
    std::vector<InstructionCounts> rows;
    for (size_t pc = 0; pc < total.size(); ++pc) {
      const Position& position = device_.program.positions[pc];
      rows.push_back({position.ptx_line, position.opcode, 0, total[pc]});
      for (const Ledger& ledger : ledgers_) rows.back().executions += ledger.executions[pc];
    }
    return rows;
  }

  /// The number of the next cluster to start. The caller holds the lock.
  uint64_t take_cluster() {
    return started_++ * (device_.clusters().count() - 1) / std::max<uint64_t>(clusters_ - 1, 1);
  }

  /// The first exception stops the launch.
  template <class Body>
  void guarded(const Body& body) {
    try {
      body();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      device_.stopping = true;
    }
  }

  bool wait_for_workers() {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, 50ms,
                             [&] { return std::ranges::count(idle_at_, kGone) == std::ssize(idle_at_); });
  }

  void pass_on_output(const Host& host) {
    std::unique_lock lock(device_.output_mutex);
    const std::string text = std::exchange(device_.output, {});
    lock.unlock();
    if (!text.empty()) host.print(text);
  }

  void work(size_t worker) {
    std::fesetenv(FE_DFL_ENV);  // Libraries in the process may have switched subnormals off.
    ledgers_[worker].counts.resize(device_.program.code.size());
    ledgers_[worker].executions.resize(device_.program.code.size());
    std::vector<Resident> residents;
    std::unique_ptr<Cluster> spare;
    while (!device_.stopping) {
      const uint64_t version = device_.version;
      bool working = false, stalled = true;
      for (Resident& resident : residents) {
        const auto is_stalled = [&] {
          return resident.status == Cluster::Status::Stalled &&
                 resident.cluster->stalled_version() == version;
        };
        if (!is_stalled()) resident.status = resident.cluster->run();
        working |= resident.status == Cluster::Status::Working;
        stalled &= is_stalled();
        if (resident.status == Cluster::Status::Finished) spare = std::move(resident.cluster);
      }
      const size_t finished =
          std::erase_if(residents, [](const Resident& resident) { return !resident.cluster; });
      if (working && finished == 0) continue;

      std::unique_lock lock(mutex_);
      resident_ -= finished;
      if (!working && started_ < clusters_ && resident_ < capacity_) {
        ++resident_;
        const uint64_t index = take_cluster();
        lock.unlock();
        if (!spare) spare = std::make_unique<Cluster>(device_, ledgers_[worker]);
        spare->start(index);
        residents.push_back({std::exchange(spare, nullptr)});
      } else if (residents.empty()) {
        return;
      } else if (stalled) {
        sleep_until_memory_changes(lock, worker, version, *residents[0].cluster);
      } else if (!working) {
        lock.unlock();
        std::this_thread::yield();
      }
    }
  }

  void sleep_until_memory_changes(std::unique_lock<std::mutex>& lock, size_t worker, uint64_t version,
                                  Cluster& cluster) {
    idle_at_[worker] = version;
    while (device_.version == version && !device_.stopping &&
           (started_ == clusters_ || resident_ == capacity_)) {
      if (std::ranges::all_of(idle_at_, [&](uint64_t idle) { return idle == version || idle == kGone; })) {
        throw cluster.deadlock("every block in flight waits for global memory to change",
                               started_ == clusters_
                                   ? ""
                                   : concat("the ", multiprocessors_of(device_), " multiprocessors of sm_",
                                            device_.program.sm, " hold at most ", capacity_, " of these ",
                                            clusters_, device_.cluster.count() == 1 ? " blocks" : " clusters",
                                            " at once; the rest start only when one ends"));
      }
      changed_.wait_for(lock, 100us);
    }
    idle_at_[worker] = kBusy;
  }

  Device& device_;
  const uint64_t clusters_;
  const uint64_t capacity_;
  std::vector<Ledger> ledgers_;

  std::mutex mutex_;  // Guards all that follows.
  std::condition_variable changed_;
  std::vector<uint64_t> idle_at_;  // For each worker, the version of memory at which all its blocks stalled.
  uint64_t started_ = 0;
  uint64_t resident_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

int64_t shared_bytes_taken(const Program& program, const Launch& launch, const target::CudaLimits& limits) {
  int64_t bytes = launch.shared_bytes + limits.reserved_bytes;
  for (const Segment& variable : program.shared_variables) bytes += variable.bytes;
  return bytes;
}

int64_t resident_blocks(const Program& program, const Launch& launch, const target::CudaLimits& limits) {
  // Each quarter of a multiprocessor has its own registers, and hands them out 8 to a thread.
  const int64_t warps = ceil_div(static_cast<int64_t>(launch.block.count()), kWarpSize);
  const int64_t registers_each = round_up(std::max(launch.registers, 1), 8) * kWarpSize;
  return std::min(
      {int64_t{limits.resident_blocks}, limits.resident_threads / kWarpSize / warps,
       limits.registers / 4 / registers_each * 4 / warps,
       (limits.shared_bytes + limits.reserved_bytes) / shared_bytes_taken(program, launch, limits)});
}

std::vector<Counts> run_grid(Device& device, const Host& host) { return Grid(device).run(host); }

}  // namespace tl::sim::ptx
