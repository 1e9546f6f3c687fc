#pragma once
#include <span>
#include <string_view>

namespace tl::embedded {

/// A file from a layer's `device/` folder, compiled in as text by `cmake/Embed.cmake`.
struct File {
  std::string_view name;
  std::string_view text;
};

std::span<const File> backend_ascend();
std::span<const File> backend_cpu();
std::span<const File> backend_cuda();
std::span<const File> exported();
std::span<const File> sandbox_library();

}  // namespace tl::embedded
