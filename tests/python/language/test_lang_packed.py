"""Types of fewer than 8 bits, the rarer 8-bit floats, and buffers of vectors."""

import ml_dtypes
import numpy as np
import pytest
import torch

import tilelang
import tilelang.language as T

RNG = np.random.default_rng(0)
NIBBLES = ["int4", "uint4", "float4_e2m1fn"]


def pack(values, name):
    codes = np.asarray(values).astype(getattr(ml_dtypes, name)).view(np.uint8) & 15
    return codes[..., ::2] | codes[..., 1::2] << 4


def unpack(packed, name):
    codes = np.stack([packed.view(np.uint8) & 15, packed.view(np.uint8) >> 4], -1)
    return codes.reshape(*packed.shape[:-1], -1).view(getattr(ml_dtypes, name)).astype(np.float32)


def random_bytes(*shape):
    return RNG.integers(0, 256, shape, dtype=np.uint8)


@pytest.mark.parametrize(
    "name",
    [
        "float8_e3m4",
        "float8_e4m3fnuz",
        "float8_e4m3b11fnuz",
        "float8_e5m2fnuz",
        "float6_e2m3fn",
        "float6_e3m2fn",
    ],
)
def test_rarer_floats_convert_both_ways(run, name):
    kind = getattr(ml_dtypes, name)
    every = np.arange(1 << ml_dtypes.finfo(kind).bits, dtype=np.uint8).view(kind)
    steps = np.unique(every.astype(np.float32)[np.isfinite(every.astype(np.float32))])
    ties = steps[:-1] + np.diff(steps) / 2
    x = np.concatenate([steps, ties, np.nextafter(ties, np.inf), np.float32([np.inf, -1e9, -0.0])])

    @T.prim_func
    def main(
        codes: T.Tensor(every.shape, name),
        values: T.Tensor(x.shape, T.float32),
        wide: T.Tensor(every.shape, T.float32),
        narrow: T.Tensor(x.shape, name),
    ):
        with T.Kernel(1):
            T.copy(codes, wide)
            T.copy(values, narrow)

    wide, narrow = run(main, every, x, out_idx=[2, 3])
    np.testing.assert_array_equal(wide, every.astype(np.float32))
    np.testing.assert_array_equal(
        narrow.view(np.uint8), x.clip(steps[0], steps[-1]).astype(kind).view(np.uint8)
    )


def test_scales_round_up_to_a_power_of_two(run):
    @T.prim_func
    def main(
        x: T.Tensor((8,), T.float32), codes: T.Tensor((9,), T.float8_e8m0fnu), y: T.Tensor((9,), T.float32)
    ):
        with T.Kernel(1, threads=1):
            for i in T.serial(9):
                codes[i] = x[i] if i < 8 else T.float8_e8m0fnu(3)
                y[i] = codes[i]

    x = np.float32([1, 1.001, 0.3, -8, 0, np.inf, np.nan, 2**-126.5])
    codes, y = run(main, x, out_idx=[1, 2])
    assert list(codes.view(np.uint8)) == [127, 128, 126, 130, 0, 254, 255, 1, 129]
    np.testing.assert_array_equal(y, codes.astype(np.float32))


@pytest.mark.parametrize("name", NIBBLES)
def test_nibbles_pass_through_every_scope(run, name):
    @T.prim_func
    def main(
        x: T.Tensor((20, 96), name),
        values: T.Tensor((20, 96), T.float32),
        wide: T.Tensor((20, 96), T.float32),
        narrow: T.Tensor((20, 96), name),
    ):
        with T.Kernel(2, 2) as (bx, by):
            tile = T.alloc_shared((16, 64), name)
            held = T.alloc_fragment((16, 64), name)
            T.copy(x[bx * 16, by * 64], tile)
            T.copy(tile, held)
            T.copy(held, wide[bx * 16, by * 64])
            for i, j in T.Parallel(16, 64):
                held[i, j] = values[bx * 16 + i, by * 64 + j]
            T.copy(held, tile)
            T.copy(tile, narrow[bx * 16, by * 64])

    x = random_bytes(20, 48)
    values = np.float32(RNG.integers(0 if name == "uint4" else -24, 25, (20, 96)) / 4)
    wide, narrow = run(main, x, values, out_idx=[2, 3])
    np.testing.assert_array_equal(wide, unpack(x, name))
    rounded = values if name.startswith("float") else np.trunc(values)
    np.testing.assert_array_equal(narrow.view(np.uint8), pack(rounded, name))


def test_a_store_leaves_the_other_half_of_its_byte(run):
    @T.prim_func
    def main(order: T.Tensor((128,), T.int32), y: T.Tensor((2, 128), T.int4), z: T.Tensor((7,), T.int4)):
        with T.Kernel(1):
            tile = T.alloc_shared((128,), T.int4)
            for i in T.Parallel(128):
                tile[order[i]] = i - 3
            T.copy(tile[0:99], y[1, 5:104])
            for i in T.Parallel(10):
                z[i] = z[i + 20] - 1

    order, y, z = RNG.permutation(128).astype(np.int32), random_bytes(2, 64), np.zeros(4, np.uint8)
    want = unpack(y, "int4")
    want[1, 5:104] = ((np.argsort(order) - 3 + 8) % 16 - 8)[:99]
    run(main, order, y, z)
    np.testing.assert_array_equal(unpack(y, "int4"), want)
    assert list(z) == [255, 255, 255, 15]


def test_views_see_the_packed_bits(run):
    @T.prim_func
    def main(x: T.Tensor((8, 32), T.float32), words: T.Tensor((3, 32), T.uint32)):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            tile = T.alloc_shared((8, 32), T.float4_e2m1fn)
            held = T.alloc_fragment((8, 32), T.float4_e2m1fn)
            own = T.alloc_local((8,), T.float4_e2m1fn)
            T.copy(x, tile)
            T.copy(x, held)
            T.copy(x[t // 4, t % 4 * 8 : t % 4 * 8 + 8], own)
            T.copy(T.view(tile, (32,), T.uint32), words[0, :])
            T.copy(T.view(held, (32,), T.uint32), words[1, :])
            words[2, t] = T.view(own, (1,), T.uint32)[0]

    x = np.float32(RNG.normal(0, 3, (8, 32)))
    want = pack(x.clip(-6, 6), "float4_e2m1fn").view(np.uint32).ravel()
    np.testing.assert_array_equal(run(main, x, out_idx=1), [want] * 3)


def test_int4_products_are_exact(run):
    @T.prim_func
    def main(a: T.Tensor((32, 128), T.int4), b: T.Tensor((16, 128), T.int4), c: T.Tensor((32, 16), T.int32)):
        with T.Kernel(1, threads=64):
            left, right = T.alloc_shared((32, 64), T.int4), T.alloc_shared((16, 64), T.int4)
            total = T.alloc_fragment((32, 16), T.int32)
            T.clear(total)
            for k in T.Pipelined(2, num_stages=2):
                T.copy(a[0, k * 64], left)
                T.copy(b[0, k * 64], right)
                T.gemm(left, right, total, transpose_B=True)
            T.copy(total, c)

    a, b = random_bytes(32, 64), random_bytes(16, 64)
    np.testing.assert_array_equal(run(main, a, b, out_idx=2), unpack(a, "int4") @ unpack(b, "int4").T)


def fills(name, counts):
    @T.prim_func
    def main(x: T.Tensor((1,), T.int32), y: T.Tensor((2, len(counts), 64), name)):
        with T.Kernel(1, threads=1):
            for row, count in enumerate(counts):
                for i in T.vectorized(count):
                    y[0, row, i] = T.cast(-3, name)
                once = T.cast(T.atomic_add(x[0], -1, return_prev=True), name)
                y[1, row, T.Ramp(0, 1, count)] = T.Broadcast(once, count)

    return main


@pytest.mark.parametrize("name", [*NIBBLES, "int8", "uint8", "float8_e4m3fn", "bfloat16", "float32", "int64"])
def test_any_value_fills_any_number_of_lanes(run, name):
    bits = T.dtype(name).bits
    counts = [2**n for n in range(1, 7) if 2**n * bits <= 256]
    kind = getattr(ml_dtypes, name, name)
    x, y = np.int32([-1]), np.zeros((2, len(counts), 64 * bits // 8), np.uint8)
    run(fills(name, counts), x, y if bits == 4 else y.view(kind))
    want = np.zeros((2, len(counts), 64), np.int32)
    for row, count in enumerate(counts):
        want[:, row, :count] = [[-3], [-1 - row]]
    np.testing.assert_array_equal(y, pack(want, name) if bits == 4 else want.astype(kind).view(np.uint8))
    assert x[0] == -1 - len(counts)


@pytest.mark.parametrize("name", ["int4", "int8", "float8_e5m2"])
def test_a_gpu_fills_and_packs_with_wide_stores(name, tmp_path):
    @T.prim_func
    def main(s: T.int32, x: T.Tensor((128, 128), T.float16), y: T.Tensor((3, 128, 128), name)):
        with T.Kernel(1):
            held = T.alloc_fragment((128, 128), T.float16)
            T.fill(y[0, :, :], s)
            for i in T.vectorized(256 // T.dtype(name).bits):
                y[1, T.get_thread_binding(), i] = s
            T.copy(x, held)
            T.copy(held, y[2, :, :])

    tilelang.compile(main, target="cuda -arch=sm_80").export_ptx(tmp_path / "ptx")
    ptx = (tmp_path / "ptx").read_text()
    assert "st.global.v4.u32" in ptx.replace(".b32", ".u32")
    assert not any(narrow in ptx for narrow in ("st.global.u8", "st.global.b8", "atom.", "red.", "st.shared"))


def test_sizes_of_packed_tensors_count_elements(target):
    @tilelang.jit(target=target)
    def repeat(x):
        n, stride = T.const("n"), T.dynamic("stride")
        m = T.dynamic("m")
        x: T.StridedTensor((m, n), (stride, 1), T.float4_e2m1fn)
        y = T.empty((m, 2 * n), T.float4_e2m1fn)
        with T.Kernel(m) as row:
            for j in T.Parallel(2 * n):
                y[row, j] = x[row, j % n]
        return y

    if target != "cuda":
        x = torch.from_numpy(random_bytes(3, 20))[:, :8]
        y = repeat(x.view(torch.float4_e2m1fn_x2))
        assert y.dtype == torch.float4_e2m1fn_x2
        assert torch.equal(y.view(torch.uint8), torch.cat([x, x], 1))


def test_rows_of_a_packed_tensor_are_whole_bytes(refused):
    with refused("packed-shape", "`x`", "even"):

        @T.prim_func
        def main(x: T.Tensor((4, 7), T.int4)):  # here
            with T.Kernel(1):
                T.clear(x)

        tilelang.compile(main, target="c")


def test_buffers_and_variables_hold_vectors(run):
    @T.prim_func
    def main(
        x: T.Tensor((32,), T.float16x2),
        nibbles: T.Tensor((32,), T.int4x2),
        y: T.Tensor((32,), T.float32x2),
        swapped: T.Tensor((32,), T.int4x2),
    ):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            tile = T.alloc_shared((32,), T.float16x2)
            total = T.alloc_var(T.float32x2)
            T.copy(x, tile)
            for step in T.serial(2):
                total += tile[(t + step) % 32] * nibbles[t]
            y[t] = total
            swapped[t] = T.Shuffle([nibbles[t]], [1, 0])

    x, nibbles = np.float16(RNG.integers(-9, 9, 64)), random_bytes(32)
    y, swapped = run(main, x, nibbles, out_idx=[2, 3])
    np.testing.assert_array_equal(y, (x + np.roll(x, -2)) * unpack(nibbles, "int4"))
    np.testing.assert_array_equal(swapped.view(np.uint8), nibbles >> 4 | nibbles << 4)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn"])
def test_a_conversion_rounds_as_it_is_told(run, name):
    kind = getattr(ml_dtypes, name, np.float16)

    @T.prim_func
    def main(x: T.Tensor((256,), T.float32), y: T.Tensor((6, 256), name)):
        with T.Kernel(1):
            for i in T.Parallel(256):
                for row, mode in enumerate(["rn", "rz", "rp", "rm"]):
                    y[row, i] = T.cast(x[i], name, round=mode)
                y[4, i] = T.cast(x[i], name, round="rs", rbits=0)
                y[5, i] = T.cast(
                    1 + T.float32(ml_dtypes.finfo(kind).eps.item()) / 4, name, "rs", rbits=i * 257 * 33
                )

    steps = np.arange(1 << T.dtype(name).bits).astype(f"u{T.dtype(name).bytes}").view(kind).astype(np.float32)
    steps = np.unique(steps[np.isfinite(steps)])
    x = np.float32([*RNG.normal(0, 9, 250), 0, 1, 1e-9, -1e-9, np.inf, -np.inf])
    inside = x.clip(steps[0], steps[-1])
    up, down = steps[np.searchsorted(steps, inside)], steps[np.searchsorted(steps, inside, "right") - 1]
    inward = np.where(x < 0, up, down)
    y = run(main, x, out_idx=1).astype(np.float32)
    np.testing.assert_array_equal(y[:5], [inside.astype(kind).astype(np.float32), inward, up, down, inward])
    assert 0.2 < (y[5] > 1).mean() < 0.3
