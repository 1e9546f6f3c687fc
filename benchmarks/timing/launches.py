"""Stores the launch that a row of measurements timed, and loads it as the arguments of `run_ptx`.

Each launch has a folder. `kernel.cu`, `.ptx`, `.cubin` and `.json` are its build, with the log of ptxas.
`row.json` has the measurement and the tensors, and is written last. `values.npz` has what they hold.
"""

import json
import math
import mmap
import re
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from benchmarks.gpu.upstream import builds

FORMAT = "tilewright-timed-launch 1"
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0  # Python names it only since 3.13.


def untouched(size: int) -> np.ndarray:
    """Zero bytes that cost nothing until they are used.

    Unlike those of `np.zeros` they may exceed the machine's memory, and are aligned as a GPU's are.
    """
    memory = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    return np.frombuffer(memory, np.uint8)[:size]


@dataclass(frozen=True)
class Tensor:
    shape: list[int]
    strides: list[int]
    """In elements."""
    dtype: str
    steers: bool = False
    """Whether its values decide branches or addresses, as those of lengths, indices and masks do."""
    same_as: str | None = None
    """An earlier tensor that starts at the same address."""

    @property
    def element(self) -> np.dtype:
        return np.dtype(getattr(ml_dtypes, self.dtype, self.dtype))

    @property
    def span(self) -> int:
        """The elements from its first to its last."""
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return last + 1 if math.prod(self.shape) else 0


def _repeat(pattern: np.ndarray, memory: np.ndarray) -> None:
    whole = len(memory) - len(memory) % len(pattern)
    memory[:whole].reshape(-1, len(pattern))[:] = pattern
    memory[whole:] = pattern[: len(memory) - whole]


@dataclass(frozen=True)
class Launch:
    folder: Path
    module: str
    test: str
    operator: str
    family: str
    ms: float
    flops: int
    bytes: int
    has_gemm: bool
    """Whether the code uses the tensor cores."""
    tuned: bool
    """If so, the measured tiling is not known, and this launch has the default one."""
    registers: int
    spill_bytes: int
    stack_bytes: int
    static_shared_bytes: int
    kernel: builds.Launch = field(repr=False)
    """Its name, grid, block, cluster, dynamic shared memory and arguments."""
    tensors: dict[str, Tensor] = field(repr=False)

    def arrays(self, data: bool = False) -> dict[str, np.ndarray]:
        """Only tensors that steer are filled, unless `data` asks to spend the memory on all inputs."""
        starts = {name: each.same_as or name for name, each in self.tensors.items()}
        sizes = dict.fromkeys(starts.values(), 0)
        for name, each in self.tensors.items():
            sizes[starts[name]] = max(sizes[starts[name]], each.span * each.element.itemsize)
        memory = {name: untouched(size) for name, size in sizes.items()}
        with np.load(self.folder / "values.npz") as values:
            for name in values:
                if data or self.tensors[name].steers:
                    _repeat(values[name].view(np.uint8), memory[starts[name]])
        return {
            name: np.ndarray(
                each.shape,
                each.element,
                memory[starts[name]],
                strides=[stride * each.element.itemsize for stride in each.strides],
            )
            for name, each in self.tensors.items()
        }

    def arguments(self, data: bool = False) -> tuple[tuple[str, str], dict[str, Any]]:
        """The positional and the keyword arguments of `run_ptx`, with new `arrays`."""
        from tilelang.simulator import tensor_map  # Upstream, which saves launches, has no such module.

        arrays, kernel = self.arrays(data), self.kernel

        def argument(each: str | builds.Scalar | builds.TensorMap) -> Any:
            if isinstance(each, builds.TensorMap):
                return tensor_map(**asdict(each) | {"tensor": arrays[each.tensor]})
            return arrays[each] if isinstance(each, str) else bytes(each)

        return ((self.folder / "kernel.ptx").read_text(), kernel.name), {
            "grid": tuple(kernel.grid),
            "block": tuple(kernel.block),
            "args": [*map(argument, kernel.arguments)],
            "shared_bytes": kernel.shared_bytes,
            "cluster": tuple(kernel.cluster) if max(kernel.cluster) > 1 else None,
        }


def is_saved(folder: Path) -> bool:
    return (folder / "row.json").exists()


def save(
    folder: Path,
    row: Mapping[str, Any],
    build: builds.Build,
    tensors: Mapping[str, Tensor],
    values: Mapping[str, np.ndarray],
) -> None:
    """`row` has the measurement and `tuned`. Where `values` are fewer than a tensor's, they repeat."""
    if len(build.launches) != 1:
        raise ValueError(f"it launches {len(build.launches)} kernels")
    folder.mkdir(parents=True, exist_ok=True)
    build.save(folder / "kernel")
    (folder / "kernel.cu").write_text(build.source)
    np.savez(folder / "values.npz", **values)
    workspaces = {name: Tensor([size], [1], "uint8") for name, size in build.workspaces.items()}
    described = {
        "format": FORMAT,
        **row,
        "has_gemm": bool(re.search(rb"\b(wgmma\.mma_async|mma\.s(ync|p)|tcgen05\.mma)", build.ptx)),
        "tensors": {name: asdict(each) for name, each in {**tensors, **workspaces}.items()},
    }
    (partial := folder / "row.partial").write_text(json.dumps(described, indent=1))
    partial.rename(folder / "row.json")


def _load(folder: Path) -> Launch:
    from tilelang._backends.cuda import ptxas

    described = json.loads((folder / "row.json").read_text())
    if described.pop("format", None) != FORMAT:
        raise ValueError(f"{folder} is not in the format `{FORMAT}`; collect it again")
    build = builds.Build.load(folder / "kernel")
    (kernel,) = build.launches
    usage = ptxas.usage(build.log)[kernel.name]
    static = re.search(r"(\d+) bytes smem", build.log)
    return Launch(
        folder,
        tensors={name: Tensor(**each) for name, each in described.pop("tensors").items()},
        registers=usage.registers,
        spill_bytes=usage.spilled_bytes,
        stack_bytes=usage.stack_bytes,
        static_shared_bytes=int(static[1]) if static else 0,
        kernel=kernel,
        **described,
    )


def load(folder: str | Path) -> list[Launch]:
    """The finished launches in the folders below it, by name."""
    return [_load(each) for each in sorted(Path(folder).iterdir()) if is_saved(each)]
