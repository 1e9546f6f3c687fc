#include "values.h"

void bind_simulator(nanobind::module_& module);
void bind_timing(nanobind::module_& module);

namespace tl::bindings {
void bind_ascend(nanobind::module_& module);
void bind_exported(nanobind::module_& module);
void bind_interpreter(nanobind::module_& module);
void bind_plan(nanobind::module_& module);
void bind_probes(nanobind::module_& module);
void bind_reflection(nanobind::module_& module);
}  // namespace tl::bindings

NB_MODULE(_core, module) {
  using namespace tl::bindings;
  module.doc() = "Tilewright's compiler. Private: use the `tilelang` package.";
  // Operations and traced functions live in module globals until the interpreter is gone.
  nb::set_leak_warnings(false);
  bind_errors(module);
  bind_ir(module);
  bind_reflection(module);
  bind_layout(module);
  bind_algebra(module);
  bind_syntax(module);
  bind_ide(module);
  bind_tracing(module);
  bind_plan(module);
  bind_probes(module);
  bind_compile(module);
  bind_ascend(module);
  bind_interpreter(module);
  bind_runtime(module);
  bind_exported(module);
  bind_simulator(module);
  bind_timing(module);
}
