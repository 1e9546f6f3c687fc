"""Records what the compiler generates for a corpus of kernels, so that a refactoring can prove itself.

    python conformance/record.py before fuzz tests examples   # On the old build.
    python conformance/record.py after fuzz tests examples    # On the new one.
    diff -r before after

Each kernel is lowered for every target, whichever one its program names, and is never built or run.
A file has the generated source and then the launch plan, or else the error.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import functools
import multiprocessing
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import tilelang
from tilelang import _core

TESTS = Path(__file__).parents[1] / "tests/python"
TEST_FOLDERS = ("ascend", "cpu", "cuda", "language", "random_programs")
TEST_FILES = (
    "debug",
    "extreme_values",
    "layouts",
    "overflow",
    "scopes",
    "unusual_kernels",
    "unwritten_tiles",
)
CHIPS = (80, 90, 100, 120)
AVX2 = 1


class Recorder:
    """Stands between the package and the compiler. `then` is called after each function is recorded."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, ""
        self.then: Callable[[], None] = lambda: None
        self._seen: dict[str, set[str]] = collections.defaultdict(set)
        cpu, cuda, ascend = _core.compile_for_cpu, _core.compile_for_cuda, _core.ascend.compile
        portable = {f"sm_{sm}": lambda *given, sm=sm: cuda(*given, sm, False, []) for sm in CHIPS}
        portable["cpu"] = lambda *given: cpu(*given, AVX2)
        _core.compile_for_cpu = self._watching(cpu, portable)
        _core.compile_for_cuda = self._watching(cuda, portable)
        _core.ascend.compile = self._watching(ascend, {"ascend": ascend})

    def _watching(self, compile_: Callable[..., Any], targets: dict[str, Any]) -> Callable[..., Any]:
        def watched(function: Any, outputs: Any, options: Any, *rest: Any) -> Any:
            # A test's cases for several targets have one kernel.
            seen = self._seen[re.sub(r"\b(cpu|sm_\d+a?)\b", "", self.name)]
            if (text := str(function)) not in seen:
                seen.add(text)
                stem = re.sub(r"[^\w.-]+", "_", self.name)[-180:]
                for target, lower in targets.items():
                    made = _describe(functools.partial(lower, function, outputs, options))
                    (self.folder / f"{stem}.{len(seen)}.{target}").write_bytes(made)
            self.then()
            return compile_(function, outputs, options, *rest)

        return watched


def _describe(lower: Callable[[], Any]) -> bytes:
    try:
        made = lower()
    except Exception as error:
        return f"// {type(error).__name__}: {error}\n".encode(errors="replace")
    parts = (made.plan.as_data(), made.kernels, made.register_use, [str(x) for x in made.warnings])
    return made.source + "".join(f"// {part!r}\n" for part in parts).encode(errors="replace")


def record_fuzz(recorder: Recorder, seeds: range) -> None:
    sys.path.insert(0, str(TESTS / "fuzzing"))
    import judge
    import programs

    for seed in seeds:
        recorder.name = f"seed_{seed}"
        with contextlib.suppress(Exception):
            tilelang.lower(judge.load(programs.Program(f"{seed} 0").source())["kernel"], "c")


def record_tests(recorder: Recorder) -> None:
    """Each test is cut short at its first kernel."""

    class Plugin:
        def pytest_runtest_setup(self, item: pytest.Item) -> None:
            recorder.name = item.nodeid.removeprefix("tests/python/")
            recorder.then = lambda: pytest.skip("recorded")

    paths = [*TEST_FOLDERS, *(f"test_{name}.py" for name in TEST_FILES)]
    pytest.main(["-qq", "--tb=no", "-rN", *(str(TESTS / path) for path in paths)], plugins=[Plugin()])


def record_examples(recorder: Recorder) -> None:
    """Runs upstream's examples at small sizes, with kernels that give zeros, until each has compiled all."""
    import example_driver
    import example_kernels
    import torch
    from example_definitions import definition_at, definitions

    def watch(run: Any, _: Any) -> None:
        waiting = {each for each in definitions() if each.file == run.file}

        def stand_in(kernel: Any) -> Any:
            waiting.difference_update(definition_at(*at) for at in kernel.prim_func._ir.kernel_places)
            if not waiting:
                raise example_driver.Finished
            outputs = [kernel.params[place] for place in kernel.out_idx]
            zeros = lambda param: torch.zeros(param.shape, dtype=param.torch_dtype(), device="cuda")  # noqa: E731
            return lambda *_: zeros(outputs[0]) if len(outputs) == 1 else [*map(zeros, outputs)]

        tilelang.JITKernel._stand_in = stand_in

    def drive(run: Any) -> None:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        example_driver.drive(run, lambda _: None, watch)

    for number, run in enumerate(example_kernels.runs()):
        recorder.name = f"example_{number}_{run.file}"
        process = multiprocessing.get_context("fork").Process(target=drive, args=(run,))
        process.start()
        process.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="+", choices=("fuzz", "tests", "examples"))
    parser.add_argument("--seeds", type=int, default=2000)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    recorder = Recorder(options.folder.resolve())
    if "fuzz" in options.parts:
        record_fuzz(recorder, range(options.seeds))
    if "examples" in options.parts:
        record_examples(recorder)
    if "tests" in options.parts:
        record_tests(recorder)


if __name__ == "__main__":
    main()
