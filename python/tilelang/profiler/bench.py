"""Timing a function."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from tilelang._runtime import posed

__all__ = ["do_bench"]

_BACKENDS = ("event", "cupti", "cudagraph", "wall")
_SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "min": min,
    "max": max,
}


def _time_on_host(fn: Callable[[], Any], count: int) -> list[float]:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        fn()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def _time_on_gpu(fn: Callable[[], Any], count: int, device: Any, cache_megabytes: int) -> list[float]:
    cuda = (torch := sys.modules["torch"]).cuda
    with cuda.device(device):
        evictor = torch.empty(cache_megabytes << 20, dtype=torch.int8, device="cuda")
        events = [(cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)) for _ in range(count)]
        for start, end in events:
            evictor.zero_()
            start.record()
            fn()
            end.record()
        cuda.synchronize()
    return [start.elapsed_time(end) for start, end in events]


def _quantile(ordered: list[float], fraction: float) -> float:
    below, part = divmod(fraction * (len(ordered) - 1), 1)
    return ordered[int(below)] * (1 - part) + ordered[min(int(below) + 1, len(ordered) - 1)] * part


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    _n_warmup: int = 0,
    _n_repeat: int = 0,
    quantiles: Sequence[float] | None = None,
    backend: str = "event",
    return_mode: str = "mean",
    device: Any = None,
    cache_size: int = 256,
    early_stop_baseline: float | None = None,
) -> Any:
    """The milliseconds that one call of `fn` takes, or a list of them for several `quantiles`.

    It runs for about `warmup` and then `rep` milliseconds, or the given numbers of times. Once PyTorch has
    used a GPU, the times are between CUDA events, with `cache_size` megabytes written before each call to
    empty the cache, unless `backend` is "wall". Otherwise they are wall-clock times. If the first estimate is
    above `early_stop_baseline`, that is the result. Under `tilewright run`, it makes one call.
    """
    if backend not in _BACKENDS:
        raise ValueError(f"`backend` must be one of {', '.join(_BACKENDS)}, but is {backend!r}")
    if return_mode not in _SUMMARIES:
        raise ValueError(f"`return_mode` must be one of {', '.join(_SUMMARIES)}, but is {return_mode!r}")

    def measure(count: int) -> list[float]:
        torch = sys.modules.get("torch")
        if (npu := getattr(torch, "npu", None)) and npu.is_initialized() and str(device) != "cpu":
            npu.synchronize()
            return _time_on_host(lambda: (fn(), npu.synchronize()), count)
        if torch is None or not torch.cuda.is_initialized() or str(device) == "cpu":
            return _time_on_host(fn, count)
        if backend == "wall":
            torch.cuda.synchronize(device)
            return _time_on_host(lambda: (fn(), torch.cuda.synchronize(device)), count)
        return _time_on_gpu(fn, count, device, cache_size)

    def measure_fully() -> list[float]:
        fn()
        times = measure(3)
        estimate = max(min(times), 1e-3)
        if early_stop_baseline is not None and estimate > early_stop_baseline:
            return times
        measure(_n_warmup or int(warmup / estimate))
        return measure(_n_repeat or max(int(rep / estimate), 1))

    times = _time_on_host(fn, 1) if posed.sm or posed.npu else measure_fully()
    if quantiles is None:
        return _SUMMARIES[return_mode](times)
    values = [_quantile(sorted(times), fraction) for fraction in quantiles]
    return values[0] if len(values) == 1 else values
