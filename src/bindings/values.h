#pragma once
#include <nanobind/nanobind.h>

#include "lang/builder.h"

/// Between Python objects and `lang::Value`.
namespace tl::bindings {

namespace nb = nanobind;

/// Converts containers too, at any depth. Anything else that the language has no type for is kept opaque.
[[nodiscard]] lang::Value to_value(nb::handle object);
/// Keeps lists and dicts opaque, since a name that is bound to one must go on sharing it.
[[nodiscard]] lang::Value to_shallow_value(nb::handle object);
[[nodiscard]] nb::object to_python(const lang::Value& value);

/// The innermost place in the user's code that Python is running.
[[nodiscard]] Span current_span();
/// This thread's builder: that of the innermost function being traced, or else one for bare expressions.
[[nodiscard]] lang::Builder& current_builder();

/// A `lang::Construct`, with the scopes that `with` statements have opened for it.
struct PythonConstruct {
  lang::Construct construct;
  std::vector<lang::Builder::ScopeId> entered;
};

void bind_algebra(nb::module_& module);
void bind_errors(nb::module_& module);
void bind_compile(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_ir(nb::module_& module);
void bind_layout(nb::module_& module);
void bind_syntax(nb::module_& module);
void bind_ide(nb::module_& module);
void bind_tracing(nb::module_& module);

}  // namespace tl::bindings
