#pragma once
#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <vector>

namespace tl::ide {

/// A program that was compiled for a GPU and has constant shapes: all that an estimate of its time needs.
struct Build {
  struct Kernel {
    std::string symbol;
    std::array<int, 3> threads{};
    int64_t shared_bytes = 0;
    int line = 0;  ///< Of its `T.Kernel`; 0 if that is not in `file`.
  };

  std::string file;  ///< Where the program is defined.
  std::string arch;  ///< Such as `sm_90`.
  bool fast_math = false;
  std::string source;
  std::string plan;  ///< From `plan::to_bytes`.
  std::vector<Kernel> kernels;
  size_t key = 0;  ///< A hash of what decides its time.
};

/// A build outlives the edits that only move its statements, so its lines may no longer be the file's.
struct PlacedBuild {
  std::shared_ptr<const Build> build;
  std::vector<std::pair<int, int>> moved_lines;  ///< From and to.

  [[nodiscard]] int line_now(int line) const {
    const auto found = std::ranges::find(moved_lines, line, &std::pair<int, int>::first);
    return found == moved_lines.end() ? line : found->second;
  }
};

}  // namespace tl::ide
