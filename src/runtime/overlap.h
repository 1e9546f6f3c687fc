#pragma once
#include "runtime/call.h"

/// Whether elements share memory. Views that only interleave, such as `x[::2]` and `x[1::2]`, do not. For
/// strides so irregular that a short search cannot tell, the answer is yes.
namespace tl::runtime {

/// From the lowest byte of any element to the highest.
[[nodiscard]] std::span<std::byte> memory_of(const TensorView& tensor);
[[nodiscard]] bool overlap(const TensorView& a, const TensorView& b);
[[nodiscard]] bool overlaps_itself(const TensorView& tensor);
/// Whether each index names the same bytes in both.
[[nodiscard]] bool coincide(const TensorView& a, const TensorView& b);

}  // namespace tl::runtime
