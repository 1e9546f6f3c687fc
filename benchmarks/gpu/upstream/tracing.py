"""Traces a kernel of the list with whichever compiler `tilelang` is. It changes its process for good."""

import ast
import contextlib
import linecache
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import torch

import tilelang
import tilelang.language as T
from benchmarks.gpu.upstream.kernel_list import KERNELS, PASS_CONFIGS, DType, Tensor
from tilelang.carver.arch import driver

_MULTIPROCESSORS = {"sm_80": 108, "sm_90a": 132, "sm_100a": 148, "sm_120a": 170}


class Traced(NamedTuple):
    func: Any
    pass_configs: dict[str, Any]
    compile_flags: list[str]


def answer_for(arch: str, multiprocessors: int) -> None:
    """Examples ask about the chip, and both compilers must be given the same program on any machine."""
    major = int(arch[3:].rstrip("a")) // 10
    chip = SimpleNamespace(major=major, minor=0, multi_processor_count=multiprocessors)
    driver.get_num_sms = lambda *_: chip.multi_processor_count
    torch.cuda.get_device_capability = lambda *_: (major, 0)
    torch.cuda.get_device_properties = lambda *_: chip


def _definitions(path: Path, name: str) -> list[ast.stmt]:
    """An example without its autotuner, and without the statements that run or time it."""
    kept = []
    for statement in ast.parse(path.read_text()).body:
        text = ast.unparse(statement)
        if isinstance(statement, ast.FunctionDef):
            statement.decorator_list = [
                d for d in statement.decorator_list if "autotune" not in ast.unparse(d)
            ]
            kept.append(statement)
        elif isinstance(statement, ast.Import | ast.ImportFrom | ast.ClassDef):
            kept.append(statement)
        elif isinstance(statement, ast.Assign) and "cuda" in text and "torch.rand" in text:
            kept += ast.parse(text.replace("'cuda'", "'meta'")).body  # Later statements may read its shape.
        elif isinstance(statement, ast.Assign) and not any(
            w in text for w in ("cuda", f"{name}(", "do_bench")
        ):
            kept.append(statement)
    return kept


def _load(program: str, examples: Path) -> Any:
    file, name = program.split(":")
    path = (examples if "/" in file else Path(__file__).parent) / file
    sys.path.insert(0, str(path.parent))
    module = sys.modules[path.stem] = ModuleType(path.stem)
    module.__file__ = str(path)
    # Under its own name, a file with a later time than this process would seem to have been edited since.
    label = f"{path} (definitions)"
    linecache.cache[label] = 0, None, path.read_text().splitlines(keepends=True), label
    for statement in _definitions(path, name):
        # An example's reference and its command line may need packages that are not here.
        with contextlib.suppress(ImportError, NameError):
            exec(compile(ast.Module([statement], []), label, "exec"), vars(module))
    function = getattr(module, name)
    return (
        function
        if hasattr(function, "get_tir")
        else tilelang.jit(function, pass_configs=PASS_CONFIGS[program])
    )


def _value(argument: Any) -> Any:
    if isinstance(argument, Tensor):
        return torch.empty(argument.shape, dtype=getattr(torch, argument.dtype))
    return getattr(T, argument.name) if isinstance(argument, DType) else argument


def target_of(arch: str) -> Any:
    return tilelang.tvm.target.Target({"kind": "cuda", "arch": arch})


def trace(name: str, examples: Path) -> Traced:
    arch, program, arguments = KERNELS[name]
    answer_for(arch, _MULTIPROCESSORS[arch])
    with target_of(arch):
        jitted = _load(program, examples)
        func = jitted.get_tir(**{key: _value(value) for key, value in arguments.items()})
    return Traced(func, dict(jitted.pass_configs or {}), list(jitted.compile_flags or []))
