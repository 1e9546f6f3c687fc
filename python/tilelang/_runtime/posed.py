"""The host of a device's kernel under `tilewright run`: what `host` is to every other kernel."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

from tilelang._runtime import host

current_gpu = host.current_gpu
current_stream = host.current_stream

sm = 0
"""The compute capability that `tilewright run` poses as, or 0."""

npu = False
"""Whether it poses as an Ascend NPU instead."""

lowers_for_chip = False
"""Whether a kernel that runs on the CPU must also lower for the posed chip."""

capture: Callable[[Callable[..., Any], Any, Any], Any] | None = None
"""While a CUDA graph is being captured, makes and notes each call."""


watcher: Callable[[Any, Sequence[Any]], None] | None = None
"""Under `tilewright profile`, sees each kernel and its arguments before a call."""


def allocate(shape: list[int], strides: list[int], dtype: str, like_torch: bool | None, gpu: None) -> Any:
    """PyTorch's outputs say that they are on the device."""
    wants_torch = like_torch is not False and "torch" in sys.modules
    return host.allocate(
        shape, strides, dtype, like_torch, 0 if wants_torch else None, "npu" if npu else "cuda"
    )


def watched(kernel: Any, call: Callable[..., Any]) -> Callable[..., Any]:
    if not (watch := watcher):
        return call

    def watch_and_call(*args: Any) -> Any:
        watch(kernel, args)
        return call(*args)

    return watch_and_call


def capturable(call: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: capture(call, args, {}) if capture else call(*args)
