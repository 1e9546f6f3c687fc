#pragma once
#include <nanobind/nanobind.h>

#include "sim/ptx/simulator.h"

namespace tl::bindings {

/// Text from a kernel or its PTX need not be UTF-8.
[[nodiscard]] nanobind::object decoded(std::string_view text);

template <class Value>
Value field(nanobind::handle object, const char* name) {
  return nanobind::cast<Value>(object.attr(name));
}

/// From a `tilelang.simulator._module.Launch`, which must outlive it.
[[nodiscard]] sim::ptx::Launch launch_of(nanobind::handle described);

}  // namespace tl::bindings
