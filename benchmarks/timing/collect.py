"""Saves the launch that each sampled row of TileOPs' times measured. It needs no GPU.

Run it with the Python that has the TileLang which built those rows. Each row is saved when it is done, and
what has been tried is not tried again.
"""

import argparse
import functools
import importlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pytest
import torch

from benchmarks.gpu import processes
from benchmarks.gpu.upstream import their_build
from benchmarks.timing import launches, pose, rows

SECONDS = 600
_DATA_ELEMENTS = 4096
"""So many values are kept of a tensor that steers nothing."""
_BASELINES = ("assert_matches_reference", "compiled_reference", "flaggems_op", "flashinfer_op", "vllm_op")


class _Timed(BaseException):
    """Ends a benchmark at its first timing, past whatever it catches."""


def _import_tileops(checkout: Path) -> None:
    """Its package `benchmarks` takes the place of ours."""
    del sys.modules["benchmarks"], sys.modules["benchmarks.timing"]
    sys.path[:0] = [str(checkout / "src"), str(checkout)]
    # These take seconds, which the processes that are forked need not repeat.
    for name in ("tileops.ops", "torch._dynamo"):
        importlib.import_module(name)
    importlib.import_module("tileops.manifest").load_manifest()
    baselines = importlib.import_module("benchmarks.baselines")
    for name in _BASELINES:
        setattr(baselines, name, mock.MagicMock())


def _subclasses(base: type) -> Iterator[type]:
    yield base
    for each in base.__subclasses__():
        yield from _subclasses(each)


class _Benchmark:
    """A pytest plugin that runs one benchmark, up to the call that it would time."""

    def __init__(self) -> None:
        self.launched: list[pose.Call | str] | None = None
        self.tuned, self.problem = False, "the benchmark timed nothing"

    def _time(self, function: Callable[..., Any], args: Any = (), **_: Any) -> None:
        function(*args)  # The first call may fill caches.
        pose.launched.clear()
        function(*args)
        self.launched = [*pose.launched]
        raise _Timed

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Any:
        def keep_default(kernel: Any, *_: Any, **__: Any) -> None:
            self.tuned, kernel.config = True, kernel.default_config

        for each in _subclasses(sys.modules["tileops.kernels.kernel_base"].Kernel):
            each.autotune = keep_default
        base = sys.modules["benchmarks.benchmark_base"]
        base.bench_kernel, compare = self._time, base.BenchmarkBase.compare

        def compare_first(benchmark: Any, functors: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
            own = {tag: each for tag, each in functors.items() if tag.startswith("tileops")}
            return compare(benchmark, own, *args, **kwargs)

        base.BenchmarkBase.compare = compare_first
        pyfuncitem.module.pool_baseline = lambda *_: ("baseline", None)  # Pooling picks its own.
        try:
            return (yield)
        except _Timed:
            return True

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        self.problem = f"the benchmark failed: {call.excinfo.exconly()}"


def _tensors(call: pose.Call) -> tuple[dict[str, launches.Tensor], dict[str, np.ndarray]]:
    func, tensors, values, starts = call.traced.func, {}, {}, {}
    for place, (param, value) in enumerate(zip(func.params, call.arguments, strict=True)):
        if param not in func.buffer_map:
            continue
        name, is_whole = func.buffer_map[param].name, value.numel() <= pose.MOST_ELEMENTS
        is_input = place not in call.outputs
        # Integers by the tens of millions are data, as those of a bitwise operator are.
        steers = is_input and (value.dtype == torch.bool or (is_whole and not value.is_floating_point()))
        first = starts.setdefault(value.data_ptr(), name)
        layout = [*value.shape], [*value.stride()], str(value.dtype).removeprefix("torch.")
        tensors[name] = tensor = launches.Tensor(*layout, steers, first if first != name else None)
        kept = _DATA_ELEMENTS if not steers else tensor.span if is_whole else pose.LEADING_ELEMENTS
        if is_input and tensor.span:
            held = value.detach().as_strided([min(kept, tensor.span)], [1])
            values[name] = (held.view(torch.uint8) if held.is_floating_point() else held).numpy()
    return tensors, values


def save(call: pose.Call, row: dict[str, Any], folder: Path) -> None:
    build = their_build.build(call.traced, pose.ARCH, pose.ARCH, call.sizes, folder.parent / "compiled")
    launches.save(folder, row, build, *_tensors(call))


def _collect(row: rows.Row, checkout: Path, folder: Path) -> None:
    os.chdir(folder)
    with open("log.txt", "w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    benchmark, file = _Benchmark(), checkout / f"{row.module.replace('.', '/')}.py"
    with pose.as_an_h200():
        options = ["-qs", "--tb=short", "-pno:cacheprovider", "--assert=plain"]
        pytest.main([f"{file}::{row.test}", *options], plugins=[benchmark])
    if benchmark.launched is None:
        raise RuntimeError(benchmark.problem)
    if [type(each) for each in benchmark.launched] != [pose.Call]:
        names = [each if isinstance(each, str) else "a TileLang kernel" for each in benchmark.launched]
        raise RuntimeError(f"it runs {', '.join(names) or 'nothing'}")
    save(benchmark.launched[0], {**row._asdict(), "family": row.family, "tuned": benchmark.tuned}, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the times, as values with tabs between them")
    parser.add_argument("tileops", type=Path, help="a checkout of TileOPs at the commit that was timed")
    parser.add_argument("out", type=Path, help="gets a folder for each row")
    parser.add_argument(
        "patterns", nargs="*", help="collect only rows whose folders' names hold one of these"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--retry", action="store_true", help="try the rows that were left out again")
    options = parser.parse_args()
    checkout, out = options.tileops.resolve(), options.out.resolve()
    if not (checkout / "src" / "tileops").is_dir():
        parser.error(f"{options.tileops} is no checkout of TileOPs: it has no src/tileops")
    try:
        sample = rows.sample(rows.read(options.table), options.seed)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    sys.dont_write_bytecode = True
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    torch.set_num_threads(1)
    _import_tileops(checkout)
    for row in sample:
        folder, start = out / row.slug, time.monotonic()
        problem = folder / "problem.txt"
        is_wanted = any(each in row.slug for each in options.patterns or [""])
        if not is_wanted or launches.is_saved(folder) or (problem.exists() and not options.retry):
            continue
        folder.mkdir(parents=True, exist_ok=True)
        problem.unlink(missing_ok=True)
        if lost := processes.alone(functools.partial(_collect, row, checkout, folder), SECONDS):
            problem.write_text(lost.why)
        outcome = f"left out: {lost.why.splitlines()[0]}" if lost else "saved"
        print(f"{row.slug} ({time.monotonic() - start:.0f} s) {outcome}", flush=True)


if __name__ == "__main__":
    main()
