#pragma once

#include <string>

#include "ir/stmt.h"

namespace tl::backend::cuda {

inline constexpr std::string_view kUnrollFully = "#pragma unroll";

/// The line that goes before a loop, or none. It unrolls enough to keep fragments in registers, and no more
/// than NVRTC builds quickly.
std::string unroll_pragma(const ir::For& loop);

}  // namespace tl::backend::cuda
