"""Enumerates the tilings that fit a GPU."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tilelang.carver.arch.cuda import CUDA
from tilelang.carver.roller import Hint, NoRasterization, Rasterization2DColumn
from tilelang.math import next_power_of_2

_MOST_ACCUMULATORS = 128  # For each thread, of its 255 registers.
_SECTOR = 32

Point = tuple[float, ...]
"""Where a tiling lies among the others. A step of 1 doubles a size, or adds a stage."""


class Space(NamedTuple):
    hints: dict[Point, Hint]
    usual: Sequence[Point]
    """Where a search starts. These need not fit."""
    kernel: Callable[[Hint], Any]
    """Gives the `T.prim_func` with a tiling."""


def _point(*sizes: float) -> Point:
    return tuple(map(math.log2, sizes))


def _sizes(extent: int, least: int, most: int) -> list[int]:
    """The powers of two from `least` on, as far as the first that covers `extent`."""
    top = max(min(next_power_of_2(extent), most), least)
    return [1 << bit for bit in range(least.bit_length() - 1, top.bit_length())]


def _warp_tile(rows: int, columns: int, warps: int, whole_rows: bool) -> list[int] | None:
    """The squarest, since a warp reads its tile's perimeter from shared memory."""
    splits = [(warps // across, across) for across in (1, 2, 4, 8) if across <= (1 if whole_rows else warps)]
    tiles = [[rows // down, columns // across] for down, across in splits]
    return min((tile for tile in tiles if min(tile) >= 16), key=sum, default=None)


def gemms(
    arch: CUDA,
    m: int,
    n: int,
    k: int,
    item_bytes: float,
    kernel: Callable[[Hint], Any],
    is_attention: bool = False,
) -> Space:
    """For attention, a block takes whole rows of depth `k`, and runs through `n` in steps."""
    depths = [k] if is_attention else _sizes(k, int(_SECTOR / item_bytes), int(128 / item_bytes))
    options = (_sizes(m, 16, 256), _sizes(n, 16, 256), depths, (1, 2, 4, 8), (2, 3))
    hints = {}
    for rows, columns, depth, warps, stages in itertools.product(*options):
        warp = _warp_tile(rows, columns, warps, is_attention)
        if is_attention:
            loaded, resident, accumulators = 2 * columns * depth, rows * depth, rows * (columns + depth)
        else:
            loaded, resident, accumulators = (rows + columns) * depth, 0, rows * columns
        fits = (loaded * stages + resident) * item_bytes <= arch.max_smem_usage
        if not warp or not fits or accumulators > _MOST_ACCUMULATORS * warps * arch.warp_size:
            continue
        spills_l2 = not is_attention and (m + n) * k * item_bytes > arch.l2_cache_size_bytes
        order = Rasterization2DColumn(8) if spills_l2 else NoRasterization()
        hint = Hint([rows, columns], warp, rstep=[depth], pipeline_stage=stages, rasterization_plan=order)
        hint.use_tc = hint.use_async = True
        hints[(*_point(rows, columns, depth, warps), stages)] = hint
    usual = ((128, 128, 4), (128, 256, 8), (64, 64, 4), (32, 32, 4))
    return Space(
        hints, [(*_point(rows, columns, depths[-1], warps), 3) for rows, columns, warps in usual], kernel
    )


def _spread(threads: int, tile: Sequence[int]) -> list[int]:
    """Neighbouring threads go along the last axis."""
    counts = []
    for extent in reversed(tile):
        counts.append(min(threads, extent))
        threads //= counts[-1]
    return counts[::-1]


def streams(shape: Sequence[int], reduced: Sequence[bool], kernel: Callable[..., Any]) -> Space:
    """For operations that read each element once. Only the last three axes are tiled.

    `kernel` takes a block's tile of the input, and its threads.
    """

    def pick(values: Sequence[int], wanted: bool) -> list[int]:
        return [value for value, is_reduced in zip(values, reduced, strict=True) if is_reduced == wanted]

    def with_hint(hint: Hint) -> Any:
        sizes = {False: iter(hint.block), True: iter(hint.rstep)}
        return kernel([next(sizes[each]) for each in reduced], math.prod(hint.thread + hint.reduce_thread))

    sizes = [[1] if axis < len(shape) - 3 else _sizes(extent, 1, 4096) for axis, extent in enumerate(shape)]
    hints = {}
    for tile, threads in itertools.product(itertools.product(*sizes), (32, 128, 256)):
        each = math.prod(tile) / threads
        if each <= 64 and (each >= 1 or threads == 32):
            counts = _spread(threads, tile)
            hint = Hint(pick(tile, False), [], pick(counts, False), pick(tile, True), pick(counts, True))
            hints[_point(*tile, threads)] = hint
    # Rows are contiguous, so a tile takes all that it can of one, or else a few lines of the cache of many.
    largest = [each[-1] for each in sizes]
    widths = (largest, [*largest[:-1], min(largest[-1], 64)])
    usual = [_point(*_spread(elements, most), 128) for most in widths for elements in (1024, 4096)]
    return Space(hints, usual, with_hint)
