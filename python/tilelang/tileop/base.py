"""Options of the tile operations."""

from enum import IntEnum

__all__ = ["GemmWarpPolicy"]


class GemmWarpPolicy(IntEnum):
    """How a block's warps divide the result of `T.gemm`. It does not change the values."""

    Square = 0
    FullRow = 1
    FullCol = 2

    def is_square(self) -> bool:
        return self is GemmWarpPolicy.Square

    def is_full_row(self) -> bool:
        return self is GemmWarpPolicy.FullRow

    def is_full_col(self) -> bool:
        return self is GemmWarpPolicy.FullCol
