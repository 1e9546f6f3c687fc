"""What the native launcher asks of `torch_npu`: this module is to an NPU what `_runtime.host` is to a GPU."""

from __future__ import annotations

import sys
from typing import Any

from tilelang._runtime import host


def torch_npu() -> Any:
    """`torch.npu`, or None unless the program has imported `torch_npu`."""
    return getattr(sys.modules.get("torch"), "npu", None)


def allocate(shape: list[int], strides: list[int], dtype: str, like_torch: bool | None, npu: int) -> Any:
    return host.allocate(shape, strides, dtype, like_torch, npu, "npu")


def current_gpu() -> int:
    return int(torch_npu().current_device()) if torch_npu() else 0


def current_stream(npu: int) -> int:
    """PyTorch's current stream on that NPU, or else the default stream.

    `torch_npu` launches from a queue of its own. Asking for the handle empties that queue, so our launch
    comes after all that the program has started.
    """
    return int(torch_npu().current_stream(npu).npu_stream or 0) if torch_npu() else 0
