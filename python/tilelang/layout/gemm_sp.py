"""The orders in which CUTLASS and PyTorch store the metadata of a 2:4 sparse matrix."""

from __future__ import annotations

from typing import Any

from tilelang.language.dtypes import dtype as _dtype
from tilelang.layout._layout import Index as _Index
from tilelang.layout._layout import Layout as _Layout

__all__ = ["make_cutlass_metadata_layout", "make_cutlass_metadata_layout_sm8x"]
__all__ += ["make_cutlass_metadata_layout_sm90"]


def make_cutlass_metadata_layout_sm8x(buffer: Any, mma_dtype: Any) -> _Layout:
    """Pairs of columns are stored one after another, and groups of rows are interleaved eight apart."""
    rows, columns = buffer.shape
    bits = 32 if _dtype(mma_dtype).bits == 8 else 16
    group = 512 // bits
    if buffer.dtype.bits != bits or rows % group != 0 or columns % 2 != 0:
        raise ValueError(
            f"metadata for {mma_dtype} must have {bits} bits, a multiple of {group} rows and an even "
            f"number of columns, but `{buffer.name}` is {buffer.dtype} {tuple(buffer.shape)}"
        )

    def place(i: _Index, j: _Index) -> list[_Index]:
        row = i // group * group + i % 8 * (group // 8) + i % group // 8
        # Each square of two rows and two columns is transposed.
        offset = j // 2 * rows * 2 + row // 2 * 4 + j % 2 * 2 + row % 2
        return [offset // columns, offset % columns]

    return _Layout(buffer.shape, place)


def make_cutlass_metadata_layout_sm90(buffer: Any, mma_dtype: Any, block_k: int) -> _Layout:
    """Tiles of 64 rows and up to 128 dense columns, stored down the rows first."""
    bits, depth = _dtype(mma_dtype).bits, min(block_k, 128)
    if buffer.dtype.bits != 8 or depth % (512 // bits) != 0:
        raise ValueError(
            f"metadata for {mma_dtype} must have 8 bits, and `block_k` must be a multiple of {512 // bits}"
        )
    run, atoms = (1 if bits == 32 else 2), depth * bits // 512
    width = depth // 8 if bits == 8 else run * 2 * atoms
    tiles_down = (buffer.shape[0] + 63) // 64

    def place(i: _Index, k: _Index) -> _Index:
        row, column = i % 64, k % width
        inside = row * width + column
        if bits != 8:
            upper = (row // 16 * 2 + column // run % 2) * 8 + row % 8
            inside = ((upper * atoms + column // (2 * run)) * 2 + row // 8 % 2) * run + column % run
        return (k // width * tiles_down + i // 64) * 64 * width + inside

    return _Layout(buffer.shape, place)


def make_cutlass_metadata_layout(
    buffer: Any, mma_dtype: Any = "float16", arch: str | None = None, **extra_args: Any
) -> _Layout:
    """For a compute capability such as "8.0", by default the GPU's. From 9.0 on it needs `block_k`."""
    if arch is None:
        from tilelang.contrib import nvcc

        arch = nvcc.get_target_compute_version()
    if int(arch.split(".")[0]) >= 9:
        return make_cutlass_metadata_layout_sm90(buffer, mma_dtype, **extra_args)
    return make_cutlass_metadata_layout_sm8x(buffer, mma_dtype)
