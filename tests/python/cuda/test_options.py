"""Each option that steers TileLang's machine code steers ours, or asks for what ours always does."""

import re
import warnings

import numpy as np
import pytest
from chips import SM_80, SM_90, SM_100, product, small_numbers

import tilelang
import tilelang.language as T
from tilelang._backends.cuda import nvrtc

ROLES = {"tl.enable_auto_warp_specialization": "role_based"}


@pytest.fixture(autouse=True)
def simulate(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")


def compiled(func, target, configs=None):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*schedule is not followed")
        return tilelang.compile(func, out_idx=-1, target=target, pass_configs=configs)


def reversed_rows(rows, stages, fill):
    @T.prim_func
    def main(x: T.Tensor((3, rows, 32)), y: T.Tensor((3, rows, 32))):
        with T.Kernel(1, threads=32):
            tile = T.alloc_shared((rows, 32), T.float32)
            for k in T.Pipelined(3, num_stages=stages):
                fill(x, k, tile)
                for i, j in T.Parallel(rows, 32):
                    y[k, i, j] = tile[rows - 1 - i, 31 - j]

    return main


@pytest.mark.parametrize(("rows", "stages", "by_default"), [(1, 0, False), (32, 0, True), (4, 2, True)])
@pytest.mark.parametrize("wanted", [None, False, True])
@pytest.mark.parametrize("as_loop", [False, True])
def test_a_program_chooses_for_or_against_cp_async(rows, stages, by_default, wanted, as_loop):
    @T.macro
    def fill(x, k, tile):
        if as_loop:
            for i, j in T.Parallel(rows, 32, prefer_async=wanted):
                tile[i, j] = x[k, i, j]
        else:
            T.copy(x[k, :, :], tile, prefer_instruction={True: "cp_async", False: "sync"}.get(wanted))

    kernel = compiled(reversed_rows(rows, stages, fill), SM_80)
    (x,) = small_numbers(np.float32, (3, rows, 32))
    np.testing.assert_array_equal(kernel(x), x[:, ::-1, ::-1])
    assert ("cp.async" in kernel.ptx) == (by_default if wanted is None else wanted)


@pytest.mark.parametrize("waits", [True, False])
def test_a_loop_of_copies_can_stay_in_flight_until_the_programs_wait(waits):
    hints = {"prefer_async": True, "annotations": {"parallel_async_without_async_commit_wait": True}}

    @T.prim_func
    def main(x: T.Tensor((64, 32)), order: T.Tensor((32,), T.int32), y: T.Tensor((32, 32))):
        with T.Kernel(1, threads=64):
            ring, rows = T.alloc_shared((2, 8, 32), T.float32), T.alloc_shared((8,), T.int32)
            for k in range(5):
                if k < 4:
                    T.copy(order[k * 8], rows)
                    for i, j in T.Parallel(8, 32, **hints):
                        ring[k % 2, i, j] = x[rows[i], j]
                if waits:
                    T.ptx_commit_group()
                    T.ptx_wait_group(1)
                if k > 0:
                    for i, j in T.Parallel(8, 32):
                        y[k * 8 - 8 + i, j] = ring[(k - 1) % 2, 7 - i, j]

    kernel = compiled(main, SM_80)
    x = np.arange(2048, dtype=np.float32).reshape(64, 32)
    order = np.arange(63, 0, -2, dtype=np.int32)
    np.testing.assert_array_equal(kernel(x, order), x[order.reshape(4, 8)[:, ::-1].ravel()])
    assert "cp.async.cg" in kernel.ptx and "wait_all" not in kernel.ptx
    assert ("wait_group 0" in kernel.ptx.rpartition("st.global")[0]) != waits


def row_sums(**hints):
    @T.prim_func
    def main(x: T.Tensor((4, 2048)), y: T.Tensor((4,))):
        with T.Kernel(1, threads=128):
            held, sums = T.alloc_fragment((4, 2048), T.float32), T.alloc_fragment((4,), T.float32)
            T.annotate_layout({held: T.Fragment((4, 2048), lambda i, j: (j // 16, i * 16 + j % 16))})
            T.copy(x, held)
            T.reduce_sum(held, sums, dim=1, **hints)
            T.copy(sums, y)

    return main


@pytest.mark.parametrize("batch", [1, 2, 4])
def test_all_results_of_a_reduction_share_one_barrier(batch):
    kernel = compiled(row_sums(batch=batch), SM_80)
    (x,) = small_numbers(np.float32, (4, 2048))
    np.testing.assert_array_equal(kernel(x), x.sum(1))
    assert kernel.ptx.count("bar.sync") == 1


@pytest.mark.parametrize(
    ("hints", "configs", "pairs"),
    [
        ({}, {}, True),
        ({"annotations": {"enable_fadd2": False}}, {}, False),
        ({}, {"tl.enable_fp32x2_reduction": False}, False),
    ],
)
def test_sums_in_pairs_can_be_turned_off(hints, configs, pairs):
    kernel = compiled(row_sums(**hints), SM_100, configs)
    (x,) = small_numbers(np.float32, (4, 2048))
    np.testing.assert_array_equal(kernel(x), x.sum(1))
    assert ("sums_sums" in kernel.get_kernel_source()) == pairs


def test_a_reducer_can_be_kept_whole_in_every_thread():
    @T.prim_func
    def main(x: T.Tensor((8, 64)), y: T.Tensor((8,))):
        with T.Kernel(1, threads=128):
            sums, result = T.alloc_reducer((8,), T.float32), T.alloc_fragment((8,), T.float32)
            T.reducer_init(sums)
            for i, j in T.Parallel(8, 64):
                T.reducer_update(sums[i], x[i, j])
            T.finalize_reducer(sums, result)
            T.copy(result, y)

    (x,) = small_numbers(np.float32, (8, 64))
    for whole in (False, True):
        kernel = compiled(main, SM_80, {"tl.reducer_force_baseline": whole})
        np.testing.assert_array_equal(kernel(x), x.sum(1))
        assert ("float sums[8]" in kernel.get_kernel_source()) == whole


def test_guarded_accesses_are_whole_vectors_with_or_without_lower_ldgstg():
    @T.prim_func
    def main(x: T.Tensor((1000,), T.float16), y: T.Tensor((1016,), T.float16)):
        with T.Kernel(1, threads=128):
            for i in T.Parallel(1024):
                y[i] = x[i] + 1

    kernel = compiled(
        main, SM_80, {"tl.enable_lower_ldgstg": True, "tl.enable_lower_ldgstg_predicated": True}
    )
    (x,) = small_numbers(np.float16, (1000,))
    np.testing.assert_array_equal(kernel(x), np.pad(x, (0, 16)) + 1)
    assert re.findall(r"\b(?:ld|st)\.global\S*", kernel.ptx) == ["ld.global.nc.v4.u32", "st.global.v4.u32"]
    assert kernel.ptx == compiled(main, SM_80).ptx


@pytest.mark.parametrize("hoists", [True, False])
def test_a_test_that_no_iteration_changes_leaves_the_loop(hoists):
    @T.prim_func
    def main(x: T.Tensor((40, 4)), y: T.Tensor((40, 4))):
        with T.Kernel(1, threads=32):
            for i in range(40):
                for j in T.Parallel(4):
                    y[i, j] = x[i, j] * 2

    kernel = compiled(main, SM_80, {"tl.disable_loop_unswitching": not hoists})
    (x,) = small_numbers(np.float32, (40, 4))
    np.testing.assert_array_equal(kernel(x), x * 2)
    source = kernel.get_kernel_source()
    assert (source.index("if (thread < 4)") < source.index("for (int i ")) == hoists


@pytest.mark.parametrize(("target", "disabled"), [(SM_100, False), (SM_100, True), (SM_90, False)])
@pytest.mark.parametrize("by_hand", [False, True])
def test_accesses_have_256_bits_where_the_chip_and_nvrtc_do(target, disabled, by_hand):
    @T.prim_func
    def main(x: T.Tensor((200,), T.uint32), y: T.Tensor((256,), T.uint32)):
        with T.Kernel(1, threads=32):
            first = T.get_thread_binding() * 8
            if by_hand:
                T.stg256(y[first], T.ldg256(x[first], first < 200))
            else:
                for lane in T.vectorized(8):
                    y[first + lane] = x[first + lane]

    kernel = compiled(main, target, {"tl.disable_vectorize_256": disabled})
    x = np.arange(204, dtype=np.uint32)
    for start in (0, 4):
        np.testing.assert_array_equal(kernel(x[start:][:200]), np.pad(x[start:][:200], (0, 56)))
    is_wide = target is SM_100 and not disabled
    assert kernel.get_kernel_source().count("copy_bytes<32>") == 2 * is_wide
    accesses = re.findall(r"\b(?:ld|st)\.global\S*\.v(?:4\.[bu]64|8\.[bu]32)", kernel.ptx)
    assert len(accesses) == 2 * (is_wide and nvrtc.find().version >= (12, 9))


def persistent_gemm(depths, in_tensor_memory, tiles=5, clear=lambda k: k == 0):
    @T.prim_func
    def main(
        A: T.Tensor((tiles * 128, 192), T.float16),
        B: T.Tensor((64, 192), T.float16),
        C: T.Tensor((tiles * 128, 64)),
    ):
        with T.Kernel(2, threads=128) as block:
            a, b = T.alloc_shared((128, 64), T.float16), T.alloc_shared((64, 64), T.float16)
            held = T.alloc_fragment((128, 64), T.float32)
            sums = T.alloc_tmem((128, 64), T.float32) if in_tensor_memory else held
            for tile in T.Persistent([tiles], 2, block):
                T.annotate_ws_pipeline_depth(depths(a, sums))
                for k in T.Pipelined(3, num_stages=2):
                    T.copy(A[tile * 128, k * 64], a)
                    T.copy(B[0, k * 64], b)
                    T.gemm(a, b, sums, transpose_B=True, clear_accum=clear(k))
                if in_tensor_memory:
                    T.copy(sums, held)
                T.copy(held, C[tile * 128, 0])

    return main


def check_product(kernel):
    a, b = small_numbers(np.float16, (640, 192), (64, 192))
    np.testing.assert_array_equal(kernel(a, b), product(a, b.T))


@pytest.mark.parametrize("elects", [True, False])
def test_leaders_can_be_chosen_by_their_index(elects):
    kernel = compiled(
        persistent_gemm(lambda a, sums: {}, False), SM_90, {"tl.disable_shuffle_elect": not elects}
    )
    check_product(kernel)
    assert "cp.async.bulk.tensor" in kernel.ptx
    assert ("elect.sync" in kernel.ptx) == elects


@pytest.mark.parametrize(("configs", "depth", "versions"), [(ROLES, 4, 4), (ROLES, 1, 1), ({}, 4, 2)])
def test_a_tile_gets_the_versions_that_the_program_asks_for(configs, depth, versions):
    kernel = compiled(persistent_gemm(lambda a, sums: {a: depth}, False), SM_90, configs)
    check_product(kernel)
    assert kernel.get_kernel_source().count("mbarrier_init(&a_full") == versions


def test_more_versions_than_fit_become_fewer():
    check_product(compiled(persistent_gemm(lambda a, sums: {a: 40}, False), SM_90, ROLES))


def test_one_tile_is_stored_while_the_next_is_multiplied():
    kernel = compiled(persistent_gemm(lambda a, sums: {sums: 2}, True), SM_100, ROLES)
    check_product(kernel)
    source = kernel.get_kernel_source()
    assert "__launch_bounds__(192," in source and source.count("mbarrier_init(&sums_full") == 2


@pytest.mark.parametrize("clear", [lambda k: False, lambda k: k == 1])
def test_an_accumulator_that_carries_sums_to_the_next_tile_keeps_one_version(clear):
    with pytest.warns(Warning, match="an accumulator gets several versions only"):
        tilelang.compile(
            persistent_gemm(lambda a, sums: {sums: 2}, True, clear=clear), target=SM_100, pass_configs=ROLES
        )


def test_a_depth_is_a_positive_number():
    with pytest.raises(tilelang.CompileError, match="depth_map"):
        persistent_gemm(lambda a, sums: {a: 0}, False)
