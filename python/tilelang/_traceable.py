"""What lets PyTorch's compiler see a call of a kernel. It does not import PyTorch."""

from __future__ import annotations

import itertools
import sys
import weakref
from typing import Any

_numbers = itertools.count()
by_handle: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


class LikeAFunction:
    """A module that holds it can be copied, and pickled if it has a name to go by."""

    def __deepcopy__(self, memo: object) -> LikeAFunction:
        return self

    def __reduce__(self) -> str:
        if name := vars(self).get("__qualname__"):
            return str(name)
        raise TypeError(
            "a compiled kernel cannot be pickled; keep its `@tilelang.jit` function, or export it"
        )


def new_handle(callee: object) -> str:
    """Stands for a kernel in PyTorch's graphs, which can hold text but not objects."""
    by_handle[handle := f"tilewright-{next(_numbers)}"] = callee
    return handle


def is_being_traced() -> bool:
    """Whether PyTorch is reading the caller's bytecode, or recording the operators that it calls."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    if torch.compiler.is_dynamo_compiling():
        return True
    if torch._C._is_tracing():
        raise NotImplementedError("`torch.jit.trace` cannot see a plain call of a kernel; use `custom_op`")
    if torch._C._len_torch_dispatch_stack() == 0:
        return False
    recorder = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY)
    return recorder is not None or torch._guards.active_fake_mode() is not None


def call_traced(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    from tilelang.pytorch._graph import call

    return call(callee._handle, args, kwargs)
