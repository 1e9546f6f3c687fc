"""TVM's expressions, statements and functions. Any other name is the `T.` operation of that name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilelang import _core, language
from tilelang._compat import missing as _missing
from tilelang.tvm import _expressions, _stmt_functor
from tilelang.tvm._expressions import StringImm
from tilelang.tvm._statements import (
    Allocate,
    AllocBuffer,
    AssertStmt,
    AttrStmt,
    Bind,
    BufferStore,
    DeclBuffer,
    Evaluate,
    For,
    ForKind,
    IfThenElse,
    LetStmt,
    SBlock,
    SBlockRealize,
    SeqStmt,
    Stmt,
    While,
)

__path__: list[str] = []  # In TVM it is a package; `_compat.paths` finds its modules.

__all__ = ["Buffer", "BufferRegion", "IndexMap", "all", "any", "const", "convert", "decl_buffer"]
__all__ += ["PrimFunc", "StringImm", "stmt_functor", *_expressions.CLASSES]
__all__ += ["AllocBuffer", "Allocate", "AssertStmt", "AttrStmt", "Bind", "BufferStore", "DeclBuffer"]
__all__ += ["Evaluate", "For", "ForKind", "IfThenElse", "LetStmt", "SBlock", "SBlockRealize", "SeqStmt"]
__all__ += ["Stmt", "While"]

globals().update(_expressions.CLASSES)
Block, BlockRealize = SBlock, SBlockRealize  # Their names in `tvm.tir`.

stmt_functor = _stmt_functor
Buffer = _core.Buffer
BufferRegion = _core.Region


class _AnyFunction(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, language.PrimFunc)


class PrimFunc(metaclass=_AnyFunction):
    """A function with the rewritten `body` of a traced one. `buffer_map` makes tensors of `params`."""

    def __new__(
        cls,
        params: Sequence[Any],
        body: Stmt,
        ret_type: None = None,
        buffer_map: Mapping[Any, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
        span: object = None,
    ) -> Any:
        tensors = buffer_map or {}
        return language.PrimFunc._assembled([tensors.get(each, each) for each in params], body, attrs or {})


class IndexMap:
    """A function from indices to indices."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @staticmethod
    def from_func(
        mapping_function: Callable[..., Any], ndim: int | None = None, *, index_dtype: object = None
    ) -> "IndexMap":
        return IndexMap(mapping_function)

    def map_indices(self, indices: Sequence[Any]) -> list[Any]:
        mapped = self._function(*indices)
        return list(mapped) if isinstance(mapped, (list, tuple)) else [mapped]

    def inverse(self, shape: Sequence[int]) -> "IndexMap":
        """The inverse on indices below `shape`."""
        from tilelang.layout import Layout

        return IndexMap(Layout(shape, self._function).inverse())


def convert(value: Any) -> Any:
    """A number as an expression; anything else as it is."""
    return const(value) if isinstance(value, (int, float)) else value


def const(value: float, dtype: object = None) -> Any:
    """A number as an expression; by default of the type that it has in arithmetic."""
    return language.cast(value, type(value) if dtype is None else dtype)


def decl_buffer(
    shape: Any,
    dtype: object = "float32",
    name: str = "buffer",
    data: Any = None,
    strides: Any = None,
    elem_offset: Any = None,
    scope: str = "",
) -> Any:
    """A view of the memory at `data`, or else a buffer to make a layout for or a parameter of."""
    buffer = language.Buffer(shape, dtype, data, strides, elem_offset, scope or None)
    return _core.named(buffer, name) if data is None and isinstance(buffer, Buffer) else buffer


def all(*conditions: Any) -> Any:
    return language.And(conditions[0], all(*conditions[1:])) if conditions else const(True)


def any(*conditions: Any) -> Any:
    return language.Or(conditions[0], any(*conditions[1:])) if conditions else const(False)


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not hasattr(language, name):
        raise AttributeError(_missing.reason(f"tvm.tirx.{name}"))
    return getattr(language, name)
