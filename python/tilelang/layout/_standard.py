"""Ready-made layouts without a swizzle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tilelang import _core
from tilelang.layout._layout import Fragment, Index, Layout, PartialFragment


def buffer_of(tile: Any) -> Any:
    """The buffer itself, or the one that a slice or an element is part of."""
    return tile if isinstance(tile, _core.Buffer) else tile.buffer


def _row_major(indices: Sequence[Index], shape: Sequence[Index]) -> Index:
    offset = 0
    for index, extent in zip(indices, shape, strict=True):
        offset = offset * extent + index
    return offset


def make_linear_layout(buffer_or_load_or_region: Any) -> Layout:
    """Plain row-major storage."""
    shape = buffer_of(buffer_or_load_or_region).shape
    return Layout(shape, lambda *indices: _row_major(indices, shape))


def make_gemm_fragment_8x8() -> Fragment:
    """One 8x8 matrix as `mma` and `ldmatrix` hold it: four lanes to a row."""
    return Fragment((8, 8), forward_thread_fn=lambda i, j: i * 4 + j // 2)


def make_gemm_fragment_8x8_transposed() -> Fragment:
    """The same with four lanes to a column."""
    return Fragment((8, 8), forward_thread_fn=lambda i, j: j * 4 + i // 2)


def make_fully_replicated_layout_fragment(buffer: Any, threads: int) -> Fragment:
    """Every thread holds the whole buffer."""
    shape = buffer_of(buffer).shape
    return Fragment(shape, forward_fn=lambda *indices: (0, _row_major(indices, shape))).replicate(threads)


def make_fully_replicated_partial_fragment(shape: Sequence[Index], thread_extent: int) -> PartialFragment:
    """Every thread has an addend of every element."""
    whole = Fragment(shape, forward_fn=lambda *indices: (0, _row_major(indices, shape)))
    return PartialFragment.from_fragment(whole.replicate(thread_extent))
