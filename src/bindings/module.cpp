#include <nanobind/nanobind.h>

NB_MODULE(_core, module) { module.doc() = "Tilewright's compiler. Private: use the `tilelang` package."; }
