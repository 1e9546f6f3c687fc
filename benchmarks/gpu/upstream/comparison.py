"""Launches our cubin and upstream's through the same code, compares what they write, and times them."""

import math
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

import tilelang
from benchmarks.gpu import processes, timing
from benchmarks.gpu.settings import Settings
from benchmarks.gpu.storages import bits
from benchmarks.gpu.upstream import inputs, launchers
from benchmarks.gpu.upstream.builds import Build, Launch, Scalar, TensorMap
from benchmarks.gpu.upstream.kernel_list import KERNELS, SIZES
from benchmarks.gpu.upstream.tracing import target_of, trace
from tilelang import _core
from tilelang.simulator import Fault

TOLERANCE = 2e-2  # Of the difference's norm, relative to the result's.
_PROMOTE_TO_128_BYTES = 2  # As our runtime asks of the L2 cache for every tensor map.
_CHUNK = 1 << 26


def kernels_for(settings: Settings) -> dict[str, bool]:
    """Those that the chip can run, each with whether upstream's build of it has been prepared."""
    names = [name for name, (arch, *_) in KERNELS.items() if arch in settings.archs]
    return {name: (settings.prepared / settings.arch / f"{name}.json").exists() for name in names}


def our_build(name: str, examples: Path) -> Build:
    """Needs a process of its own, in which the examples see no GPU, just as when upstream built them."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    func, configs, flags = trace(name, examples)
    kernel = tilelang.compile(func, target=target_of(name), pass_configs=configs, compile_flags=flags)
    plan, sizes = kernel.artifact._native.plan.as_data(), SIZES.get(name, {})
    symbols, names = ([each["name"].decode() for each in plan[key]] for key in ("symbols", "tensors"))

    def value(formula: Mapping[str, Any]) -> Any:
        if formula["op"] == _core.FormulaOp.Symbol:
            return sizes[symbols[formula["constant"]["integer"]]]
        return _core.evaluate_formula(formula, [*map(value, formula["args"])])

    def argument(is_tensor: bool, index: int) -> str | Scalar:
        return (
            names[index]
            if is_tensor
            else Scalar(plan["symbols"][index]["type"]["text"], sizes[symbols[index]])
        )

    def tensor_map(each: Mapping[str, Any]) -> TensorMap:
        rank = len(each["box"])
        extents = [*map(value, each["sizes"])], [*map(value, each["strides"][1:])]
        options = [1] * rank, 0, each["swizzle"], _PROMOTE_TO_128_BYTES, 0
        return TensorMap(names[each["tensor"]], each["type"], *extents, each["box"], *options)

    tensors, workspaces, launches = {}, {}, []
    for each, tensor in zip(names, plan["tensors"], strict=True):
        shape = [*map(value, tensor["shape"])]
        if tensor["role"] == _core.TensorRole.Workspace:
            workspaces[each] = math.prod(shape) * -(-tensor["type"]["bits"] // 8)
        else:
            tensors[each] = {"shape": shape, "dtype": tensor["type"]["text"]}
    for launch in plan["launches"]:
        if value(launch["condition"]):
            arguments = [
                *(argument(**slot) for slot in launch["arguments"]),
                *map(tensor_map, launch["maps"]),
            ]
            shape = [*map(value, launch["grid"])], launch["threads"], launch["cluster"]
            launches.append(Launch(launch["entry"].decode(), *shape, launch["shared_bytes"], arguments))
    return Build(kernel.cubin, kernel.ptx.encode(), tensors, workspaces, launches)


def error_of(
    ours: torch.Tensor, theirs: torch.Tensor, initial: torch.Tensor, sampled: bool = False
) -> float | None:
    """Over the elements that either has changed, if any. Integers must be equal, and floats finite.

    If only some blocks ran, it is over those that both have changed: `T.use_swizzle` gives the last block
    another tile with each compiler.
    """
    changed, difference, size = 0, 0.0, 0.0
    for a, b, old in zip(
        *(bits(each).flatten().split(_CHUNK) for each in (ours, theirs, initial)), strict=True
    ):
        written = (a != old) & (b != old) if sampled else (a != old) | (b != old)
        if not written.any():
            continue
        changed += 1
        a, b = (each[written].view(ours.dtype).double() for each in (a, b))
        difference, size = difference + float((a - b).square().sum()), size + float(b.square().sum())
    if not changed:
        return None
    if not math.isfinite(difference) or (difference and not (size and ours.is_floating_point())):
        return math.inf
    return math.sqrt(difference / size) if difference else 0.0


def compare(settings: Settings, name: str) -> dict[str, Any]:
    ours = processes.alone(partial(our_build, name, settings.prepared / "examples"), 30 * settings.patience)
    if isinstance(ours, processes.Lost):
        raise RuntimeError(f"we do not build it: {ours.why}")
    builds = {"ours": ours, "upstream": Build.load(settings.prepared / settings.arch / name)}
    if builds["ours"].tensors != (described := builds["upstream"].tensors):
        raise ValueError(f"the tensors are {builds['ours'].tensors}, but were {described} when prepared")

    bind = launchers.in_simulator if settings.rehearsing else launchers.on_gpu
    tensors, spaces, entries = {}, {}, {}
    for side, build in builds.items():
        print("running:", side)
        tensors[side] = inputs.tensors_for(name, described)
        spaces[side] = {
            each: torch.zeros(size, dtype=torch.uint8, device="cuda")
            for each, size in build.workspaces.items()
        }
        entries[side] = bind(build, tensors[side] | spaces[side])
        try:
            entries[side]()
            torch.cuda.synchronize()
        except RuntimeError as error:
            if side == "upstream" and isinstance(error, Fault) and error.kind == "unsupported":
                return {"problems": [], "summary": f"only ours ran, since {str(error).partition(': ')[2]}"}
            raise RuntimeError(f"{side}: {error}") from error

    errors = {}
    for each, initial in inputs.tensors_for(name, described).items():
        error = error_of(tensors["ours"][each], tensors["upstream"][each], initial, settings.rehearsing)
        if error is not None and not inputs.is_table(name, each):
            errors[each] = error
    problems = [
        f"the two builds' `{each}` differ by {error:.1e}"
        for each, error in errors.items()
        if error > TOLERANCE
    ]
    return {
        "problems": problems + ["the builds have no result to compare"] * (not errors),
        "arch": KERNELS[name][0],
        "errors": {each: f"{error:.1e}" for each, error in errors.items()},
        "beside_upstream": timing.measure(entries, settings.rehearsing),
    }
