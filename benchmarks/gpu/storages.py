"""Copies a call's tensors with all of their storage, so that strides, offsets and aliases go along."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from tilelang._runtime import host

MOST_BYTES = 64 << 20
_MARGIN = 512  # A copy has at least this many poisoned bytes on each side, and keeps its alignment.
_POISON = 0xA5
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Immovable(Exception):
    """Says why the arguments would not mean the same on a GPU."""


class View(NamedTuple):
    """A tensor in a storage. The offset and the strides count elements."""

    storage: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    def of(self, storages: Sequence[torch.Tensor]) -> torch.Tensor:
        return storages[self.storage].view(self.dtype).as_strided(self.shape, self.strides, self.offset)


def bits(tensor: torch.Tensor) -> torch.Tensor:
    """PyTorch has few operations on narrow floats, and all of them on integers."""
    return tensor.view(_INTEGERS[tensor.itemsize])


def as_list(result: Any) -> list[Any]:
    return [] if result is None else result if isinstance(result, list) else [result]


def _bounds(array: Any) -> tuple[int, int]:
    if isinstance(array, torch.Tensor):
        storage = array.untyped_storage()
        return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    while isinstance(array.base, np.ndarray):
        array = array.base
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    first = array.ctypes.data + sum(reach for reach in reaches if reach < 0)
    return first, first + (sum(map(abs, reaches)) + array.itemsize) * bool(array.size)


def _view(array: Any, spans: list[tuple[int, int]]) -> View:
    first, end = _bounds(array)
    number = next(n for n, span in enumerate(spans) if span[0] <= first and end <= span[1])
    if isinstance(array, torch.Tensor):
        address, dtype = first + array.storage_offset() * array.itemsize, array.dtype
        strides = [stride * array.itemsize for stride in array.stride()]
    else:
        address, strides = array.ctypes.data, list(array.strides)
        try:
            dtype = host.torch_dtype(array.dtype.name)
        except AttributeError:
            raise Immovable(f"PyTorch has no {array.dtype.name}") from None
    start = spans[number][0]
    offset = _MARGIN + start % _MARGIN + address - start
    if any(step < 0 or step % array.itemsize for step in (offset, *strides)):
        raise Immovable("PyTorch has no tensor with these strides")
    steps = tuple(stride // array.itemsize for stride in strides)
    return View(number, dtype, tuple(array.shape), steps, offset // array.itemsize)


def _read(first: int, end: int) -> np.ndarray:
    start = _MARGIN + first % _MARGIN
    memory = np.full(((start + end - first) // _MARGIN + 2) * _MARGIN, _POISON, np.uint8)
    ctypes.memmove(memory.ctypes.data + start, first, end - first)
    return memory


def _holds_addresses(value: Any) -> bool:
    """Whether an integer, or an element of a tensor of 64-bit ones, is an address in this process."""
    if not (isinstance(value, int | np.integer) or "int64" in str(getattr(value, "dtype", ""))):
        return False
    numbers = np.asarray(value).astype(np.float64).ravel()
    if not (numbers := numbers[numbers >= 2**24]).size:
        return False
    with open("/proc/self/maps") as maps:
        edges = [float(int(edge, 16)) for line in maps for edge in line.split()[0].split("-")]
    return bool((np.searchsorted(edges, numbers, side="right") % 2).any())


@dataclass(frozen=True)
class Snapshot:
    values: list[Any]  # With a `View` for each tensor.
    spans: list[tuple[int, int]]
    memory: list[np.ndarray]

    @staticmethod
    def of(values: Sequence[Any]) -> "Snapshot":
        """The tensors among the values are NumPy's or PyTorch's, in host memory."""
        arrays = {n: value for n, value in enumerate(values) if isinstance(value, np.ndarray | torch.Tensor)}
        if any(hasattr(value, "__dlpack__") for n, value in enumerate(values) if n not in arrays):
            raise Immovable("a tensor is of another library")
        spans: list[tuple[int, int]] = []
        for first, end in sorted(map(_bounds, arrays.values())):
            if spans and first < spans[-1][1]:
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((first, end))
        if sum(end - first for first, end in spans) > MOST_BYTES:
            raise Immovable("the tensors are too large to copy")
        described = [_view(value, spans) if n in arrays else value for n, value in enumerate(values)]
        return Snapshot(described, spans, []).again()

    @staticmethod
    def of_arguments(args: Sequence[Any]) -> "Snapshot":
        snapshot = Snapshot.of(args)
        if any(map(_holds_addresses, args)):
            raise Immovable("an argument holds a host address")
        return snapshot

    def again(self) -> "Snapshot":
        """The same memory as it is now."""
        return replace(self, memory=[_read(*span) for span in self.spans])

    def restore(self, device: str) -> tuple[list[Any], list[torch.Tensor]]:
        """New values, and the storages that their tensors lie in."""
        storages = [torch.from_numpy(memory).to(device, copy=True) for memory in self.memory]
        return [value.of(storages) if isinstance(value, View) else value for value in self.values], storages


def call_on_gpu(call: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Lets a kernel that runs on the GPU take, change and return tensors in host memory."""
    before = Snapshot.of_arguments(args)
    moved, storages = before.restore("cuda")
    result = call(*moved)
    for (first, end), old, storage in zip(before.spans, before.memory, storages, strict=True):
        if not np.array_equal(new := storage.cpu().numpy(), old):
            ctypes.memmove(first, new.ctypes.data + _MARGIN + first % _MARGIN, end - first)
    first_tensor = next((arg for arg in args if isinstance(arg, np.ndarray | torch.Tensor)), None)

    def back(output: torch.Tensor) -> Any:
        if not isinstance(first_tensor, np.ndarray):
            return bits(output).cpu().view(output.dtype)
        name = str(output.dtype).removeprefix("torch.").removesuffix("_x2")
        return bits(output).cpu().numpy().view(host._numpy_dtype(name))

    return [*map(back, result)] if isinstance(result, list) else None if result is None else back(result)
