"""TVM's names for scalar expressions. Any not defined here is the `T.` operation of the same name."""

from typing import Any

from tilelang import _core, language

Buffer = _core.Buffer
BufferRegion = _core.Region


def const(value: float, dtype: object = None) -> Any:
    """A number as an expression; by default of the type that it has in arithmetic."""
    return language.cast(value, type(value) if dtype is None else dtype)


def all(*conditions: Any) -> Any:
    return language.And(conditions[0], all(*conditions[1:])) if conditions else const(True)


def any(*conditions: Any) -> Any:
    return language.Or(conditions[0], any(*conditions[1:])) if conditions else const(False)


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not hasattr(language, name):
        raise AttributeError(f"`tvm.tirx.{name}` is not available: Tilewright is not built on TVM")
    return getattr(language, name)
