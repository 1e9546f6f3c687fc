#pragma once
#include <nanobind/nanobind.h>

#include "support/diagnostic.h"

namespace tl::bindings {

/// A `tilelang.CompileError`, not yet raised.
[[nodiscard]] nanobind::object to_exception(const Diagnostic& diagnostic);

}  // namespace tl::bindings
