"""`tilewright profile`: estimates each kernel that a program launches, while they run on the CPU."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Sequence
from typing import Any

from tilelang._errors import CompileError, ToolchainError
from tilelang.simulator import Estimate, Fault
from tilelang.simulator._estimate_text import duration
from tilelang.simulator._gpus import Gpu

_MOST_ESTIMATES = 1000


def _shape_of(value: Any) -> Hashable:
    """Floating-point scalars seldom steer a kernel, and often differ from call to call."""
    if hasattr(value, "shape"):
        return tuple(value.shape)
    return value if isinstance(value, int) else None


class Profile:
    """A kernel is estimated at its first call with each set of shapes and integers."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._estimates: dict[Hashable, Estimate | str] = {}
        self._calls: collections.Counter[Hashable] = collections.Counter()
        self._left_out = 0

    def watch(self, kernel: Any, args: Sequence[Any]) -> None:
        key = kernel, tuple(map(_shape_of, args))
        if key not in self._estimates:
            if len(self._estimates) == _MOST_ESTIMATES:
                self._left_out += 1
                return
            try:
                self._estimates[key] = kernel.estimate(*args, gpu=self._gpu)
            except (CompileError, ToolchainError, Fault, TypeError, ValueError) as error:
                self._estimates[key] = f"`{kernel.prim_func.__name__}` has no estimate: {error}"
        self._calls[key] += 1

    def report(self, timelines: bool) -> str:
        """The kernels that take most time come first."""
        timed = [
            (each, self._calls[key]) for key, each in self._estimates.items() if isinstance(each, Estimate)
        ]
        total, calls = sum(each.seconds * calls for each, calls in timed), sum(calls for _, calls in timed)
        sections = [
            f"{calls:,} call{'s' * (calls != 1)} of kernels: "
            f"estimated {duration(total)} in all on the {self._gpu.name}"
        ]
        for each, calls in sorted(timed, key=lambda pair: -pair[0].seconds * pair[1]):
            heading = f"{each.seconds * calls / total:.0%} of the time, in {calls:,} call{'s' * (calls != 1)}"
            sections.append("\n".join([heading, str(each), *([each.timeline()] if timelines else [])]))
        sections += dict.fromkeys(each for each in self._estimates.values() if isinstance(each, str))
        if self._left_out:
            sections.append(
                f"{self._left_out:,} more calls are left out: only {_MOST_ESTIMATES:,} estimates are made"
            )
        return "\n\n".join(sections) if self._estimates else "the program called no kernel for a GPU"
