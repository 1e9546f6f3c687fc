"""Packed arithmetic, packed conversions and `redux`: the instructions, and that they keep every value."""

import ml_dtypes
import numpy as np
import pytest

import tilelang
import tilelang.language as T

HALVES = ["float16", "bfloat16"]
FLOAT8 = {"float8_e4m3fn": "e4m3x2", "float8_e5m2": "e5m2x2"}
IN_PTX = {"float16": "f16x2", "bfloat16": "bf16x2", "float32": "f32x2", **FLOAT8}


@pytest.fixture(autouse=True)
def simulated(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")


def numpy_type(name):
    return getattr(ml_dtypes, name, None) or np.dtype(name)


def awkward(name, count, seed=0):
    """Every pair of special values over seeds 0 and 1, then any bits, then numbers close enough to tie."""
    dtype, rng = numpy_type(name), np.random.default_rng(seed)
    limits = ml_dtypes.finfo(dtype)
    special = np.array([0, 1, np.inf, np.nan, limits.max, limits.smallest_subnormal, limits.tiny], np.float32)
    special = np.concatenate([special, -special]).astype(dtype)
    special = (np.tile if seed % 2 else np.repeat)(special, len(special))
    bits = np.frombuffer(rng.bytes(count // 2 * np.dtype(dtype).itemsize), dtype)
    return np.concatenate([special, bits, (rng.integers(-4096, 4096, count) / 512).astype(dtype)])[:count]


def run_as_on_the_cpu(func, arch, *args):
    """Gives the PTX, once the last parameter has the CPU's values. NaNs may differ in their bits."""
    kernel = tilelang.compile(func, out_idx=-1, target={"kind": "cuda", "arch": arch})
    with np.errstate(invalid="ignore"):
        got, want = (
            np.asarray(each(*args)).astype(np.float64)
            for each in (kernel, tilelang.compile(func, out_idx=-1, target="c"))
        )
    np.testing.assert_array_equal(got, want)
    assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()
    return kernel.ptx


def converter(count, source, result):
    @T.prim_func
    def main(x: T.Tensor((count,), source), y: T.Tensor((count,), result)):
        with T.Kernel(T.ceildiv(count, 1024), threads=128) as block:
            given, made = T.alloc_fragment((1024,), source), T.alloc_fragment((1024,), result)
            T.copy(x[block * 1024], given)
            T.copy(given, made)
            T.copy(made, y[block * 1024])

    return main


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a", "sm_100a"])
@pytest.mark.parametrize("name", HALVES)
def test_each_packed_operation_rounds_by_itself(name, arch):
    formulas = [
        lambda a, b: a * b + a,
        lambda a, b: a * b,
        lambda a, b: a - b,
        lambda a, b: T.fma(a, b, b),
        lambda a, b: T.max(T.abs(a), T.abs(b)),
        lambda a, b: T.min(-T.abs(a), -T.abs(b)),
        lambda a, b: T.floor(a + b) * T.cast(3, name),
    ]

    @T.prim_func
    def main(a: T.Tensor((2040,), name), b: T.Tensor((2040,), name), y: T.Tensor((7, 2040), name)):
        with T.Kernel(2, threads=128) as block:
            for row, formula in enumerate(formulas):
                for i in T.Parallel(1024):
                    y[row, block * 1024 + i] = formula(a[block * 1024 + i], b[block * 1024 + i])

    ptx = run_as_on_the_cpu(main, arch, awkward(name, 2040), awkward(name, 2040, 1))
    rounded = ["fma.rn"] + ["add.rn", "sub.rn", "mul.rn"] * (name == "float16" or arch != "sm_80")
    assert all(f"{each}.{IN_PTX[name]}" in ptx for each in [*rounded, "min", "max", "abs", "neg"])


@pytest.mark.parametrize("count", [7, 8])
def test_iterations_that_depend_on_each_other_keep_their_order(count):
    @T.prim_func
    def main(x: T.Tensor((32, count), T.float16), y: T.Tensor((32, 4, count), T.float16)):
        with T.Kernel(1, threads=32):
            thread = T.get_thread_binding()
            own, chain, late = (T.alloc_local((count + 1,), T.float16) for _ in range(3))
            total = T.alloc_var(T.float16)
            chain[0] = 1
            for i in T.unroll(count):
                own[i] = x[thread, i] * x[thread, i]
                scratch = T.alloc_var(T.float16)
                scratch += own[i] + x[thread, i]
                own[i] = scratch * scratch
            for i in T.unroll(count):
                chain[i + 1] = chain[i] * x[thread, i] + own[i] * x[thread, i]
            for i in T.serial(count):
                before = total
                total += own[i] * x[thread, i]
                late[i] = before * x[thread, i]
                if i % 3 == 0:
                    own[i] = late[i]
                late[i] = late[i] + own[i]
            for i in T.serial(count):
                y[thread, 0, i] = own[i]
                y[thread, 1, i] = chain[i + 1]
                y[thread, 2, i] = late[i]
                y[thread, 3, i] = total
            for i in T.unroll(count - 1):
                y[thread, 3, i + 1] = y[thread, 3, i] * own[i]

    x = np.random.default_rng(0).uniform(-1, 1, (32, count)).astype(np.float16)
    assert "mul.rn.f16x2" in run_as_on_the_cpu(main, "sm_80", x)


def test_a_choice_that_is_not_taken_loads_nothing():
    @T.prim_func
    def main(x: T.Tensor((8,), T.float16), y: T.Tensor((8,), T.float16)):
        with T.Kernel(1, threads=1):
            tile, made = T.alloc_shared((8,), T.float16), T.alloc_local((8,), T.float16)
            T.copy(x, tile)
            for i in T.unroll(8):
                made[i] = T.if_then_else(x[i] > 0, tile[i * 100000] * tile[0], x[i]) * x[i]
            T.copy(made, y)

    assert "mul.rn.f16x2" in run_as_on_the_cpu(main, "sm_80", np.float16([3, *range(-7, 0)]))


@pytest.mark.parametrize("arch", ["sm_89", "sm_100a"])
@pytest.mark.parametrize("wide", [*HALVES, "float32"])
@pytest.mark.parametrize("name", FLOAT8)
def test_float8_converts_in_pairs(name, wide, arch):
    every = np.arange(1024).astype(np.uint8).view(numpy_type(name))
    ptx = run_as_on_the_cpu(converter(1024, name, wide), arch, every)
    assert ptx.count(f"cvt.rn.f16x2.{IN_PTX[name]}") == 4
    ptx = run_as_on_the_cpu(converter(4088, wide, name), arch, awkward(wide, 4088))
    assert ptx.count(f"cvt.rn.satfinite.{IN_PTX[name]}.{'f16x2' if wide == 'float16' else 'f32'}") == 4


@pytest.mark.parametrize("name", HALVES)
def test_float32_narrows_in_pairs(name):
    @T.prim_func
    def main(x: T.Tensor((2044,)), y: T.Tensor((2044,), name)):
        with T.Kernel(2, threads=128) as block:
            for i in T.Parallel(1024):
                y[block * 1024 + i] = -T.cast(x[block * 1024 + i], name)

    ptx = run_as_on_the_cpu(main, "sm_80", awkward("float32", 2044))
    assert ptx.count(f"cvt.rn.{IN_PTX[name]}.f32") == 4


@pytest.mark.parametrize("arch", ["sm_100a", "sm_120a"])
@pytest.mark.parametrize("count", [2, 1022])
def test_float4_converts_in_pairs(count, arch):
    x = awkward("float32", 1022)[:count].copy()
    x[-57:] = (np.arange(-28, 29) / 4)[-count:]
    assert "cvt.rn.satfinite.e2m1x2.f32" in run_as_on_the_cpu(
        converter(count, "float32", "float4_e2m1fn"), arch, x
    )
    every = np.arange(count // 2).astype(np.uint8)
    for wide in ["float16", "float32"]:
        assert "mul.rn.f16x2" in run_as_on_the_cpu(converter(count, "float4_e2m1fn", wide), arch, every)


@pytest.mark.parametrize("arch", ["sm_80", "sm_100a"])
@pytest.mark.parametrize("name", [*HALVES, "float32"])
def test_pairs_that_the_program_wrote(name, arch):
    @T.prim_func
    def main(a: T.Tensor((512,), name), b: T.Tensor((512,), name), y: T.Tensor((6, 512), name)):
        with T.Kernel(1, threads=256):
            at = T.Ramp(T.get_thread_binding() * 2, 1, 2)
            for row, operation in enumerate([T.add2, T.sub2, T.mul2]):
                y[row, at] = operation(a[at], b[at])
            y[3, at] = T.max2(T.abs2(a[at]), T.abs2(b[at]))
            y[4, at] = T.min2(T.abs2(a[at]), T.abs2(b[at]))
            y[5, at] = T.fma2(a[at], b[at], a[at])

    ptx = run_as_on_the_cpu(main, arch, awkward(name, 512), awkward(name, 512, 1))
    assert (f"fma.rn.{IN_PTX[name]}" in ptx) == (name != "float32" or arch == "sm_100a")


def test_a_loop_of_float32_fma_is_packed_on_sm_100():
    @T.prim_func
    def main(a: T.Tensor((1024,)), b: T.Tensor((1024,)), y: T.Tensor((1024,))):
        with T.Kernel(1, threads=128):
            for i in T.Parallel(1024):
                y[i] = T.fma(a[i], b[i], a[i])

    ptx = run_as_on_the_cpu(main, "sm_100a", awkward("float32", 1024), awkward("float32", 1024, 1))
    assert ptx.count("fma.rn.f32x2") == 4


@pytest.mark.parametrize(("rows", "columns"), [(4, 128), (1, 1000), (16, 8)])
@pytest.mark.parametrize("name", ["int32", "uint32", "int8", "uint16", "int64"])
def test_a_whole_warp_reduces_integers_in_one_instruction(name, rows, columns):
    reductions = [T.reduce_sum, T.reduce_max, T.reduce_min, T.reduce_bitand, T.reduce_bitor, T.reduce_bitxor]

    @T.prim_func
    def main(x: T.Tensor((rows, columns), name), y: T.Tensor((6, rows), name)):
        with T.Kernel(1, threads=128):
            tile, result = T.alloc_shared((rows, columns), name), T.alloc_fragment((rows,), name)
            T.copy(x, tile)
            for row, reduce in enumerate(reductions):
                reduce(tile, result, dim=1)
                T.copy(result, y[row, :])

    x = np.frombuffer(np.random.default_rng(0).bytes(rows * columns * np.dtype(name).itemsize), name)
    ptx = run_as_on_the_cpu(main, "sm_80", (x & ~np.array(2, name) | 4).reshape(rows, columns))
    has_redux = columns >= 32 and name != "int64"
    assert ("redux.sync" in ptx, "shfl.sync" in ptx) == (has_redux, not has_redux)


def test_plain_float32_arithmetic_is_packed_on_sm_100():
    @T.prim_func
    def main(a: T.Tensor((1024,)), b: T.Tensor((1024,)), y: T.Tensor((3, 1024))):
        with T.Kernel(1, threads=128):
            left, right = T.alloc_fragment(1024, T.float32), T.alloc_fragment(1024, T.float32)
            T.copy(a, left)
            T.copy(b, right)
            for i in T.Parallel(1024):
                y[0, i] = left[i] + right[i]
            for i in T.Parallel(1024):
                y[1, i] = left[i] - right[i]
            for i in T.Parallel(1024):
                y[2, i] = left[i] * right[i]

    ptx = run_as_on_the_cpu(main, "sm_100a", awkward("float32", 1024), awkward("float32", 1024, 1))
    assert [ptx.count(f"{name}.rn.f32x2") for name in ("add", "sub", "mul")] == [4, 4, 4]


@pytest.mark.parametrize("flags", [[], ["--fmad=false"]])
def test_packed_products_of_float32_fuse_with_their_sums_unless_that_is_forbidden(flags):
    @T.prim_func
    def main(a: T.Tensor((1024,)), b: T.Tensor((1024,)), y: T.Tensor((3, 1024))):
        with T.Kernel(1, threads=128):
            left, right = T.alloc_fragment(1024, T.float32), T.alloc_fragment(1024, T.float32)
            T.copy(a, left)
            T.copy(b, right)
            for i in T.Parallel(1024):
                y[0, i] = left[i] * left[i] + right[i]
            for i in T.Parallel(1024):
                y[1, i] = left[i] * left[i] - right[i]
            for i in T.Parallel(1024):
                y[2, i] = right[i] - left[i] * left[i]

    kernel = tilelang.compile(main, out_idx=-1, target="cuda -arch=sm_100a", compile_flags=flags)
    a, b = np.random.default_rng(0).integers(-(2**14), 2**14, (2, 1024)).astype(np.float32)
    square = a * a if flags else a.astype(np.float64) ** 2
    np.testing.assert_array_equal(kernel(a, b), np.float32([square + b, square - b, b - square]))
    assert kernel.ptx.count("fma.rn.f32x2") == (0 if flags else 12)


@pytest.mark.parametrize(("rows", "columns", "axis"), [(64, 256, 1), (4, 1024, 1), (5, 999, 1), (32, 256, 0)])
def test_sums_of_float32_take_two_terms_at_a_time_on_sm_100(rows, columns, axis):
    count = (columns, rows)[axis]

    @T.prim_func
    def main(a: T.Tensor((rows, columns)), y: T.Tensor((count,))):
        with T.Kernel(1, threads=128):
            squares, sums = T.alloc_fragment((rows, columns), T.float32), T.alloc_fragment(count, T.float32)
            for i, j in T.Parallel(rows, columns):
                squares[i, j] = a[i, j] * a[i, j] - 3
            T.reduce_sum(squares, sums, dim=axis)
            T.copy(sums, y)

    values = np.random.default_rng(0).integers(-9, 9, (rows, columns)).astype(np.float32)
    values[1, 1], values[2, 2] = np.inf, np.nan
    ptx = run_as_on_the_cpu(main, "sm_100a", values)
    assert "add.rn.f32x2" in ptx or columns % 2


def test_a_running_sum_keeps_its_order_and_its_products_on_sm_100():
    @T.prim_func
    def main(a: T.Tensor((16,)), y: T.Tensor((1,))):
        with T.Kernel(1, threads=1):
            total = T.alloc_var(T.float32)
            for i in T.unroll(16):
                total += a[i] * a[i]
            y[0] = total

    assert "f32x2" not in run_as_on_the_cpu(main, "sm_100a", np.float32([4096] + [1] * 15))
