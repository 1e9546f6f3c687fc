"""What lets PyTorch's compiler see a call of a kernel. It does not import PyTorch."""

from __future__ import annotations

import itertools
import sys
import weakref
from typing import Any

_numbers = itertools.count()
by_handle: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def new_handle(callee: object) -> str:
    """Stands for a kernel in PyTorch's graphs, which can hold text but not objects."""
    by_handle[handle := f"tilewright-{next(_numbers)}"] = callee
    return handle


def is_being_traced() -> bool:
    """Whether PyTorch is reading the caller's bytecode, or running it on tensors that have no data."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    if torch.compiler.is_dynamo_compiling():
        return True
    return torch._C._len_torch_dispatch_stack() > 0 and torch._guards.active_fake_mode() is not None


def call_traced(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    from tilelang.pytorch._graph import call

    return call(callee._handle, args, kwargs)
