#pragma once
#include <nanobind/nanobind.h>

#include "runtime/call.h"

namespace tl::bindings {

/// A Python array's memory, borrowed without a copy for as long as this lives.
struct BorrowedTensor {
  runtime::TensorView view;
  nanobind::object owner;
  bool is_torch = false;
};

/// For a NumPy array, a PyTorch tensor, or anything else that speaks DLPack; otherwise nothing.
/// `host` knows the stream that the kernel will run on.
[[nodiscard]] std::optional<BorrowedTensor> borrow_tensor(nanobind::handle object, nanobind::handle host);

}  // namespace tl::bindings
