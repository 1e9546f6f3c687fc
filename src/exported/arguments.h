#pragma once
#include <list>

#include "exported/device/tilewright.h"
#include "runtime/call.h"

namespace tl::exported {

/// The arguments of one call through the C interface, checked, with its outputs in place.
class Arguments {
 public:
  Arguments(const plan::Plan& plan, runtime::Device device, std::span<const tw_argument> given,
            const tw_context& context);

  /// A tensor that the plan says to allocate, as yet with no memory.
  [[nodiscard]] runtime::TensorView wanted(int index);

  runtime::Call call;
  std::vector<tw_argument> allocated;  ///< The outputs that `context.allocate` gave.

 private:
  void give_tensor(int index, const tw_argument& argument);
  void give_scalar(int index, const tw_argument& argument);
  [[nodiscard]] runtime::TensorView checked(const std::string& name, const tw_tensor& tensor) const;

  const plan::Plan& plan_;
  runtime::Device device_;
  std::list<std::vector<int64_t>> sizes_;
};

}  // namespace tl::exported
