"""The inputs on which configurations are tried."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

__all__ = ["get_autotune_inputs", "set_autotune_inputs"]

_given: ContextVar[list[Any] | None] = ContextVar("autotune_inputs", default=None)


@contextlib.contextmanager
def set_autotune_inputs(*args: Any) -> Iterator[None]:
    """Makes the searches in a `with` body run on these inputs, given singly or as one list."""
    token = _given.set(list(args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args))
    try:
        yield
    finally:
        _given.reset(token)


def get_autotune_inputs() -> list[Any] | None:
    """What the innermost `set_autotune_inputs` was given."""
    return _given.get()
