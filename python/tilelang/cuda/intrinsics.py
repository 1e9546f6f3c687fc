"""Of TileLang's helpers for hand-written tensor-core code, only the swizzle is built."""

from __future__ import annotations

from typing import Any

from tilelang import _core
from tilelang.layout import Layout

__all__ = ["make_mma_swizzle_layout"]


def make_mma_swizzle_layout(shared_buf: Any, is_smooth: bool = False) -> Layout:
    """Reorders the 16-byte pieces within each row, if rows are a multiple of 64 bytes and not `is_smooth`."""
    shape, bits = shared_buf.shape, shared_buf.dtype.bits
    row_bytes = int(shape[-1]) * bits // 8
    if is_smooth or len(shape) < 2 or row_bytes % 64 != 0:
        return Layout(shape, lambda *indices: list(indices))
    return Layout._wrap(_core.LayoutMap.swizzled(shape, bits, _core.LayoutMap.widest_swizzle(row_bytes)))
