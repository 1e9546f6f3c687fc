#pragma once
#include <cstddef>

namespace tl::runtime::cuda {

/// Memory on a GPU for the launches that are queued on `stream` while this lives. It is allocated and
/// freed in the stream's order, so nothing waits and a graph can capture it.
class Workspace {
 public:
  Workspace(size_t bytes, int device, void* stream);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  [[nodiscard]] void* data() const { return data_; }

 private:
  void* context_;
  void* stream_;
  void* data_ = nullptr;
};

}  // namespace tl::runtime::cuda
