"""Upstream's MMAs of 4-bit operands give the reference values in the simulator."""

import re

import ml_dtypes
import numpy as np
import pytest


def operands(m, n, k):
    """The codes of A above those of B, and the arrays of the two."""
    codes = np.random.default_rng(0).integers(0, 16, (m + n, k), np.uint8)
    both = codes[:, ::2] | codes[:, 1::2] << 4
    return codes, {"A": both[:m], "B": both[m:]}


@pytest.mark.parametrize(("size", "k"), [(64, 128), (128, 256)])
def test_block_scaled_gemm(upstream, size, k):
    """The larger tile has its scales in chunks, for which upstream uses every selector."""
    kernel = upstream("four_bit_gemm", "sm_120a", m=size, n=size, k=k, dtype="float4_e2m1fn")
    assert "kind::mxf4nvf4" in kernel.ptx
    codes, arrays = operands(size, size, k)
    scales = np.random.default_rng(1).choice([0.5, 1, 1.5, 2, 3], (2 * size, k // 16))
    words = scales.astype(ml_dtypes.float8_e4m3fn).view(np.uint32)
    if size == 128:
        words = words.reshape(2, 4, 32, -1).transpose(0, 3, 2, 1).reshape(words.shape).copy()
    arrays |= {"S": words, "C": np.zeros((size, size), np.float32)}
    kernel.run(arrays)
    values = codes.view(ml_dtypes.float4_e2m1fn).astype(float) * scales.repeat(16, 1)
    np.testing.assert_array_equal(arrays["C"], values[:size] @ values[size:].T)


def test_integer_gemm(upstream):
    kernel = upstream("four_bit_gemm", "sm_80", m=64, n=32, k=128, dtype="int4")
    assert re.search(r"mma\.sync\S*\.s4\.s4", kernel.ptx)
    codes, arrays = operands(64, 32, 128)
    arrays["C"] = np.zeros((64, 32), np.int32)
    kernel.run(arrays)
    values = codes.view(ml_dtypes.int4).astype(int)
    np.testing.assert_array_equal(arrays["C"], values[:64] @ values[64:].T)
