"""The sizes of 2:4 sparsity's metadata, in which four bits describe one group of columns."""

from typing import Any

from tilelang.language.dtypes import dtype

__all__ = ["GROUP_CONFIG", "get_e_factor", "get_e_replicate_factor"]

GROUP_CONFIG = {
    dtype(name): (1, 2) if name == "float32" else (2, 4)
    for name in (
        "float32",
        "float16",
        "bfloat16",
        "int8",
        "uint8",
        "float8_e4m3",
        "float8_e4m3fn",
        "float8_e5m2",
    )
}
"""For each type, how many elements are kept, of how many."""


def get_e_factor(a_dtype: Any, meta_dtype: Any) -> int:
    """The dense columns that one element of metadata describes."""
    return GROUP_CONFIG[dtype(a_dtype)][1] * dtype(meta_dtype).bits // 4


def get_e_replicate_factor(a_dtype: Any) -> int:
    """How many lanes of a warp hold the same metadata."""
    return 2 if dtype(a_dtype).bits > 8 else 1
