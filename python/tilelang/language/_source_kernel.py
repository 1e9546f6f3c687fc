"""`T.CUDASourceCodeKernel`, which may have to read its source."""

import os
from pathlib import Path
from typing import Any

from tilelang import _core

_launch = _core.operations()["CUDASourceCodeKernel"]


def CUDASourceCodeKernel(*blocks: Any, source_code_or_path: str | os.PathLike[str], **options: Any) -> None:
    source = os.fspath(source_code_or_path)
    if "{" not in source:
        source = Path(source).expanduser().read_text(encoding="utf-8")
    _launch(*blocks, source_code_or_path=source, **options)


CUDASourceCodeKernel.__doc__ = _launch.doc
