"""Triton's PTX gives the reference values with no alarm, and an alarm once it is damaged."""

import ml_dtypes
import numpy as np
import pytest
import triton.language as tl
import triton_programs as programs
from ptx_sources import ASYNC_WAITS, BARRIERS, TritonKernel, without

from tilelang.simulator import Fault


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def assert_races_without(pattern, kernel, grid):
    with pytest.raises(Fault, match=r"triton_programs\.py|standard\.py") as caught:
        kernel.run(grid, without(pattern, kernel.ptx))
    assert caught.value.kind == "race"


def test_softmax():
    x = normal(7, 781)
    y = np.zeros_like(x)
    kernel = TritonKernel(programs.softmax, [x, y, np.int32(781)], BLOCK=1024)
    kernel.run(7)
    np.testing.assert_allclose(y, softmax(x), rtol=1e-5)
    assert_races_without(BARRIERS, kernel, 7)


@pytest.mark.parametrize(
    ("dtype", "accumulator", "tolerance", "instruction"),
    [
        (np.float16, np.float32, 1e-4, "m16n8k16.row.col.f32.f16"),
        (np.float16, np.float16, 0.1, "m16n8k16.row.col.f16.f16"),
        (ml_dtypes.bfloat16, np.float32, 1e-4, "m16n8k16.row.col.f32.bf16"),
        (ml_dtypes.float8_e5m2, np.float32, 1e-4, "m16n8k16.row.col.f32.f16"),
        (np.float32, np.float32, 0.1, "m16n8k8.row.col.f32.tf32"),
        (np.float64, np.float64, 1e-12, "m8n8k4.row.col.f64"),
        (np.int8, np.int32, 0, "m16n8k32.row.col.satfinite.s32.s8"),
    ],
)
def test_ragged_matmul(dtype, accumulator, tolerance, instruction):
    m, n, k = 100, 80, 144
    scale = 30 if dtype is np.int8 else 1
    a, b = (scale * normal(m, k)).astype(dtype), (scale * normal(k, n)).astype(dtype)
    c = np.zeros((m, n), accumulator)
    args = [a, b, c, *np.int32([m, n, k])]
    kernel = TritonKernel(programs.matmul, args, BM=64, BN=64, BK=32, SUM=getattr(tl, c.dtype.name))
    assert instruction in kernel.ptx
    kernel.run((2, 2))
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64), rtol=0, atol=tolerance)
    assert_races_without(BARRIERS, kernel, (2, 2))
    assert_races_without(ASYNC_WAITS, kernel, (2, 2))


def test_matmul_with_odd_sizes():
    m, n, k = 33, 45, 71
    a, b, c = normal(m, k, dtype=np.float16), normal(k, n, dtype=np.float16), np.zeros((m, n), np.float32)
    args = [a, b, c, *np.int32([m, n, k])]
    kernel = TritonKernel(programs.matmul, args, num_warps=8, BM=32, BN=32, BK=16, SUM=tl.float32)
    kernel.run((2, 2))
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), atol=1e-4)
    assert_races_without(BARRIERS, kernel, (2, 2))


def test_causal_attention():
    q, k, v = normal(3, 2, 256, 64, dtype=np.float16)
    out = np.zeros_like(q)
    args = [q, k, v, out, np.int32(256), np.float32(0.125)]
    kernel = TritonKernel(programs.causal_attention, args, BM=128, BN=64, D=64)
    kernel.run((2, 2))
    scores = q.astype(np.float32) @ k.astype(np.float32).swapaxes(1, 2) / 8
    np.testing.assert_allclose(out, softmax(np.where(np.tri(256), scores, -np.inf)) @ v, atol=2e-3)
    assert_races_without(BARRIERS, kernel, (2, 2))
    assert_races_without(ASYNC_WAITS, kernel, (2, 2))


def test_transpose():
    x, y = normal(80, 48, dtype=np.float16), np.zeros((48, 80), np.float16)
    kernel = TritonKernel(programs.transpose, [x, y, np.int32(80), np.int32(48)], BLOCK=64)
    kernel.run((2, 1))
    np.testing.assert_array_equal(y, x.T)
    assert_races_without(BARRIERS, kernel, (2, 1))


def test_scan_sort_and_argmax():
    x = np.random.default_rng(0).integers(-1000, 1000, (3, 256), np.int32)
    sums, ordered, largest = np.zeros_like(x), np.zeros_like(x), np.zeros(3, np.int32)
    kernel = TritonKernel(programs.scan_and_sort, [x, sums, ordered, largest], BLOCK=256)
    kernel.run(3)
    np.testing.assert_array_equal(sums, x.cumsum(1))
    np.testing.assert_array_equal(ordered, np.sort(x))
    np.testing.assert_array_equal(largest, x.argmax(1))
    assert_races_without(BARRIERS, kernel, 3)


def test_histogram():
    x = np.random.default_rng(0).integers(0, 64, 5 * 512, np.int32)
    by_votes, by_atomics = np.zeros((2, 64), np.int32)
    kernel = TritonKernel(programs.histogram, [x, by_votes, by_atomics], BLOCK=512, BINS=64)
    kernel.run(5)
    np.testing.assert_array_equal(by_votes, np.bincount(x))
    np.testing.assert_array_equal(by_atomics, np.bincount(x))
    assert_races_without(BARRIERS, kernel, 5)


def test_lock_orders_blocks():
    x = np.random.default_rng(0).integers(1, 1000, (40, 256), np.int32)
    total, lock = np.zeros(256, np.int32), np.zeros(1, np.int32)
    kernel = TritonKernel(programs.sum_under_lock, [x, total, lock], BLOCK=256)
    kernel.run(40)
    np.testing.assert_array_equal(total, x.sum(0))
    with pytest.raises(Fault, match=r"race: .* `args\[1\]"):
        kernel.run(40, kernel.ptx.replace(".acq_rel", ".relaxed"))
