#include <gtest/gtest.h>

#include <numeric>
#include <thread>

#include "runtime/cpu/module.h"

namespace tl::runtime::cpu {
namespace {

constexpr int kBlocks = 48;

/// One kernel of `kernels.cpp`.
class Sample {
 public:
  explicit Sample(std::string name, bool waits_for_other_blocks = false)
      : module_({.launches = {{.entry = std::move(name),
                               .shared_bytes = 64,
                               .cooperative = waits_for_other_blocks}}},
                TL_TEST_KERNELS) {}

  std::vector<int> run(int argument, Watch::Poll poll = nullptr) {
    std::vector<int> cells(size_t{2} * kBlocks);
    module_.run(
        {{0, {kBlocks, 1, 1}, {reinterpret_cast<uint64_t>(cells.data()), static_cast<uint64_t>(argument)}}},
        poll);
    cells.resize(kBlocks);
    return cells;
  }

 private:
  Module module_;
};

std::vector<int> counting_from(int first) {
  std::vector<int> numbers(kBlocks);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

void from_several_threads(Sample sample, int rounds) {
  std::array<std::jthread, 3> callers;
  for (int caller = 0; caller < std::ssize(callers); ++caller) {
    callers[caller] = std::jthread([&, caller] {
      for (int round = 0; round < rounds; ++round) EXPECT_EQ(sample.run(caller), counting_from(caller));
    });
  }
}

TEST(CpuModule, ServesSeveralThreads) { from_several_threads(Sample("count"), 100); }

TEST(CpuModule, OrdersWarpsAndBlocksAtBarriers) { from_several_threads(Sample("exchange", true), 2); }

TEST(CpuModule, AFailureStopsTheOtherBlocks) {
  EXPECT_THROW(Sample("fail_or_spin").run(0), std::runtime_error);
}

TEST(CpuModule, APollStopsTheRunAndMayLaunchAKernel) {
  const auto poll = [] {
    EXPECT_EQ(Sample("count").run(5), counting_from(5));
    throw std::out_of_range("stop");
  };
  EXPECT_THROW(Sample("fail_or_spin").run(-1, poll), std::out_of_range);
  EXPECT_THROW(Sample("spin_in_fibers").run(-1, poll), std::out_of_range);
  EXPECT_THROW(Sample("spin_in_fibers", true).run(-1, poll), std::out_of_range);
}

}  // namespace
}  // namespace tl::runtime::cpu
