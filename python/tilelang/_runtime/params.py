"""The parameters of a compiled kernel."""

from __future__ import annotations

import dataclasses
from typing import Any

from tilelang import _core
from tilelang.language import dtypes


@dataclasses.dataclass
class KernelParam:
    """A tensor, whose constant extents are Python integers, or a scalar, which has no shape."""

    dtype: dtypes.dtype
    shape: list[Any]
    name: str = dataclasses.field(default="", compare=False)

    @classmethod
    def from_buffer(cls, buffer: Any) -> KernelParam:
        return cls(buffer.dtype, [getattr(extent, "value", extent) for extent in buffer.shape], buffer.name)

    @classmethod
    def from_var(cls, var: Any) -> KernelParam:
        return cls(var.dtype, [], var.name)

    @classmethod
    def _of(cls, param: Any) -> KernelParam:
        return cls.from_buffer(param) if isinstance(param, _core.Buffer) else cls.from_var(param)

    def is_scalar(self) -> bool:
        return not self.shape

    def is_unsigned(self) -> bool:
        return self.tilelang_dtype().startswith("uint")

    def is_float8(self) -> bool:
        return self.tilelang_dtype().startswith("float8")

    def is_float4(self) -> bool:
        return self.tilelang_dtype().is_float4()

    def is_boolean(self) -> bool:
        return self.tilelang_dtype().startswith("bool")

    def torch_dtype(self) -> Any:
        return self.tilelang_dtype().as_torch()

    def tilelang_dtype(self) -> dtypes.dtype:
        return dtypes.dtype(self.dtype)
