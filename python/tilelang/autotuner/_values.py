"""A kernel's arguments and results: copying them, sending them to another process, and comparing them."""

from __future__ import annotations

import copy
import dataclasses
import math
import numbers
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tilelang._runtime import host

_CHUNK = 1 << 20  # Elements that are widened and compared at a time.
_MOST_BYTES_OUTLINED = 1 << 20
_GROSS = 0.25  # Of an element, or of a typical one. No rounding, even to float8, moves it further.
_GROSS_OVERALL = 0.1  # For the root mean square of the errors.


def _is_torch(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or _is_torch(value)


def can_be_sent(value: object) -> bool:
    return value is None or is_array(value) or isinstance(value, numbers.Number | np.generic)


def without_contents(value: Any) -> Any:
    """Of a tensor. NumPy's scalars have shapes too, but they are numbers."""
    return (tuple(value.shape), str(value.dtype)) if hasattr(value, "__dlpack__") else value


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


@dataclasses.dataclass(frozen=True)
class Blank:
    """An array without its contents. It is unpacked as zeros on the host, which take no memory."""

    dtype: str
    shape: list[int]
    strides: list[int]

    def unpack(self, gpu: int | None, like_torch: bool = False) -> Any:
        return host.untouched(self.shape, self.strides, self.dtype)


def outlined(values: Sequence[Any]) -> list[Any]:
    """Packed, but with large arrays left blank."""
    return [
        Blank(_dtype_name(each), [*each.shape], _memory_of(each)[1])
        if is_array(each) and each.nbytes > _MOST_BYTES_OUTLINED
        else packed([each])[0]
        for each in values
    ]


def packed(values: Sequence[Any]) -> list[Any]:
    return [Packed.of(value) if is_array(value) else value for value in values]


def unpacked(values: Sequence[Any], gpu: int | None, like_torch: bool = False) -> list[Any]:
    """Copies, whether or not the values are packed."""
    return [
        each.unpack(gpu, like_torch) if isinstance(each, Packed | Blank) else copies_of([each])[0]
        for each in values
    ]


def _chunks(array: Any) -> Iterator[Any]:
    flat = array.reshape(-1)
    return (flat[start : start + _CHUNK] for start in range(0, len(flat), _CHUNK))


def _widened(chunk: Any, like: Any) -> Any:
    """In float64, and of the library and on the device of `like`."""
    wide = chunk.detach().double() if _is_torch(chunk) else chunk.astype(np.float64)
    if _is_torch(like):
        return sys.modules["torch"].as_tensor(wide).to(like.device)
    return wide.numpy(force=True) if _is_torch(wide) else wide


def _bytes_of(chunk: Any) -> Any:
    """A row for each element."""
    if _is_torch(chunk):
        dense = chunk.new_empty(chunk.shape).copy_(chunk.detach())
        return dense.view(sys.modules["torch"].uint8).reshape(len(chunk), -1)
    return chunk.copy().view(np.uint8).reshape(len(chunk), -1)


def _is_marked(chunk: Any) -> Any:
    return (_bytes_of(chunk) == host.mark_of(_dtype_name(chunk))).all(1)


def count_unwritten(array: Any, before: Any = None) -> int:
    """The elements that are as they were `before` a call, or in a new tensor still have its mark."""
    if before is None:
        return sum(int(_is_marked(chunk).sum()) for chunk in _chunks(array))
    pairs = zip(_chunks(array), _chunks(before), strict=True)
    return sum(int((_bytes_of(new) == _bytes_of(old)).all(1).sum()) for new, old in pairs)


def _typical_size(array: Any, library: Any, like: Any) -> float:
    """The root mean square of the finite elements."""
    wide = (_widened(chunk, like) for chunk in _chunks(array))
    squares = sum(float((each[library.isfinite(each)] ** 2).sum()) for each in wide)
    return math.sqrt(squares / max(1, math.prod(array.shape)))


@dataclasses.dataclass(frozen=True)
class Tolerance:
    """A share of the elements may be further off than `rtol` and `atol` allow, but none may be unwritten."""

    rtol: float
    atol: float
    max_mismatched_ratio: float
    gross_above: float | None = None
    """An error above this that is also large beside the values is a fault, whatever the others allow."""

    @np.errstate(all="ignore")
    def _fault_in(self, got: Any, want: Any) -> str | None:
        want = want if is_array(want) else np.asarray(want)
        ours, theirs = (f"{_dtype_name(each)} of shape {tuple(each.shape)}" for each in (got, want))
        if ours != theirs:
            return f"is {ours}, but should be {theirs}"
        shape, size = tuple(got.shape), math.prod(got.shape)
        library = sys.modules["torch"] if _is_torch(got) else np
        typical = _typical_size(want, library, got)
        # Where all should be zero, nothing says what is large. An integer may round either way.
        floor = max(self.gross_above or 0, 0 if typical else self.atol, "float" not in _dtype_name(got))
        count, squares, first, worst = 0, 0.0, None, None
        for number, (chunk, wanted) in enumerate(zip(_chunks(got), _chunks(want), strict=True)):
            a, b = _widened(chunk, got), _widened(wanted, got)
            wrong, error = ~library.isclose(a, b, self.rtol, self.atol, True), abs(a - b)
            is_finite = library.isfinite(error)
            far = error > (abs(b).clip(min=typical) * _GROSS).clip(min=floor)
            far = far | (wrong & ~is_finite)
            if self.gross_above is None and far.any():
                far = far & wrong & (_is_marked(chunk) | library.isnan(a))
            gross = far & (wrong | (self.rtol < _GROSS))
            squares += float((error[is_finite & (error > floor) & (error > self.rtol * abs(b))] ** 2).sum())
            count += int(wrong.sum())
            if first is None and wrong.any():
                first = number * _CHUNK + int((wrong * 1).argmax())
            if worst is None and gross.any():
                worst = number * _CHUNK + int((gross * 1).argmax())

        def example(at: int) -> str:
            place = tuple(map(int, np.unravel_index(at, shape)))
            return f"at {place}, is {float(got[place])} against {float(want[place])}"

        if first is not None and count > int(size * self.max_mismatched_ratio):
            return f"differs in {count} of {size} elements; the first, {example(first)}"
        if worst is not None:
            return f"has an element that is unwritten or far off: the first, {example(worst)}"
        if self.gross_above is not None and typical and squares > size * (_GROSS_OVERALL * typical) ** 2:
            return (
                f"is off by {math.sqrt(squares / size):.3g} on the whole, with values of about {typical:.3g}"
            )
        return None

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
