"""Tensor maps, which a driver would otherwise make."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilelang import _core


class TensorMap(bytes):
    """The 128 bytes, and the array that they point into, if it is known."""

    array: np.ndarray[Any, Any] | None = None


def tensor_map(
    tensor: np.ndarray[Any, Any] | int,
    data_type: int,
    sizes: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle: int = 0,
    *,
    element_strides: Sequence[int] | None = None,
    interleave: int = 0,
    l2_promotion: int = 0,
    fill: int = 0,
    corners: tuple[Sequence[int], Sequence[int]] | None = None,
) -> bytes:
    """A tensor map to pass by value to `run_ptx`, made as by the driver's `cuTensorMapEncodeTiled`.

    `tensor` is an array, whose bounds are then checked, or a host address. The codes are the values of
    the driver's enumerations. Axes are listed innermost first; `strides` are in bytes and leave out the
    first axis. With the lower and upper `corners`, the map is for im2col, and `box` is the channels and
    the pixels. Raises `ValueError` for what the driver would refuse.
    """
    steps = [1] * len(sizes) if element_strides is None else element_strides
    if not all(0 <= n < 2**64 for n in (*sizes, *strides)) or not all(0 <= n < 2**32 for n in (*box, *steps)):
        raise ValueError("a tensor map has a size or a stride that is negative or far too large")
    result = TensorMap(
        _core.encode_tensor_map(
            data_type,
            tensor.ctypes.data if isinstance(tensor, np.ndarray) else tensor,
            list(sizes),
            list(strides),
            list(box),
            list(steps),
            interleave,
            swizzle,
            l2_promotion,
            fill,
            [list(corner) for corner in corners or ()],
        )
    )
    if isinstance(tensor, np.ndarray):
        result.array = tensor
    return result
