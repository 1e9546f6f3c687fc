#pragma once
#include "plan/plan.h"

namespace tl::plan {

/// A plan as bytes. Only the same build can read them, so they are no format to keep: an exported library
/// holds them together with their reader.
[[nodiscard]] std::string to_bytes(const Plan& plan);
[[nodiscard]] Plan from_bytes(std::string_view bytes);

}  // namespace tl::plan
