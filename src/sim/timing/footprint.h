#pragma once
#include <bit>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace tl::sim::timing {

constexpr uint32_t kSectorBytes = 32, kLineBytes = 128;

/// A set of sectors of global memory. A line's four are the low bits of a mask.
class Footprint {
 public:
  /// Returns how many of them are new.
  int add(uint64_t line, uint32_t sectors) {
    uint64_t& known = pages_[line / kLinesInPage];
    const uint64_t added = uint64_t{sectors} << line % kLinesInPage * 4 & ~known;
    known |= added;
    return std::popcount(added);
  }
  void clear() { pages_.clear(); }

 private:
  static constexpr uint64_t kLinesInPage = 16;
  std::unordered_map<uint64_t, uint64_t> pages_;
};

/// One block's share of L1. Lines are placed by a hash, so that strides do not collide.
class LineCache {
 public:
  explicit LineCache(size_t bytes) : lines_(bytes / kLineBytes + 1) {}

  /// Returns the sectors that were missing.
  uint32_t fetch(uint64_t line, uint32_t sectors) {
    Line& held = lines_[(line * 0x9e3779b97f4a7c15 >> 32) % lines_.size()];
    if (held.number != line) held = {line, 0};
    const uint32_t missing = sectors & ~held.sectors;
    held.sectors |= sectors;
    return missing;
  }

 private:
  struct Line {
    uint64_t number = 0;
    uint32_t sectors = 0;
  };
  std::vector<Line> lines_;
};

}  // namespace tl::sim::timing
