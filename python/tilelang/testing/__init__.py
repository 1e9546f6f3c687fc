"""Helpers for the pytest files of projects that use TileLang."""

from __future__ import annotations

import contextlib
import importlib.util
import operator
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tilelang import env
from tilelang._backends.ascend.host import torch_npu
from tilelang._backends.cuda import nvrtc
from tilelang._errors import ToolchainError
from tilelang._runtime import devices
from tilelang.testing.perf_regression import process_func, regression
from tilelang.utils.tensor import torch_assert_close

__all__ = ["main", "requires_cuda", "requires_cuda_compute_version", "requires_package", "requires_rocm"]
__all__ += ["process_func", "regression", "set_random_seed", "torch_assert_close"]


def _requires(holds: bool, what: str) -> Any:
    import pytest

    return pytest.mark.skipif(not holds, reason=f"needs {what}")


def _capability() -> tuple[int, int] | None:
    import torch

    return torch.cuda.get_device_capability() if torch.cuda.is_available() else None


def _has_nvrtc() -> bool:
    with contextlib.suppress(ToolchainError):
        return bool(nvrtc.find())
    return False


class _Feature:
    """A decorator that skips a test without the feature. By default the test must be able to run kernels."""

    def __init__(
        self, what: str, compiles: Callable[[], bool] = bool, runs: Callable[[], bool] = bool
    ) -> None:
        self._what = what
        self._checks: dict[str, Callable[[], bool]] = {
            "compile-and-run": runs,
            "compile-only": compiles,
            "optional": lambda: True,
        }

    def marks(self, support_required: str = "compile-and-run") -> list[Any]:
        return [_requires(self._checks[support_required](), self._what)]

    def __call__(self, func: Any = None, *, support_required: str = "compile-and-run") -> Any:
        (mark,) = self.marks(support_required)
        return mark if func is None else mark(func)


requires_cuda = _Feature("a CUDA GPU", _has_nvrtc, lambda: _capability() is not None)
requires_cuda_or_cdna = requires_gpu = requires_cuda
requires_llvm = _Feature("the CPU", lambda: True, lambda: True)
requires_rocm = requires_cdna = requires_gfx950 = _Feature("ROCm, which Tilewright does not support")
requires_metal = _Feature("Metal, which Tilewright does not support")
requires_ascend = _Feature(
    "an NPU or the pipe simulator",
    lambda: True,
    lambda: devices.simulating() or bool(torch_npu() and torch_npu().is_available()),
)
requires_cutedsl = _Feature("CuTe DSL, which Tilewright does not support")


def ascend_backend_compiled() -> bool:
    return True


def default_target_is_cutedsl() -> bool:
    return "cutedsl" in env.get_default_target()


@contextlib.contextmanager
def without_kernel_cache() -> Iterator[None]:
    """Builds every kernel afresh inside the block or the decorated function."""
    was_enabled = env.CacheState.is_enabled()
    env.disable_cache()
    try:
        yield
    finally:
        (env.enable_cache if was_enabled else env.disable_cache)()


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
