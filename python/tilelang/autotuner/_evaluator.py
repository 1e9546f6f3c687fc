"""The inputs of a search and the right results. The user's functions for these run in the user's process."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections.abc import Callable
from typing import Any

from tilelang._lazy import lazy_property
from tilelang._runtime import devices, posed
from tilelang._runtime.params import KernelParam
from tilelang.autotuner._pool import Worker
from tilelang.autotuner._programs import Program
from tilelang.autotuner._runner import Case, RunResult, Timing
from tilelang.autotuner._values import Blank, Tolerance, as_list, copies_of, is_array, outlined, unpacked
from tilelang.autotuner.capture import get_autotune_inputs
from tilelang.autotuner.param import ProfileArgs, _Default
from tilelang.utils.tensor import get_tensor_supply

_EXACT = Tolerance(0, 0, 0)
_NOISE = 1e-6  # What rounding may leave of terms that cancel.
_log = logging.getLogger("tilelang.autotuner")


@dataclasses.dataclass(frozen=True)
class Signature:
    """Configurations that have the same one are tried on the same inputs."""

    inputs: list[KernelParam] = dataclasses.field(compare=False)
    text: str
    returns: bool
    on_gpu: bool


def _make_inputs(options: ProfileArgs, signature: Signature) -> list[Any]:
    if (given := get_autotune_inputs()) is not None:
        return given
    if options.supply_prog:
        return list(options.supply_prog(signature.inputs))
    has_gpu = posed.sm or devices.gpus()  # The head of a cluster may have none.
    supply = get_tensor_supply(options.supply_type, "cuda" if signature.on_gpu and has_gpu else "cpu")
    try:
        return [supply(param) for param in signature.inputs]
    except ValueError as error:
        raise ValueError(f"{error}, with `set_autotune_inputs` or `supply_prog`") from None


def tolerance_of(options: ProfileArgs) -> Tolerance:
    floor = _NOISE if isinstance(options.atol, _Default) else options.atol
    gross_above = floor if isinstance(options.max_mismatched_ratio, _Default) else None
    return Tolerance(options.rtol, float(options.atol), float(options.max_mismatched_ratio), gross_above)


class Evaluator:
    """Runs the kernels of one signature on workers, and says what is wrong with their results."""

    def __init__(self, options: ProfileArgs, signature: Signature) -> None:
        self.signature = signature
        self.inputs = _make_inputs(options, signature)
        self.tolerance = tolerance_of(options)
        self._options = options
        self._timeout = options.timeout if options.timeout > 0 else None
        self._timing = Timing(options.warmup, options.rep, options.backend)
        self._token = object()
        self._wanted: list[Any] | None = None
        arrays = [position for position, each in enumerate(self.inputs) if is_array(each)]
        updated = [] if signature.returns else arrays
        if options.ref_prog is not None and not options.skip_check:
            theirs = copies_of(self.inputs)
            self._wanted = as_list(options.ref_prog(*theirs))
            if signature.returns or self._wanted:
                # Any other argument that the kernel writes may be its scratch memory.
                changed = [n for n in arrays if _EXACT.fault_in([theirs[n]], [self.inputs[n]])]
                updated = [] if options.manual_check_prog else changed
            self._wanted += [theirs[position] for position in updated]
            if not options.manual_check_prog and self.tolerance.takes_zeros_for(self._wanted):
                _log.warning(
                    "results of all zeros would pass for `ref_prog`'s; lower `atol`, or give other inputs"
                )
        self._manual_check = options.manual_check_prog if self._wanted is not None else None
        counts = options.ref_prog is None and not options.skip_check
        self._case = Case(
            self.inputs, None if self._manual_check else self._wanted, self.tolerance, updated, counts
        )

    @lazy_property
    def _sent_case(self) -> Case:
        return self._case.for_sending()

    def _run(self, worker: Worker, program: Program, built: Any, send_results: bool) -> Any:
        if worker.loaded_case is not self._token:
            worker.call("set_case", self._sent_case if worker.is_remote else self._case)
            worker.loaded_case = self._token
        return worker.call("run", program, built, send_results, timeout=self._timeout)

    def results(self, worker: Worker, program: Program, built: Any) -> list[Any]:
        """Of the kind that the inputs are, and on their device."""
        first: Any = next(filter(is_array, self.inputs), None)
        like_torch = hasattr(first, "is_cuda")
        gpu = first.device.index if like_torch and first.is_cuda else None
        return unpacked(self._run(worker, program, built, True).results, gpu, like_torch)

    def check(self, worker: Worker, program: Program, built: Any) -> RunResult:
        """Runs the kernel once."""
        if self._manual_check is None:
            ran: RunResult = self._run(worker, program, built, False)
            return ran
        results = self.results(worker, program, built)
        try:
            self._manual_check(results, copies_of(self._wanted or []))
        except Exception as error:
            return RunResult(str(error) or repr(error))
        return RunResult()

    def time(self, worker: Worker, cutoff: float | None) -> tuple[float, bool]:
        """Of the kernel that the worker ran last."""
        latency, is_rough = worker.call("time", self._timing, cutoff, timeout=self._timeout)
        return latency, is_rough

    def estimator(self, gpu: str, is_final: bool) -> Callable[[Worker, Program, Any], float]:
        """What gives a kernel's estimated milliseconds, on a worker that builds.

        Large inputs are sent only for a final estimate, and only if values steer the kernel.
        """
        outline = outlined(self.inputs)
        may_need_more = is_final and any(isinstance(each, Blank) for each in outline)

        def estimate(worker: Worker, program: Program, built: Any) -> float:
            ask = functools.partial(worker.call, "estimate", program, built, timeout=self._timeout)
            latency, is_steered = ask(outline, gpu)
            if is_steered and may_need_more:
                latency, _ = ask((self._sent_case if worker.is_remote else self._case).inputs, gpu)
            return float(latency)

        return estimate

    def time_here(self, function: Callable[..., Any]) -> float:
        inputs = copies_of(self.inputs)
        return self._timing.measure(lambda: function(*inputs))[0]
