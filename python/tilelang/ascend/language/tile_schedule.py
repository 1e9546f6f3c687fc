"""Objects that hand each block of a persistent Ascend GEMM its tiles, one after another."""

from __future__ import annotations

from typing import Any

import tilelang.language as T
from tilelang.language.tile_schedule import BaseTileScheduler

__all__ = [
    "AscendBaseTileScheduler",
    "AscendBatchedTileScheduler",
    "AscendKGroupedTileScheduler",
    "AscendMGroupedTileScheduler",
    "AscendTileScheduler",
]

_PANEL = 32
"""The tiles that the chip's cube cores work on at once, and so should share operands in L2."""
_SCALE_DEPTH = 64


def _round_up(value: Any, unit: int) -> Any:
    return T.ceildiv(value, unit) * unit


@T.macro
def _named(value: Any) -> Any:
    """What an expression gives now. Unlike a variable, that can be the subject of `T.assume`."""
    now = value
    return now


class AscendBaseTileScheduler(BaseTileScheduler):
    """Block `b` takes the tiles `b`, `b + num_cores` and so on, until `valid()` is false.

    Tiles are numbered in panels of `group_m` rows and `32 // group_m` columns. With `snake`, every other band
    of panels runs backwards, and with `xor_n` the rows of a panel start at different columns. The rows that
    are left over after the last whole band are numbered along themselves.
    """

    def __init__(
        self,
        *,
        block_m: int,
        block_n: int,
        num_cores: Any,
        shape_m: Any,
        shape_n: Any,
        group_m: int = 4,
        xor_n: bool = True,
        snake: bool = True,
        stateful: bool = True,
        name: str | None = None,
    ) -> None:
        if group_m not in (4, 8):
            raise ValueError(f"`group_m` must be 4 or 8, but is {group_m}")
        BaseTileScheduler.__init__(self, stateful, name)
        self._block_m, self._block_n, self._shape_m, self._shape_n = block_m, block_n, shape_m, shape_n
        self._num_cores, self._group_m, self._xor_n, self._snake = num_cores, group_m, xor_n, snake
        self._rows, self._columns = T.ceildiv(shape_m, block_m), T.ceildiv(shape_n, block_n)
        self._total_tiles = self._rows * self._columns

    def _place(self, tile: Any, rows: Any) -> tuple[Any, Any]:
        """The row and column of a tile, in a grid of so many rows."""
        height, width = self._group_m, _PANEL // self._group_m
        columns = T.max(self._columns, 1)
        band, inside = tile // (height * columns), tile % (height * columns)
        row, column = inside % height, inside // height
        panels, panel, across = columns // width, column // width, column % width
        if self._snake:
            panel = T.if_then_else(band % 2 == 0, panel, panels - 1 - panel)
        shuffled = panel * width + (across ^ row if self._xor_n else across)
        column = T.if_then_else(column < panels * width, shuffled, column)
        in_band = band < rows // height
        return (
            T.if_then_else(in_band, band * height + row, tile // columns),
            T.if_then_else(in_band, column, tile % columns),
        )

    def coord(self, block_idx: Any) -> tuple[Any, Any]:
        """The row and column of a tile."""
        return self._place(block_idx, self._rows)

    def update_current_idx(self, linear_idx: Any) -> None:
        self._m_idx[0], self._n_idx[0] = self.coord(_named(linear_idx))

    def init(self, core_id: Any) -> None:
        self._go_to(0, core_id)

    def next_block(self) -> None:
        self.next_tile(self._num_cores)

    def get_actual_m(self, m_block_idx: Any) -> Any:
        return T.min(self._shape_m - m_block_idx * self._block_m, self._block_m)

    def get_actual_n(self, n_block_idx: Any) -> Any:
        return T.min(self._shape_n - n_block_idx * self._block_n, self._block_n)

    def tile(self) -> tuple[Any, Any, Any, Any]:
        """The first row and column of a valid tile, and how many of each lie inside the matrix."""
        row, column = _named(self.m_idx), _named(self.n_idx)
        first_m, first_n = row * self._block_m, column * self._block_n
        rows, columns = _named(self.get_actual_m(row)), _named(self.get_actual_n(column))
        for number, first, count, size in (
            (row, first_m, rows, self._shape_m),
            (column, first_n, columns, self._shape_n),
        ):
            for fact in (number >= 0, count > 0, first + count <= size):
                T.assume(fact)
        return first_m, first_n, rows, columns


class AscendTileScheduler(AscendBaseTileScheduler):
    """The tiles of one matrix."""


class AscendBatchedTileScheduler(AscendBaseTileScheduler):
    """The tiles of `num_groups` matrices of one shape, one matrix after another."""

    def __init__(self, *, num_groups: Any, **options: Any) -> None:
        AscendBaseTileScheduler.__init__(self, **options)
        self._num_groups, self._per_matrix = num_groups, T.max(self._total_tiles, 1)
        self._total_tiles *= num_groups

    def update_current_idx(self, linear_idx: Any) -> None:
        AscendBaseTileScheduler.update_current_idx(self, linear_idx % self._per_matrix)

    def get_batch_idx(self) -> Any:
        return self.linear_idx // self._per_matrix

    def batch(self) -> Any:
        """The matrix of a valid tile."""
        return _below(self.get_batch_idx(), self._num_groups)


def _below(value: Any, count: Any) -> Any:
    number = _named(value)
    T.assume(number >= 0)
    T.assume(number < count)
    return number


class _GroupedTileScheduler(AscendBaseTileScheduler):
    """Group `g` ends at `grouped_layout[g]`, and the next starts at the next multiple of `alignment`."""

    def __init__(self, *, grouped_layout: Any, num_groups: Any, alignment: int = 256, **options: Any) -> None:
        AscendBaseTileScheduler.__init__(self, **options)
        self._ends, self._num_groups, self._alignment = grouped_layout, num_groups, alignment
        if options.get("stateful", True):
            self._group, self._tiles_before = T.alloc_var("int32"), T.alloc_var("int32")
            self._start, self._end = T.alloc_var("int32"), T.alloc_var("int32")

    def _tiles_in_group(self) -> Any:
        raise NotImplementedError

    def _place_in_group(self, tile: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def init(self, core_id: Any) -> None:
        self._group[0] = self._tiles_before[0] = self._start[0] = 0
        self._end[0] = self._ends[0]
        self._go_to(0, core_id)

    def update_current_idx(self, linear_idx: Any) -> None:
        _find_group(self, linear_idx)
        self._m_idx[0], self._n_idx[0] = self._place_in_group(_named(linear_idx - self._tiles_before[0]))

    def valid(self) -> Any:
        return self._group[0] < self._num_groups

    def get_group_idx(self) -> Any:
        return self._group[0]


@T.macro
def _find_group(scheduler: Any, tile: Any) -> None:
    while scheduler.valid() and tile >= scheduler._tiles_before[0] + scheduler._tiles_in_group():
        scheduler._tiles_before[0] = scheduler._tiles_before[0] + scheduler._tiles_in_group()
        scheduler._group[0] = scheduler._group[0] + 1
        scheduler._start[0] = _round_up(scheduler._end[0], scheduler._alignment)
        scheduler._end[0] = scheduler._ends[scheduler._group[0]]


class AscendMGroupedTileScheduler(_GroupedTileScheduler):
    """The groups divide the rows. Every tile has `block_m` of them, so the matrix must be padded."""

    def _rows_in_group(self) -> Any:
        return T.ceildiv(T.max(self._end[0] - self._start[0], 0), self._block_m)

    def _tiles_in_group(self) -> Any:
        return self._rows_in_group() * self._columns

    def _place_in_group(self, tile: Any) -> tuple[Any, Any]:
        row, column = self._place(tile, _named(self._rows_in_group()))
        return self._start[0] // self._block_m + row, column

    def get_actual_m(self, m_block_idx: Any) -> Any:
        return self._block_m

    def group(self) -> Any:
        """The group of a valid tile."""
        return _below(self.get_group_idx(), self._num_groups)


class AscendKGroupedTileScheduler(_GroupedTileScheduler):
    """The groups divide K, and each has a whole matrix of tiles. Empty groups are skipped."""

    def __init__(self, *, shape_k: Any, alignment: int = 256, **options: Any) -> None:
        if alignment % _SCALE_DEPTH:
            raise ValueError(f"`alignment` must be a multiple of {_SCALE_DEPTH}, but is {alignment}")
        _GroupedTileScheduler.__init__(self, alignment=alignment, **options)
        self._shape_k = shape_k

    def _tiles_in_group(self) -> Any:
        return T.if_then_else(self.get_shape_k() > 0, self._total_tiles, 0)

    def _place_in_group(self, tile: Any) -> tuple[Any, Any]:
        return self.coord(tile)

    def get_k_idx_base(self) -> Any:
        return self._start[0]

    def get_sf_idx_base(self) -> Any:
        return self._start[0] // _SCALE_DEPTH

    def get_shape_k(self) -> Any:
        return self._end[0] - self._start[0]

    def group(self) -> tuple[Any, Any, Any, Any]:
        """A valid tile's group, its first element and its length along K, and its first pair of scales."""
        first_pair, length = _named(self.get_sf_idx_base()), _named(self.get_shape_k())
        first = first_pair * _SCALE_DEPTH
        for fact in (first_pair >= 0, length > 0, first + length <= self._shape_k):
            T.assume(fact)
        return _below(self.get_group_idx(), self._num_groups), first, length, first_pair
