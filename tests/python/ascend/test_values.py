"""Edges of tensors, what differs between the vector cores, and the mistakes that the simulator finds."""

import numpy as np
import pytest

import tilelang
import tilelang.ascend.language as T
from tilelang.layout import make_ascend_compact_nz_layout
from tilelang.simulator import Fault

ROWS = np.arange(8 * 64, dtype=np.float32).reshape(8, 64)
Rows = T.Tensor((8, 64), T.float32)


@pytest.mark.parametrize("row, column", [(-3, 0), (2, -8), (6, 56), (-9, -64)])
def test_a_copy_whose_origin_is_read_from_data_is_clipped_on_all_sides(run, row, column):
    @T.prim_func
    def main(X: Rows, At: T.Tensor((2,), T.int32), Y: Rows):
        with T.Kernel(1):
            tile = T.alloc_shared((8, 64), T.float32)
            with T.SimdVF():
                T.fill(tile, 0)
            T.copy(X[At[0], At[1]], tile)
            T.copy(tile, Y)

    expected = np.pad(ROWS, 64)[64 + row : 72 + row, 64 + column : 128 + column]
    np.testing.assert_array_equal(run(main, ROWS, np.int32([row, column])), expected)


def test_simd_division_is_exact(run):
    @T.prim_func
    def main(X: Rows, Y: Rows):
        with T.Kernel(1):
            x = T.alloc_shared((8, 64), T.float32)
            T.copy(X, x)
            with T.SimdVF():
                for i in T.serial(8):
                    T.simd.vsts(x[i, 0], T.simd.vdiv(T.simd.vld(x[i, 0]), T.simd.vdup(7.0, "float32")))
            T.copy(x, Y)

    np.testing.assert_array_equal(run(main, ROWS), ROWS / np.float32(7))
    assert "exact_div" in run.kernel.kernel_source


def test_a_result_that_depends_on_unwritten_memory_is_a_fault(run):
    @T.prim_func
    def main(X: Rows, n: T.int32, Y: Rows):
        with T.Kernel(1):
            tile = T.alloc_shared((8, 64), T.float32)
            T.copy(X[:n, :], tile[:n, :])
            T.copy(tile, Y)

    with pytest.raises(Fault, match="`tile`") as fault:
        run(main, ROWS, 7)
    assert fault.value.kind == "uninitialised"


@pytest.mark.parametrize("rows, first, end", [(3, 0, 64), (4, 8, 61)])
def test_an_edge_that_nothing_writes_is_stored_as_zeros(run, rows, first, end):
    @T.prim_func
    def main(X: Rows, Y: Rows):
        with T.Kernel(1):
            x, y = T.alloc_shared((4, 64), T.float32), T.alloc_shared((4, 64), T.float32)
            for k in T.Pipelined(2, num_stages=2):
                T.copy(X[k * 4, 0], x)
                T.copy(x[:rows, first:end], y[:rows, first:end])
                T.copy(y, Y[k * 4, 0])

    expected = np.zeros((2, 4, 64), np.float32)
    expected[:, :rows, first:end] = ROWS.reshape(2, 4, 64)[:, :rows, first:end]
    with pytest.warns(RuntimeWarning, match="of `y` that nothing writes"):
        np.testing.assert_array_equal(run(main, ROWS), expected.reshape(8, 64))


def test_parallel_loops_and_registers_share_a_simd_scope(run):
    @T.prim_func
    def main(X: Rows, Y: Rows):
        with T.Kernel(1):
            x = T.alloc_buffer((8, 64), T.float32, scope="shared")
            T.copy(X, x)
            with T.SimdVF():
                for i in T.Parallel(8):
                    T.simd.vsts(x[i, 0], T.simd.vadds(T.simd.vld(x[i, 0]), 1.0))
                with T.Parallel(8, 5) as (i, j):
                    x[i, j] *= 2
            T.copy(x, Y)

    np.testing.assert_array_equal(run(main, ROWS), (ROWS + 1) * np.where(np.arange(64) < 5, 2, 1))


def test_scalar_conversions_in_a_simd_scope_run_in_threads(run):
    @T.prim_func
    def main(X: Rows, Y: T.Tensor((64,), T.float16)):
        with T.Kernel(1):
            x, y = T.alloc_shared((64,), T.float32), T.alloc_shared((64,), T.float16)
            T.copy(X[1, :], x)
            with T.SimdVF():
                for i in T.serial(64):
                    y[i] = x[i]
            T.copy(y, Y)

    np.testing.assert_array_equal(run(main, ROWS), ROWS[1])
    assert "__simd_vf__" not in run.kernel.kernel_source


def test_the_target_pto_runs_the_same_programs():
    @T.prim_func
    def main(X: Rows, Y: Rows):
        with T.Kernel(1):
            tile = T.alloc_shared((8, 64), T.float32)
            T.copy(X, tile)
            T.copy(tile, Y)

    np.testing.assert_array_equal(tilelang.compile(main, out_idx=-1, target="pto")(ROWS), ROWS)


def test_threads_that_store_to_one_place_are_a_fault(run):
    @T.prim_func
    def main(At: T.Tensor((64,), T.int32), Y: T.Tensor((64,), T.int32)):
        with T.Kernel(1):
            tile = T.alloc_shared((64,), T.int32)
            with T.SimtVF(64):
                tile[At[T.get_thread_binding()]] = T.get_thread_binding()
            T.copy(tile, Y)

    order = np.arange(64, dtype=np.int32)[::-1].copy()
    np.testing.assert_array_equal(run(main, order), order)
    with pytest.raises(Fault) as fault:
        run(main, order // 2)
    assert fault.value.kind == "race"


def with_a_product(finish):
    @T.prim_func
    def main(A: T.Tensor((16, 16), T.float32), Y: T.Tensor((24, 16, 16), T.float32)):
        with T.MixedKernel(1) as (_, sid):
            a, c = T.alloc_l1((16, 16), T.float32), T.alloc_l0c((16, 16), T.float32)
            T.copy(A, a)
            T.gemm(a, a, c, transpose_B=True, clear_accum=True)
            finish(c, Y, sid)

    return main


SQUARE = np.arange(256, dtype=np.float32).reshape(16, 16) % 5


def test_two_vector_cores_may_not_store_to_one_place():
    @T.macro
    def finish(c, Y, sid):
        half = T.alloc_shared((8, 16), T.float32)
        T.dual_copy(c, half)
        T.copy(half, Y[0, :8, :])

    with pytest.raises(RuntimeError, match="one vector core overwrites"):
        tilelang.lower(with_a_product(finish), target="ascend")


def test_more_hand_overs_than_flags(run):
    def finish(c, Y, sid):
        halves = [T.alloc_shared((8, 16), T.float32) for _ in range(24)]
        for half in halves:
            T.dual_copy(c, half)
        for n, half in reversed([*enumerate(halves)]):
            T.copy(half, Y[n, sid * 8 : sid * 8 + 8, :])

    assert (run(with_a_product(finish), SQUARE) == SQUARE @ SQUARE.T).all()


def test_each_vector_core_leaves_a_loop_in_its_own_time(run):
    @T.macro
    def finish(c, Y, sid):
        tile = T.alloc_shared((16, 16), T.float32)
        for i in T.serial(12):
            if i == 2 + sid:
                T.loop_break()
            T.copy(c, tile)
            T.copy(tile, Y[sid * 12 + i, :, :])

    result = np.zeros((24, 16, 16), np.float32)
    run(with_a_product(finish), SQUARE, result, out_idx=None)
    assert [n for n in range(24) if result[n].any()] == [0, 1, 12, 13, 14]
    assert (result[[0, 1, 12, 13, 14]] == SQUARE @ SQUARE.T).all()


def test_a_warp_reduces(run):
    @T.prim_func
    def main(X: Rows, Y: T.Tensor((64,), T.float32)):
        with T.Kernel(1), T.SimtVF(64):
            Y[T.get_thread_binding()] = T.warp_reduce_sum(X[0, T.get_thread_binding()])

    np.testing.assert_array_equal(run(main, ROWS), ROWS[0].reshape(2, 32).sum(1).repeat(32))


def test_a_given_layout_places_the_elements(run):
    @T.prim_func
    def main(X: T.Tensor((16, 16), T.float32), Y: T.Tensor((256,), T.float32)):
        with T.Kernel(1):
            tile = T.alloc_shared((16, 16), T.float32)
            T.annotate_layout({tile: make_ascend_compact_nz_layout(tile)})
            with T.SimtVF(64):
                for i, j in T.Parallel(16, 16):
                    tile[i, j] = X[i, j]
            T.copy(T.view(tile, (256,)), Y)

    np.testing.assert_array_equal(run(main, SQUARE), SQUARE.reshape(16, 2, 8).transpose(1, 0, 2).ravel())


def test_the_check_of_sources_knows_who_may_call_whom(run, check_source):
    test_a_warp_reduces(run)
    source = run.kernel.kernel_source.replace("namespace tl = tl_vf;", "asc_init();\nnamespace tl = tl_vf;")
    with pytest.raises(AssertionError):
        check_source(run.kernel, source)


def test_loops_in_two_stages_take_turns_with_one_buffer(run):
    @T.prim_func
    def main(X: Rows, Y: T.Tensor((2, 8, 64), T.float32)):
        with T.Kernel(1):
            scratch = T.alloc_shared((64,), T.float32)
            T.annotate_buffer_versions({scratch: 1})
            for row in T.Pipelined(8, num_stages=2, annotations={"enable_offset": True}):
                for stage in (0, 1):
                    with T.Stage(stage):
                        for _ in T.serial(1):
                            T.copy(X[row, :], scratch)
                            T.copy(scratch, Y[stage, row, :])

    assert (run(main, ROWS) == ROWS).all()


@pytest.mark.parametrize("rows, columns, blocks", [(9, 11, 4), (4, 16, 32), (1, 3, 2)])
def test_the_tile_scheduler_hands_out_each_tile_once(run, rows, columns, blocks):
    @T.prim_func
    def main(Visits: T.Tensor((rows, columns), T.int32)):
        with T.Kernel(blocks) as block:
            tiles = T.AscendTileScheduler(
                block_m=16, block_n=16, num_cores=blocks, shape_m=rows * 16, shape_n=columns * 16
            )
            tiles.init(block)
            while tiles.valid():
                m, n, _, _ = tiles.tile()
                Visits[m // 16, n // 16] += 1
                tiles.next_block()

    visits = np.zeros((rows, columns), np.int32)
    run(main, visits, out_idx=None)
    assert (visits == 1).all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_register_is_multiplied_and_then_added_to(run, dtype):
    @T.prim_func
    def main(Y: T.Tensor((128,), T.float32)):
        with T.Kernel(1):
            tile = T.alloc_shared((128,), dtype)
            with T.SimdVF():
                total = T.alloc_var(f"{dtype}x128", init=T.simd.vdup(3.0, dtype))
                T.simd.vmadd(total, T.simd.vdup(5.0, dtype), T.simd.vdup(7.0, dtype))
                T.simd.vsts(tile[0], total)
            with T.SimtVF(128):
                Y[T.get_thread_binding()] = tile[T.get_thread_binding()]

    assert (run(main) == 22).all()
