"""The cache of built kernels."""

from __future__ import annotations

from typing import Any

import tilelang
from tilelang._runtime import cache as _cache

__all__ = ["cached", "clear_cache", "get_cache_dir", "set_cache_dir"]


def cached(func: Any, out_idx: Any = None, **options: Any) -> Any:
    """The same as `tilelang.compile`, which always uses the cache."""
    return tilelang.compile(func, out_idx, **options)


def get_cache_dir() -> str:
    return str(tilelang.env.get_cache_write_dir())


def set_cache_dir(cache_dir: str) -> None:
    tilelang.env.env.TILELANG_CACHE_DIR = cache_dir


def clear_cache() -> None:
    """Deletes Tilewright's own entries from the first cache folder, and nothing else in it."""
    _cache.clear()
