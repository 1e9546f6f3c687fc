#pragma once
#include "exported/device/tilewright.h"
#include "runtime/call.h"

/// Between the tensors of the C interface and the runtime's.
namespace tl::exported {

/// No kernel can have this name. A call of it passes the address of a `MustStop`, which CPU kernels then ask
/// now and then. It is for `load_library`; a library that does not know it answers `TW_NO_CODE`.
constexpr std::string_view kWatch = "<watch>";
using MustStop = bool (*)();

/// Needs a shape for each axis.
[[nodiscard]] runtime::TensorView view_of(const tw_tensor& tensor);
/// It points to the view's shape and strides, which must be in elements. A type that DLPack lacks is bytes.
[[nodiscard]] tw_tensor tensor_of(const runtime::TensorView& view);

}  // namespace tl::exported
