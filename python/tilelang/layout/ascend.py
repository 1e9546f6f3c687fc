"""Layouts for Ascend. A *fractal* is 16 rows by 32 bytes, or by 16 elements in an accumulator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tilelang.layout._layout import Layout
from tilelang.layout._standard import buffer_of

__all__ = [
    "make_ascend_compact_nz_layout",
    "make_ascend_l0c_layout",
    "make_ascend_major_k_layout",
    "make_ascend_major_mn_layout",
    "make_ascend_nz_layout",
    "make_ascend_sf_layout",
    "make_strided_slice",
    "try_extract_fractal_layout",
]

_ROWS = 16


# Each kind has a class, which `Layout.expand` keeps. For a narrow tile, several kinds have the same indices.
class _MajorK(Layout):
    kind = 0


class _Accumulator(Layout):
    kind = 1


class _Scales(Layout):
    kind = 2


class _MajorMN(Layout):
    kind = 3


class FractalLayoutInfo(NamedTuple):
    """How a layout cuts a matrix into fractals of `row_frac` by `c0` elements. Axis 0 is the rows."""

    kind: int
    c0: int
    row_frac: int
    rows: Any
    cols: Any
    outer0: Any
    outer1: Any
    c0_axis: int
    row16_axis: int


def _matrix(buffer: Any) -> tuple[Any, int]:
    """The shape, and how many elements fill 32 bytes."""
    tile = buffer_of(buffer)
    if len(tile.shape) < 2:
        raise ValueError(f"Ascend's layouts are for matrices, but `{tile.name}` has shape {tile.shape}")
    return tile.shape, 256 // tile.dtype.bits


def _fractals(kind: type[Layout], shape: Any, group: int) -> Layout:
    return kind(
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
    return _fractals(_MajorK, *_matrix(buffer))


def make_ascend_major_k_layout(buffer: Any, k_align: int = 1) -> Layout:
    """The fractals of an operand whose columns run along K. The compiler rounds K up by itself."""
    return make_ascend_nz_layout(buffer)


def make_ascend_major_mn_layout(buffer: Any, k_align: int = 1) -> Layout:
    """The fractals of an operand whose rows run along K, which lies in memory as its transpose."""
    shape, group = _matrix(buffer)
    return _MajorMN(
        shape, lambda *at: [*at[:-2], at[-2] // group, at[-1] // _ROWS, at[-1] % _ROWS, at[-2] % group]
    )


def make_ascend_l0c_layout(buffer: Any) -> Layout:
    """The fractals of an accumulator. A tile in UB that has them is copied from L0C as it lies there."""
    return _fractals(_Accumulator, _matrix(buffer)[0], _ROWS)


def make_ascend_sf_layout(buffer: Any) -> Layout:
    """MX scales in L1: for each 16 rows, one pair of scales after another."""
    shape, group = _matrix(buffer)
    pair = max(group // _ROWS, 1)
    return _Scales(
        shape, lambda *at: [*at[:-2], at[-2] // _ROWS, at[-1] // pair, at[-2] % _ROWS, at[-1] % pair]
    )


def try_extract_fractal_layout(layout: Layout | None, buffer: Any) -> FractalLayoutInfo | None:
    """Describes a layout from this module. `kind` is 0 for major K, 1 for L0C, 2 for scales and 3 for MN."""
    if layout is None:
        return None
    if not isinstance(layout, (_MajorK, _Accumulator, _Scales, _MajorMN)):
        raise ValueError("this layout was not made by one of the `make_ascend_` functions for fractals")
    shape, group = _matrix(buffer)
    c0 = (group, _ROWS, max(group // _ROWS, 1), group)[layout.kind]
    outer = layout.get_output_shape()
    across = 0 if isinstance(layout, _MajorMN) else 1
    return FractalLayoutInfo(
        layout.kind, c0, _ROWS, shape[-2], shape[-1], outer[-4], outer[-3], across, 1 - across
    )


def make_strided_slice(phys_buf: Any, layout: Layout, logical_region: Sequence[Any]) -> Any:
    """The box of a tile in UB that holds a region, given as ranges of the indices that `layout` takes."""
    from tilelang import language

    first = layout.map_forward_index([each.min for each in logical_region])
    last = layout.map_forward_index([each.min + each.extent - 1 for each in logical_region])
    if len(first) != len(phys_buf.shape):
        raise ValueError(
            f"the layout gives {len(first)} indices, but the buffer has {len(phys_buf.shape)} axes"
        )
    return language.decl_buffer(
        [end - start + 1 for start, end in zip(first, last, strict=True)],
        phys_buf.dtype,
        data=phys_buf.data,
        strides=phys_buf.strides,
        elem_offset=phys_buf.elem_offset
        + sum(at * step for at, step in zip(first, phys_buf.strides, strict=True)),
    )
