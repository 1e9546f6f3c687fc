"""Layouts for Ascend. A *fractal* is 16 rows by 32 bytes, or by 16 elements in an accumulator."""

from __future__ import annotations

from typing import Any

from tilelang.layout._layout import Layout
from tilelang.layout._standard import buffer_of

__all__ = [
    "make_ascend_compact_nz_layout",
    "make_ascend_l0c_layout",
    "make_ascend_major_k_layout",
    "make_ascend_major_mn_layout",
    "make_ascend_nz_layout",
    "make_ascend_sf_layout",
]

_ROWS = 16


def _matrix(buffer: Any) -> tuple[Any, int]:
    """The shape, and how many elements fill 32 bytes."""
    tile = buffer_of(buffer)
    if len(tile.shape) < 2:
        raise ValueError(f"Ascend's layouts are for matrices, but `{tile.name}` has shape {tile.shape}")
    return tile.shape, 256 // tile.dtype.bits


def _fractals(shape: Any, group: int) -> Layout:
    return Layout(
        shape, lambda *at: [*at[:-2], at[-1] // group, at[-2] // _ROWS, at[-2] % _ROWS, at[-1] % group]
    )


def make_ascend_compact_nz_layout(buffer: Any) -> Layout:
    """A tile in UB as [column group][row][32 bytes], from which one copy reaches L1."""
    shape, group = _matrix(buffer)
    groups = -(-int(shape[-1]) // group)

    def place(*at: Any) -> list[Any]:
        matrix = 0
        for index, extent in zip(at[:-2], shape[:-2], strict=True):
            matrix = matrix * extent + index
        return [matrix * groups + at[-1] // group, at[-2], at[-1] % group]

    return Layout(shape, place)


def make_ascend_nz_layout(buffer: Any) -> Layout:
    """The same with the rows rounded up to whole fractals, as L1 has every matrix."""
    return _fractals(*_matrix(buffer))


def make_ascend_major_k_layout(buffer: Any, k_align: int = 1) -> Layout:
    """The fractals of an operand whose columns run along K. The compiler rounds K up by itself."""
    return make_ascend_nz_layout(buffer)


def make_ascend_major_mn_layout(buffer: Any, k_align: int = 1) -> Layout:
    """The fractals of an operand whose rows run along K, which lies in memory as its transpose."""
    shape, group = _matrix(buffer)
    return Layout(
        shape, lambda *at: [*at[:-2], at[-2] // group, at[-1] // _ROWS, at[-1] % _ROWS, at[-2] % group]
    )


def make_ascend_l0c_layout(buffer: Any) -> Layout:
    """The fractals of an accumulator. A tile in UB that has them is copied from L0C as it lies there."""
    return _fractals(_matrix(buffer)[0], _ROWS)


def make_ascend_sf_layout(buffer: Any) -> Layout:
    """MX scales in L1: for each 16 rows, one pair of scales after another."""
    shape, group = _matrix(buffer)
    pair = max(group // _ROWS, 1)
    return Layout(
        shape, lambda *at: [*at[:-2], at[-2] // _ROWS, at[-1] // pair, at[-2] % _ROWS, at[-1] % pair]
    )
