"""Layouts and swizzles as values."""

from __future__ import annotations

import dataclasses
import re
from typing import Any, cast

from tilelang import _core
from tilelang.layout import _layout
from tilelang.layout._standard import buffer_of
from tilelang.layout.cute._tuples import IntTupleLike, PyIntTuple
from tilelang.layout.swizzle_mode import SwizzleMode


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Layout:
    """A nested shape with a stride for each extent. Made by `make_layout`."""

    shape: PyIntTuple
    stride: PyIntTuple

    @staticmethod
    def parse(text: str) -> Layout:
        """From text such as `(128,64):(1@0,1@1)`."""
        return cast(Layout, _core.cute.parse_layout(text))

    @staticmethod
    def from_tilelang(layout: _layout.Layout) -> Layout | None:
        """The strides of a `T.Layout`'s row-major offset, if it has any."""
        found = ComposedLayout.from_tilelang(layout)
        return found.layout if found and not found.swizzle.is_swizzled and found.offset == 0 else None

    @staticmethod
    def from_tilelang_hierarchical(layout: _layout.Layout) -> Layout | None:
        """The same with a basis vector for each output."""
        return cast("Layout | None", _core.cute.from_coordinates(layout._map))

    def to_tilelang(self) -> _layout.Layout:
        return _layout.Layout._wrap(_core.cute.to_map(self))

    def with_shape(self, shape: IntTupleLike) -> Layout:
        """The same function, with its domain split in another way."""
        return cast(Layout, _core.cute.composition(self, _core.cute.column_major(shape)))

    def __getitem__(self, idx: int) -> Layout:
        if isinstance(self.shape, tuple):
            return Layout(self.shape[idx], self.stride[idx])
        return (self,)[idx]

    def __call__(self, coord: IntTupleLike) -> PyIntTuple:
        return _core.cute.evaluate(self, coord)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and bool(
            _core.cute.same((self.shape, self.stride), (other.shape, other.stride))
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.stride))

    def __repr__(self) -> str:
        return f"{_core.cute.text(self.shape)}:{_core.cute.text(self.stride)}"


@dataclasses.dataclass(frozen=True, repr=False)
class Swizzle:
    """XORs the `b_bits` bits that start at `m_base + s_shift` into those that start at `m_base`."""

    b_bits: int
    m_base: int
    s_shift: int

    @staticmethod
    def parse(text: str) -> Swizzle:
        numbers = re.fullmatch(r"Sw<(\d\d?),(\d\d?),(\d\d?)>", text.replace(" ", ""))
        if not numbers:
            raise ValueError(f"a swizzle is written like `Sw<3,4,3>`, not `{text}`")
        return Swizzle(*map(int, numbers.groups()))

    @property
    def is_swizzled(self) -> bool:
        return self.b_bits != 0

    def recast(self, old_bits: int, new_bits: int) -> Swizzle:
        """For offsets in elements of another width."""
        return ComposedLayout(self, 0, Layout(1, 0)).recast(old_bits, new_bits).swizzle

    def to_swizzle_mode(self) -> SwizzleMode:
        """The hardware's name for a swizzle of byte offsets."""
        if self.is_swizzled and (self.b_bits > 3 or (self.m_base, self.s_shift) != (4, 3)):
            raise ValueError(f"the hardware has no swizzle {self}, only Sw<1,4,3> to Sw<3,4,3>")
        return SwizzleMode(self.b_bits)

    def __repr__(self) -> str:
        return f"Sw<{self.b_bits},{self.m_base},{self.s_shift}>"


@dataclasses.dataclass(frozen=True, repr=False)
class ComposedLayout:
    """`swizzle(offset + layout(x))`"""

    swizzle: Swizzle
    offset: int
    layout: Layout

    @staticmethod
    def from_tilelang(
        layout: _layout.Layout, buffer: Any = None, least_b_bits: int | None = None
    ) -> ComposedLayout | None:
        """The strides and the narrowest swizzle that give a `T.Layout`'s offsets; in bytes, with `buffer`."""
        found = cast("ComposedLayout | None", _core.cute.from_offsets(layout._map, least_b_bits or 0))
        return found.recast(buffer_of(buffer).dtype.bits, 8) if found and buffer is not None else found

    def recast(self, old_bits: int, new_bits: int) -> ComposedLayout:
        """The same bits, counted in elements of another width."""
        swizzle = dataclasses.astuple(self.swizzle)
        return cast(ComposedLayout, _core.cute.recast(*swizzle, self.offset, self.layout, old_bits, new_bits))

    def __repr__(self) -> str:
        return f"{self.swizzle} o {self.offset} o {self.layout}"
