#pragma once
#include <optional>

namespace tl::runtime::cuda {

/// Keeps later work on the stream `other` from overtaking what has been queued on `stream`. If `other` is not
/// known, the calling thread waits instead. While a graph is being captured nothing runs, so nothing waits.
void order_before(int device, void* stream, std::optional<void*> other);

}  // namespace tl::runtime::cuda
