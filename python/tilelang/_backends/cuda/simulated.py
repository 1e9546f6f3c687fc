"""Launches a CUDA kernel's PTX in the simulator, on tensors in host memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tilelang._backends.cuda import ptxas
from tilelang._backends.cuda.chips import CHIPS
from tilelang._runtime import posed
from tilelang.simulator._module import Array, Launch, Module, SharedBuffer


def launch_of(kernel: Any, grid: Sequence[int], arguments: list[Any], **fields: Any) -> Launch:
    """`kernel` is one of an artifact's, and the rest is what an `Executable` hands to its launcher."""
    name, threads, shared_bytes, shared_buffers = kernel
    arguments = [each if isinstance(each, bytes) else Array(*each) for each in arguments]
    return Launch(
        name,
        grid,
        threads,
        arguments,
        shared_bytes,
        [SharedBuffer(*each) for each in shared_buffers],
        **fields,
    )


def launcher(
    ptx: bytes, kernels: Sequence[Any], log: bytes = b""
) -> Callable[[int, Sequence[int], list[Any]], None]:
    module = Module(ptx)
    usage = ptxas.usage(log.decode(errors="replace"))
    chip = CHIPS.get(f"sm_{posed.sm}")
    multiprocessors = chip.multi_processor_count if chip else 0

    def launch(number: int, grid: Sequence[int], arguments: list[Any]) -> None:
        name = kernels[number][0]
        registers = usage[name].registers if name in usage else 0
        module.run(
            launch_of(kernels[number], grid, arguments, multiprocessors=multiprocessors, registers=registers)
        )

    return launch
