"""The open `T.Kernel` as an object, for helpers that ask about it."""

from __future__ import annotations

import math
from typing import Any

from tilelang import _core
from tilelang._errors import CompileError

_operations = _core.operations()


class KernelLaunchFrame:
    """Has each `T.get_thread_*` and `T.get_block_*` as a method."""

    @classmethod
    def Current(cls) -> KernelLaunchFrame | None:
        """None outside a kernel."""
        try:
            _operations["get_thread_extents"]()
        except CompileError:
            return None
        return cls()

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("get_thread_", "get_block_")) and name in _operations:
            return _operations[name]
        raise AttributeError(f"`KernelLaunchFrame.{name}` is not available")

    def get_num_threads(self) -> int:
        return int(math.prod(self.get_thread_extents()))

    num_threads = property(get_num_threads)
