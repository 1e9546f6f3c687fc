"""Makes `fork` wait for the builds that other threads have begun.

A child would inherit NVRTC's locks and a compiler's pipes, with no thread to free them.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator

_changed = threading.Condition()
_builders: list[int] = []  # Guarded by `_changed`, like the next.
_forkers: set[int] = set()


@contextlib.contextmanager
def held_off() -> Iterator[None]:
    me = threading.get_ident()
    with _changed:
        _changed.wait_for(lambda: not _forkers or me in _builders)
        _builders.append(me)
    try:
        yield
    finally:
        with _changed:
            _builders.remove(me)
            _changed.notify_all()


def _before() -> None:
    me = threading.get_ident()
    with _changed:
        _forkers.add(me)
        _changed.wait_for(lambda: {*_builders} <= {me})


def _in_parent() -> None:
    with _changed:
        _forkers.discard(threading.get_ident())
        _changed.notify_all()


def _in_child() -> None:
    global _changed
    _changed = threading.Condition()
    _forkers.clear()
    _builders[:] = [each for each in _builders if each == threading.get_ident()]


os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
