"""Runs one of TileLang's examples as a line of `example_runs.txt` says, and checks the kernels it calls."""

from __future__ import annotations

import ast
import dataclasses
import gc
import importlib.machinery
import os
import random
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import build_times
import torch
from example_check import Builds, Call, Result, brief
from example_definitions import DEFAULT_CHIP, chips_of, definition_at, definitions, launches_in, root

import tilelang.profiler
from tilelang import _pose
from tilelang._backends.cuda.chips import CHIPS
from tilelang.autotuner import AutotuneResult, tuner

# Packages that only give the examples their references, and mostly need a GPU.
ABSENT = ("fla", "FLA_KDA", "flash_attn", "mamba_ssm", "bitblas")
MULTIPROCESSORS = 4
"""So few that each block of a persistent kernel takes many tiles."""


class Run(NamedTuple):
    file: str
    settings: str = ""
    code: str = ""


class Finished(BaseException):
    """Every kernel of the file has been checked, so what follows is only references and timings."""


class _Absent:
    """Imports the absent packages as mocks."""

    def find_spec(self, name: str, *_: Any) -> Any:
        is_absent = name.partition(".")[0] in ABSENT
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_absent else None

    def create_module(self, spec: Any) -> Any:
        return mock.MagicMock(__version__="1.0", __file__=spec.name)

    def exec_module(self, module: Any) -> None:
        pass


class _Resizer(ast.NodeTransformer):
    """Outside kernels, replaces the constants of some names, and drops the calls of absent references."""

    def __init__(self, settings: dict[str, ast.expr], dropped: set[str]) -> None:
        self.settings, self.dropped, self.used = settings, dropped, set()

    def value(self, name: str | None, old: Any) -> Any:
        if name not in self.settings or old is None or any(isinstance(x, ast.Name) for x in ast.walk(old)):
            return old
        self.used.add(name)
        return self.settings[name]

    def is_dropped(self, node: ast.AST) -> bool:
        return any(isinstance(each, ast.Name) and each.id in self.dropped for each in ast.walk(node))

    def visit_With(self, node: ast.With) -> Any:
        return node if launches_in(node) else self.generic_visit(node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        if (node.module or "").partition(".")[0] in ABSENT:
            self.dropped |= {each.asname or each.name for each in node.names}
        return node

    def visit_Expr(self, node: ast.stmt) -> Any:
        if self.is_dropped(node) and not isinstance(node.value, ast.IfExp):
            return ast.copy_location(ast.Pass(), node)
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node.decorator_list = [each for each in node.decorator_list if not self.is_dropped(each)]
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> Any:
        target = node.targets[-1]
        if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
            node.value.elts = [*map(self.value, map(ast.unparse, target.elts), node.value.elts)]
        else:
            node.value = self.value(ast.unparse(target), node.value)
        return self.visit_Expr(node)

    def visit_arguments(self, node: ast.arguments) -> Any:
        names = [each.arg for each in node.args[len(node.args) - len(node.defaults) :]]
        node.defaults = [*map(self.value, names, node.defaults)]
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        option = ast.unparse(node.func).endswith("add_argument") and node.args[0].value.lstrip("-")
        for keyword in node.keywords:
            name = option.replace("-", "_") if option and keyword.arg == "default" else keyword.arg
            keyword.value = self.value(name, keyword.value)
        return self.generic_visit(node)


def randn(*shape: int, dtype: str = "float16") -> torch.Tensor:
    return torch.randn(shape, device="cuda").to(getattr(torch, dtype))


def integers(values: Any, dtype: str = "int32") -> torch.Tensor:
    return torch.as_tensor(values, device="cuda").to(getattr(torch, dtype)).contiguous()


def with_random(kernel: tilelang.JITKernel, **given: Any) -> Any:
    """Calls a kernel with random tensors for the parameters that are not given."""

    def made_up(param: Any) -> torch.Tensor:
        if param.torch_dtype().is_floating_point:
            return torch.randn(param.shape, device="cuda").to(param.torch_dtype())
        return torch.randint(0, 128, param.shape, device="cuda").to(param.torch_dtype())

    inputs = [param for place, param in enumerate(kernel.params) if place not in kernel.out_idx]
    return kernel(*(given[each.name] if each.name in given else made_up(each) for each in inputs))


def pointees(kernel: tilelang.JITKernel, args: Any) -> list[torch.Tensor]:
    """The tensors whose addresses a kernel finds in its arguments."""
    if not kernel.prim_func._ir.makes_addresses:
        return []
    tables = [x for x in args if isinstance(x, torch.Tensor) and x.element_size() == 8]
    addresses = {address for table in tables for address in table.flatten().tolist()}
    return [x for x in gc.get_objects() if type(x) is torch.Tensor and x.data_ptr() in addresses]


def intercept(call: Callable[[Builds, Any], Any]) -> None:
    """From now on, `call` makes each call of a kernel, and sees tensors that do not pose as a GPU's."""

    def stand_in(kernel: tilelang.JITKernel) -> Any:
        builds = Builds(kernel)

        def intercepted(*args: Any) -> Any:
            with torch.no_grad(), torch._C.DisableTorchFunction():
                return call(builds, args)

        return intercepted

    tilelang.JITKernel._stand_in = stand_in


def _check_kernels(run: Run, report: Callable[[Result], None]) -> None:
    """Makes each kernel check itself at its first call."""
    waiting = {each.name for each in definitions() if each.file == run.file}
    runs_to_the_end = False

    def call(builds: Builds, args: Any) -> Any:
        nonlocal runs_to_the_end
        found = [definition_at(*place) for place in builds.kernel.prim_func._ir.kernel_places]
        this = Call(builds, args, found[0] and found[0].chip or DEFAULT_CHIP, pointees(builds.kernel, args))
        for turn, number in enumerate(this.kernels):
            if (definition := found[number]) and definition.name in waiting:
                waiting.remove(definition.name)
                for chip in chips_of(definition):
                    try:
                        result = this.check(turn, definition, chip)
                    except Exception as error:  # An example might catch it.
                        result = {"problems": [f"{type(error).__name__}: {brief(error)}"]}
                    report({"name": definition.name, "chip": chip, **result})
                # Without the CPU, the example's own reference is the judge.
                runs_to_the_end |= not builds.cpu
            if not waiting and not runs_to_the_end:
                raise Finished
            this.run_whole(turn)
        return this.result

    intercept(call)


def skip_timings() -> None:
    """A timing is one call, and a search takes its first configuration."""

    def do_bench(function: Any, *args: Any, **kwargs: Any) -> float:
        function()
        return 1.0

    def first_only(self: Any, *args: Any, **kwargs: Any) -> None:
        configs = self.configs() if callable(self.configs) else self.configs
        with_random(
            tilelang.compile(self.fn(**{k: v for k, v in configs[0].items() if k != "pass_configs"}), [-1])
        )
        raise Finished

    tilelang.profiler.do_bench = do_bench
    tilelang.profiler.Profiler.do_bench = lambda self, *args, **kwargs: do_bench(self.run_once)
    tuner.AutoTuneImpl._search = lambda self, configs, *_: AutotuneResult(config=configs[0])
    tuner.AutoTuner.run = first_only


def drive(run: Run, report: Callable[[Result], None], watch: Callable[..., None] = _check_kernels) -> None:
    """Changes the process for good. `watch` gets the first two arguments, and says what kernels do."""
    path = root() / run.file
    chips = [each.chip or DEFAULT_CHIP for each in definitions() if each.file == run.file]
    posed = max(chips, key=lambda chip: int(chip[3:-1]))[:-1]
    settings = {each.arg: each.value for each in ast.parse(f"f({run.settings})").body[0].value.keywords}
    multiprocessors = settings.pop("multiprocessors", ast.Constant(MULTIPROCESSORS)).value
    CHIPS[posed] = dataclasses.replace(CHIPS[posed], multi_processor_count=multiprocessors)
    _pose.pose_as(posed, simulate=False)
    skip_timings()
    watch(run, report)
    build_times.note_recipes()
    sys.meta_path.insert(0, _Absent())
    sys.path[:0], sys.argv = [str(path.parent), str(root().parent)], [str(path)]
    random.seed(0)
    torch.manual_seed(0)

    example = types.ModuleType(path.stem if run.code else "__main__")
    sys.modules[example.__name__] = example
    vars(example).update(__file__=os.fspath(path), randn=randn, integers=integers, with_random=with_random)
    resizer = _Resizer(settings, set(settings.pop("without", ast.Constant("")).value.split()))
    tree = resizer.visit(ast.parse(path.read_text()))
    if unused := settings.keys() - resizer.used:
        raise ValueError(f"the example has no constant named {', '.join(unused)}")
    try:
        exec(compile(tree, path, "exec", dont_inherit=True), vars(example))
        exec(run.code, vars(example))
    except Finished:
        pass
    except (Exception, SystemExit) as error:
        report({"stopped": f"{type(error).__name__}: {brief(error)}"})
        traceback.print_exc()
