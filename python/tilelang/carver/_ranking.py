"""Ranks tilings by the timing model's estimate of a kernel that has them.

Each takes a build, so only a few of the hundreds that fit are estimated: the usual ones, and then again and
again those that are most like the best so far.
"""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from tilelang import _backends
from tilelang._backends.base import CompiledArtifact
from tilelang._backends.cuda import estimates, nvrtc
from tilelang._errors import CompileError, ToolchainError
from tilelang.carver._tilings import Point, Space
from tilelang.carver.arch.cuda import CUDA
from tilelang.carver.roller import Hint
from tilelang.simulator._fault import Fault
from tilelang.simulator._gpus import usual_gpu

_AT_ONCE = 4  # It is fixed, so that the result does not depend on the machine's cores.
_SPARE_ESTIMATES = 4  # Beyond the hints that are asked for.
_LEAST_ESTIMATES = 16


def _nearest(points: Iterable[Point], goals: Sequence[Point]) -> list[Point]:
    return sorted(points, key=lambda point: min(math.dist(point, goal) for goal in goals))


def _estimated(space: Space, arch: CUDA, wanted: int) -> dict[Point, float]:
    """The seconds of `wanted` tilings, or of all that can be estimated. Raises if none can."""
    gpu = usual_gpu(arch.sm_version)
    nvrtc.find()

    def estimate(artifact: CompiledArtifact) -> float:
        return estimates.estimate(artifact, artifact._build(), [], gpu).seconds

    untried, seconds = dict(space.hints), dict[Point, float]()
    refusal: Exception | None = None
    with ThreadPoolExecutor(min(_AT_ONCE, len(os.sched_getaffinity(0)))) as pool:
        while untried and len(seconds) < wanted:
            if seconds:
                points = _nearest(untried, [min(seconds, key=seconds.__getitem__)])[:_AT_ONCE]
            else:
                points = [*dict.fromkeys(_nearest(untried, [goal])[0] for goal in space.usual)]
            jobs = {}
            for point in points:
                try:
                    jobs[point] = pool.submit(
                        estimate, _backends.lower(space.kernel(untried.pop(point)), arch.target)
                    )
                except CompileError as error:
                    refusal = error
            for point, job in jobs.items():
                try:
                    seconds[point] = job.result()
                except Fault as error:
                    refusal = error
            if refusal and not seconds and len(space.hints) - len(untried) >= min(wanted, len(space.hints)):
                raise refusal
    return seconds


def best(space: Space, arch: CUDA, count: int) -> list[Hint]:
    try:
        seconds = _estimated(space, arch, max(count + _SPARE_ESTIMATES, _LEAST_ESTIMATES))
    except (CompileError, Fault, ToolchainError) as error:
        warnings.warn(
            f"these are the usual tilings, unranked, since none can be estimated: {error}", stacklevel=4
        )
        return [space.hints[point] for point in _nearest(space.hints, space.usual)[:count]]
    return [space.hints[point] for point in sorted(seconds, key=seconds.__getitem__)[:count]]
