#pragma once
#include <optional>
#include <string>

/// The protocol's framing, on standard input and output.
namespace tl::lsp {

inline constexpr size_t kLargestMessage = size_t{64} << 20;

struct Frame {
  std::string body;
  std::string problem;  ///< Why there is no body, if there is none.
};

/// Nothing at the end of input. After a bad header it picks up again at the next `Content-Length`.
[[nodiscard]] std::optional<Frame> read_frame();
void write_frame(std::string_view body);

}  // namespace tl::lsp
