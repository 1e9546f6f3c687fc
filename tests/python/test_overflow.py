"""Data wraps round wherever it is used, and sizes near the end of int32 are right or refused."""

import numpy as np
import pytest

import tilelang
import tilelang.language as T

FACTOR = 1103515245
HASHES = {
    "remainder": lambda v, lib: (v * FACTOR + 12345) % 1000,
    "small factors": lambda v, lib: (v * 40503 + 7) * 65599 % 1000,
    "square": lambda v, lib: v * v >> 22,
    "quotient": lambda v, lib: v * FACTOR // 3000000,
    "clamp": lambda v, lib: (np.clip if lib is np else T.clamp)(v * FACTOR, 0, 999),
    "magnitude": lambda v, lib: lib.abs(v * FACTOR) >> 22,
}


def keys(dtype):
    return np.random.default_rng(0).integers(0, 65536, 64).astype(dtype)


@pytest.mark.parametrize("dtype", ["uint16", "int32"])
@pytest.mark.parametrize("name", HASHES)
def test_a_hash_as_an_index(run, name, dtype):
    @T.prim_func
    def main(x: T.Tensor((64,), dtype), counts: T.Tensor((2, 1000), "int32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(64):
                T.atomic_add(counts[0, HASHES[name](T.int32(x[i]), T)], 1)
                v = T.int32(x[i])
                T.atomic_add(counts[1, HASHES[name](v, T)], 1)

    counts = np.zeros((2, 1000), "int32")
    run(main, keys(dtype), counts)
    places = HASHES[name](keys(dtype).astype("int32"), np)
    want = np.bincount(places[(places >= 0) & (places < 1000)], minlength=1000)
    np.testing.assert_array_equal(counts, [want, want])


def test_a_named_hash_in_a_bound_a_branch_and_a_value(run):
    @T.prim_func
    def main(x: T.Tensor((64,), "uint16"), seed: T.int32, y: T.Tensor((6, 64), "int32")):
        with T.Kernel(1, threads=64):
            t = T.get_thread_binding()
            v = T.int32(x[t])
            h = v * 65599
            for _ in range(h % 5):
                y[0, t] += 1
            if h % 5 == 0:
                y[1, t] = 1
            y[2, t] = h < 0
            y[3, t] = h // 7
            y[4, t] = x[(seed * 31 + t) % 61]
            y[5, t] = x[(T.int64(v) * 6364136223846793005 + 1) % 61]

    x, y = keys("uint16"), np.zeros((6, 64), "int32")
    run(main, x, 2**30 + 1, y)
    h, seeded = x.astype("int32") * 65599, np.full(64, 2**30 + 1, "int32") * 31 + np.arange(64, dtype="int32")
    wide = x.astype("int64") * 6364136223846793005 + 1
    np.testing.assert_array_equal(y, [h % 5, h % 5 == 0, h < 0, h // 7, x[seeded % 61], x[wide % 61]])


def test_tracing_does_not_work_out_a_hash_as_if_it_were_exact(run):
    @T.prim_func
    def main(x: T.Tensor((64,), "int32"), y: T.Tensor((3, 64), "int32")):
        with T.Kernel(64, threads=1) as b:
            for _ in range((x[b] * FACTOR + 12345) % 5):
                y[0, b] += 1
            for _ in T.Parallel(b * FACTOR % 5):
                T.atomic_add(y[1, b], 1)
            y[2, b] = x[7 - (b + 4000) * 1664525 * 31 >> 26]

    x, y, b = keys("int32"), np.zeros((3, 64), "int32"), np.arange(64, dtype="int32")
    run(main, x, y)
    places = 7 - (b + 4000) * 1664525 * 31 >> 26
    np.testing.assert_array_equal(y, [(x * FACTOR + 12345) % 5, b * FACTOR % 5, x[places] * (places >= 0)])


def test_a_position_read_from_memory_keeps_its_wide_loads():
    @T.prim_func
    def main(
        pages: T.Tensor((4,), "int32"), x: T.Tensor((8192,), "float32"), y: T.Tensor((4, 512), "float32")
    ):
        with T.Kernel(4, threads=128) as b:
            start = pages[b] * 512
            for i in T.Parallel(512):
                y[b, i] = x[start + i]

    ptx = tilelang.compile(main, target="cuda -arch=sm_80")._ptx()
    assert b"ld.global.nc.v4" in ptx


@pytest.fixture
def huge(target):
    """Zeros that take no memory until they are written."""
    if target == "cuda":
        pytest.skip("the tensors would be copied whole")
    return lambda *shape: np.zeros(shape, "int8")


def test_more_elements_than_int32_counts(run, huge):
    N = 2**31 + 1024

    @T.prim_func
    def main(A: T.Tensor((N,), "int8"), B: T.Tensor((N // 1024, 1024), "int8")):
        with T.Kernel(2, threads=64) as b:
            for i in T.Parallel(1024):
                A[(b + 2**21 - 1) * 1024 + i] = 1
                B[b + 2**21 - 1, i] = 2

    a, b = huge(N), huge(N // 1024, 1024)
    run(main, a, b)
    assert a[-2048:].all() and not a[-2049] and b[-2:].all()


def test_a_flat_view_of_more_elements_than_int32_counts(run, huge):
    m, n = T.dynamic("m"), T.dynamic("n")

    @T.prim_func
    def main(x: T.Tensor((m, n), "int8")):
        with T.Kernel(1, threads=32):
            flat = T.reshape(x, (m * n,))
            for i in T.Parallel(64):
                flat[i] = 1
                flat[(m - 1) * n + i] = 2

    x = huge(2**15 + 64, 2**16)
    run(main, x)
    assert x[0, :65].tolist() == [1] * 64 + [0] and x[-1, :65].tolist() == [2] * 64 + [0]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_count_of_steps_that_int32_cannot_work_out(run, huge, dtype):
    n = T.dynamic("n", dtype)

    @T.prim_func
    def main(x: T.Tensor((n,), "int8")):
        with T.Kernel(1, threads=1):
            for k in T.serial(T.ceildiv(n, 2**26)):
                x[k] = 1

    run(main, x := huge(2**31 - 2**26))
    assert x[:40].sum() == 31
    x = huge(2**31 - 2**20)
    if dtype == "int32":
        with pytest.raises(ValueError, match=r"test_overflow.py:\d+: `n \+ 67108863` is too large for int32"):
            run(main, x)
    else:
        run(main, x)
        assert x[:40].sum() == 32
