"""The forms of addresses, loads, barriers and fences that save instructions, and their values."""

import re

import numpy as np
import pytest
from chips import SM_80, SM_90, SM_100, product, small_numbers

import tilelang
import tilelang.language as T


@pytest.fixture(autouse=True)
def simulate(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")


def compiled(func, target=SM_80):
    return tilelang.compile(func, out_idx=-1, target=target)


def accesses(kernel, space):
    return re.findall(rf"\t(?:@\S+ )?((?:ld|st)\.{space}\S*)", kernel.ptx)


@pytest.mark.parametrize(
    ("place", "flips"),
    [
        (lambda i, j: i * 32 + (j ^ (i % 32)), True),
        (lambda i, j: i * 32 + (j // 4 ^ (i % 8)) * 4 + j % 4, True),
        (lambda i, j: i * 32 + (j ^ ((i + 5) % 32)), True),
        # Here the rows overlap the bits that are flipped.
        (lambda i, j: i * 36 + (j ^ (i % 32)), False),
    ],
)
def test_a_swizzle_costs_one_xor_where_its_bits_are_apart(place, flips):
    @T.prim_func
    def main(x: T.Tensor((32, 32), T.int32), y: T.Tensor((32, 32), T.int32)):
        with T.Kernel(1, threads=32):
            tile, row = T.alloc_shared((32, 32), T.int32), T.get_thread_binding()
            T.annotate_layout({tile: T.Layout((32, 32), place)})
            T.copy(x, tile)
            for j in range(32):
                y[j, row] = tile[row, j]

    kernel = compiled(main)
    x = np.arange(1024, dtype=np.int32).reshape(32, 32)
    np.testing.assert_array_equal(kernel(x), x.T)
    assert ("tl::swizzled" in kernel.get_kernel_source().rpartition("__syncthreads")[2]) == flips


@pytest.mark.parametrize("columns", [256, 4096])
def test_a_thread_keeps_what_it_would_read_back_from_a_tile(columns):
    @T.prim_func
    def main(x: T.Tensor((columns,)), y: T.Tensor((columns,))):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((columns,), T.float32)
            T.copy(x, tile)
            for i in T.Parallel(columns):
                y[i] = tile[i] * 2

    kernel = compiled(main)
    (x,) = small_numbers(np.float32, (columns,))
    np.testing.assert_array_equal(kernel(x), x * 2)
    assert not re.search(r"ld\.shared|bar\.sync|cp\.async", kernel.ptx)


@pytest.mark.parametrize(("target", "threads"), [(SM_80, 32), (SM_100, 32), (SM_80, (16, 1, 2))])
def test_copies_of_distant_rows_take_one_multiply_add_each(target, threads):
    @T.prim_func
    def main(x: T.Tensor((61, 1100)), y: T.Tensor((64, 32))):
        with T.Kernel(1, threads=threads):
            tile = T.alloc_shared((64, 32), T.float32)
            T.copy(x[0, 64], tile)
            for i, j in T.Parallel(64, 32):
                y[i, j] = tile[63 - i, j]

    kernel = compiled(main, target)
    x = np.arange(61 * 1100, dtype=np.float32).reshape(61, 1100)
    np.testing.assert_array_equal(kernel(x), np.pad(x[:, 64:96], ((0, 3), (0, 0)))[::-1])
    assert ("tl::step_far" in kernel.get_kernel_source()) == (threads == 32)


@pytest.mark.parametrize("target", [SM_80, SM_100])
def test_narrow_values_are_loaded_as_whole_words(target):
    @T.prim_func
    def main(x: T.Tensor((1000,), T.float16), y: T.Tensor((1024,), T.float32)):
        with T.Kernel(1, threads=128):
            for i in T.Parallel(1024, coalesced_width=8):
                y[i] = x[i] * x[i]

    kernel = compiled(main, target)
    (x,) = small_numbers(np.float16, (1000,))
    np.testing.assert_array_equal(kernel(x), np.pad(x * x, (0, 24)))
    assert [each[-7:] for each in accesses(kernel, "global") if each.startswith("ld")] in (
        [".v4.u32"],
        [".v4.b32"],
    )


def test_lanes_that_read_neighbours_out_of_order_share_their_loads():
    @T.prim_func
    def main(x: T.Tensor((512,)), y: T.Tensor((512,))):
        with T.Kernel(1, threads=128):
            for i in T.Parallel(512):
                y[i] = x[i % 2 * 256 + i // 2]

    kernel = compiled(main)
    x = np.arange(512, dtype=np.float32)
    np.testing.assert_array_equal(kernel(x), x.reshape(2, 256).T.ravel())
    assert sum(each.startswith("ld") for each in accesses(kernel, "global")) == 2


@pytest.mark.parametrize(("columns", "is_bulk"), [(1024, True), (1000, False)])
def test_a_normalised_row_takes_three_barriers_one_fence_and_one_store(columns, is_bulk):
    @T.prim_func
    def main(x: T.Tensor((2, 1024)), y: T.Tensor((2, columns))):
        with T.Kernel(2, threads=128) as row:
            tile, held = T.alloc_shared((1024,), T.float32), T.alloc_fragment((1024,), T.float32)
            low, high = T.alloc_fragment((1,), T.float32), T.alloc_fragment((1,), T.float32)
            T.copy(x[row, :], tile)
            T.copy(tile, held)
            T.reduce_min(held, low, dim=0)
            T.reduce_max(held, high, dim=0)
            for i in T.Parallel(1024):
                tile[i] = (held[i] - low[0]) * high[0]
            T.copy(tile, y[row, 0])

    kernel = compiled(main, SM_90)
    (x,) = small_numbers(np.float32, (2, 1024))
    np.testing.assert_array_equal(kernel(x), ((x + 2) * 2)[:, :columns])
    assert (kernel.ptx.count("bar.sync"), kernel.ptx.count("fence.proxy.async.shared")) == (3, 1)
    assert ("cp.async.bulk.global" in kernel.ptx) == is_bulk


def test_a_bulk_store_may_overwrite_its_input():
    @T.prim_func
    def main(x: T.Tensor((2, 1024)), y: T.Tensor((2, 1024))):
        with T.Kernel(2, threads=128) as row:
            tile = T.alloc_shared((1024,), T.float32)
            for i in T.Parallel(1024):
                tile[i] = x[row, i] * 2
            T.copy(tile, y[row, :])

    kernel = tilelang.compile(main, target=SM_90)
    (x,) = small_numbers(np.float32, (2, 1024))
    expected = x * 2
    kernel(x, x)
    np.testing.assert_array_equal(x, expected)
    assert "cp.async.bulk.global" in kernel.ptx


@pytest.mark.parametrize("grid", [(3, 2), (3, 8), (2, 9), (5, 4)])
@pytest.mark.parametrize("order", ["row", "column"])
def test_a_constant_grid_is_rasterised_without_dividing(grid, order):
    @T.prim_func
    def main(y: T.Tensor(grid, T.int32)):
        with T.Kernel(*grid, threads=1) as (bx, by):
            T.use_swizzle(4, order)
            T.atomic_add(y[bx, by], 1)

    kernel = tilelang.compile(main, target=SM_80)
    y = np.zeros(grid, np.int32)
    kernel(y)
    assert (y == 1).all()
    assert "%nctaid" not in kernel.ptx


@pytest.mark.parametrize("start", [0, 1])
def test_a_main_loop_tests_its_pointers_once(start):
    @T.prim_func
    def main(A: T.Tensor((64 * 128 + 8,), T.float16), start: T.int32, C: T.Tensor((64, 64))):
        with T.Kernel(1, threads=128):
            a, c = T.alloc_shared((64, 32), T.float16), T.alloc_fragment((64, 64), T.float32)
            source = T.make_tensor(T.address_of(A[start]), (64, 128), T.float16)
            T.clear(c)
            for k in range(4):
                T.copy(source[0, k * 32], a)
                T.gemm(a, a, c, transpose_B=True)
            T.copy(c, C)

    kernel = compiled(main)
    (x,) = small_numbers(np.float16, (64 * 128 + 8,))
    a = x[start:][: 64 * 128].reshape(64, 128)
    np.testing.assert_array_equal(kernel(x, start), product(a, a.T))
    source = kernel.get_kernel_source()
    assert source.index("& 15") < source.index("for (int k ") and source.count("for (int k") == 2


def test_rows_that_are_scattered_are_added_in_vectors():
    @T.prim_func
    def main(x: T.Tensor((8, 128)), rows: T.Tensor((7,), T.int32), y: T.Tensor((4, 128))):
        with T.Kernel(1, threads=128):
            for i, j in T.Parallel(8, 128):
                T.atomic_add(y[rows[i], j], x[i, j])

    kernel = tilelang.compile(main, target=SM_90)
    (x,) = small_numbers(np.float32, (8, 128))
    y = np.zeros((4, 128), np.float32)
    kernel(x, np.array([3, 0, 3, 4, -1, 1, 0], np.int32), y)
    np.testing.assert_array_equal(y, [x[1] + x[6], x[5], 0 * x[0], x[0] + x[2]])
    assert "v4.f32" in re.search(r"\tred\S+", kernel.ptx)[0]


def test_signed_halves_of_bytes_keep_their_signs():
    @T.prim_func
    def main(x: T.Tensor((256,), T.int8), y: T.Tensor((512,), T.int8)):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(512):
                y[i] = (x[i // 2] << T.cast(4 - i % 2 * 4, T.int8)) >> T.int8(4)

    kernel = compiled(main)
    x = np.arange(-128, 128).astype(np.int8)
    np.testing.assert_array_equal(kernel(x), np.stack([(x << 4) >> 4, x >> 4], 1).ravel())
    assert "tl::in_word" in kernel.get_kernel_source()


@pytest.mark.parametrize(("first", "by_warp"), [(64, True), (48, False)])
def test_roles_of_whole_warps_branch_on_the_warp(first, by_warp):
    @T.prim_func
    def main(x: T.Tensor((16,)), y: T.Tensor((16,))):
        with T.Kernel(1, threads=96):
            tile, full = T.alloc_shared((16,), T.float32), T.alloc_barrier(first)
            thread = T.get_thread_binding()
            if thread < first:
                if thread < 16:
                    tile[thread] = x[thread]
                T.mbarrier_arrive(full)
            else:
                T.mbarrier_wait_parity(full, 0)
                if thread >= 80:
                    y[thread - 80] = tile[95 - thread]

    kernel = compiled(main, SM_90)
    x = np.arange(16, dtype=np.float32)
    np.testing.assert_array_equal(kernel(x), x[::-1])
    assert ("if (warp" in kernel.get_kernel_source()) == by_warp


@pytest.mark.parametrize(("columns", "moves"), [(32, False), (256, True)])
def test_only_large_fragments_take_the_producers_registers(columns, moves):
    @T.prim_func
    def main(
        a: T.Tensor((128, 256), T.float16),
        b: T.Tensor((256, columns), T.float16),
        c: T.Tensor((128, columns), T.float32),
    ):
        with T.Kernel(1, threads=256):
            left, right = T.alloc_shared((128, 64), T.float16), T.alloc_shared((64, columns), T.float16)
            sums = T.alloc_fragment((128, columns), T.float32)
            T.clear(sums)
            for k in T.Pipelined(4, num_stages=2):
                T.copy(a[0, k * 64], left)
                T.copy(b[k * 64, 0], right)
                T.gemm(left, right, sums)
            T.copy(sums, c)

    kernel, (a, b) = compiled(main, SM_90), small_numbers(np.float16, (128, 256), (256, columns))
    np.testing.assert_array_equal(kernel(a, b), product(a, b))
    assert ("setmaxnreg" in kernel.ptx) == moves
    assert kernel.estimate().resident_blocks > 1 or moves


def test_the_loads_of_a_short_loop_are_in_flight_together():
    def powers(rounds):
        @T.prim_func
        def main(x: T.Tensor((rounds, 32), T.float32), y: T.Tensor((32,), T.float32)):
            with T.Kernel(1, threads=32):
                total, t = T.alloc_var(T.float32), T.get_thread_binding()
                for i in T.serial(rounds):
                    total += T.pow(x[i, t], total + 2)
                y[t] = total

        return compiled(main)

    assert len(accesses(powers(8), "global")) == 8 + 1
    assert len(accesses(powers(64), "global")) < 8 + 1
