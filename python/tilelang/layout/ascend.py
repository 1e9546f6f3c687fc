"""Layouts for Ascend."""

from __future__ import annotations

from typing import Any

from tilelang.layout._layout import Layout
from tilelang.layout._standard import buffer_of

__all__ = ["make_ascend_compact_nz_layout"]


def make_ascend_compact_nz_layout(buffer: Any) -> Layout:
    """A tile in UB as [column group][row][32 bytes], from which one copy reaches L1."""
    tile = buffer_of(buffer)
    if len(tile.shape) < 2:
        raise ValueError(f"the compact NZ layout is for matrices, but `{tile.name}` has shape {tile.shape}")
    group = 256 // tile.dtype.bits
    return Layout(tile.shape, lambda *at: [*at[:-2], at[-1] // group, at[-2], at[-1] % group])
