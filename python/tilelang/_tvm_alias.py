"""Lets `from tvm import DataType` find `tilelang.tvm`, as it does once TileLang has been imported."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Finder:
    """Comes last among the finders, so a TVM that is really installed wins."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "tvm" else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules["tvm"] = package = importlib.import_module("tilelang.tvm")
        for name in package._SUBMODULES:
            sys.modules[f"tvm.{name}"] = getattr(package, name)
        for name in ("tir", "tirx"):
            sys.modules[f"tvm.{name}.stmt_functor"] = package.tirx.stmt_functor


def install() -> None:
    sys.meta_path.append(_Finder())
