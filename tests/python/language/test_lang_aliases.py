"""Several names for the same memory."""

import numpy as np
import pytest

import tilelang
import tilelang.language as T
from tilelang.layout import make_swizzled_layout

X = np.arange(1024, dtype=np.float32).reshape(16, 64)


@pytest.mark.parametrize("given_to", ["tile", "view", "both"])
def test_a_layout_reaches_every_view(run, given_to):
    @T.prim_func
    def main(x: T.Tensor((16, 64), T.float32), y: T.Tensor((32, 64), T.uint16)):
        with T.Kernel(1):
            tile = T.alloc_shared((16, 64), T.float32)
            halves = T.view(tile, (32, 64), T.uint16)
            layout = make_swizzled_layout(tile)
            if given_to != "view":
                T.annotate_layout({tile: layout})
            if given_to != "tile":
                T.annotate_layout({halves: layout.reshape((32, 64), 32, 16)})
            T.copy(x, tile)
            T.copy(halves, y)

    np.testing.assert_array_equal(run(main, X, out_idx=1), X.view(np.uint16).reshape(32, 64))


def test_a_reshaped_fragment_keeps_its_replicas_and_is_reduced_in_slices(run):
    layout = T.Fragment((16, 64), forward_thread_fn=lambda i, j, copy: copy * 64 + j, replicate=2)
    assert layout.reshape((64, 16)).replicate_size == 2

    @T.prim_func
    def main(x: T.Tensor((16, 64), T.float32), y: T.Tensor((64,), T.float32)):
        with T.Kernel(1):
            held, sums = T.alloc_fragment((16, 64), T.float32), T.alloc_fragment((64,), T.float32)
            rows = T.reshape(held, (64, 16))
            T.annotate_layout({held: layout, rows: layout.reshape((64, 16))})
            T.copy(x, held)
            T.reduce_sum(rows[:, 2:9], sums)
            T.copy(sums, y)

    np.testing.assert_array_equal(run(main, X, out_idx=1), X.reshape(64, 16)[:, 2:9].sum(1))


@pytest.mark.parametrize("allocate", [T.alloc_shared, T.alloc_fragment])
def test_views_with_contradicting_layouts_are_refused(refused, allocate):
    kind = T.Layout if allocate is T.alloc_shared else T.Fragment
    with refused("layout-conflict", "`tile`", "`flat`"):

        @T.prim_func
        def main():
            with T.Kernel(1):
                tile = allocate((8, 16), T.float32)
                flat = T.reshape(tile, (128,))
                T.annotate_layout({tile: kind((8, 16), lambda i, j: (j * 8 + i, 0))})
                T.annotate_layout({flat: kind((128,), lambda i: (i, 0))})  # here


def test_a_strided_tensor_has_views_with_strides(run):
    @T.prim_func
    def main(x: T.StridedTensor((16, 8), (64, 1), T.float32), y: T.Tensor((16, 4), T.int64)):
        with T.Kernel(1):
            T.copy(T.view(x, (16, 4), T.int64, strides=(32, 1)), y)

    np.testing.assert_array_equal(run(main, X[:, :8], out_idx=1), X[:, :8].copy().view(np.int64))


def test_a_safe_value_ends_with_its_block(run):
    @T.prim_func
    def main(x: T.Tensor((16, 64), T.float32), y: T.Tensor((3,), T.float32)):
        with T.Kernel(1, threads=1):
            with T.sblock():
                T.annotate_safe_value({x: 1})
                with T.sblock():
                    T.annotate_safe_value({x: 2})
                    y[0] = x[16, 0]
                y[1] = x[16, 0]
            y[2] = x[16, 0]

    assert run(main, X, out_idx=1).tolist() == [2, 1, 0]


def test_an_address_will_do_for_a_pointer(target):
    @T.prim_func
    def main(source: T.ptr, y: T.Tensor((2, 8), T.float32), n: T.int32):
        x = T.make_tensor(source, (n,), T.float32)
        pairs = T.make_tensor(source, (n // 2, 2), T.float32)
        with T.Kernel(1):
            T.copy(x[0], y[0, :])
            T.copy(pairs[0:8, 1], y[1, :])

    if target != "cuda":
        y = np.empty((2, 8), np.float32)
        tilelang.compile(main, target=target)(X.ctypes.data, y, 6)
        assert y.tolist() == [[0, 1, 2, 3, 4, 5, 0, 0], [1, 3, 5, 0, 0, 0, 0, 0]]


def test_a_barrier_splits_a_parallel_loop(run):
    @T.prim_func
    def main(x: T.Tensor((16, 64), T.float32), y: T.Tensor((16, 64), T.float32)):
        with T.Kernel(1):
            tile = T.alloc_shared((16, 64), T.float32)
            for i, j in T.Parallel(16, 64):
                tile[i, j] = x[i, j]
                T.sync_threads()
                y[i, j] = tile[15 - i, 63 - j]

    np.testing.assert_array_equal(run(main, X, out_idx=1), X[::-1, ::-1])


def test_a_reducer_can_be_finalized_in_each_round(run):
    @T.prim_func
    def main(x: T.Tensor((16, 64), T.float32), y: T.Tensor((16,), T.float32)):
        with T.Kernel(1):
            total, result = T.alloc_reducer((1,), T.float32), T.alloc_fragment((1,), T.float32)
            T.reducer_init(total)
            for row in T.serial(16):
                for j in T.Parallel(64):
                    T.reducer_update(total[0], x[row, j])
                T.finalize_reducer(total, result)
                T.copy(result, y[row : row + 1])

    np.testing.assert_array_equal(run(main, X, out_idx=1), X.sum(1).cumsum())


def test_branches_as_with_statements(run):
    @T.prim_func
    def main(y: T.Tensor((8,), T.int32)):
        with T.Kernel(1, threads=8):
            i, n = T.get_thread_binding(), T.alloc_var(T.int32)
            while n < i:
                n += 2
            with T.If(n == i):
                with T.Then():
                    n = 100
                with T.Else():
                    n = -n
            y[i] = n

    assert run(main, out_idx=0).tolist() == [100, -2, 100, -4, 100, -6, 100, -8]


def test_short_integers_do_not_wrap_on_the_way_to_a_wider_type(run):
    @T.prim_func
    def main(x: T.Tensor((2,), T.uint8), y: T.Tensor((4,), T.int32)):
        with T.Kernel(1, threads=1):
            y[0] = T.cast(x[0] << 20 | x[1] << 4, T.uint32)
            y[1] = x[0] * x[1]
            y[2] = T.cast(x[0] - x[1], T.float32)
            product = x[0] * x[1]
            y[3] = product

    assert run(main, np.uint8([200, 250]), out_idx=1).tolist() == [
        200 << 20 | 250 << 4,
        50000,
        -50,
        50000 % 256,
    ]


def test_simplifying_drops_unused_tensors():
    @tilelang.jit
    @tilelang.transform.simplify_prim_func
    def factory(with_bias):
        @T.prim_func
        def main(bias: T.Tensor((1,), T.int32), y: T.Tensor((1,), T.int32)):
            with T.Kernel(1):
                y[0] = bias[0] if with_bias else 7

        return main

    assert [len(factory.get_tir(each).params) for each in (True, False)] == [2, 1]


def test_a_reshape_may_join_run_time_extents(run):
    m, n = T.dynamic("m"), T.dynamic("n")

    @T.prim_func
    def main(x: T.Tensor((m, n, 4), T.float32), y: T.Tensor((16, 64), T.float32)):
        with T.Kernel(1):
            flat = T.reshape(x, (2, n * 2 * m))
            for i, j in T.Parallel(16, 64):
                value = flat[i // 8, i % 8 * 64 + j]
                flat = value + 1  # A name may go from a buffer to a number.
                y[i, j] = flat

    np.testing.assert_array_equal(run(main, X.reshape(8, 32, 4), out_idx=1), X + 1)
