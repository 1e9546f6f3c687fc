"""TMA's modes that add to a tensor, and that load the patches of an image."""

import ml_dtypes  # noqa: F401
import numpy as np
import pytest
from chips import SM_90, SM_100, product, small_numbers

import tilelang
import tilelang.language as T

ADD, IM2COL = "cp.reduce.async.bulk.tensor", ".im2col."


@pytest.fixture(autouse=True)
def simulate(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")


def adding(dtype, shape, use_tma=True, tile=(32, 64), also=""):
    """Each of three blocks adds two tiles, one on top of the other, at the row that `starts` gives it."""

    @T.prim_func
    def main(x: T.Tensor((3, 2, *tile), dtype), starts: T.Tensor((4,), T.int32), y: T.Tensor(shape, dtype)):
        with T.Kernel(3, threads=128) as block:
            part = T.alloc_shared(tile, dtype)
            row = starts[block] if use_tma else block * 16
            for k in T.serial(2):
                T.copy(x[block, k, :, :], part)
                T.atomic_add(y[row, 0], part, use_tma=use_tma)
            if also == "publishes":
                T.sync_threads()
                T.atomic_add(starts[3], 1, memory_order="release")
            if also == "raises":
                T.atomic_max(y[39, 0], -100)

    return main


def adds_by_tma(dtype, columns=64, dynamic=False, target=SM_90, starts=(0, 16, 32), **how):
    kernel = tilelang.compile(
        adding(dtype, (40, T.dynamic("n") if dynamic else columns), **how), target=target
    )
    x, y = small_numbers(dtype, (3, 2, *how.get("tile", (32, 64))), (40, columns))
    want = np.pad(y.astype(float), [(32, 64), (0, 64)])
    for start, tiles in zip(starts, x.astype(float).sum(1), strict=True):
        want[32 + start :][: len(tiles), : tiles.shape[1]] += tiles
    kernel(x, np.int32([*starts, 0]), y)
    np.testing.assert_array_equal(y.astype(float), want[32:72, :columns])
    return ADD in kernel.ptx


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int32", "int64"])
def test_a_tile_is_added_and_clipped_at_every_edge(dtype):
    assert adds_by_tma(dtype, columns=56, starts=(-5, 3, 30))


def test_a_shared_tile_is_added_by_tma_unasked_unless_it_is_small():
    assert adds_by_tma("float32", use_tma=False, target=SM_100)
    assert not adds_by_tma("float32", use_tma=False, tile=(8, 16))


def test_a_kernel_that_publishes_its_sums_gets_tma_only_if_it_asks():
    assert adds_by_tma("float32", also="publishes")
    assert not adds_by_tma("float32", also="publishes", use_tma=False)


@pytest.mark.parametrize(
    "how", [{"dtype": "float64"}, {"dtype": "float16", "columns": 60}, {"dtype": "int32", "also": "raises"}]
)
def test_what_tma_cannot_add_is_added_by_threads(how):
    assert not adds_by_tma(**how)


@pytest.mark.parametrize("columns", [64, 61])
def test_rows_of_a_run_time_length_pick_the_version(columns):
    assert adds_by_tma("float32", columns, dynamic=True)


def convolves_by_tma(image, window=3, stride=1, dilation=1, padding=1, depth=32, dynamic=False, **how):
    dtype, target = how.pop("dtype", "float16"), how.pop("target", SM_90)
    taps, reach = window * window * image[3], (window - 1) * dilation + 1
    x, w = small_numbers(dtype, image, (32, taps))
    padded = np.pad(x, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (reach, reach), (1, 2))
    patches = windows[:, ::stride, ::stride, :, ::dilation, ::dilation].transpose(0, 1, 2, 4, 5, 3)
    want = product(patches.reshape(-1, taps), w.T)
    shape = [T.dynamic(name) for name in "nhwc"] if dynamic else image
    # Past the last tap, only the zeros that im2col gives keep these ones out of the result.
    w = np.pad(w, [(0, 0), (0, -taps % depth)], constant_values=1)

    @T.prim_func
    def main(X: T.Tensor(shape, dtype), W: T.Tensor(w.shape, dtype), Y: T.Tensor(want.shape)):
        with T.Kernel(T.ceildiv(len(want), 64), threads=128) as block:
            a, b = T.alloc_shared((64, depth), dtype), T.alloc_shared((32, depth), dtype)
            c = T.alloc_fragment((64, 32), T.float32)
            T.clear(c)
            for k in T.Pipelined(T.ceildiv(taps, depth), num_stages=2):
                T.im2col(X, a, block, k, window, stride, dilation, padding, eviction_policy="evict_last")
                T.copy(W[0, k * depth], b)
                T.gemm(a, b, c, transpose_B=True)
            T.copy(c, Y[block * 64, 0])

    kernel = tilelang.compile(main, out_idx=2, target=target, pass_configs=how)
    np.testing.assert_array_equal(kernel(x, w), want)
    return IM2COL in kernel.ptx


@pytest.mark.parametrize(
    "how",
    [
        {"image": (3, 5, 7, 32)},
        {"image": (2, 9, 8, 64), "stride": 2, "padding": 0, "target": SM_100},
        {"image": (2, 7, 6, 32), "window": 2, "stride": 3, "dilation": 2, "padding": 3, "dtype": "float32"},
        {"image": (2, 6, 6, 48), "depth": 64},
        {"image": (2, 6, 6, 128), "window": 1, "padding": 0, "depth": 128, "target": "cuda -arch=sm_120a"},
        {"image": (2, 5, 6, 32), "dynamic": True},
        {"image": (2, 5, 6, 24), "dynamic": True},
    ],
)
def test_the_producer_loads_patches(how):
    assert convolves_by_tma(**how)


@pytest.mark.parametrize(
    "how",
    [
        {"image": (2, 6, 6, 8)},
        {"image": (1, 20, 20, 32), "stride": 9},
        {"image": (2, 6, 6, 32), "tl.disable_warp_specialized": True},
    ],
)
def test_other_patches_are_gathered(how):
    assert not convolves_by_tma(**how)


@pytest.mark.parametrize("by_loop", [False, True])
@pytest.mark.parametrize(
    ("shape", "steps", "by_tma"),
    [
        ((64, 24), (0, 4), True),
        ((320, 4), (64, 0), True),
        ((300, 4), (64, 0), False),
        ((64, 24), (0, 3), False),
    ],
    ids=["widened", "one run", "ragged run", "unaligned"],
)
def test_the_producer_also_takes_a_load_with_short_rows(shape, steps, by_tma, by_loop):
    @T.prim_func
    def main(X: T.Tensor((64, 160), T.float16), S: T.Tensor(shape, T.float16), Y: T.Tensor((64, 64))):
        with T.Kernel(1, threads=128):
            a, s = T.alloc_shared((64, 32), T.float16), T.alloc_shared((64, 4), T.float16)
            c = T.alloc_fragment((64, 64), T.float32)
            T.clear(c)
            for k in T.Pipelined(5, num_stages=2):
                T.copy(X[0, k * 32], a)
                if by_loop:
                    for i, j in T.Parallel(64, 4):
                        s[i, j] = S[k * steps[0] + i, k * steps[1] + j]
                else:
                    T.copy(S[k * steps[0], k * steps[1]], s)
                T.gemm(a, a, c, transpose_B=True)
                for i, j in T.Parallel(64, 64):
                    c[i, j] += s[i, j // 16]
            T.copy(c, Y)

    kernel = tilelang.compile(main, out_idx=2, target=SM_90)
    x, s = small_numbers(np.float16, (64, 160), shape)
    parts = [np.pad(s, [(0, 20), (0, 0)])[k * steps[0] :, k * steps[1] :][:64, :4] for k in range(5)]
    np.testing.assert_array_equal(kernel(x, s), product(x, x.T) + sum(parts).repeat(16, 1))
    assert ("ld.global" not in kernel.ptx and "cp.async.c" not in kernel.ptx) == by_tma


@pytest.mark.parametrize("adds", [False, True])
def test_a_whole_tile_before_the_tensor_is_skipped(adds):
    @T.prim_func
    def main(places: T.Tensor((3,), T.int32), y: T.Tensor((64, 32))):
        with T.Kernel(3, threads=128) as block:
            tile = T.alloc_shared((32, 32), T.float32)
            T.fill(tile, block + 1)
            if adds:
                T.atomic_add(y[places[block] * 32, 0], tile)
            else:
                T.copy(tile, y[places[block] * 32, 0])

    kernel, y = tilelang.compile(main, target=SM_90), np.zeros((64, 32), np.float32)
    kernel(np.int32([-1, 1, 2]), y)
    assert (y[:32] == 0).all() and (y[32:] == 2).all() and "async.bulk.tensor" in kernel.ptx
