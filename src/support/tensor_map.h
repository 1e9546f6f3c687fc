#pragma once
#include <cstdint>

namespace tl {

/// A tensor map cannot be empty. That of an empty tensor has one row of this many elements, which suits every
/// type, and the kernel aims past it.
constexpr int64_t kEmptyMapRow = 128;

}  // namespace tl
