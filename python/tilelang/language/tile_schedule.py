"""Objects that hand a persistent block its tiles, one after another."""

from __future__ import annotations

from typing import Any

import tilelang.language as T
from tilelang.carver.arch import driver as _driver

__all__ = ["BaseTileScheduler", "PersistentTileScheduler"]


class BaseTileScheduler:
    """Counts through tile numbers. A subclass sets `_total_tiles` and defines `update_current_idx`.

    Unless `stateful`, it has no variables and only computes coordinates.
    """

    def __init__(self, stateful: bool = True, name: str | None = None) -> None:
        self._total_tiles: Any = 0
        if stateful:
            self._m_idx, self._n_idx = T.alloc_var("int32"), T.alloc_var("int32")
            self._linear_idx, self._current_iter = T.alloc_var("int32"), T.alloc_var("int32")

    m_idx = property(lambda self: self._m_idx[0])
    n_idx = property(lambda self: self._n_idx[0])
    linear_idx = property(lambda self: self._linear_idx[0])
    current_iter = property(lambda self: self._current_iter[0])

    def update_current_idx(self, linear_idx: Any) -> None:
        """Sets `_m_idx[0]` and `_n_idx[0]` for a tile's number."""
        raise NotImplementedError(f"`{type(self).__name__}` must define `update_current_idx`")

    def _go_to(self, iteration: Any, tile: Any) -> None:
        self._current_iter[0] = iteration
        self._linear_idx[0] = tile
        self.update_current_idx(self.linear_idx)

    def init(self, linear_init: Any) -> None:
        self._go_to(0, linear_init)

    def next_tile(self, step: Any) -> None:
        self._go_to(self.current_iter + 1, self.linear_idx + step)

    def valid(self) -> Any:
        return self.linear_idx < self._total_tiles


class PersistentTileScheduler(BaseTileScheduler):
    """Worker w takes the tiles w, w + `num_workers` and so on; by default, each SM is a worker.

    Tiles are numbered down strips of `swizzle_size` columns, or unless `column_major` along strips of rows.
    Each `cluster_size` rows count as one.
    """

    def __init__(
        self,
        num_m_tiles: Any,
        num_n_tiles: Any,
        num_workers: Any = None,
        swizzle_size: int = 1,
        column_major: bool = True,
        cluster_size: int = 1,
        stateful: bool = True,
        name: str | None = None,
    ) -> None:
        BaseTileScheduler.__init__(self, stateful, name)
        self.num_workers = _driver.get_num_sms() // cluster_size if num_workers is None else num_workers
        self.swizzle_size, self.cluster_size = swizzle_size, cluster_size
        rows = T.ceildiv(num_m_tiles, cluster_size)
        self._total_tiles = rows * num_n_tiles
        self._column_major = column_major
        self._length, self._breadth = (rows, num_n_tiles) if column_major else (num_n_tiles, rows)

    def coord(self, tile_id: Any) -> tuple[Any, Any]:
        """The row and column of a tile."""
        per_strip = self._length * self.swizzle_size
        first, inside = tile_id // per_strip * self.swizzle_size, tile_id % per_strip
        width = T.clamp(self._breadth - first, 1, self.swizzle_size)
        along, across = inside // width, first + inside % width
        return (along, across) if self._column_major else (across, along)

    def update_current_idx(self, linear_idx: Any) -> None:
        self._m_idx[0], self._n_idx[0] = self.coord(linear_idx)

    def init(self, worker_id: Any) -> None:
        self._go_to(0, worker_id)

    def next_tile(self, step: Any = None) -> None:
        BaseTileScheduler.next_tile(self, self.num_workers if step is None else step)
