"""A kernel's arguments and results: copying them, sending them to another process, and comparing them."""

from __future__ import annotations

import copy
import dataclasses
import math
import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilelang._runtime import host

_CHUNK = 1 << 20  # Elements that are widened and compared at a time.


def _is_torch(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or _is_torch(value)


def can_be_sent(value: object) -> bool:
    return value is None or is_array(value) or isinstance(value, numbers.Number | np.generic)


def without_contents(value: Any) -> Any:
    return (tuple(value.shape), str(value.dtype)) if hasattr(value, "shape") else value


def as_list(results: Any) -> list[Any]:
    return [] if results is None else list(results) if isinstance(results, list | tuple) else [results]


def _dtype_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.").removesuffix("_x2")


def _memory_of(array: Any) -> tuple[Any, list[int]]:
    """The elements from the first to the last, gaps included, and the strides in elements."""
    if not _is_torch(array) and min(array.strides, default=0) < 0:
        array = array.copy()
    strides = list(array.stride()) if _is_torch(array) else [each // array.itemsize for each in array.strides]
    last = sum((extent - 1) * stride for extent, stride in zip(array.shape, strides, strict=True))
    return _view(array, [last + 1 if all(array.shape) else 0], [1]), strides


def _view(memory: Any, shape: Sequence[int], strides: Sequence[int]) -> Any:
    if _is_torch(memory):
        return memory.detach().as_strided(shape, strides)
    words = memory.view(f"V{memory.itemsize}")  # `as_strided` knows only NumPy's own types.
    steps = [stride * memory.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(words, shape, steps).view(memory.dtype)


def copies_of(values: Sequence[Any]) -> list[Any]:
    """With the same strides, since a kernel may insist on them."""

    def copied(value: Any) -> Any:
        if not is_array(value):
            return copy.copy(value)
        memory, strides = _memory_of(value)
        if not _is_torch(value):
            return Packed.of(value).unpack(None)
        return _view(
            memory.clone().pin_memory() if value.is_pinned() else memory.clone(), value.shape, strides
        )

    return [copied(value) for value in values]


@dataclasses.dataclass(frozen=True)
class Packed:
    """An array as plain bytes, so that a worker on the CPU need not import PyTorch."""

    data: np.ndarray[Any, Any]
    dtype: str
    shape: tuple[int, ...]
    strides: list[int]
    is_pinned: bool

    @classmethod
    def of(cls, array: Any) -> Packed:
        memory, strides = _memory_of(array)
        if _is_torch(array):
            data = memory.cpu().view(sys.modules["torch"].uint8).numpy()
        else:
            data = memory.view(np.uint8)
        return cls(
            data, _dtype_name(array), tuple(array.shape), strides, _is_torch(array) and array.is_pinned()
        )

    def unpack(self, gpu: int | None, like_torch: bool = False) -> Any:
        """A new copy, as aligned as an allocator would make it. On a GPU it is always PyTorch's."""
        memory = host.allocate([len(self.data)], [1], "uint8", like_torch, None if self.is_pinned else gpu)
        if gpu is None and not like_torch:
            memory[:] = self.data
        else:
            torch = sys.modules["torch"]
            memory = torch.as_tensor(memory).copy_(torch.from_numpy(np.require(self.data, requirements="W")))
            memory = memory.pin_memory() if self.is_pinned else memory
        dtype = host.allocate([0], [], self.dtype, _is_torch(memory), None).dtype
        return _view(memory.view(dtype), self.shape, self.strides)


def packed(values: Sequence[Any]) -> list[Any]:
    return [Packed.of(value) if is_array(value) else value for value in values]


def unpacked(values: Sequence[Any], gpu: int | None, like_torch: bool = False) -> list[Any]:
    """Copies, whether or not the values are packed."""
    return [
        each.unpack(gpu, like_torch) if isinstance(each, Packed) else copies_of([each])[0] for each in values
    ]


@dataclasses.dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float
    max_mismatched_ratio: float

    def _mismatches(self, got: Any, want: Any) -> Any:
        got, want = (each.double() if _is_torch(each) else each.astype(np.float64) for each in (got, want))
        if _is_torch(got):
            torch = sys.modules["torch"]
            return ~torch.isclose(got, torch.as_tensor(want).to(got.device), self.rtol, self.atol, True)
        return ~np.isclose(
            got, want.numpy(force=True) if _is_torch(want) else want, self.rtol, self.atol, True
        )

    def _fault_in(self, got: Any, want: Any) -> str | None:
        want = want if is_array(want) else np.asarray(want)
        ours, theirs = (f"{_dtype_name(each)} of shape {tuple(each.shape)}" for each in (got, want))
        if ours != theirs:
            return f"is {ours}, but should be {theirs}"
        shape, size = tuple(got.shape), math.prod(got.shape)
        got, want = got.reshape(-1), want.reshape(-1)
        count, first = 0, 0
        for start in range(0, size, _CHUNK):
            wrong = self._mismatches(got[start : start + _CHUNK], want[start : start + _CHUNK])
            if not count and wrong.any():
                first = start + int((wrong * 1).argmax())
            count += int(wrong.sum())
        if count <= int(size * self.max_mismatched_ratio):
            return None
        place = tuple(map(int, np.unravel_index(first, shape)))
        example = f"the first, at {place}, is {float(got[first])} against {float(want[first])}"
        return f"differs in {count} of {size} elements; {example}"

    def takes_zeros_for(self, want: Sequence[Any]) -> bool:
        arrays = [*filter(is_array, want)]
        zeros = [each.new_zeros(each.shape) if _is_torch(each) else np.zeros_like(each) for each in arrays]
        return bool(arrays) and not self.fault_in(zeros, arrays)

    def fault_in(self, got: Sequence[Any], want: Sequence[Any]) -> str | None:
        """How the results fall short of those that are wanted, if they do. A wanted None matches anything."""
        if len(got) != len(want):
            return f"the kernel gives {len(got)} tensors, but should give {len(want)}"
        for number, (ours, theirs) in enumerate(zip(got, want, strict=True)):
            if theirs is not None and (fault := self._fault_in(ours, theirs)):
                return f"result {number} {fault}"
        return None
