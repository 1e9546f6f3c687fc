"""Finds the array behind an address that a kernel has loaded from a tensor."""

import functools
import gc
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

_LOWEST_ADDRESS = 1 << 16  # Linux maps nothing below this, so a null pointer needs no search.


def _live_objects() -> Iterator[object]:
    """The collector lists neither NumPy arrays nor containers of only those, but leads to them."""
    found = gc.get_objects()
    for top in sys._current_frames().values():
        frame: Any = top
        while frame:
            found += frame.f_locals.values()
            frame = frame.f_back
    while found:
        yield from found
        found = [each for each in gc.get_referents(*found) if not gc.is_tracked(each)]


def _allocation(value: Any) -> np.ndarray[Any, Any] | None:
    """All the memory behind an array or a tensor, since a pointer does not say which view it means."""
    torch = sys.modules.get("torch")
    if issubclass(type(value), np.ndarray):
        while isinstance(value.base, np.ndarray):
            value = value.base
        return None if value.dtype.hasobject else np.asarray(value)
    if torch and issubclass(type(value), torch.Tensor):
        with torch._C.DisableTorchFunction():
            if torch._C._has_storage(value) and (storage := value.untyped_storage()).device.type == "cpu":
                memory: np.ndarray[Any, Any] = (
                    torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
                )
                width = value.element_size()
                return memory[: memory.size // width * width].view(f"V{width}")
    return None


class LiveArrays:
    """The arrays of this process. It looks for them only when first asked, and then keeps them alive."""

    @functools.cached_property
    def _arrays(self) -> list[np.ndarray[Any, Any]]:
        return [array for array in map(_allocation, _live_objects()) if array is not None and array.size]

    def holding(self, address: int) -> np.ndarray[Any, Any] | None:
        if address < _LOWEST_ADDRESS:
            return None
        holders = (array for array in self._arrays if 0 <= address - array.ctypes.data < array.nbytes)
        return max(holders, key=lambda array: array.nbytes, default=None)
