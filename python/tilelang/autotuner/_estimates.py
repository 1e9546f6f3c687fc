"""In a search, the timing model stands in for a missing GPU, or orders the trials on a real one."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Iterable

from tilelang._backends.cuda import CUDA
from tilelang._errors import ToolchainError
from tilelang._runtime import devices, posed
from tilelang.autotuner._candidate import Candidate
from tilelang.autotuner._executors import Executor, Processes, Ray


def has_stand_in() -> bool:
    """Whether the simulator or the CPU runs CUDA kernels for this program."""
    return bool(posed.sm) or devices.simulating()


def lacks_gpu(sample: Candidate, executor: Executor | None) -> bool:
    """A cluster has GPUs of its own, and one that the user names must exist."""
    names_gpus = isinstance(executor, Ray) or (isinstance(executor, Processes) and bool(executor.gpus))
    return sample.backend is CUDA and (has_stand_in() or not (names_gpus or devices.gpus()))


def obstacle_under_run() -> str | None:
    """Why there can be no estimates, where `tilewright run` can do without the GPU's code."""
    from tilelang._backends.cuda import nvrtc

    if posed.sm and not posed.lowers_for_chip:
        return "`--cpu-only` generates no code for the GPU"
    try:
        if posed.sm:
            nvrtc.find()
    except ToolchainError as error:
        return str(error)
    return None


def gpu_of(sample: Candidate) -> str:
    from tilelang._backends.cuda.arch import sm_of
    from tilelang.simulator._gpus import usual_gpu

    return str(usual_gpu(sm_of(sample.target.arch)).name)


class MostPromisingFirst:
    """Hands out trials by the estimates that have come in so far, and never waits for another."""

    def __init__(self, trials: Iterable[int]) -> None:
        self._lock = threading.Lock()
        self._waiting = dict.fromkeys(trials, math.inf)  # Guarded by `_lock`.
        self.at_turn = functools.cache(lambda turn: self._take())
        """A turn that is taken again, since its worker died, gets the same trial."""

    def _take(self) -> int:
        with self._lock:
            del self._waiting[trial := min(self._waiting, key=self._waiting.__getitem__)]
            return trial

    def rate(self, trial: int, estimate: Callable[[], float]) -> None:
        """Makes no estimate of a trial that has been handed out."""
        if trial in self._waiting:
            latency = estimate()
            with self._lock:
                if trial in self._waiting:
                    self._waiting[trial] = latency
