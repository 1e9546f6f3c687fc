"""The search: trace every configuration, drop those that cannot fit, compile the rest together, time each."""

from __future__ import annotations

import copy
import dataclasses
import json
import logging
import os
import platform
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tqdm.auto import tqdm

from tilelang import _core, env
from tilelang._errors import CompileError
from tilelang._runtime import JITKernel, cache, host, targets
from tilelang._runtime.lowering import CompiledArtifact
from tilelang.autotuner._trial import NoInputs, Trial
from tilelang.autotuner.capture import get_autotune_inputs
from tilelang.autotuner.param import AutotuneResult, CompileArgs, ProfileArgs
from tilelang.language import PrimFunc

Config = Mapping[str, Any]
Observer = Callable[[dict[str, Any]], Any]

_FORMAT = "tilewright-tuning 1"
_log = logging.getLogger("tilelang.autotuner")


@dataclasses.dataclass
class Candidate:
    """A configuration, traced."""

    function: PrimFunc
    options: CompileArgs
    compile: Callable[[], Any]


def without_contents(value: Any) -> Any:
    return (tuple(value.shape), str(value.dtype)) if hasattr(value, "shape") else value


def _workers() -> int:
    count, most = int(env.TILELANG_AUTO_TUNING_CPU_COUNTS), int(env.TILELANG_AUTO_TUNING_MAX_CPU_COUNT)
    if count <= 0:
        count = round(len(os.sched_getaffinity(0)) * float(env.TILELANG_AUTO_TUNING_CPU_UTILITIES))
    return max(min(count, most) if most > 0 else count, 1)


def _refuse_if_too_large(candidate: Candidate) -> None:
    """Lowering takes milliseconds. Any other mistake is left for the compilation to report."""
    o = candidate.options
    if targets.resolve(o.target).kind.name == "cuda":
        try:
            CompiledArtifact(candidate.function, o.target, o.out_idx, o.pass_configs, o.compile_flags)
        except CompileError as error:
            if error.code.endswith("-limit"):
                raise


class Search:
    def __init__(
        self,
        configs: Sequence[Config],
        trace: Callable[[Config], Candidate],
        options: ProfileArgs,
        early_stop_factor: float | None = None,
        observer: Observer | None = None,
    ) -> None:
        if not configs:
            raise ValueError("there are no configurations to tune")
        for config in configs:
            if not isinstance(config, Mapping):
                raise TypeError(f"each configuration must be a dict, but one is {config!r}")
        self._configs = configs
        self._trace = trace
        self._options = options
        self._trial = Trial(options)
        self._early_stop_factor = early_stop_factor
        self._observer = observer
        self._failure: Exception | None = None

    def _report(
        self, status: str, index: int | None = None, latency: float | None = None, error: object = None
    ) -> None:
        if self._observer is None:
            return
        checked = "passed" if status == "ok" and self._trial.checks else "not_run"
        try:
            self._observer(
                {
                    "status": status,
                    "index": index,
                    "config": None if index is None else json.loads(json.dumps(self._configs[index])),
                    "latency_ms": latency,
                    "validation": "unknown" if status in ("timeout", "benchmark_error") else checked,
                    "error": None if error is None else str(error)[:2048],
                }
            )
        except Exception:
            self._observer = None
            _log.warning("`on_trial` failed, and is not called again in this search", exc_info=True)

    def _skip(self, index: int, status: str, error: Exception) -> None:
        _log.warning("skipping %s: %s", self._configs[index], error)
        self._report(status, index, error=error)
        self._failure = error

    def _traced(self) -> dict[int, Candidate]:
        candidates = {}
        for index, config in enumerate(self._configs):
            try:
                candidates[index] = self._trace(config)
            except Exception as error:
                self._skip(index, "compile_error", error)
        return candidates

    def _fitting(self, candidates: dict[int, Candidate]) -> dict[int, Candidate]:
        fitting, reasons = {}, []
        for index, candidate in candidates.items():
            try:
                _refuse_if_too_large(candidate)
                fitting[index] = candidate
            except CompileError as error:
                reasons.append(f"{self._configs[index]}: {error.message}")
                self._report("compile_error", index, error=error)
                self._failure = error
            except Exception as error:
                self._skip(index, "compile_error", error)
        if reasons:
            _log.warning("dropping %d configurations that cannot fit, such as %s", len(reasons), reasons[0])
        return fitting

    def _cache_key(self, candidates: dict[int, Candidate]) -> list[str] | None:
        """Holds the traced programs, so a change to anything that they were made from is a miss."""
        measures_hardware = not targets.posed_sm and not targets.simulating()
        if not candidates or not measures_hardware or env._is_on("TILELANG_AUTO_TUNING_DISABLE_CACHE"):
            return None
        o = self._options
        gpu = targets.gpus()[host.current_gpu()] if targets.gpus() else None
        inputs = [without_contents(each) for each in get_autotune_inputs() or ()]
        callbacks = [getattr(f, "__qualname__", f is None) for f in (o.ref_prog, o.supply_prog)]
        setting = [gpu, platform.node(), _core.cpu_threads(), o.warmup, o.rep, o.supply_type, o.backend]
        key = [
            _FORMAT,
            cache.identity(_core.__file__),
            repr([setting, inputs, callbacks, self._trial.checks]),
        ]
        for index, each in candidates.items():
            target = targets.resolve(each.options.target)
            key += [repr((index, target, each.options, each.function.attrs)), each.function.script()]
        return key

    def _result(self, index: int, kernel: Any, latency: float, reference: float | None) -> AutotuneResult:
        config = dict(self._configs[index])
        kernel.update_tuner_result(latency, config, reference)
        return AutotuneResult(latency, config, reference, _source_of(kernel), kernel.prim_func, kernel)

    def _remembered(self, key: list[str], candidates: dict[int, Candidate]) -> AutotuneResult | None:
        if not (entry := cache.load(key)):
            return None
        index, latency, reference = json.loads(entry["best"])
        try:
            kernel = candidates[index].compile()
            self._trial.check(kernel)  # The key cannot tell whether the reference has changed.
        except Exception as error:
            _log.info("searching again, since %s no longer works: %s", self._configs[index], error)
            return None
        self._report("cache_hit")
        return self._result(index, kernel, latency, reference)

    def _compiled(self, candidates: dict[int, Candidate]) -> dict[int, Any]:
        """All are compiled before any is timed, since a compiler at work would disturb the timings."""
        kernels = {}
        pool = ThreadPoolExecutor(_workers())
        try:
            jobs = {index: pool.submit(each.compile) for index, each in candidates.items()}
            for index, job in tqdm(jobs.items(), "compiling", disable=None, leave=False):
                try:
                    kernels[index] = job.result()
                except Exception as error:
                    self._skip(index, "compile_error", error)
        finally:
            pool.shutdown(cancel_futures=True)
        return kernels

    def _timed(self, kernels: dict[int, Any]) -> dict[int, float]:
        latencies: dict[int, float] = {}
        progress = tqdm(kernels.items(), "timing", disable=None, leave=False)
        for index, kernel in progress:
            stops = self._early_stop_factor if latencies else None
            try:
                latencies[index] = self._trial.measure(kernel, stops and stops * min(latencies.values()))
            except NoInputs:
                raise
            except Exception as error:
                self._skip(index, "timeout" if isinstance(error, TimeoutError) else "benchmark_error", error)
                continue
            self._report("ok", index, latencies[index])
            progress.set_postfix_str(f"best {min(latencies.values()):.4g} ms", refresh=False)
        return latencies

    def run(self) -> AutotuneResult:
        candidates = self._traced()
        key = self._cache_key(candidates)
        if key and (result := self._remembered(key, candidates)):
            return result
        kernels = self._compiled(self._fitting(candidates))
        latencies = self._timed(kernels)
        if not latencies:
            raise RuntimeError(
                f"none of the {len(self._configs)} configurations works; the last: {self._failure}"
            ) from self._failure
        best = min(latencies, key=latencies.__getitem__)
        reference = self._trial.measure_reference(kernels[best])
        if key:
            cache.store(key, {"best": json.dumps([best, latencies[best], reference]).encode()})
        return self._result(best, kernels[best], latencies[best], reference)


def _source_of(kernel: JITKernel) -> str | None:
    """Under `tilewright run`, a kernel can run on the CPU although it has no CUDA source."""
    try:
        return kernel.get_kernel_source()
    except CompileError:
        return None


def copies_of(values: Sequence[Any]) -> list[Any]:
    return [each.detach().clone() if hasattr(each, "clone") else copy.copy(each) for each in values]
