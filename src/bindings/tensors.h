#pragma once
#include <nanobind/nanobind.h>

#include "runtime/call.h"

namespace tl::bindings {

/// A Python array's memory, borrowed without a copy for as long as this lives.
struct BorrowedTensor {
  runtime::TensorView view;
  nanobind::object owner;
  bool is_torch = false;
  nanobind::handle foreign;  ///< The array itself, if it is on a GPU and of another library than PyTorch.
};

/// For a NumPy array, a PyTorch tensor, or anything else that speaks DLPack; otherwise nothing.
/// `host` knows the stream that the kernel will run on.
[[nodiscard]] std::optional<BorrowedTensor> borrow_tensor(nanobind::handle object, nanobind::handle host);

/// Once a kernel has been queued on `stream`: keeps a foreign array's library, which has streams of its own,
/// from reading, writing or reusing the memory too early.
void hand_back(const BorrowedTensor& tensor, void* stream, nanobind::handle host);

}  // namespace tl::bindings
