"""Every function is simplified when it is compiled. These also drop the tensors that it never uses."""

import copy
import functools
from collections.abc import Callable
from typing import Any

__all__ = ["apply_simplify", "simplify_prim_func"]


def apply_simplify(stmt: Any, inline_let: bool = False) -> Any:
    """The `T.prim_func` without the tensor parameters of constant shape that it neither reads nor writes."""
    simplified = copy.copy(stmt)
    if not stmt._out_idx:
        simplified._ir = stmt._ir.without_unused_tensors()
    return simplified


def simplify_prim_func(func: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a factory, to pass its result through `apply_simplify`."""
    return functools.wraps(func)(lambda *args, **kwargs: apply_simplify(func(*args, **kwargs)))
