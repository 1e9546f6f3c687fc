"""Launches a CUDA kernel's PTX in the simulator, on tensors in host memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tilelang.simulator._module import Array, Module, SharedBuffer


def launcher(ptx: bytes, kernels: Sequence[Any]) -> Callable[[int, Sequence[int], list[Any]], None]:
    module = Module(ptx)

    def launch(number: int, grid: Sequence[int], arguments: list[Any]) -> None:
        name, threads, shared_bytes, shared_buffers = kernels[number]
        module.launch(
            name,
            grid=grid,
            block=threads,
            arguments=[each if isinstance(each, bytes) else Array(*each) for each in arguments],
            shared_bytes=shared_bytes,
            shared_buffers=[SharedBuffer(*each) for each in shared_buffers],
        )

    return launch
