#pragma once
#include <cstddef>

namespace tl::runtime {

/// Zeroed pages that cost memory only once they are touched.
class Pages {
 public:
  Pages() = default;
  /// Throws `std::bad_alloc`.
  explicit Pages(size_t bytes);
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
};

/// Asks for huge pages behind a large allocation that has not been touched yet. Without them, page faults
/// take several times as long as a kernel that only streams its output.
void prefer_huge_pages(void* data, size_t bytes);

}  // namespace tl::runtime
