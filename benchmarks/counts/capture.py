"""Runs upstream's examples and TileOPs' tests on the CPU, and saves the first launch of each kernel."""

import argparse
import ast
import collections
import functools
import gc
import hashlib
import importlib
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import example_driver
import example_kernels
import pytest
import torch
from example_check import Builds, Call, brief, storage_bytes
from example_definitions import DEFAULT_CHIP, Definition, definition_at, definitions, launches_in, root

from benchmarks.counts import recipes
from benchmarks.counts.cases import Case, Store
from benchmarks.gpu import processes
from tilelang import _pose
from tilelang.jit import JITImpl
from tilelang.language import PrimFunc

MOST_ELEMENTS = 1 << 24
"""Of a tensor in a test. Larger tests take too long on the CPU."""
BARREN_TESTS = 3
"""A test file is left after so many tests in a row that call no new kernel."""
SECONDS = 300


def _note_recipes() -> None:
    """From now on, each `PrimFunc` knows the call that made it."""
    calls: list[recipes.Recipe] = []

    def noting(method: Any) -> Any:
        def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            calls.append(recipes.Recipe(self, args, kwargs))
            try:
                return method(self, *args, **kwargs)
            finally:
                calls.pop()

        return call

    for name in ("__call__", "_call", "compile", "get_tir"):
        setattr(JITImpl, name, noting(getattr(JITImpl, name)))

    def factory_call() -> recipes.Recipe | None:
        frame = sys._getframe(2)
        while frame.f_globals["__name__"].startswith("tilelang"):
            frame = frame.f_back
        code = frame.f_code
        functions = (each for each in gc.get_referrers(code) if isinstance(each, FunctionType))
        if code.co_name == "<module>" or (function := next(functions, None)) is None:
            return None
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return recipes.Recipe(function, (), {name: frame.f_locals[name] for name in names})

    def init(self: PrimFunc, *args: Any, original: Any = PrimFunc.__init__) -> None:
        original(self, *args)
        self.recipe = calls[-1] if calls else factory_call()

    PrimFunc.__init__ = init


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    """A copy with the same strides, which shares its memory with no other."""
    memory = storage_bytes(tensor).clone().view(tensor.dtype)
    return memory.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _arguments(call: Call) -> tuple[dict[str, Any], dict[str, int]]:
    """The tensors by name, and the values of the run-time extents and scalars."""
    kernel, tensors, sizes = call.builds.kernel, {}, {}
    results = [call.result] if len(kernel.out_idx) == 1 else call.result or []
    outputs, inputs = dict(zip(kernel.out_idx, results, strict=True)), iter(call.args)
    for place, param in enumerate(kernel.prim_func.params):
        value = outputs[place] if place in outputs else next(inputs)
        if isinstance(value, torch.Tensor):
            tensors[param.name] = _plain(value)
            for declared, actual in ((param.shape, value.shape), (param.strides or (), value.stride())):
                sizes |= {
                    repr(x): n for x, n in zip(declared, actual, strict=False) if repr(x).isidentifier()
                }
        elif value is not None:
            sizes[param.name] = value
    return tensors, sizes


def _save(store: Store, case: Case, call: Call, turn: int, folders: Sequence[str]) -> None:
    kernel, folder = call.builds.kernel, store.folder(case.name)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        if kernel.prim_func.recipe is None:
            raise pickle.PicklingError("no function that can be called again returns it")
        recipe = recipes.dumps(kernel.prim_func.recipe, folders)
        if (script := kernel.prim_func.script()) != recipes.loads(recipe).trace().script():
            raise pickle.PicklingError("the same call traces another program")
        tensors, case.sizes = _arguments(call)
    except Exception as error:
        case.problem = f"not captured: {type(error).__name__}: {brief(error)}"
    else:
        (folder / "recipe.pickle").write_bytes(recipe)
        store.save_tensors(case, tensors, {each.data_ptr(): _plain(each) for each in call.pointees})
        flags = kernel._lower.keywords["compile_flags"] or []
        case.compile_flags = [flags] if isinstance(flags, str) else list(flags)
        case.pass_configs = {getattr(key, "value", key): value for key, value in kernel.pass_configs.items()}
        case.outputs, case.launch, case.launches = kernel.out_idx, turn, len(call.kernels)
        case.cooperative = call.is_cooperative(turn)
        identity = script, case.arch, case.sizes, case.pass_configs, case.compile_flags
        case.build = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    store.add(case)


def _saving(
    store: Store,
    new_case: Callable[[str, int], Case | None],
    folders: Sequence[str],
    after: Callable[[], None],
) -> Callable[[Builds, Any], Any]:
    """What makes a kernel's call, and saves each launch for whose place there is a new case."""

    def call(builds: Builds, args: Any) -> Any:
        cases = [new_case(*place) for place in builds.kernel.prim_func._ir.kernel_places]
        arch = next((each.arch for each in cases if each), DEFAULT_CHIP)
        this = Call(builds, args, arch, example_driver.pointees(builds.kernel, args))
        for turn, number in enumerate(this.kernels):
            if (case := cases[number]) and not store.has(case.name):
                _save(store, case, this, turn, folders)
                after()
            this.run_whole(turn)
        return this.result

    return call


def _multiprocessors() -> int:
    return torch.cuda.get_device_properties(0).multi_processor_count


def _name(file: str, function: str) -> str:
    return f"{file.removesuffix('.py').replace('/', '.')}.{function.replace('#', '-')}"


def example_name(definition: Definition) -> str:
    return _name(definition.file.replace("example_", ""), definition.name.partition("::")[2])


def _capture_example(store: Store, run: example_driver.Run) -> None:
    names = [example_name(each) for each in definitions() if each.file == run.file]

    def new_case(file: str, line: int) -> Case | None:
        if not (found := definition_at(file, line)):
            return None
        return Case(example_name(found), f"{file}:{line}", found.chip or DEFAULT_CHIP, _multiprocessors())

    def stop_if_done() -> None:
        if all(map(store.has, names)):
            raise example_driver.Finished

    def watch(*_: Any) -> None:
        _note_recipes()
        folders = [str((root() / run.file).parent), str(root().parent)]
        example_driver.intercept(_saving(store, new_case, folders, stop_if_done))

    if not all(map(store.has, names)):
        example_driver.drive(run, print, watch)


@functools.cache
def _library_kernels(file: Path, package: Path) -> dict[int, str]:
    """The name of each kernel of a file, by its lines."""
    names = {}
    for function in ast.parse(file.read_text()).body:
        for number, launch in enumerate(launches := launches_in(function), 1):
            numbered = function.name.lstrip("_") + f"#{number}" * (len(launches) > 1)
            name = "tileops." + _name(str(file.relative_to(package)).removeprefix("kernels/"), numbered)
            names |= dict.fromkeys(range(launch.lineno, launch.end_lineno + 1), name)
    return names


class _FirstTests:
    """A pytest plugin that takes the test functions in turn, for as long as they call new kernels."""

    def __init__(self) -> None:
        self.barren = 0

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        turns: collections.Counter[str] = collections.Counter()

        def turn(item: Any) -> int:
            turns[item.originalname] += 1
            return turns[item.originalname]

        is_tuned = lambda item: getattr(item, "callspec", None) and item.callspec.params.get("tune")  # noqa: E731
        items[:] = sorted((item for item in items if not is_tuned(item)), key=turn)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.barren += report.when == "call" and not report.skipped
        if self.barren > BARREN_TESTS:
            pytest.exit("no new kernels")


def _refuse_large_tensors() -> None:
    def checked(make: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            shape = args[0] if args and not isinstance(args[0], int) else args
            if torch.Size(shape).numel() > MOST_ELEMENTS:
                pytest.skip("too large for the CPU")
            return make(*args, **kwargs)

        return call

    torch.randn, torch.rand = checked(torch.randn), checked(torch.rand)


def _capture_tests(store: Store, checkout: Path, file: Path) -> None:
    package, plugin = checkout / "src" / "tileops", _FirstTests()

    def new_case(file: str, line: int) -> Case | None:
        if not Path(file).is_relative_to(package):
            return None
        return Case(
            _library_kernels(Path(file), package)[line], f"{file}:{line}", DEFAULT_CHIP, _multiprocessors()
        )

    def note_progress() -> None:
        plugin.barren = 0

    sys.path[:0] = folders = [str(package.parent), str(checkout)]
    _note_recipes()
    _refuse_large_tensors()
    # Most tests check through this method, whose references would take most of the time.
    importlib.import_module("tests.test_base").TestBase.check = lambda self, op, *inputs, **_: op(*inputs)
    example_driver.skip_timings()
    example_driver.intercept(_saving(store, new_case, folders, note_progress))
    pytest.main([str(file), "-q", "--tb=line", "-pno:cacheprovider", "--assert=plain"], plugins=[plugin])


def _once(store: Store, label: str, capture: Callable[[], None]) -> None:
    """In a process of its own, whose output is kept as the mark."""
    log = store.root / "runs" / f"{label.replace('/', '.')}.log"
    if log.exists():
        return
    log.parent.mkdir(parents=True, exist_ok=True)

    def quietly() -> None:
        os.chdir(log.parent)
        with log.with_suffix(".partial").open("w") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        capture()

    lost = processes.alone(quietly, SECONDS)
    log.with_suffix(".partial").rename(log)
    print("captured", label, *(lost or ()), flush=True)


def capture_examples(store: Store) -> None:
    for run in example_kernels.runs():
        label = f"{run.file}.{hashlib.sha256(repr(run).encode()).hexdigest()[:8]}"
        _once(store, label, functools.partial(_capture_example, store, run))
    for each in definitions():
        if not store.has(name := example_name(each)):
            store.folder(name).mkdir(parents=True, exist_ok=True)
            place = f"{root() / each.file}:{each.lines.start}"
            store.add(Case(name, place, each.chip or DEFAULT_CHIP, 0, "not captured: no run calls it"))


def capture_tileops(store: Store, checkout: Path) -> None:
    """Changes the process for good."""
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    _pose.pose_as(DEFAULT_CHIP[:-1], simulate=False)
    # The package takes seconds to import, and the processes that are forked need not repeat that.
    sys.path.insert(0, str(checkout / "src"))
    importlib.import_module("tileops.ops")
    for file in sorted((checkout / "tests" / "ops").rglob("test_*.py")):
        if "compile" not in file.name:  # Those test `torch.compile`, on the same kernels.
            label = f"tileops/{file.relative_to(checkout / 'tests' / 'ops')}"
            _once(store, label, functools.partial(_capture_tests, store, checkout, file))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("tileops", type=Path, nargs="?", help="a checkout, to run in place of the examples")
    options = parser.parse_args()
    sys.dont_write_bytecode = True
    torch.set_num_threads(1)
    store = Store(options.cache)
    capture_tileops(store, options.tileops) if options.tileops else capture_examples(store)


if __name__ == "__main__":
    main()
