#pragma once
#include "exported/device/tilewright.h"
#include "runtime/call.h"

/// Between the tensors of the C interface and the runtime's.
namespace tl::exported {

/// Needs a shape for each axis.
[[nodiscard]] runtime::TensorView view_of(const tw_tensor& tensor);
/// It points to the view's shape and strides, which must be in elements. A type that DLPack lacks is bytes.
[[nodiscard]] tw_tensor tensor_of(const runtime::TensorView& view);

}  // namespace tl::exported
