"""Kernels of less usual types, shapes and habits, on every target."""

import linecache

import ml_dtypes  # noqa: F401  # Lets NumPy name bfloat16.
import numpy as np
import pytest

import tilelang
import tilelang.language as T


def ints(*shape, dtype="float32", low=-3, high=4):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["int16", "uint32", "int64", "float16", "bfloat16", "float64"])
@pytest.mark.parametrize("op", ["add", "max"])
def test_atomics(run, dtype, op):
    @T.prim_func
    def main(A: T.Tensor((4, 37), dtype), B: T.Tensor((37,), dtype)):
        with T.Kernel(4, threads=64) as b:
            for i in T.Parallel(40):
                getattr(T, "atomic_" + op)(B[i], A[b, i])

    a = ints(4, 37, dtype=dtype, low=0, high=9)
    b = np.full(37, 3).astype(dtype)
    f = a.astype("float64")
    run(main, a, b)
    np.testing.assert_array_equal(
        b.astype("float64"), {"add": f.sum(0) + 3, "max": np.maximum(f.max(0), 3)}[op]
    )


@pytest.mark.parametrize(
    "dtype,acc,transposed",
    [
        ("float16", "float16", False),
        ("bfloat16", "bfloat16", True),
        ("float64", "float64", False),
        ("int8", "int32", True),
        ("uint8", "int32", False),
        ("int16", "int32", False),
    ],
)
def test_gemm_of_slices_in_each_type(run, dtype, acc, transposed):
    @T.prim_func
    def main(A: T.Tensor((64, 64), dtype), B: T.Tensor((64, 64), dtype), C: T.Tensor((64, 64), acc)):
        with T.Kernel(1):
            a = T.alloc_shared((64, 64), dtype)
            b = T.alloc_shared((64, 64), dtype)
            c = T.alloc_fragment((64, 64), acc)
            T.copy(A, a)
            T.copy(B, b)
            for k in T.serial(2):
                T.gemm(
                    a[k * 32 : (k + 1) * 32, :] if transposed else a[:, k * 32 : (k + 1) * 32],
                    b[k * 32 : k * 32 + 32, :],
                    c,
                    transpose_A=transposed,
                    clear_accum=k == 0,
                )
            T.copy(c, C)

    a, b = ints(2, 64, 64, low=0, high=2)
    np.testing.assert_array_equal(
        run(main, a.astype(dtype), b.astype(dtype), out_idx=2).astype("float64"),
        (a.T if transposed else a) @ b,
    )


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "bfloat16"])
@pytest.mark.parametrize("name", ["sum", "absmax"])
def test_reducing_a_middle_axis(run, dtype, name):
    @T.prim_func
    def main(A: T.Tensor((3, 10, 20), dtype), C: T.Tensor((3, 20), dtype)):
        with T.Kernel(1, threads=96):
            a = T.alloc_fragment((3, 10, 20), dtype)
            c = T.alloc_fragment((3, 20), dtype)
            T.copy(A, a)
            getattr(T, "reduce_" + name)(a, c, dim=1)
            T.copy(c, C)

    a = ints(3, 10, 20, low=0 if dtype == "bool" else -3, high=2)
    w = {"sum": a.sum(1), "absmax": abs(a).max(1)}[name]
    np.testing.assert_array_equal(
        run(main, a.astype(dtype), out_idx=1).astype("float64"), w.astype(dtype).astype("float64")
    )


def test_a_row_of_32768(run):
    @T.prim_func
    def main(A: T.Tensor((2, 32768), "float16"), C: T.Tensor((2, 32768), "float16")):
        with T.Kernel(2, threads=256) as b:
            a = T.alloc_fragment((32768,), "float32")
            s = T.alloc_fragment((1,), "float32")
            T.copy(A[b, :], a)
            T.reduce_max(a, s, dim=0)
            for i in T.Parallel(32768):
                C[b, i] = a[i] - s[0]

    a = ints(2, 32768, dtype="float16")
    np.testing.assert_array_equal(run(main, a, out_idx=1), a - 3)


def test_scalar_types_and_empty(run):
    n = T.dynamic("n")

    @T.prim_func
    def main(
        A: T.Tensor((n,), "float64"),
        h: T.float16,
        f: T.bool,
        u: T.uint8,
        own: T.int64,
        d: T.float64,
        bf: T.bfloat16,
    ):
        with T.Kernel(T.ceildiv(n, 32), threads=32) as b:
            for i in T.Parallel(32):
                A[b * 32 + i] = T.if_then_else(
                    f, T.float64(h) + T.float64(u) + T.float64(own) + d + T.float64(bf), 0
                )

    a = np.zeros(40)
    run(main, a, 1.5, True, 200, 2**40, 0.25, 2.0)
    assert (a == 203.75 + 2**40).all()
    run(main, np.zeros(0), 1.5, True, 200, 1, 0.25, 1.0)


def test_top_k_indexes_a_fragment_by_data(run):
    @T.prim_func
    def main(A: T.Tensor((64, 96), "float32"), Top: T.Tensor((64, 4), "int32")):
        with T.Kernel(1):
            a = T.alloc_fragment((64, 96), "float32")
            mx = T.alloc_fragment((64,), "float32")
            ix = T.alloc_fragment((64,), "int32")
            o = T.alloc_fragment((64, 4), "int32")
            T.copy(A, a)
            for k in T.serial(4):
                T.reduce_max(a, mx, dim=1)
                for i, j in T.Parallel(64, 96):
                    if a[i, j] == mx[i]:
                        ix[i] = j
                for i in T.Parallel(64):
                    a[i, ix[i]] = -1e9
                    o[i, k] = ix[i]
            T.copy(o, Top)

    a = np.random.default_rng(0).random((64, 96), dtype="float32")
    np.testing.assert_array_equal(run(main, a, out_idx=1), np.argsort(-a, 1)[:, :4])


def test_pairs_and_views_of_other_widths(run):
    @T.prim_func
    def main(
        A: T.Tensor((16, 64), "float32"),
        C: T.Tensor((16, 64), "float32"),
        D: T.Tensor((16, 128), "int16"),
        E: T.Tensor((16, 256), "uint8"),
    ):
        with T.Kernel(1):
            a = T.alloc_fragment((16, 64), "float32")
            s = T.alloc_shared((16, 64), "float32")
            T.copy(A, a)
            for i, j in T.Parallel(16, 32):
                x, y = a[i, 2 * j], a[i, 2 * j + 1]
                a[i, 2 * j] = -y
                a[i, 2 * j + 1] = x
            T.copy(a, C)
            T.copy(a, s)
            T.copy(T.view(a, (16, 128), "int16"), D)
            T.copy(T.view(s, (16, 256), "uint8"), E)

    a = np.random.default_rng(0).random((16, 64), dtype="float32")
    w = np.stack([-a[:, 1::2], a[:, ::2]], -1).reshape(16, 64)
    c, d, e = run(main, a, out_idx=[1, 2, 3])
    np.testing.assert_array_equal(c, w)
    np.testing.assert_array_equal(d, w.view("int16"))
    np.testing.assert_array_equal(e, w.view("uint8"))


def test_threads_copy_their_own_vectors(run):
    @T.prim_func
    def main(A: T.Tensor((1000,), "float16"), C: T.Tensor((1000,), "float16")):
        with T.Kernel(2, threads=64) as b:
            t = T.get_thread_binding()
            own = T.alloc_local((8,), "float16")
            shifted = T.alloc_local((12,), "float16")
            for v in T.vectorized(8):
                own[v] = A[(b * 64 + t) * 8 + v]
            T.copy(A[(b * 64 + t) * 8 : (b * 64 + t) * 8 + 12], shifted)
            for v in T.serial(8):
                own[v] += shifted[v + 4]
            T.copy(own, C[(b * 64 + t) * 8 : (b * 64 + t) * 8 + 8])

    a = ints(1000, dtype="float16")
    np.testing.assert_array_equal(run(main, a, out_idx=1), a + np.pad(a, (0, 4))[4:])


def test_a_parallel_loop_of_run_time_extent(run):
    n = T.dynamic("n")

    @T.prim_func
    def main(A: T.Tensor((5, n), "int32"), L: T.Tensor((5,), "int32"), C: T.Tensor((5, n), "int32")):
        with T.Kernel(5, threads=32) as b:
            f = T.alloc_fragment((128,), "int32")
            T.clear(f)
            for j in T.Parallel(L[b]):
                f[j] = A[b, j]
            T.cumsum(f)
            T.copy(f[0:n], C[b, 0:n])

    a = ints(5, 70, dtype="int32")
    own = np.array([0, 1, 33, 64, 70], "int32")
    np.testing.assert_array_equal(
        run(main, a, own, out_idx=2), (a * (np.arange(70) < own[:, None])).cumsum(1)
    )


def test_each_warp_group_has_its_own_product(run):
    @T.prim_func
    def main(A: T.Tensor((128, 64), "float16"), C: T.Tensor((128, 128), "float32")):
        with T.Kernel(1, threads=256):
            a = T.alloc_shared((128, 64), "float16")
            c0 = T.alloc_fragment((64, 128), "float32")
            c1 = T.alloc_fragment((64, 128), "float32")
            T.clear(c0)
            T.clear(c1)
            with T.ws(1):
                T.copy(A, a)
            with T.ws(0):
                T.gemm(a[0:64, :], a, c0, transpose_B=True)
            with T.ws(1):
                T.gemm(a[64:128, :], a, c1, transpose_B=True)
            T.copy(c0, C[0, 0])
            T.copy(c1, C[64, 0])

    a = ints(128, 64, dtype="float16")
    np.testing.assert_array_equal(run(main, a, out_idx=1), a.astype("float32") @ a.T)


def test_names_that_mean_something_in_c(run):
    @T.prim_func
    def größe(
        thread: T.Tensor((64,), "float32"),
        tl: T.Tensor((64,), "float32"),
        uint4: T.int32,
        half: T.float32,
        threadIdx: T.int32,
        warpSize: T.int32,
        NULL: T.int32,
        linux: T.int32,
        TL_INLINE: T.int32,
    ):
        with T.Kernel(1, threads=64) as blockIdx:
            register = T.alloc_shared((64,), "float32")
            T.copy(thread, register)
            for r in T.Parallel(64):
                lane = register[63 - r]
                uint3 = lane + uint4
                tl[r] = (
                    T.exp(uint3 * 0) * uint3
                    + half
                    + threadIdx
                    + warpSize
                    + NULL
                    + linux
                    + TL_INLINE
                    + blockIdx
                )

    a = ints(64)
    np.testing.assert_array_equal(run(größe, a, 1, 2.0, 3, 4, 5, 6, 7, out_idx=1), a[::-1] + 28)


def test_and_and_or_give_the_operand_that_decides(run):
    @T.prim_func
    def main(x: T.Tensor((8,), "int32"), tickets: T.Tensor((8,), "int32"), y: T.Tensor((5, 8), "float32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(8):
                y[0, i] = x[i] or 7
                y[1, i] = x[i] and 2.5
                y[2, i] = (i < 4 and x[i]) or -i
                y[3, i] = 3 if x[i] and x[7 - i] else 4
                y[4, i] = T.atomic_add(tickets[i], 1, return_prev=True) or 9

    x = np.array([0, 2, 0, -3, 5, 0, 6, 1], "int32")
    tickets = x.copy()
    y = run(main, x, tickets, out_idx=2)
    want = [
        (v or 7, v and 2.5, (i < 4 and v) or -i, 3 if v and x[7 - i] else 4, v or 9) for i, v in enumerate(x)
    ]
    np.testing.assert_array_equal(y.T, want)
    np.testing.assert_array_equal(tickets, x + 1)


def test_maxima_of_nothing_but_nan(run):
    @T.prim_func
    def main(x: T.Tensor((2, 32), "float32"), y: T.Tensor((3, 2), "float32")):
        with T.Kernel(1, threads=32):
            tile, result = T.alloc_fragment((2, 32), "float32"), T.alloc_fragment((2,), "float32")
            T.copy(x, tile)
            for row, reduce in enumerate([T.reduce_max, T.reduce_min, T.reduce_absmax]):
                reduce(tile, result, dim=1)
                T.copy(result, y[row, :])

    x = np.full((2, 32), np.nan, "float32")
    x[1, 5] = -2
    assert run(main, x, out_idx=1).tolist() == [[-np.inf, -2], [np.inf, -2], [0, 2]]


def test_a_long_chain_of_loads_is_short_code_and_stays_lazy(run, target):
    def chase(table, start):
        for _ in range(40):
            start = table[start]
        return start

    @T.prim_func
    def main(x: T.Tensor((32,), "int32"), y: T.Tensor((2, 32), "int32")):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            tile = T.alloc_shared((32,), "int32")
            T.copy(x, tile)
            y[0, t] = chase(tile, t * 4096) if t < 1 else chase(x, t)
            steps = T.alloc_var("int32")
            while chase(x, steps) != t:
                steps += 1
            y[1, t] = steps

    x = np.random.default_rng(0).permutation(32).astype("int32")
    ends = chase(x, np.arange(32))
    np.testing.assert_array_equal(run(main, x, out_idx=1), [ends, ends.argsort()])
    assert len(tilelang.lower(main, target=target).kernel_source) < 100_000


@pytest.mark.parametrize("checked", [True, False])
def test_a_race_between_iterations_is_warned_of_at_its_line(recwarn, checked):
    @T.prim_func
    def main(a: T.Tensor((8, 16), "float32"), sums: T.Tensor((8,), "float32")):
        with T.Kernel(1, threads=32):
            for i, j in T.Parallel(8, 16):
                sums[i] += a[i, j]

    tilelang.compile(main, target="c", pass_configs={"tl.disable_data_race_check": not checked})
    found = [each for each in recwarn if "Data race: `sums[i]`" in str(each.message)]
    lines = [linecache.getline(each.filename, each.lineno).strip() for each in found]
    assert lines == ["sums[i] += a[i, j]"] * checked


def test_a_conversion_that_the_chip_lacks_does_not_repeat_its_operand():
    @T.prim_func
    def main(given: T.Tensor((1,), "float32"), y: T.Tensor((1,), "float8_e5m2")):
        with T.Kernel(1, threads=1):
            y[0] = T.float32(T.cast(given[0], "float8_e4m3fn")) + 1

    assert tilelang.lower(main, target="cuda -arch=sm_80").kernel_source.count("given[0]") == 1


def test_atomics_on_bytes_are_refused_for_gpus():
    @T.prim_func
    def main(flags: T.Tensor((3,), "int8")):
        with T.Kernel(1, threads=1):
            T.atomic_add(flags[2], 1)

    with pytest.raises(tilelang.CompileError, match="`flags` holds int8"):
        tilelang.lower(main, target="cuda")


def test_one_loop_proves_nothing_about_whether_another_runs(run):
    @T.prim_func
    def main(count: T.int32, visits: T.Tensor((16,), "int32")):
        with T.Kernel(1, threads=16):
            me = T.get_thread_binding()
            for _ in T.serial(me, 2, 16):
                visits[me] += 1
            for _ in T.serial(me, 2, 16):
                visits[me] += 10
            for _ in T.serial(count):
                visits[me] += 100
            if count > 0:
                visits[me] += 1000

    visits = np.zeros(16, np.int32)
    run(main, 0, visits)
    np.testing.assert_array_equal(visits, [11, 11] + [0] * 14)


@pytest.mark.parametrize("rows", [1, 2])
def test_what_one_iteration_stores_in_a_fragment_reaches_every_thread(run, rows):
    @T.prim_func
    def main(x: T.Tensor((rows, 256), T.float32), y: T.Tensor((rows, 256), T.float32)):
        with T.Kernel(1):
            tile = T.alloc_fragment((rows, 256), T.float32)
            total, mean = T.alloc_fragment((rows,), T.float32), T.alloc_fragment((rows,), T.float32)
            picked = T.alloc_fragment((1,), T.float32)
            T.copy(x, tile)
            T.reduce_sum(tile, total, dim=1)
            T.fill(mean, 1)
            for i in T.Parallel(rows):
                mean[i] += total[i] / 256
            for j in T.Parallel(256):
                if j == 77:
                    picked[0] = x[0, j]
            for i, j in T.Parallel(rows, 256):
                y[i, j] = tile[i, j] - mean[i] + picked[0]

    x = np.arange(rows * 256, dtype=np.float32).reshape(rows, 256)
    np.testing.assert_array_equal(run(main, x, out_idx=1), x - x.mean(1, keepdims=True) - 1 + 77)


def test_operations_keep_their_inner_barriers_when_the_program_places_its_own(run):
    @T.prim_func
    def main(x: T.Tensor((256,), T.int32), y: T.Tensor((256,), T.int32)):
        T.annotate_pass_configs({tilelang.PassConfigKey.TL_DISABLE_THREAD_STORAGE_SYNC: True})
        with T.Kernel(1, threads=256):
            tile = T.alloc_shared((256,), T.int32)
            part, total = T.alloc_fragment((256,), T.int32), T.alloc_fragment((1,), T.int32)
            T.copy(x, tile)
            T.sync_threads()
            T.cumsum(tile)
            T.sync_threads()
            T.copy(tile, part)
            T.reduce_sum(part, total)
            for i in T.Parallel(256):
                y[i] = part[255 - i] + total[0]

    x = ints(256, dtype="int32")
    np.testing.assert_array_equal(run(main, x, out_idx=1), x.cumsum()[::-1] + x.cumsum().sum())
