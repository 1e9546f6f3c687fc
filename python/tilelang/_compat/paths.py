"""The import paths of TileLang and of TVM, for names that live elsewhere here."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from tilelang._compat import missing


def _by_path(table: dict[str, str]) -> dict[str, str]:
    return {f"tilelang.{path}": f"tilelang.{real}" for real, each in table.items() for path in each.split()}


# Each of our modules, with the paths that give that very module. Every target runs the whole language.
_SAME = {
    "language": "cpu.language cuda.language rocm.language language.common",
    "tvm.ir": "tvm.ir.expr",
    "tvm.tirx": """
        tvm.tir.buffer tvm.tir.expr tvm.tir.function tvm.tir.op tvm.tir.stmt
        tvm.tirx.buffer tvm.tirx.expr tvm.tirx.function tvm.tirx.op tvm.tirx.stmt""",
    "tvm._stmt_functor": "tvm.tir.stmt_functor tvm.tirx.stmt_functor",
}
# These paths give a package of their own that forwards to ours, so that it can have submodules.
# No path may end in a name that its parent has for something else, as `language.copy` would: importing a
# module binds its name in the parent. `tools.Analyzer` and `tools.plot_layout` are left out for that reason.
_FORWARDED = {
    "language": """
        language.allocate language.atomic language.builtin language.copy_op
        language.customize language.eager language.eager.builder language.fill_op language.frame
        language.gemm_op language.kernel language.logical language.loop language.math_intrinsics
        language.meta language.proxy language.reduce_op language.scan_op language.symbolics language.tir
        language.tir.ir language.tir.op tileop.gemm""",
    "ascend.language": """
        ascend.language.allocate ascend.language.annotations ascend.language.copy_op ascend.language.dma
        ascend.language.frame ascend.language.gemm_op ascend.language.kernel ascend.language.loop
        ascend.language.mode ascend.language.schedule_hint ascend.language.sync""",
    "language.dtypes": "dtypes",
    "layout": "layout.partial_fragment",
    "carver.template": """
        carver.template.base carver.template.conv carver.template.elementwise carver.template.flashattention
        carver.template.gemv carver.template.general_reduce carver.template.matmul""",
    "carver.arch": "carver.arch.cdna carver.arch.cpu carver.arch.rdna",
    "carver.arch.driver": "carver.arch.driver.cuda_driver",
    "_compat": "cpu",
    "_compat.rocm": "rocm rocm.target",
    "_compat.targets": "utils.target",
    "_compat.adapter": "jit.adapter jit.adapter.base",
    "_compat.ffi_api": "_ffi_api",
}
_same, _forwarded = _by_path(_SAME), _by_path(_FORWARDED)

_NOT_BUILT = """analysis autodd engine.phase instrumentation testing.ir tools.compile_only tools.cuda
    tools.lower_trace tools.pass_timing tools.pass_visualizer utils.pass_diff
    cuda.intrinsics.macro.tcgen05_macro_generator cuda.intrinsics.macro.wgmma_macro_generator"""


def _full_name(name: str) -> str:
    """`tvm.x` is `tilelang.tvm.x` once `import tvm` has given ours."""
    is_ours = name.startswith("tvm.") and getattr(sys.modules.get("tvm"), "__name__", "") == "tilelang.tvm"
    return f"tilelang.{name}" if is_ours else name


class _Finder:
    """Comes last among the finders, so a module that has a file wins, as does a TVM that is installed."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        full = _full_name(name)
        if name == "tvm" or full in _same or full in _forwarded:
            return ModuleSpec(name, self, is_package=full in _forwarded)  # type: ignore[arg-type]
        short = full.removeprefix("tilelang.")
        if full.startswith("tilelang.tvm."):
            raise ModuleNotFoundError(missing.reason(short), name=short)
        if full != short and short in _NOT_BUILT.split():
            raise ModuleNotFoundError(f"`{name}` is a part of TileLang that is not built", name=name)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name in _forwarded:
            real = importlib.import_module(_forwarded[name])
            vars(module).update(__getattr__=lambda name: getattr(real, name), __doc__=real.__doc__)
        elif name == "tvm":
            sys.modules["tvm"] = package = importlib.import_module("tilelang.tvm")
            sys.modules.update({f"tvm.{each}": getattr(package, each) for each in package._SUBMODULES})
        else:
            sys.modules[name] = importlib.import_module(_same[_full_name(name)])


def install() -> None:
    sys.meta_path.append(_Finder())
