"""Estimates the time of a call of a CUDA kernel, which runs nowhere and writes nothing."""

from __future__ import annotations

import dataclasses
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


def _zeros_for(artifact: CompiledArtifact, plan: dict[str, Any], slot: dict[str, Any]) -> Any:
    param = plan["tensors" if slot["is_tensor"] else "symbols"][slot["index"]]
    if not slot["is_tensor"] or any(
        size["op"] != _core.FormulaOp.Constant for size in (*param["shape"], *param["strides"])
    ):
        what, name = "the shape of" if slot["is_tensor"] else "the value of", param["name"].decode()
        raise TypeError(
            f"an estimate of `{artifact._name}` needs its inputs, since {what} `{name}` is not a constant"
        )
    shape, strides = ([size["constant"]["integer"] for size in param[part]] for part in ("shape", "strides"))
    return host.untouched(shape, strides, param["type"]["text"])


def _on_host(value: Any) -> Any:
    return value.detach().cpu() if getattr(value, "is_cuda", False) and not posed.sm else value


def estimate(artifact: CompiledArtifact, built: Built, inputs: Sequence[Any], gpu: Gpu) -> Estimate:
    """Without inputs, every tensor is taken to hold zeros."""
    parts: list[Estimate] = []

    def load(version: CompiledArtifact, built: Built, calls_on: Any) -> Any:
        module, log = Module(built["ptx"]), built["log"].decode(errors="replace")

        def launch(number: int, grid: Sequence[int], arguments: list[Any]) -> None:
            described = simulated.launch_of(version._native.kernels[number], grid, arguments)
            parts.append(_estimate.estimate(module, described, gpu, **ptxas.assembled(log, described.kernel)))

        return _core.Executable.in_simulator(
            version._native.plan, calls_on, launch, other_versions(version, load, calls_on)
        ).call

    plan = artifact._native.plan.as_data()
    unknown = {
        each["name"].decode()
        for each in plan["tensors"]
        if not inputs or each["role"] != _core.TensorRole.Given
    }
    given = [*map(_on_host, inputs)] or [_zeros_for(artifact, plan, slot) for slot in plan["inputs"]]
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
