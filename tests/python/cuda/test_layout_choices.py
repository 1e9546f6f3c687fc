"""Where the program leaves layouts and threads open, they are chosen to cost little."""

import re

import numpy as np
import pytest
from chips import SM_80, SM_90, product, small_numbers, source_of

import tilelang
import tilelang.language as T


def row_sums(rows, columns):
    @T.prim_func
    def main(x: T.Tensor((rows, columns), "float16"), y: T.Tensor((rows,), "float32")):
        with T.Kernel(1, threads=128):
            held = T.alloc_fragment((rows, columns), "float16")
            wide, sums = T.alloc_fragment((rows, columns), "float32"), T.alloc_fragment((rows,), "float32")
            T.clear(wide)
            T.copy(x, held)
            for i, j in T.Parallel(rows, columns):
                wide[i, j] += held[i, j]
            T.reduce_sum(wide, sums, dim=1)
            T.copy(sums, y)

    return main


@pytest.mark.parametrize(
    "rows, columns", [(64, 64), (1, 4096), (4, 512), (32, 32), (6, 24), (128, 8), (2, 64)]
)
def test_rows_are_summed_in_any_layout(run, rows, columns):
    (x,) = small_numbers(np.float16, (rows, columns))
    np.testing.assert_array_equal(run(row_sums(rows, columns), x, out_idx=1), x.sum(1, dtype=np.float32))


def test_a_fill_does_not_decide_the_width_of_the_loads():
    ptx = tilelang.compile(row_sums(64, 64), target=SM_80).ptx
    assert len(re.findall(r"ld\.global\S*", ptx)) == 4 and ptx.count("shfl.sync") <= 4 * 3


def combined_splits():
    @T.prim_func
    def main(x: T.Tensor((8,), "float32"), y: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=128):
            parts, total = T.alloc_fragment((8, 128), "float32"), T.alloc_fragment((128,), "float32")
            for k, j in T.Parallel(8, 128):
                parts[k, j] = x[k] * j
            T.reduce_max(parts, total, dim=0)
            for k in T.serial(8):
                for j in T.Parallel(128):
                    total[j] += parts[k, j]
            T.copy(total, y)

    return main


def test_a_loop_that_would_need_a_detour_chooses_the_layout(run):
    x = np.arange(8, dtype=np.float32)
    np.testing.assert_array_equal(run(combined_splits(), x, out_idx=1), np.arange(128) * 35)
    assert "shared_memory" not in source_of(combined_splits(), SM_80)


def running_sums():
    @T.prim_func
    def main(x: T.Tensor((16, 128), "float32"), y: T.Tensor((16, 128), "float32")):
        with T.Kernel(1, threads=128):
            held, sums = T.alloc_fragment((16, 128), "float32"), T.alloc_fragment((16, 128), "float32")
            carry = T.alloc_fragment((16,), "float32")
            T.clear(carry)
            T.copy(x, held)
            for i in T.Parallel(16):
                for j in T.serial(128):
                    carry[i] += held[i, j]
                    sums[i, j] = carry[i]
            T.copy(sums, y)

    return main


def test_a_serial_walk_along_rows_does_not_spill(run):
    (x,) = small_numbers(np.float32, (16, 128))
    np.testing.assert_array_equal(run(running_sums(), x, out_idx=1), x.cumsum(1))
    assert tilelang.compile(running_sums(), target=SM_90).n_spills == 0


def large_product(counts_threads):
    @T.prim_func
    def main(
        a: T.Tensor((256, 64), "float16"),
        b: T.Tensor((64, 128), "float16"),
        c: T.Tensor((256, 128), "float32"),
        count: T.Tensor((1,), "int32"),
    ):
        with T.Kernel(1, threads=128):
            a_tile, b_tile = T.alloc_shared((256, 32), "float16"), T.alloc_shared((32, 128), "float16")
            total = T.alloc_fragment((256, 128), "float32")
            T.clear(total)
            for k in T.Pipelined(2, num_stages=2):
                T.copy(a[0, k * 32], a_tile)
                T.copy(b[k * 32, 0], b_tile)
                T.gemm(a_tile, b_tile, total)
            T.copy(total, c)
            if counts_threads:
                T.atomic_add(count[0], 1)

    return main


@pytest.mark.filterwarnings("ignore::tilelang.PerformanceWarning")
@pytest.mark.parametrize("counts_threads", [False, True])
def test_a_program_cannot_tell_that_it_was_given_more_threads(run, counts_threads):
    a, b = small_numbers(np.float16, (256, 64), (64, 128))
    count = np.zeros(1, np.int32)
    np.testing.assert_array_equal(run(large_product(counts_threads), a, b, count, out_idx=2), product(a, b))
    assert count[0] == 128 * counts_threads


def test_accumulators_that_overflow_their_threads_get_more():
    kernel = tilelang.compile(large_product(False), target=SM_80)
    assert kernel.launches()[0].block == (256, 1, 1) and kernel.n_spills == 0


def reduced_by(lanes, from_fragment):
    @T.prim_func
    def main(x: T.Tensor((32, 64), "float32"), y: T.Tensor((32,), "float32")):
        with T.Kernel(1, threads=128):
            held, sums = T.alloc_fragment((32, 64), "float32"), T.alloc_fragment((32,), "float32")
            partial = T.alloc_reducer((32,), "float32", op="sum")
            thread = lambda row, part: row % (128 // lanes) * lanes + part  # noqa: E731
            T.annotate_layout({partial: T.PartialFragment((32,), forward_thread_fn=thread, replicate=lanes)})
            if from_fragment:
                T.copy(x, held)
            T.reducer_init(partial)
            for i, j in T.Parallel(32, 64):
                T.reducer_update(partial[i], held[i, j] if from_fragment else x[i, j])
            T.finalize_reducer(partial, sums)
            T.copy(sums, y)

    return main


@pytest.mark.parametrize("from_fragment", [False, True])
@pytest.mark.parametrize("lanes, shuffles", [(4, 2), (32, 5)])
def test_a_partial_fragment_says_which_threads_share_a_row(run, lanes, shuffles, from_fragment):
    (x,) = small_numbers(np.float32, (32, 64))
    np.testing.assert_array_equal(run(reduced_by(lanes, from_fragment), x, out_idx=1), x.sum(1))
    assert source_of(reduced_by(lanes, from_fragment), SM_80).count("shuffle_xor") == shuffles
