"""Launches our cubin and upstream's through the same code, compares what they write, and times them."""

import math
import os
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu import processes, timing
from benchmarks.gpu.settings import Settings
from benchmarks.gpu.storages import bits
from benchmarks.gpu.upstream import inputs, launchers
from benchmarks.gpu.upstream.builds import Build
from benchmarks.gpu.upstream.kernel_list import KERNELS, SIZES
from benchmarks.gpu.upstream.our_build import build as build_ours
from benchmarks.gpu.upstream.tracing import trace
from tilelang.simulator import Fault

TOLERANCE = 2e-2  # Of the difference's norm, relative to the result's.
_CHUNK = 1 << 26


def kernels_for(settings: Settings) -> dict[str, bool]:
    """Those that the chip can run, each with whether upstream's build of it has been prepared."""
    names = [name for name, (arch, *_) in KERNELS.items() if arch in settings.archs]
    return {name: (settings.prepared / settings.arch / f"{name}.json").exists() for name in names}


def our_build(name: str, examples: Path) -> Build:
    """Needs a process of its own, in which the examples see no GPU, just as when upstream built them."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return build_ours(trace(name, examples), KERNELS[name][0], SIZES.get(name, {}))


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
