"""Bounds the kernels that `@tilelang.jit` functions keep, since a process can map only so many libraries."""

from __future__ import annotations

import collections
import weakref
from collections.abc import Hashable
from typing import Any

_MOST = 2048

_oldest_first: collections.deque[tuple[weakref.ref[Kept], Hashable]] = collections.deque()


class Kept(dict[Hashable, Any]):
    """All of these together hold the latest `_MOST` entries. A hit is not noted, so it costs nothing."""

    def keep(self, key: Hashable | None, value: Any) -> Any:
        """Gives `value`, or what another thread has kept for `key` meanwhile. None is no key."""
        if key is None:
            return value
        if (kept := self.setdefault(key, value)) is value:
            _oldest_first.append((weakref.ref(self), key))
        while len(_oldest_first) > _MOST:
            owner, oldest = _oldest_first.popleft()
            if entries := owner():
                entries.pop(oldest, None)
        return kept
