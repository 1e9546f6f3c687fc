"""Options of the compiler."""

from typing import TypeVar

from tilelang.transform.pass_config import PassConfigKey

__all__ = ["PassConfigKey", "simplify_prim_func"]

_Function = TypeVar("_Function")


def simplify_prim_func(func: _Function) -> _Function:
    """Gives `func` itself: every function is simplified when it is compiled."""
    return func
