"""Estimates the time of a call of a CUDA kernel, which runs nowhere and writes nothing."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from tilelang import _core
from tilelang._backends.base import Built, CompiledArtifact
from tilelang._backends.cuda import other_versions, ptxas, simulated
from tilelang._runtime import host, posed
from tilelang.simulator import _estimate
from tilelang.simulator._estimate import Estimate
from tilelang.simulator._gpus import Gpu
from tilelang.simulator._module import Module

_HOST = SimpleNamespace(
    **{**vars(host), "allocate": lambda shape, strides, dtype, *_: host.untouched(shape, strides, dtype)}
)
"""Outputs and workspaces take no memory, however large they are."""


def _zeros_for(artifact: CompiledArtifact, param: Any) -> Any:
    sizes = (
        [getattr(each, "value", each) for each in (*param.shape, *param.strides)]
        if isinstance(param, _core.Buffer)
        else [None]
    )
    if not all(isinstance(size, int) for size in sizes):
        what = "the shape of" if isinstance(param, _core.Buffer) else "the value of"
        raise TypeError(
            f"an estimate of `{artifact._name}` needs its inputs, since {what} `{param.name}` is not a constant"
        )
    shape, strides, dtype = sizes[: len(param.shape)], sizes[len(param.shape) :], str(param.dtype)
    if param.dtype.bits == 4 and shape:  # Two are stored in each byte.
        shape[-1] //= 2
        strides = [max(stride // 2, 1) for stride in strides]
    return host.untouched(shape, strides, dtype)


def _on_host(value: Any) -> Any:
    return value.detach().cpu() if getattr(value, "is_cuda", False) and not posed.sm else value


def estimate(artifact: CompiledArtifact, built: Built, inputs: Sequence[Any], gpu: Gpu) -> Estimate:
    """Without inputs, every tensor is taken to hold zeros."""
    parts: list[Estimate] = []

    def load(version: CompiledArtifact, built: Built, calls_on: Any) -> Any:
        module, log = Module(built["ptx"]), built["log"].decode(errors="replace")
        usage = ptxas.usage(log)

        def launch(number: int, grid: Sequence[int], arguments: list[Any]) -> None:
            described = simulated.launch_of(version._native.kernels[number], grid, arguments)
            registers, _, spilled = usage.get(described.kernel, (None, None, None))
            timed = functools.partial(_estimate.estimate, module, described, gpu, registers=registers)
            parts.append(
                timed(spilled_bytes=spilled, serialises_mmas=ptxas.serialises_mmas(log, described.kernel))
            )

        return _core.Executable.in_simulator(
            version._native.plan, calls_on, launch, other_versions(version, load, calls_on)
        ).call

    given = [_on_host(value) for value in inputs]
    params = list(artifact._func.params) if "_func" in vars(artifact) else []
    unknown = {param.name for index, param in enumerate(params) if not inputs or index in artifact._outputs}
    if not inputs:
        given = [
            _zeros_for(artifact, param)
            for index, param in enumerate(params)
            if index not in artifact._outputs
        ]
    load(artifact, built, _HOST)(*given)
    if not parts:
        raise ValueError(
            f"`{artifact._name}` launches nothing with these inputs, so there is no time to estimate"
        )
    return _estimate.joined([_with_doubts(part, unknown) for part in parts])


def _with_doubts(part: Estimate, unknown: set[str]) -> Estimate:
    names = ", ".join(f"`{name}`" for name in part.steered_by if name in unknown)
    doubts = [
        f"branches or addresses depend on {names}, taken as zeros; give real inputs for a better estimate"
    ] * bool(names)
    return dataclasses.replace(part, notes=[*part.notes, *doubts])
