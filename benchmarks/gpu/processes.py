"""Runs work in processes of its own, since a hang or a sticky CUDA error ruins the process that meets it.

They are forked, which saves importing PyTorch again. So the caller must never have used the GPU.
"""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

Task = Callable[[], Any]
_PR_SET_PDEATHSIG = 1


class Lost(NamedTuple):
    """Stands for the result of a task that raised, crashed or hung."""

    why: str


def _serve(tasks: Sequence[Task], pipe: Connection, own_group: bool) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if own_group:
        os.setpgid(0, 0)
    while True:
        task = tasks[pipe.recv()]
        try:
            result = task()
        except Exception as error:
            traceback.print_exc()
            result = Lost(f"{type(error).__name__}: {error}")
        sys.stdout.flush()
        pipe.send(result)


class _Worker:
    def __init__(self, tasks: Sequence[Task], own_group: bool) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(tasks, theirs, own_group))
        self._own_group = own_group
        self._process.start()
        theirs.close()

    def begin(self, number: int, seconds: float) -> None:
        self.number, self._seconds, self.deadline = number, seconds, time.monotonic() + seconds
        self.pipe.send(number)

    def result(self) -> Any:
        """Waits for it until the deadline."""
        if not self.pipe.poll(max(0, self.deadline - time.monotonic())):
            return Lost(f"no answer in {self._seconds:.0f} seconds")
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join(1)
            return Lost(f"the process ended with status {self._process.exitcode}")

    def stop(self) -> None:
        if self._own_group:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join(10)
        self.pipe.close()


def alone(task: Task, seconds: float) -> Any:
    """The task's result, or `Lost`. Whatever it started is ended with it."""
    worker = _Worker([task], own_group=True)
    try:
        worker.begin(0, seconds)
        return worker.result()
    finally:
        worker.stop()


def each(tasks: Sequence[Task], workers: int, seconds: float) -> Iterator[tuple[int, Any]]:
    """Each task's number and result, as they come. A process goes on to more tasks until it loses one."""
    waiting = list(reversed(range(len(tasks))))
    busy: list[_Worker] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                busy.append(_Worker(tasks, own_group=False))
                busy[-1].begin(waiting.pop(), seconds)
            most_urgent = min(busy, key=lambda worker: worker.deadline)
            left = most_urgent.deadline - time.monotonic()
            ready = wait([worker.pipe for worker in busy], left) if left > 0 else []
            worker = next((worker for worker in busy if worker.pipe in ready), most_urgent)
            number, result = worker.number, worker.result()
            if waiting and not isinstance(result, Lost):
                worker.begin(waiting.pop(), seconds)
            else:
                busy.remove(worker)
                worker.stop()
            yield number, result
    finally:
        for worker in busy:
            worker.stop()
