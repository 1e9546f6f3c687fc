"""TileLang for Ascend: all of `tilelang.language`, with the chip's own operations in place or in addition."""

from __future__ import annotations

import typing as _typing

from tilelang import _core
from tilelang import language as _common
from tilelang.ascend.language import simd as simd
from tilelang.ascend.language import tile_schedule as _schedulers

_own = _core.operations("ascend.")
_launch = _own.pop("Kernel")


def Kernel(*blocks: _typing.Any, prelude: str | None = None) -> _typing.Any:
    """A launch of blocks. Each has a cube core, a vector core or both, as its work needs."""
    return _launch(*blocks, prelude=prelude)


def __getattr__(name: str) -> _typing.Any:
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _common._refusal(f"ascend.{name}") or getattr(_common, name)


__all__ = [*dict.fromkeys([*_common.__all__, *_own, *_schedulers.__all__, "Kernel", "simd"])]
globals().update({name: getattr(_common, name) for name in _common.__all__ if name != "Kernel"}, **_own)
globals().update({name: getattr(_schedulers, name) for name in _schedulers.__all__})
