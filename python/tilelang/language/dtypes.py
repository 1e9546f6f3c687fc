"""Element types. Each is a string, and calling one converts a value to it."""

from __future__ import annotations

import builtins
import re
import sys
from types import FunctionType
from typing import Any

from tilelang import _core

__all__ = ["dtype", "get_tvm_dtype", "is_float4", "is_float4_e2m1fn", "resolve_torch_storage_dtype"]

_ALIASES = {
    "float": "float32",
    "half": "float16",
    "double": "float64",
    "int": "int32",
    "uint": "uint32",
    "short": "int16",
    "long": "int64",
    "float4_e2m1fn_x2": "float4_e2m1fnx2",
}
_SCALARS = (
    "bool int4 int8 int16 int32 int64 uint4 uint8 uint16 uint32 uint64 "
    "float16 bfloat16 float32 float64 tfloat32 float4_e2m1fn float4_e2m1_unpacked float6_e2m3fn "
    "float6_e3m2fn float8_e3m4 float8_e4m3 float8_e4m3b11fnuz float8_e4m3fn float8_e4m3fnuz float8_e5m2 "
    "float8_e5m2fnuz float8_e8m0fnu handle void"
)
_BITS = {
    **{name: builtins.int(digits[0]) for name in _SCALARS.split() if (digits := re.search(r"\d+", name))},
    **{"bool": 8, "handle": 64, "void": 0, "float4_e2m1_unpacked": 8},
}
_LANES = ("2", "4", "8", "16", "32", "64")
_TORCH_NAMES = {
    "tfloat32": "float32",
    "float8_e4m3": "float8_e4m3fn",
    "float4_e2m1fn": "float4_e2m1fn_x2",
    "float4_e2m1fnx2": "float4_e2m1fn_x2",
    "int4": "int8",
    "uint4": "uint8",
}
_operations = _core.operations()


def _split(name: str) -> tuple[str, builtins.int]:
    scalar, _, lanes = name.rpartition("x")
    return (scalar, builtins.int(lanes)) if lanes in _LANES else (name, 1)


def _name_of(value: object) -> str | None:
    """Our spelling of a string, a Python type, or a NumPy or PyTorch dtype; None for anything else."""
    numpy = sys.modules.get("numpy")
    torch = sys.modules.get("torch")
    if isinstance(value, str):
        name = str(value)
    elif value is builtins.int or value is builtins.float or value is builtins.bool:
        name = value.__name__
    elif torch and isinstance(value, torch.dtype):
        name = str(value).removeprefix("torch.").replace("_x2", "x2")
    elif numpy and (
        isinstance(value, numpy.dtype) or (isinstance(value, type) and issubclass(value, numpy.generic))
    ):
        name = numpy.dtype(value).name
    else:
        return getattr(value, "_dtype_name", None) if isinstance(value, FunctionType) else None
    name = _ALIASES.get(name, name)
    return name if _split(name)[0] in _BITS else None


class dtype(str):
    """An element type, from its name, a Python type, or a NumPy or PyTorch dtype."""

    __slots__ = ()

    def __new__(cls, value: object) -> dtype:
        name = _name_of(value)
        if name is None:
            raise TypeError(f"{value!r} is not a dtype")
        return _instances.get(name) or _instances.setdefault(name, super().__new__(cls, name))

    def __repr__(self) -> str:
        return f"dtype({str(self)!r})"

    def __call__(self, value: object = None, *lanes: object, is_size_var: builtins.bool = False) -> Any:
        """`value` converted to this type; with no value, a new symbol of it. Several values make a vector."""
        if lanes:
            scalars = [self.with_lanes(1)(each) for each in (value, *lanes)]
            value = _operations["Shuffle"](scalars, [*range(len(scalars))])
        return _operations["var"](self) if value is None else _operations["cast"](value, self)

    @property
    def bits(self) -> builtins.int:
        """Of one lane."""
        return _BITS[_split(self)[0]]

    @property
    def lanes(self) -> builtins.int:
        return _split(self)[1]

    @property
    def bytes(self) -> builtins.int:
        return (self.bits * self.lanes + 7) // 8

    @property
    def itemsize(self) -> builtins.int:
        return self.bytes

    def with_lanes(self, lanes: builtins.int) -> dtype:
        scalar = _split(self)[0]
        return dtype(scalar if lanes == 1 else f"{scalar}x{lanes}")

    def is_float4(self) -> builtins.bool:
        return self.startswith("float4")

    def is_float4_e2m1fn(self) -> builtins.bool:
        return self.startswith("float4_e2m1fn")

    def is_float4_e2m1_unpacked(self) -> builtins.bool:
        return self.startswith("float4_e2m1_unpacked")

    def as_torch(self) -> Any:
        """The PyTorch dtype that stores this one."""
        import torch

        stored = getattr(torch, _TORCH_NAMES.get(self, self), None)
        if not isinstance(stored, torch.dtype):
            raise TypeError(f"PyTorch has no dtype for {self}")
        return stored


_instances: dict[str, dtype] = {}


def get_tvm_dtype(value: object) -> dtype:
    return dtype(value)


def is_float4(value: object) -> builtins.bool:
    return dtype(value).is_float4()


def is_float4_e2m1fn(value: object) -> builtins.bool:
    return dtype(value).is_float4_e2m1fn()


def resolve_torch_storage_dtype(value: object) -> dtype:
    """The type of the PyTorch tensor that stores `value`, such as int8 for int4."""
    return dtype(dtype(value).as_torch())


def __getattr__(name: str) -> Any:
    if name == "_TORCH_DTYPE_TO_STR":  # Programs import it from TileLang; making it needs PyTorch.
        import torch

        known = (value for value in vars(torch).values() if isinstance(value, torch.dtype))
        return {value: ours for value in known if (ours := _name_of(value))}
    if _name_of(name) is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return dtype(name)


_NAMES = [*_BITS, *(alias for alias in _ALIASES if not alias.endswith("_x2"))]
