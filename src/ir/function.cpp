#include "ir/function.h"

#include "ir/build.h"

namespace tl::ir {

Expr Kernel::safe_value(const Buffer& buffer) const {
  const auto found = safe_values.find(buffer);
  return found != safe_values.end() ? found->second : number(0, buffer->dtype);
}

}  // namespace tl::ir
