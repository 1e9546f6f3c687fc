"""`T.simd`: operations on 256-byte vector registers, inside `T.SimdVF`."""

from __future__ import annotations

import typing as _typing

from tilelang import _core
from tilelang import language as _common

_own = _core.operations("ascend.simd.")
__all__ = list(_own)
globals().update(_own)


def __getattr__(name: str) -> _typing.Any:
    if refusal := _common._refusal(f"ascend.simd.{name}"):
        return refusal
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
