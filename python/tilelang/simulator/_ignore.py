"""Races that the user knows of, and wants to go on past."""

import contextlib
import contextvars
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tilelang import env

_LAST_LINE = 2**31 - 1


class Lines(NamedTuple):
    """`file` may be the end of a path. If it is empty, the lines are those of the PTX."""

    file: str
    first: int = 0
    last: int = _LAST_LINE


_ignored = contextvars.ContextVar[tuple[Lines | str, ...]]("ignored", default=())


def _parse(place: str | Callable[..., Any]) -> Lines | str:
    """A kernel's name stays as it is."""
    if not isinstance(place, str):
        function = inspect.unwrap(place)
        if not inspect.isfunction(function):
            raise TypeError(
                f"{place!r} has no source lines; give its name, or a place such as 'kernel.py:31'"
            )
        source, first = inspect.getsourcelines(function)
        return Lines(function.__code__.co_filename, first, first + len(source) - 1)
    if found := re.fullmatch(r"(.+):([0-9]{1,9})(?:-([0-9]{1,9}))?", place):
        file = "" if found[1] == "PTX" else found[1].removeprefix("./")
        return Lines(file, int(found[2]), int(found[3] or found[2]))
    if place.endswith(".py"):
        return Lines(place.removeprefix("./"))
    if not place.isidentifier():
        raise ValueError(
            f"races are ignored by a kernel's name or a place such as 'kernel.py:31', not {place!r}"
        )
    return place


@contextlib.contextmanager
def ignore_races(*places: str | Callable[..., Any]) -> Iterator[None]:
    """Inside the `with` block, goes on past a race if either of its accesses is in one of these places.

    A place is "file.py:31", "file.py:31-40", "file.py", a kernel's name, or a function, such as one under
    `@tilelang.jit`. `TILELANG_IGNORE_RACES` holds more of them, separated by commas.
    """
    token = _ignored.set((*_ignored.get(), *map(_parse, places)))
    try:
        yield
    finally:
        _ignored.reset(token)


def ignored_in(symbol: str) -> list[Lines]:
    """The lines to ignore in the kernel that has this name in the PTX."""
    from_environment = filter(None, map(str.strip, env.TILELANG_IGNORE_RACES.split(",")))
    return [
        Lines("") if isinstance(place, str) else place
        for place in (*_ignored.get(), *map(_parse, from_environment))
        if not isinstance(place, str) or re.fullmatch(rf"{place}(_kernel)?(_[0-9]+)?", symbol)
    ]
