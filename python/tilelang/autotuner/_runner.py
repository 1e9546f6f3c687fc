"""What a worker does, wherever it runs: building a kernel, running it, and timing it."""

from __future__ import annotations

import contextvars
import dataclasses
import importlib.metadata
import itertools
import os
import platform
import re
import resource
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tilelang import _core
from tilelang._backends.cpu import CPU_LEVELS
from tilelang._runtime import cache, devices, host, posed
from tilelang.autotuner._programs import Program, quietly
from tilelang.autotuner._values import Tolerance, as_list, count_unwritten, packed, unpacked
from tilelang.profiler import do_bench

_SHARE_FOR_FIRST_LOOK = 0.05  # Of the time for a full measurement.
_BEYOND_DOUBT = 4  # Times the threshold for dropping a kernel, where a few calls are proof enough.


@dataclasses.dataclass(frozen=True)
class Case:
    """The arguments that kernels are tried on, and the results that they should give if those are known."""

    inputs: list[Any]
    wanted: list[Any] | None
    tolerance: Tolerance
    updated: list[int]
    """The places of the arguments that count as results, after those that are returned."""
    counts_unwritten: bool = False

    def for_sending(self) -> Case:
        return dataclasses.replace(
            self, inputs=packed(self.inputs), wanted=self.wanted and packed(self.wanted)
        )


class RunResult(NamedTuple):
    """Of one call."""

    fault: str | None = None
    results: Sequence[Any] = ()
    unwritten: int = 0
    """The elements of its results that it left as they were."""


@dataclasses.dataclass(frozen=True)
class Timing:
    warmup: float
    rep: float
    backend: str

    def measure(self, call: Callable[[], Any], cutoff: float | None = None) -> tuple[float, bool]:
        """A call's milliseconds, and whether they are from only a first look, which was above `cutoff`."""
        if cutoff is not None and not posed.sm:
            rough = do_bench(
                call,
                warmup=0,
                rep=self.rep * _SHARE_FOR_FIRST_LOOK,
                backend=self.backend,
                return_mode="min",
                early_stop_baseline=cutoff * _BEYOND_DOUBT,
            )
            if rough > cutoff:
                return rough, True
        return do_bench(call, self.warmup, self.rep, backend=self.backend), False


def release() -> str:
    found = next(iter(importlib.metadata.distributions(name="tilewright")), None)
    return found.version if found else "from a checkout"


def describe_device(gpu: int | None) -> str:
    """Times can be compared between devices that have the same description."""
    if gpu is not None:
        return devices.gpus()[gpu][0]
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    level = CPU_LEVELS[_core.cpu_level()]
    return f"{model[1] if model else platform.machine()} ({level}, {_core.cpu_threads()} threads)"


def _processor_seconds() -> float:
    compilers = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.thread_time() + compilers.ru_utime + compilers.ru_stime


class Runner:
    """The state of one worker, whose methods the search calls by name."""

    def __init__(self) -> None:
        self._is_remote = False
        self._gpu: int | None = None
        self._case: Case | None = None
        self._wanted: list[Any] | None = None
        self._call: Callable[..., Any] | None = None

    def answer(self, method: str, args: tuple[Any, ...]) -> tuple[Any, str | None]:
        """A method's result, or else its error as text, since not every exception can be pickled."""
        try:
            return getattr(self, method)(*args), None
        except Exception as error:
            return None, str(error) or repr(error)

    def open(self, settings: Mapping[str, str], gpu: int | None, expected_release: str) -> str:
        """Readies a process of its own, and describes its device."""
        if release() != expected_release:
            raise RuntimeError(f"it has Tilewright {release()}, but the search has {expected_release}")
        os.environ.update(settings)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A crash is a trial's result like any other.
        cache._MOST_IN_MEMORY = 0  # No kernel comes here twice.
        self._is_remote, self._gpu = True, gpu
        if gpu is not None:
            _core.cuda_driver_version()  # Raises, saying what to do, if there is no driver.
            import torch

            torch.cuda.set_device(gpu)
            torch.cuda.synchronize()
        return describe_device(gpu)

    def ping(self) -> None:
        pass

    def build(self, program: Program) -> tuple[Any, float]:
        started = _processor_seconds()
        return program.build(), _processor_seconds() - started

    def estimate(self, program: Program, built: Any, inputs: list[Any], gpu: str) -> tuple[float, bool]:
        """The timing model's milliseconds, and whether they depend on the values in any tensor."""
        from tilelang._backends.cuda import estimates
        from tilelang.simulator._gpus import gpu_model

        found = quietly(estimates.estimate, *program.code(built), unpacked(inputs, None), gpu_model(gpu))
        return found.seconds * 1e3, any(part.steered_by for part in found.parts or [found])

    def set_case(self, case: Case) -> None:
        self._case = case
        self._wanted = case.wanted and unpacked(case.wanted, self._gpu)

    def run(self, program: Program, built: Any, send_results: bool) -> RunResult:
        """Loads a kernel and calls it once. Gives what is wrong with its results, and those if asked."""
        assert self._case
        self._call = program.load(built)
        inputs = unpacked(self._case.inputs, self._gpu)
        # New memory is often where the last kernel left the right answer.
        marking = contextvars.copy_context()
        marking.run(host.marks_outputs.set, True)
        returned = as_list(marking.run(self._call, *inputs))
        results = [*returned, *(inputs[position] for position in self._case.updated)]
        if self._gpu is not None:
            import torch

            torch.cuda.synchronize()
        if send_results:
            return RunResult(results=packed(results) if self._is_remote else results)
        if self._case.counts_unwritten:
            before = (unpacked([self._case.inputs[n]], self._gpu)[0] for n in self._case.updated)
            counts = map(count_unwritten, results, itertools.chain([None] * len(returned), before))
            return RunResult(unwritten=sum(counts))
        return RunResult(
            None if self._wanted is None else self._case.tolerance.fault_in(results, self._wanted)
        )

    def time(self, timing: Timing, cutoff: float | None) -> tuple[float, bool]:
        """Of the kernel that was run last."""
        assert self._case and self._call
        call, inputs = self._call, unpacked(self._case.inputs, self._gpu)
        return timing.measure(lambda: call(*inputs), cutoff)
