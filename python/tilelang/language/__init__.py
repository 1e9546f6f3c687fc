"""The TileLang language, conventionally imported as `T`.

The operations (`T.copy`, `T.gemm`, ...) are defined in the compiler and copied into this module.
"""

import importlib as _importlib
import typing as _typing

from tilelang import _core
from tilelang._errors import CompileError as _CompileError
from tilelang.language import dtypes
from tilelang.language._decorators import Ref, macro, meta_class, prim_func, ptr
from tilelang.language._decorators import TensorType as _TensorType
from tilelang.language._frame import KernelLaunchFrame
from tilelang.language._names import ELSEWHERE as _ELSEWHERE
from tilelang.language._prim_func import PrimFunc
from tilelang.language._source_kernel import CUDASourceCodeKernel as _CUDASourceCodeKernel
from tilelang.language.dtypes import dtype, get_tvm_dtype, is_float4, is_float4_e2m1fn
from tilelang.tileop.base import GemmWarpPolicy

PrimExpr = _core.Expr
inline = macro

_defined: dict[str, _typing.Any] = {**_core.operations(), **{name: dtype(name) for name in dtypes._NAMES}}
for _name in ("Tensor", "StridedTensor", "Buffer", "SharedBuffer", "FragmentBuffer", "LocalBuffer"):
    _defined[_name] = _TensorType(_name)
_defined["CUDASourceCodeKernel"] = _CUDASourceCodeKernel

__all__ = ["GemmWarpPolicy", "PrimExpr", "PrimFunc", "Ref", "Var", "dtype", "get_tvm_dtype", "inline"]
__all__ += ["KernelLaunchFrame", "is_float4", "is_float4_e2m1fn", "macro", "meta_class", "prim_func", "ptr"]
__all__ += [name for name in _defined if name[0] != "_" or name[1] == "_"]


class _AnySymbol(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _core.Expr) and hasattr(instance, "name")


class Var(metaclass=_AnySymbol):
    """A new symbol. As an annotation, the older spelling of `T.Ref`."""

    def __new__(cls, name: str, dtype: object = "int32") -> _typing.Any:
        return _defined["var"](dtype, name)


class _Refusal:
    """What stands for a part of TileLang that is not built. It may be a namespace, as `T.vmi` is."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __call__(self, *args: object, **kwargs: object) -> _typing.NoReturn:
        raise _CompileError(self._reason, "unsupported", _core.current_span())

    def __getattr__(self, name: str) -> "_Refusal":
        if name.startswith("_"):
            raise AttributeError(name)
        return self


def _refusal(name: str) -> _Refusal | None:
    reason = _core.why_unsupported(name)
    return _Refusal(reason) if reason else None


def __getattr__(name: str) -> _typing.Any:
    if name in _ELSEWHERE:
        return getattr(_importlib.import_module(_ELSEWHERE[name]), name)
    if dtypes._name_of(name):
        return dtype(name)
    if refusal := _refusal(name):
        return refusal
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


globals().update(_defined)
