#include <nanobind/nanobind.h>

void bind_simulator(nanobind::module_& module);

NB_MODULE(_core, module) {
  module.doc() = "Tilewright's compiler. Private: use the `tilelang` package.";
  bind_simulator(module);
}
