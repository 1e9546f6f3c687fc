"""Turns a call's arguments into a cache key."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from types import FunctionType
from typing import Any

from tilelang.language.dtypes import dtype

_CO_VARARGS, _CO_VARKEYWORDS = 4, 8
_EXACT = frozenset({int, bool, str, dtype, type(None)})

Splitter = Callable[..., tuple[tuple[Any, ...], tuple[Any, ...]]]


def _freeze(value: Any) -> Hashable:
    kind: Any = type(value)
    if kind in _EXACT:
        return kind, value
    if isinstance(value, float):
        return kind, value.hex()
    if isinstance(value, tuple | list):
        return kind, *map(_freeze, value)
    if isinstance(value, dict):
        return kind, *map(_freeze, value.items())
    if isinstance(value, set):
        return kind, frozenset(map(_freeze, value))
    if hasattr(kind, "__dataclass_fields__"):
        return kind, *(_freeze(getattr(value, field)) for field in kind.__dataclass_fields__)
    hash(value)
    return kind, value


def key_of(values: tuple[Any, ...]) -> Hashable | None:
    """Tells apart what Python calls equal but a kernel does not: 1, 1.0 and True. None: do not cache."""
    kinds = tuple(map(type, values))
    if _EXACT.issuperset(kinds):
        return values, kinds
    try:
        return _freeze(values)
    except TypeError:
        return None


def parameter_names(function: FunctionType) -> list[str]:
    """In the order of the signature, with `*` and `**` before the names of those that collect."""
    code = function.__code__
    names = list(code.co_varnames)
    named = code.co_argcount + code.co_kwonlyargcount
    collectors = iter(names[named:])
    rest = [f"*{next(collectors)}"] if code.co_flags & _CO_VARARGS else []
    options = [f"**{next(collectors)}"] if code.co_flags & _CO_VARKEYWORDS else []
    return [*names[: code.co_argcount], *rest, *names[code.co_argcount : named], *options]


def make_splitter(function: FunctionType, run_time: Collection[str]) -> Splitter:
    """A function with the same signature that gives its run-time and its compile-time arguments.

    Python itself then binds the arguments, which is many times faster than `inspect`.
    """
    code = function.__code__
    names = parameter_names(function)
    signature = list(names)
    if code.co_kwonlyargcount and not code.co_flags & _CO_VARARGS:
        signature.insert(code.co_argcount, "*")
    if code.co_posonlyargcount:
        signature.insert(code.co_posonlyargcount, "/")
    dynamic = "".join(f"{name}," for name in names if name in run_time)
    static = "".join(f"{name.lstrip('*')}," for name in names if name not in run_time)
    splitter: FunctionType = eval(f"lambda {', '.join(signature)}: (({dynamic}), ({static}))")
    splitter.__qualname__ = function.__qualname__
    splitter.__defaults__ = function.__defaults__
    splitter.__kwdefaults__ = function.__kwdefaults__
    return splitter
