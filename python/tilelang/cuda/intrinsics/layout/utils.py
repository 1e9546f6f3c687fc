"""The layouts of `mma_layout`, chosen by type."""

from __future__ import annotations

from typing import Any

from tilelang.cuda.intrinsics.layout import _arrangement
from tilelang.cuda.intrinsics.layout.mma_layout import get_swizzle_layout as get_swizzle_layout
from tilelang.cuda.intrinsics.layout.mma_layout import make_mma_swizzle_layout as make_mma_swizzle_layout
from tilelang.language.dtypes import dtype as _dtype

__all__ = ["get_ldmatrix_offset", "get_mma_micro_size", "get_swizzle_layout", "make_mma_swizzle_layout"]
__all__ += ["mma_store_index_map", "mma_store_index_map_fp64", "shared_16x16_to_mma_32x8_layout"]
__all__ += ["shared_16x32_to_mma_32x16_layout", "shared_32x16_to_mma_32x16_layout"]

mma_store_index_map = mma_store_index_map_fp64 = _arrangement.element_of(2, True)
shared_16x16_to_mma_32x8_layout = _arrangement.holder_of(2, True)
shared_16x32_to_mma_32x16_layout = _arrangement.holder_of(4, True)
shared_32x16_to_mma_32x16_layout = _arrangement.holder_of(4, False, True)


def get_ldmatrix_offset(
    matrix: str, row_idx: Any, col_idx: Any, stride: Any, dtype: Any = "float16", transposed: bool = False
) -> tuple[Any, Any]:
    """The row and column in a 16-row tile that lane `row_idx` points `ldmatrix` to."""
    bits = _dtype(dtype).bits
    if matrix not in ("A", "B"):
        raise ValueError(f'`matrix` must be "A" or "B", not {matrix!r}')
    if bits > 32 or (bits != 16 and transposed != (matrix == "B")):
        raise ValueError(f"`ldmatrix` cannot load {matrix} of {dtype} in this orientation")
    return _arrangement.row_of(32 // bits, not transposed)(row_idx, col_idx)


def get_mma_micro_size(dtype: Any) -> tuple[int, int, int]:
    """M, N and K of one step of a warp."""
    return 16, 16, 32 if _dtype(dtype).bits == 8 else 16
