"""Loading and launching PTX."""

import contextvars
import dataclasses
import functools
import operator
import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from tilelang import _core
from tilelang.simulator._counters import Counters, Counts, publish
from tilelang.simulator._ignore import ignored_in
from tilelang.simulator._pointers import LiveArrays
from tilelang.simulator._tensor_map import TensorMap

Extents = SupportsIndex | Sequence[SupportsIndex]


class Array(NamedTuple):
    """Host memory that a kernel gets a pointer to. The caller keeps it alive."""

    name: str
    address: int
    element_bytes: int
    shape: Sequence[int]
    byte_strides: Sequence[int]
    writable: bool = True

    @staticmethod
    def of(name: str, array: np.ndarray[Any, Any]) -> "Array":
        return Array(
            name, array.ctypes.data, array.itemsize, array.shape, array.strides, array.flags.writeable
        )


class SharedBuffer(NamedTuple):
    """A name for part of dynamic shared memory while the kernel is between two source lines."""

    name: str
    offset: int
    bytes: int
    element_bytes: int
    shape: Sequence[int]
    first_line: int = 0
    last_line: int = 0


class Sample(NamedTuple):
    """Asks a launch for records of what it does, and to run only a part of its grid."""

    clusters: int
    """So many run, evenly spread from the first to the last. If 0, all do."""
    stage_uses: list[tuple[int, str, int, int, int]]
    """A cluster, a file, a line, an address, and how often that line started a `cp.async` to that address or
    completed a phase of the `mbarrier` there."""
    profile: list[tuple[int, str, int, tuple[int, ...]]] | None = None
    """For each instruction: its PTX line, its opcode, how often a warp reached it, and its `Counts`."""


sample = contextvars.ContextVar[Sample | None]("sample", default=None)


@dataclasses.dataclass
class Launch:
    """An argument that is `bytes` goes by value.

    A cooperative launch needs nothing more: blocks that wait for each other are run together,
    as many as the chip's `multiprocessors` hold with so many `registers` for each thread.
    """

    kernel: str
    grid: Extents
    block: Extents
    arguments: Sequence[Array | bytes]
    shared_bytes: int = 0
    shared_buffers: Sequence[SharedBuffer] = ()
    cluster: Extents | None = None
    mapped_arrays: Sequence[Array] = ()
    """They name and bound the memory that tensor maps point into, where that is no argument."""
    multiprocessors: int = 0
    registers: int = 0

    def __post_init__(self) -> None:
        self.grid, self.block = _three("grid", self.grid), _three("block", self.block)
        self.cluster = None if self.cluster is None else _three("cluster", self.cluster)
        self.shared_bytes, self.multiprocessors = map(
            operator.index, (self.shared_bytes, self.multiprocessors)
        )
        self.ignored_races = ignored_in(self.kernel)
        self._live = LiveArrays()

    @staticmethod
    def of(kernel: str, args: Sequence[object], **fields: Any) -> "Launch":
        """With arguments as `run_ptx` takes them."""
        arguments = [_argument(f"args[{index}]", value) for index, value in enumerate(args)]
        mapped = [
            Array.of(f"args[{index}]", value.array)
            for index, value in enumerate(args)
            if isinstance(value, TensorMap) and value.array is not None
        ]
        return Launch(kernel, arguments=arguments, mapped_arrays=mapped, **fields)

    def find_array(self, address: int) -> Array | None:
        array = self._live.holding(address)
        return None if array is None else Array.of(f"(the array at {array.ctypes.data:#x})", array)


class Module:
    """PTX that is parsed once and launched many times."""

    def __init__(self, ptx: str | bytes) -> None:
        self.native = _core.PtxModule(ptx.encode() if isinstance(ptx, str) else ptx)

    def launch(self, kernel: str, *, workers: int | None = None, **fields: Any) -> Counters:
        """Takes the fields of a `Launch`."""
        return self.run(Launch(kernel, **fields), workers)

    def run(self, launch: Launch, workers: int | None = None) -> Counters:
        """Runs a kernel to its end."""
        show = functools.partial(print, end="")
        rows = self.native.run(launch.kernel, launch, workers or _cores(), show, sample.get())
        counters = Counters({(file, line): Counts(*counts) for file, line, counts in rows})
        publish(counters)
        return counters


def run_ptx(
    ptx: str | bytes,
    kernel_name: str,
    *,
    grid: Extents = 1,
    block: Extents = 1,
    args: Sequence[object] = (),
    shared_bytes: int = 0,
    cluster: Extents | None = None,
    multiprocessors: int = 0,
) -> Counters:
    """Runs a kernel of any PTX module with every check on, and returns its counters.

    In `args`, a NumPy array is a pointer to its memory, a NumPy scalar or `bytes` goes by value,
    and `None` is a null pointer. `shared_bytes` is the size of dynamic shared memory, and `cluster`
    the size of a cluster in blocks, if the PTX does not state it. `multiprocessors` limits the blocks
    that can wait for each other; by default they are those of the largest GPU of the PTX's target.
    Raises `Fault` if the kernel does something wrong.
    """
    sizes = {"grid": grid, "block": block, "shared_bytes": shared_bytes, "cluster": cluster}
    return Module(ptx).run(Launch.of(kernel_name, args, multiprocessors=multiprocessors, **sizes))


def _argument(name: str, value: object) -> Array | bytes:
    if value is None:
        return bytes(8)
    if isinstance(value, bytes):
        return bytes(value)
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(
            f"{name} is of type {type(value).__name__}; "
            "pass a NumPy array, a NumPy scalar such as np.int32(5), bytes or None"
        )
    if value.dtype.hasobject or not value.dtype.isnative:
        raise TypeError(f"{name} has the dtype {value.dtype}, which a GPU cannot read")
    return Array.of(name, value) if isinstance(value, np.ndarray) else np.asarray(value).tobytes()


def _three(name: str, extents: Extents) -> tuple[int, ...]:
    sizes = [operator.index(size) for size in (extents if isinstance(extents, Sequence) else [extents])]
    if not 1 <= len(sizes) <= 3 or not all(0 <= size < 2**32 for size in sizes):
        raise ValueError(f"{name} must be one to three sizes, not {extents}")
    return (*sizes, 1, 1)[:3]


def _cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
