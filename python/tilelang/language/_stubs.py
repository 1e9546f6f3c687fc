"""Writes `__init__.pyi` from the table of operations. `make format` runs it."""

from __future__ import annotations

import ast
from pathlib import Path

from tilelang import _core, language
from tilelang.language import _names

PATH = Path(__file__).with_name("__init__.pyi")

_HEADING = '''"""The TileLang language. Written by `make format` from the table of operations; do not edit."""

from typing import Any as _Any

from tilelang.language import dtypes as dtypes
'''


def _function(name: str, operation: _core.Op) -> str:
    syntax = ast.parse(f"def {name}({operation.parameters}) -> _Any: ...").body[0]
    assert isinstance(syntax, ast.FunctionDef)
    for node in ast.walk(syntax):
        if isinstance(node, ast.arg):
            node.annotation = ast.Name("_Any")
    syntax.body = [ast.Expr(ast.Constant(operation.doc))]
    return ast.unparse(syntax)


def _declaration(name: str) -> str:
    if name in _names.ELSEWHERE:
        return f"from {_names.ELSEWHERE[name]} import {name} as {name}"
    value = getattr(language, name)
    if isinstance(value, _core.Op):
        return _function(name, value)
    if isinstance(value, language.dtype):
        return f"{name}: dtype"
    module = getattr(value, "__module__", "")
    module = "tilelang.language._prim_func" if name == "PrimFunc" else module
    if (
        getattr(value, "__name__", "") == name
        and module.startswith("tilelang.")
        and module != language.__name__
    ):
        return f"from {module} import {name} as {name}"
    return f"{name}: _Any"


def text() -> str:
    names = {*language.__all__, *_names.ELSEWHERE, *_core.operations()}
    declarations = [_declaration(name) for name in sorted(names)]
    declarations.sort(key=lambda each: (not each.startswith("from "), each.startswith("def ")))
    return _HEADING + "\n".join(declarations) + "\ndef __getattr__(name: str) -> _Any: ...\n"


if __name__ == "__main__":
    PATH.write_text(text())
