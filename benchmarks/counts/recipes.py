"""Pickles the call that traces a kernel, so that either compiler can repeat it in another process.

Kernels are often closures, or stand in scripts that run on import. So the user's functions are saved by
value, with the globals that they name. Whatever belongs to `tilelang` is saved by name, and means the
loading process's own.
"""

import ast
import contextlib
import enum
import functools
import importlib
import io
import marshal
import pickle
import sys
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import torch

import tilelang
import tilelang.language as T
from tilelang.jit import JITImpl

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib"))


class Recipe(NamedTuple):
    function: Callable[..., Any]
    """Under `@tilelang.jit`, or else one that returns a `T.prim_func`."""
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def trace(self) -> Any:
        return getattr(self.function, "get_tir", self.function)(*self.args, **self.kwargs)


class _Imported(NamedTuple):
    """Stands for what a statement imports from the compiler."""

    statement: str
    name: str

    def __reduce__(self) -> Any:
        return _import, tuple(self)


def _is_the_compilers(module: str) -> bool:
    return module.partition(".")[0] in ("tilelang", "tvm")


def _import(statement: str, name: str) -> Any:
    # The examples' own tests are not wanted, and need pytest.
    exec("import tilelang" if statement == "import tilelang.testing" else statement, found := {})
    return found[name]


@functools.cache
def _syntax(file: str) -> ast.Module:
    return ast.parse(Path(file).read_text())


@functools.cache
def _compiler_imports(file: str) -> dict[str, _Imported]:
    found = {}
    for node in ast.walk(_syntax(file)):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if _is_the_compilers(getattr(node, "module", None) or alias.name):
                alone, name = type(node)(**{**vars(node), "names": [alias]}), alias.asname or alias.name
                name = name.partition(".")[0]
                found.setdefault(name, _Imported(ast.unparse(alone), name))
    return found


def _parameter_annotations(code: CodeType) -> dict[str, str]:
    for node in ast.walk(_syntax(code.co_filename)):
        if (
            isinstance(node, ast.FunctionDef)
            and code.co_firstlineno == (node.decorator_list or [node])[0].lineno
        ):
            parameters = (each for each in ast.walk(node.args) if isinstance(each, ast.arg))
            return {each.arg: ast.unparse(each.annotation) for each in parameters if each.annotation}
    return {}


def _names_in(code: CodeType) -> set[str]:
    """With those that only annotations use, which Python may not have compiled."""
    lines = [line for _, _, line in code.co_lines() if line]
    span = range(code.co_firstlineno, max(lines, default=0) + 1)
    for node in ast.walk(_syntax(code.co_filename)):
        if isinstance(node, ast.FunctionDef | ast.Lambda) and node.end_lineno >= span.start:
            decorators = getattr(node, "decorator_list", [])
            if (decorators or [node])[0].lineno == code.co_firstlineno:
                # Its own decorators have run already.
                parts = [each for each in ast.iter_child_nodes(node) if each not in decorators]
                return {each.id for part in parts for each in ast.walk(part) if isinstance(each, ast.Name)}
    return set(code.co_names)


def _empty_function(marshalled: bytes, module: str) -> FunctionType:
    code = marshal.loads(marshalled)
    return FunctionType(
        code,
        {"__name__": module, "__builtins__": __builtins__},
        None,
        None,
        tuple(CellType() for _ in code.co_freevars),
    )


def _fill_function(function: Any, state: tuple[Any, ...]) -> None:
    shared, captured, function.__defaults__, function.__kwdefaults__, annotations = state
    function.__globals__.update(shared)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in captured:
            cell.cell_contents = captured[name]
    for name, text in annotations.items():
        with contextlib.suppress(NameError):
            function.__annotations__[name] = eval(text, shared | captured)


def _by_value(function: FunctionType) -> tuple[Any, ...]:
    code, captured = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            captured[name] = cell.cell_contents
    names = _names_in(code) - {*code.co_varnames, *code.co_cellvars, *captured}
    shared = {name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())}
    imports = _compiler_imports(code.co_filename)
    shared, captured = ({k: imports.get(k, v) for k, v in each.items()} for each in (shared, captured))
    state = shared, captured, function.__defaults__, function.__kwdefaults__, _parameter_annotations(code)
    return _empty_function, (marshal.dumps(code), function.__module__), state, None, None, _fill_function


def _language(name: str, *args: Any) -> Any:
    found = functools.reduce(getattr, name.split("."), T)
    return found(*args) if args else found


def _jit(function: FunctionType) -> Any:
    return tilelang.jit(function)


def _tensor(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return importlib.import_module, (value.__name__,)
        if isinstance(value, torch.Tensor):
            return _tensor, (tuple(value.shape), value.stride(), value.dtype)
        if isinstance(value, functools._lru_cache_wrapper):
            return functools.partial, (value.__wrapped__,)
        owner = value if isinstance(value, type | FunctionType) else type(value)
        if _is_the_compilers(owner.__module__ or ""):
            return self._of_the_compiler(value)
        is_users = isinstance(value, FunctionType) and not value.__code__.co_filename.startswith(_INSTALLED)
        return _by_value(value) if is_users and value.__module__ != __name__ else NotImplemented

    def _of_the_compiler(self, value: Any) -> Any:
        if isinstance(value, T.dtype):
            return _language, ("dtype", str(value))
        if isinstance(value, tilelang.PassConfigKey):
            return str, (value.value,)
        if isinstance(value, enum.Enum):
            return _language, (f"{type(value).__name__}.{value.name}",)
        if isinstance(value, JITImpl):
            return _jit, (value.__wrapped__,)
        if type(value).__name__ == "Macro":
            return _language, ("macro", value.__wrapped__)
        if isinstance(value, tilelang._core.Expr) and repr(value).isidentifier():
            return _language, ("dynamic", repr(value), str(value.dtype))
        if value is tilelang.transform.apply_simplify:
            return _import, ("from tilelang.transform.simplify import apply_simplify", "apply_simplify")
        if name := next((name for name, each in vars(T).items() if each is value), None):
            return _language, (name,)
        # One of the user's modules may have imported it for another.
        for module in [*sys.modules.values()]:
            name, file = getattr(value, "__name__", ""), vars(module).get("__file__")
            is_holder = file and vars(module).get(name) is value and not _is_the_compilers(module.__name__)
            if is_holder and name in _compiler_imports(file):
                return _compiler_imports(file)[name].__reduce__()
        raise pickle.PicklingError(f"{value!r} would mean nothing to upstream")


def dumps(recipe: Recipe, folders: Sequence[str]) -> bytes:
    """Classes are saved by name, so `folders` must hold their modules."""
    _Pickler(file := io.BytesIO()).dump(tuple(recipe))
    return pickle.dumps((list(folders), file.getvalue()))


def loads(data: bytes) -> Recipe:
    folders, pickled = pickle.loads(data)
    sys.path[:0] = folders
    return Recipe(*pickle.loads(pickled))
