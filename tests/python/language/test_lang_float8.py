import ml_dtypes
import numpy as np
import pytest
import torch

import tilelang.language as T

FORMATS = ["float8_e4m3fn", "float8_e5m2"]


def converter(n, source, result):
    @T.prim_func
    def main(x: T.Tensor((n,), source), y: T.Tensor((n,), result)):
        with T.Kernel(T.ceildiv(n, 512)) as block:
            tile = T.alloc_shared((512,), result)
            T.copy(x[block * 512], tile)
            T.copy(tile, y[block * 512])

    return main


def every_value(name):
    return np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, name))


def assert_same(got, want):
    got, want = got.astype(np.float64), want.astype(np.float64)
    np.testing.assert_array_equal(got, want)
    assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()


@pytest.mark.parametrize("name", FORMATS)
def test_every_value_widens_exactly(run, name):
    assert_same(run(converter(256, name, "float32"), every_value(name), out_idx=1), every_value(name))


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
def test_narrowing_rounds_to_even_and_saturates(run, name, source):
    steps = every_value(name)[:128].astype(source)
    steps = steps[np.isfinite(steps)]
    ties = steps[:-1] + np.diff(steps) / 2
    even = np.where(np.arange(len(ties)) % 2, steps[1:], steps[:-1])
    x = np.concatenate(
        [steps, np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf), [65504, np.inf, np.nan]]
    )
    want = np.concatenate([steps, steps[:-1], even, steps[1:], [steps[-1], steps[-1], np.nan]])
    x, want = np.concatenate([x, -x]).astype(source), np.concatenate([want, -want])
    assert_same(run(converter(len(x), source, name), x, out_idx=1), want)


@pytest.mark.parametrize("name", FORMATS)
def test_constants_arithmetic_and_reductions(run, name):
    @T.prim_func
    def main(x: T.Tensor((4, 32), name), y: T.Tensor((4, 32), name), top: T.Tensor((4,), name)):
        with T.Kernel(1):
            tile = T.alloc_fragment((4, 32), name)
            largest = T.alloc_fragment((4,), name)
            T.fill(tile, -0.75)
            for i, j in T.Parallel(4, 32):
                tile[i, j] = T.min(-x[i, j] * tile[i, j], T.max_value(name))
            T.reduce_max(tile, largest, dim=1)
            T.copy(tile, y)
            T.copy(largest, top)

    dtype = getattr(torch, name)
    x = torch.linspace(-20, 20, 128).reshape(4, 32).to(dtype)
    y, top = run(main, x, out_idx=[1, 2])
    want = (x.float() * 0.75).to(dtype).float()
    assert y.dtype == dtype and torch.equal(y.float(), want) and torch.equal(top.float(), want.amax(1))


@pytest.mark.parametrize("name", FORMATS)
def test_gemm(run, name):
    @T.prim_func
    def main(a: T.Tensor((32, 64), name), b: T.Tensor((32, 64), name), c: T.Tensor((32, 32), T.float32)):
        with T.Kernel(1):
            left, right = T.alloc_shared((32, 32), name), T.alloc_shared((32, 32), name)
            total = T.alloc_fragment((32, 32), T.float32)
            T.clear(total)
            for k in T.Pipelined(2, num_stages=2):
                T.copy(a[0, k * 32], left)
                T.copy(b[0, k * 32], right)
                T.gemm(left, right, total, transpose_B=True)
            T.copy(total, c)

    a, b = (torch.randint(-8, 9, (2, 32, 64), generator=torch.manual_seed(0)) / 4).to(getattr(torch, name))
    assert torch.equal(run(main, a, b, out_idx=2), a.float() @ b.float().T)


def test_atomics_are_refused(refused):
    with refused("bad-argument", "8-bit float"):

        @T.prim_func
        def main(x: T.Tensor((1,), T.float8_e5m2)):
            with T.Kernel(1):
                T.atomic_add(x[0], 1.0)  # here
