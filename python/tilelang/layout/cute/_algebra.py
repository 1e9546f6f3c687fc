"""The operations on layouts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from tilelang import _core
from tilelang.layout.cute._layouts import ComposedLayout, Layout
from tilelang.layout.cute._tuples import IntTupleLike, PyIntTuple, product


def make_layout(shape: IntTupleLike, stride: IntTupleLike = None) -> Layout:
    """Column-major without `stride`. A list of layouts becomes the modes of one."""
    if stride is not None:
        return cast(Layout, _core.cute.checked(shape, stride))
    if isinstance(shape, list | tuple) and shape and all(isinstance(mode, Layout) for mode in shape):
        return Layout(tuple(mode.shape for mode in shape), tuple(mode.stride for mode in shape))
    return make_column_major_layout(shape)


def rank(layout: Layout) -> int:
    return len(layout.shape) if isinstance(layout.shape, tuple) else 1


def size(layout: Layout | ComposedLayout) -> PyIntTuple:
    return product((layout.layout if isinstance(layout, ComposedLayout) else layout).shape)


def coshape(layout: Layout) -> PyIntTuple:
    """The span of the values, along each axis."""
    return _core.cute.coshape(layout)


def cosize(layout: Layout) -> PyIntTuple:
    return product(coshape(layout))


def restrict(layout: Layout, region: Sequence[Any]) -> tuple[PyIntTuple, Layout]:
    """A box of one range for each mode, as the value at its corner and a layout from there."""
    return cast("tuple[PyIntTuple, Layout]", _core.cute.restricted(layout, region))


def make_column_major_layout(shape: IntTupleLike) -> Layout:
    """Compact, with the first extent fastest."""
    return cast(Layout, _core.cute.column_major(shape))


def make_row_major_layout(shape: IntTupleLike) -> Layout:
    """Compact, with the last extent fastest."""
    return cast(Layout, _core.cute.row_major(shape))


def make_identity_layout(shape: IntTupleLike) -> Layout:
    """Gives each coordinate itself."""
    return cast(Layout, _core.cute.identity(shape))


def flatten(layout: Layout) -> Layout:
    """Without nesting."""
    return cast(Layout, _core.cute.flatten(layout))


def coalesce(layout: Layout, max_extent: int | None = None) -> Layout:
    """The same function with the fewest modes, of which none is merged beyond `max_extent`."""
    return cast(Layout, _core.cute.coalesce(layout, max_extent or 0))


def filter(layout: Layout) -> Layout:
    """Without the modes that do not move."""
    return cast(Layout, _core.cute.filter(layout))


def composition(lhs: Layout, rhs: Layout) -> Layout:
    """`lhs(rhs(x))`, shaped like `rhs`."""
    return cast(Layout, _core.cute.composition(lhs, rhs))


def complement(layout: Layout, cotarget: PyIntTuple) -> Layout:
    """The copies of `layout` that fill its gaps and reach `cotarget`."""
    return cast(Layout, _core.cute.complement(layout, cotarget))


def right_inverse(layout: Layout) -> Layout:
    """The longest `r` with `layout(r(x)) == x`."""
    return cast(Layout, _core.cute.right_inverse(layout))


def left_inverse(layout: Layout) -> Layout:
    """`l` with `l(layout(x)) == x`."""
    return cast(Layout, _core.cute.left_inverse(layout))


def logical_divide(layout: Layout, tiler: Layout) -> Layout:
    """Two modes: within a tile, and which tile."""
    return cast(Layout, _core.cute.logical_divide(layout, tiler))


def logical_product(block: Layout, tiler: Layout) -> Layout:
    """Two modes: `block`, and its copies, arranged as `tiler`."""
    return cast(Layout, _core.cute.logical_product(block, tiler))


def tiled_product(block: Layout, tiler: Layout) -> Layout:
    """As `logical_product`, with the modes of the copies at the top."""
    return cast(Layout, _core.cute.tiled_product(block, tiler))


def blocked_product(block: Layout, tiler: Layout) -> Layout:
    """As `logical_product`, with each mode of `block` beside that of the copies."""
    return cast(Layout, _core.cute.blocked_product(block, tiler))
