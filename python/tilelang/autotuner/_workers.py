"""The two worker pools of one search, which start when they are first needed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from tilelang._lazy import lazy_property
from tilelang._runtime import posed
from tilelang.autotuner._candidate import Candidate
from tilelang.autotuner._estimates import has_stand_in
from tilelang.autotuner._executors import Executor, InProcess, Processes
from tilelang.autotuner._pool import WorkerPool
from tilelang.autotuner._programs import Program

_LEAST_SECONDS_TO_BUILD = 300


class Workers(contextlib.ExitStack):
    """For kernels like `sample`, whose arguments `inputs` makes. No pool has more than `most` workers."""

    def __init__(
        self,
        executor: Executor | None,
        sample: Candidate,
        inputs: Callable[[], Sequence[Any]],
        most: int,
        timeout: float,
        lacks_gpu: bool,
    ) -> None:
        super().__init__()
        is_bound_here = posed.sm or not sample.backend.can_load_elsewhere
        self._asked_for = InProcess() if is_bound_here else executor
        self._sample = sample
        self._inputs = inputs
        self._most = most
        self._seconds_to_build = max(timeout, _LEAST_SECONDS_TO_BUILD) if timeout > 0 else None
        self._needs_simulator = lacks_gpu and not has_stand_in()
        self._on_gpu = sample.signature.on_gpu and not lacks_gpu
        self.local_device = (self._asked_for or Processes())._device(self._on_gpu)
        """None if kernels are timed on other machines."""
        self.is_timing = False

    @lazy_property
    def _executor(self) -> Executor:
        if isinstance(self._asked_for, InProcess) or self._sample.can_run_elsewhere(self._inputs()):
            return self._asked_for or Processes()
        if self._asked_for is None:
            return InProcess()
        raise ValueError(
            f"`{self._sample.function.__name__}` takes addresses, or arrays that are neither NumPy's nor "
            "PyTorch's, so it can be tuned only with `executor=InProcess()`"
        )

    @lazy_property
    def builders(self) -> WorkerPool:
        pool = WorkerPool(self._executor._builders()[: self._most], are_timers=False)
        return self.enter_context(contextlib.closing(pool))

    @lazy_property
    def timers(self) -> WorkerPool:
        factories = self._executor._timers(self._on_gpu)[: self._most]
        self.is_timing = True
        return self.enter_context(
            contextlib.closing(WorkerPool(factories, are_timers=True, device=self.local_device))
        )

    @property
    def are_processes(self) -> bool:
        return not isinstance(self._executor, InProcess)

    def program_of(self, candidate: Candidate, is_run: bool = True) -> Program:
        return candidate.program(is_run and not self.are_processes, self._needs_simulator)

    def build(self, program: Program) -> Future[tuple[Any, float]]:
        """What was built, and the seconds of processor time that it took."""
        return self.builders.submit(
            lambda worker: worker.call("build", program, timeout=self._seconds_to_build)
        )
