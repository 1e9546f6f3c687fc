"""Helpers for the pytest files of projects that use TileLang."""

from __future__ import annotations

import importlib.util
import operator
import random
import sys
from collections.abc import Callable
from typing import Any

from tilelang.utils.tensor import torch_assert_close

__all__ = ["main", "requires_cuda", "requires_cuda_compute_version", "requires_package", "requires_rocm"]
__all__ += ["set_random_seed", "torch_assert_close"]


def _requires(holds: bool, what: str) -> Any:
    import pytest

    return pytest.mark.skipif(not holds, reason=f"needs {what}")


def _capability() -> tuple[int, int] | None:
    import torch

    return torch.cuda.get_device_capability() if torch.cuda.is_available() else None


def requires_cuda(func: Callable[..., Any]) -> Any:
    return _requires(_capability() is not None, "a CUDA GPU")(func)


def requires_rocm(func: Callable[..., Any]) -> Any:
    return _requires(False, "ROCm, which Tilewright does not support")(func)


def requires_package(*packages: str) -> Any:
    return _requires(all(map(importlib.util.find_spec, packages)), ", ".join(packages))


def requires_cuda_compute_version(major_version: int, minor_version: int = 0, mode: str = "ge") -> Any:
    """Skips a test unless the GPU's capability is "ge", "gt", "eq", "lt" or "le" the given one."""
    capability = _capability()
    holds = capability is not None and getattr(operator, mode)(capability, (major_version, minor_version))
    return _requires(holds, f"a GPU of capability {mode} {major_version}.{minor_version}")


def __getattr__(name: str) -> Any:
    prefix, _, mode = name.rpartition("_")
    if prefix == "requires_cuda_compute_version" and mode in ("ge", "gt", "eq", "lt", "le"):
        return lambda major_version, minor_version=0: requires_cuda_compute_version(
            major_version, minor_version, mode
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def set_random_seed(seed: int = 42) -> None:
    """Seeds Python, NumPy and, if it is installed, PyTorch."""
    import numpy

    random.seed(seed)
    numpy.random.seed(seed)
    if importlib.util.find_spec("torch"):
        importlib.import_module("torch").manual_seed(seed)


def main() -> None:
    """Runs pytest on the calling file, and exits."""
    import pytest

    sys.exit(pytest.main([sys._getframe(1).f_code.co_filename, *sys.argv[1:]]))
