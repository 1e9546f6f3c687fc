"""Options of the tile operations."""

from tilelang.tileop.base import GemmWarpPolicy

__all__ = ["GemmWarpPolicy"]
