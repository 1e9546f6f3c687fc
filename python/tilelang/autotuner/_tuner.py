"""The search itself."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

import tilelang
from tilelang.jit import JITImpl
from tilelang.language import PrimFunc
from tilelang.profiler import Profiler
from tilelang.utils.tensor import TensorSupplyType

Config = Mapping[str, Any]

_log = logging.getLogger("tilelang.autotuner")
_given_inputs: ContextVar[Sequence[Any] | None] = ContextVar("autotune_inputs", default=None)


@contextlib.contextmanager
def set_autotune_inputs(*args: Any) -> Iterator[None]:
    """Makes the searches in a `with` body run on these inputs, given singly or as one list."""
    token = _given_inputs.set(args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args)
    try:
        yield
    finally:
        _given_inputs.reset(token)


@dataclasses.dataclass
class AutotuneResult:
    latency: float
    config: dict[str, Any]
    ref_latency: float | None
    kernel: Any


@dataclasses.dataclass
class Trials:
    """How each configuration is checked and timed. `timeout` and the rest after it change nothing."""

    warmup: float = 25
    rep: float = 100
    supply_type: TensorSupplyType = TensorSupplyType.Auto
    ref_prog: Callable[..., Any] | None = None
    supply_prog: Callable[[list[Any]], Sequence[Any]] | None = None
    rtol: float = 1e-2
    atol: float = 1e-2
    max_mismatched_ratio: float = 0.01
    skip_check: bool = False
    manual_check_prog: Callable[[list[Any], list[Any]], Any] | None = None
    early_stop: bool = False
    early_stop_factor: float = 2.0
    timeout: float = 100
    cache_input_tensors: bool = False
    backend: str = "event"

    def _inputs(self, profiler: Profiler) -> Sequence[Any]:
        if (given := _given_inputs.get()) is not None:
            return given
        if self.supply_prog is None:
            return profiler._get_inputs()
        kernel = profiler.func
        return self.supply_prog([p for i, p in enumerate(kernel.params) if i not in kernel.out_idx])

    def _measure(self, kernel: Any, best: float | None) -> float:
        profiler = Profiler(kernel, self.supply_type)
        inputs = self._inputs(profiler)
        if self.ref_prog and not self.skip_check:
            if self.manual_check_prog:
                profiler.manual_assert_close(self.ref_prog, inputs, self.manual_check_prog)
            else:
                profiler.assert_allclose(
                    self.ref_prog, inputs, self.atol, self.rtol, self.max_mismatched_ratio
                )
        hopeless = best * self.early_stop_factor if self.early_stop and best else None
        return float(
            profiler.do_bench(None, self.warmup, self.rep, input_tensors=inputs, early_stop_baseline=hopeless)
        )

    def search(self, build: Callable[[Config], Any], configs: Sequence[Config]) -> AutotuneResult:
        """A configuration that does not compile, run or pass the check is logged and skipped."""
        with ThreadPoolExecutor() as pool:
            builds = [pool.submit(build, config) for config in configs]
        best: AutotuneResult | None = None
        failure: Exception | None = None
        for config, built in zip(configs, builds, strict=True):
            try:
                latency = self._measure(built.result(), best.latency if best else None)
            except Exception as error:
                _log.warning("skipping %s: %s", config, error)
                failure = error
                continue
            if best is None or latency < best.latency:
                best = AutotuneResult(latency, dict(config), None, built.result())
        if best is None:
            raise RuntimeError(f"none of the {len(configs)} configurations works") from failure
        if self.ref_prog:
            profiler = Profiler(best.kernel, self.supply_type)
            best.ref_latency = profiler.do_bench(
                self.ref_prog, self.warmup, self.rep, input_tensors=self._inputs(profiler)
            )
        best.kernel.latency, best.kernel.config, best.kernel.ref_latency = (
            best.latency,
            best.config,
            best.ref_latency,
        )
        return best


class AutoTuner:
    """Tunes `fn`, which takes a configuration's entries by keyword and gives a `T.prim_func` or a kernel."""

    def __init__(
        self, fn: Callable[..., Any], configs: Sequence[Config] | Callable[[], Sequence[Config]]
    ) -> None:
        self.fn = fn
        self.configs = configs
        self._compile_options: dict[str, Any] = {}
        self._trials = Trials()

    @classmethod
    def from_kernel(
        cls, kernel: Callable[..., Any], configs: Sequence[Config] | Callable[[], Sequence[Config]]
    ) -> AutoTuner:
        return cls(kernel, configs)

    def set_compile_args(self, **options: Any) -> AutoTuner:
        """Takes the options of `tilelang.compile`."""
        self._compile_options = options
        return self

    def set_profile_args(self, **options: Any) -> AutoTuner:
        """Takes the options of `tilelang.autotune`."""
        self._trials = Trials(**options)
        return self

    def _build(self, config: Config) -> Any:
        arguments, options = dict(config), dict(self._compile_options)
        more = (
            {}
            if "pass_configs" in inspect.signature(self.fn).parameters
            else arguments.pop("pass_configs", None)
        )
        if more:
            options["pass_configs"] = {**(options.get("pass_configs") or {}), **more}
        made = (self.fn._with_pass_configs(more) if more and isinstance(self.fn, JITImpl) else self.fn)(
            **arguments
        )
        return tilelang.compile(made, **options) if isinstance(made, PrimFunc) else made

    def run(
        self, warmup: float = 25, rep: float = 100, timeout: float = 180, **options: Any
    ) -> AutotuneResult:
        trials = dataclasses.replace(self._trials, warmup=warmup, rep=rep, timeout=timeout, **options)
        return trials.search(self._build, list(self.configs() if callable(self.configs) else self.configs))
