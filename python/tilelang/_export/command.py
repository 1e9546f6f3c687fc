"""`tilewright export`: the kernels of a Python file, as a library."""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tilelang._errors import ExportError
from tilelang._export.library import Exportable, as_kernel, export_library, header_beside


def _chosen(names: dict[str, Any], choice: str) -> tuple[str, Any]:
    """From `NAME` or `NAME=EXPRESSION`."""
    name, _, expression = (part.strip() for part in choice.partition("="))
    if not name.isidentifier():
        raise ExportError(f"--kernel takes NAME or NAME=EXPRESSION, such as small=gemm(64), not {choice!r}")
    try:
        kernel = eval(expression or name, names)
        return name, kernel
    except (NameError, SyntaxError, TypeError) as error:
        advice = "give sizes and options as in NAME=function.compile(n=64)"
        raise ExportError(f"--kernel {choice!r} gives no kernel: {error}; {advice}") from None


def _ready(names: Mapping[str, Any]) -> dict[str, Any]:
    """The public kernels that need no compile-time argument. Says which ones do."""
    kernels = {}
    for name, value in names.items():
        if name.startswith("_") or not isinstance(value, Exportable):
            continue
        try:
            kernels[name] = as_kernel(name, value)
        except ExportError as error:
            print(f"left out: {error}", file=sys.stderr)
    return kernels


def export_file(path: str, output: str | None, choices: Sequence[str], targets: Sequence[str]) -> None:
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    stem = os.path.splitext(os.path.basename(path))[0]
    names = runpy.run_path(path)
    kernels = dict(_chosen(names, choice) for choice in choices) or _ready(names)
    if not kernels:
        raise ExportError(
            f"{path} has no kernel that is ready to export; make one with --kernel NAME=EXPRESSION"
        )
    output = output or f"lib{stem}.so"
    chips = [{"kind": "cuda", "arch": each} if each.startswith("sm_") else each for each in targets]
    export_library(kernels, output, chips)
    print(f"{output} and {header_beside(Path(output))}: {', '.join(kernels)}")
