#pragma once
#include "backend/common/artifact.h"

namespace tl::backend {

/// What `kernel` needs from the caller: the tensors and workspaces that its body touches, in the order of
/// their declarations, and then the function's symbols that it uses, itself or through the shapes, strides
/// and safe values of its buffers. Each tensor's alignment is that of one element.
[[nodiscard]] std::vector<Entry::Argument> arguments_of(const ir::Function& function,
                                                        const ir::Kernel& kernel);

/// The function's scalar parameters, and the variables in its parameters' shapes and strides, in order.
[[nodiscard]] ir::Exprs symbols_of(const ir::Function& function);

}  // namespace tl::backend
