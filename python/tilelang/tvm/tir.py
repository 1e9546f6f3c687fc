"""The earlier name of `tvm.tirx`."""

from typing import Any

from tilelang.tvm import tirx


def __getattr__(name: str) -> Any:
    return getattr(tirx, name)
