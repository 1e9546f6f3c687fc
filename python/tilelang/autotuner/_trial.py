"""Checking and timing one kernel."""

from __future__ import annotations

import contextlib
import contextvars
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from tilelang.autotuner.capture import get_autotune_inputs
from tilelang.autotuner.param import ProfileArgs

_Result = TypeVar("_Result")


class NoInputs(ValueError):
    """No configuration could be tried, so this ends the search."""


def _within(seconds: float, work: Callable[[], _Result]) -> _Result:
    """Native code cannot be interrupted, so `work` runs on a thread that is abandoned if it is late."""
    if seconds <= 0:
        return work()
    place: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        place = torch.cuda.stream(torch.cuda.current_stream())  # Selects the stream's device too.
    outcome: Future[_Result] = Future()

    def run() -> None:
        try:
            with place:
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        raise TimeoutError(f"it did not finish within {seconds:g} s")
    return outcome.result()


class Trial:
    def __init__(self, options: ProfileArgs) -> None:
        self._options = options
        self._kept: dict[str, Sequence[Any]] = {}
        self.checks = options.ref_prog is not None and not options.skip_check

    def _make_inputs(self, profiler: Any) -> Sequence[Any]:
        if self._options.supply_prog:
            return self._options.supply_prog(profiler._get_params())
        try:
            return list(profiler._get_inputs())
        except ValueError as error:
            raise NoInputs(f"{error}, with `set_autotune_inputs` or `supply_prog`") from None

    def _inputs(self, profiler: Any) -> Sequence[Any]:
        if (given := get_autotune_inputs()) is not None:
            return given
        if not self._options.cache_input_tensors:
            return self._make_inputs(profiler)
        signature = repr(profiler._get_params())
        if signature not in self._kept:
            self._kept = {signature: self._make_inputs(profiler)}
        return self._kept[signature]

    def _run(self, kernel: Any, work: Callable[[Any, Sequence[Any]], _Result]) -> _Result:
        profiler = kernel.get_profiler(self._options.supply_type)
        inputs = self._inputs(profiler)
        return _within(self._options.timeout, lambda: work(profiler, inputs))

    def _check(self, profiler: Any, inputs: Sequence[Any]) -> None:
        o = self._options
        if self.checks and o.manual_check_prog:
            profiler.manual_assert_close(o.ref_prog, inputs, o.manual_check_prog)
        elif self.checks:
            profiler.assert_allclose(o.ref_prog, inputs, o.atol, o.rtol, o.max_mismatched_ratio)

    def _time(self, profiler: Any, inputs: Sequence[Any], func: Any, hopeless: float | None) -> float:
        o = self._options
        options = {"input_tensors": inputs, "backend": o.backend, "early_stop_baseline": hopeless}
        return float(profiler.do_bench(func, o.warmup, o.rep, **options))

    def check(self, kernel: Any) -> None:
        if self.checks:
            self._run(kernel, self._check)

    def measure(self, kernel: Any, hopeless: float | None) -> float:
        """The kernel's milliseconds, if it is right. A first estimate above `hopeless` is not refined."""

        def work(profiler: Any, inputs: Sequence[Any]) -> float:
            self._check(profiler, inputs)
            return self._time(profiler, inputs, None, hopeless)

        return self._run(kernel, work)

    def measure_reference(self, kernel: Any) -> float | None:
        if (reference := self._options.ref_prog) is None:
            return None
        profiler = kernel.get_profiler(self._options.supply_type)
        return self._time(profiler, self._inputs(profiler), reference, None)
