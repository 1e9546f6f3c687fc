#pragma once
#include <mutex>

#include "sim/ptx/races/history.h"

namespace tl::sim::ptx {

/// An array as the kernel sees it.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Array array);

  /// The ends of a run of element bytes that holds the given ones, all counted from the first element.
  /// Empty if some of them belong to no element.
  [[nodiscard]] std::pair<int64_t, int64_t> run_around(int64_t offset, int64_t bytes) const {
    if (offset < low_ || offset > high_ - bytes || (has_gaps_ && !avoids_gaps(offset, bytes))) return {};
    return has_gaps_ ? std::pair(offset, offset + bytes) : std::pair(low_, high_);
  }
  /// The bytes from its lowest element to its highest.
  [[nodiscard]] int64_t span() const { return high_ - low_; }
  /// `A[3, 4]`. Out of range, the index that grows slowest takes the excess.
  [[nodiscard]] std::string element(int64_t offset) const;

  Array array;
  uint64_t address = 0;  ///< Of the first element.
  /// Null if nothing can write to the memory. Overlapping buffers share pages.
  Page* pages = nullptr;
  int64_t offset_in_pages = 0;

 private:
  friend class GlobalMemory;
  [[nodiscard]] bool avoids_gaps(int64_t offset, int64_t bytes) const;

  int64_t low_ = 0, high_ = 0;
  std::vector<int> axes_;  ///< Those that move in memory, longest stride first.
  bool has_gaps_ = false;
};

/// A contiguous array over `data`, for naming and bounds.
[[nodiscard]] Array dense_array(std::string name, std::byte* data, int64_t element_bytes,
                                std::vector<int64_t> shape);

/// The arguments, parameters and module variables of one launch, each in its own window.
class GlobalMemory {
 public:
  /// Throws `std::invalid_argument` if the arguments do not match the kernel's parameters.
  GlobalMemory(const Program& program, const Launch& launch, std::vector<ModuleVariable>& variables);
  GlobalMemory(const GlobalMemory&) = delete;

  /// The buffer whose window holds the address, or the one that a host address points into; else null.
  [[nodiscard]] const Buffer* find(uint64_t address) const {
    if (window::of(address) < window::kShared) return follow(address);
    const uint64_t index = window::of(address) - window::kParameters;
    return index < buffers_.size() ? &buffers_[index] : nullptr;
  }
  /// Where the kernel sees `bytes` of host memory, in the array that holds most of them. Nothing if
  /// none has the first.
  [[nodiscard]] std::optional<uint64_t> from_host(uint64_t host_address, int64_t bytes) const;

 private:
  const Buffer* follow(uint64_t host_address) const;
  void add_mapped_memory(const Launch& launch);
  size_t add(const Array& array);
  void place_buffers();

  std::vector<std::byte> parameters_;
  /// What the driver provides for the grid barrier of cooperative groups.
  std::vector<std::byte> grid_workspace_ = std::vector<std::byte>(8);
  std::vector<Buffer> buffers_;
  const Launch& launch_;
  mutable std::mutex mutex_;  // Guards what follows, once the kernel runs.
  mutable std::deque<Buffer>
      followed_;  ///< Reached by pointers in memory, and so seen at their host addresses.
  mutable std::vector<std::unique_ptr<Page[]>> pages_;
};

}  // namespace tl::sim::ptx
