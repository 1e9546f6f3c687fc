"""The functions that rewritten code calls: the builder's, and a few that only concern Python."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from tilelang import _core

_builder = _core.hooks
_serial = _core.operations()["serial"]


def _is_in(item: Any, container: Any) -> Any:
    if isinstance(item, _core.Expr) and isinstance(container, tuple | list | set | frozenset):
        found = False
        for candidate in container:
            found = _builder.either(found, functools.partial(operator.eq, item, candidate))
        return found
    return item in container


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Is": operator.is_,
    "IsNot": operator.is_not,
    "In": _is_in,
    "NotIn": lambda item, container: _builder.negate(_is_in(item, container)),
}


def _compare(left: Any, comparison: str, operand: Callable[[], Any], *rest: Any) -> Any:
    """`left < operand() <= ...`"""
    right = _builder.snapshot(operand()) if rest else operand()
    holds = _COMPARISONS[comparison](left, right)
    return _builder.both(holds, lambda: _compare(right, *rest)) if rest else holds


def _require(condition: Any, message: Callable[[], Any] | None = None) -> None:
    if not _builder.check(condition, message or str):
        raise AssertionError(message()) if message else AssertionError()


def _loop_function(function: Any) -> Any:
    return _serial if function is range else function


HOOKS: dict[str, Callable[..., Any]] = {
    **vars(_builder),
    "compare": _compare,
    "require": _require,
    "loop_function": _loop_function,
    "declarations_end": lambda: None,
}
