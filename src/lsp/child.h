#pragma once
#include <atomic>
#include <string>
#include <vector>

namespace tl::lsp {

/// Runs a program with `input` on its standard input, and waits for the first line that it prints. Throws
/// `std::runtime_error` if it ends first, is late, or once `abandoned` is set. No process of its group
/// outlives the call.
[[nodiscard]] std::string first_line_of(std::vector<std::string> command, std::string_view input, int seconds,
                                        const std::atomic<bool>& abandoned);

}  // namespace tl::lsp
