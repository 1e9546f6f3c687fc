"""Views of a part of UB, and tiles whose shape is known only at run time."""

import numpy as np
import pytest

import tilelang
import tilelang.ascend.language as T
from tilelang import tvm
from tilelang.layout import Layout, make_strided_slice
from tilelang.simulator import Fault

X = np.arange(256, dtype=np.float32)
Flat = T.Tensor((256,), T.float32)


@pytest.mark.parametrize("strides, offset", [((8, 1), 16), ((24, 1), 3), ((32, 2), 1), ((1, 4), 0)])
def test_a_view_has_strides_and_an_offset(run, strides, offset):
    @T.prim_func
    def main(X: Flat, Y: T.Tensor((4, 8), T.float32)):
        with T.Kernel(1):
            x = T.alloc_shared((256,), T.float32)
            view = T.decl_buffer((4, 8), T.float32, data=x.data, strides=strides, elem_offset=offset)
            T.copy(X, x)
            with T.SimtVF(threads=32):
                for i, j in T.Parallel(4, 8):
                    Y[i, j] = view[i, j]

    rows, columns = np.ogrid[:4, :8]
    np.testing.assert_array_equal(run(main, X), X[offset + rows * strides[0] + columns * strides[1]])


def test_the_copy_engines_take_a_slice_through_a_layout(run):
    @T.prim_func
    def main(X: T.Tensor((8, 32), T.float32), Y: T.Tensor((3, 16), T.float32)):
        with T.Kernel(1):
            x = T.alloc_shared((8, 32), T.float32)
            T.copy(X, x)
            turned = Layout((32, 8), lambda i, j: (j, i))
            T.copy(make_strided_slice(x, turned, [tvm.ir.Range(8, 24), tvm.ir.Range(2, 5)]), Y)

    np.testing.assert_array_equal(run(main, X.reshape(8, 32)), X.reshape(8, 32)[2:5, 8:24])


def test_what_a_view_reads_from_memory_is_read_at_each_use_unless_it_has_a_name(run):
    @T.prim_func
    def main(X: Flat, Y: T.Tensor((3, 3), T.float32)):
        with T.Kernel(1):
            x, step = T.alloc_shared((256,), T.float32), T.alloc_shared((1,), T.int32)
            T.copy(X, x)
            step[0] = 7
            first = step[0]
            fixed = T.decl_buffer((8,), T.float32, data=x.data, strides=(first,))
            strided = T.decl_buffer((8,), T.float32, data=x.data, strides=(step[0],))
            moved = T.decl_buffer((2, step[0]), T.float32, data=x.data, elem_offset=step[0] * 10)
            for i in T.serial(3):
                step[0] = i + 1
                Y[i, 0], Y[i, 1], Y[i, 2] = fixed[2], strided[2], moved[1, 0]

    np.testing.assert_array_equal(run(main, X), [[14, 2, 11], [14, 4, 22], [14, 6, 33]])


@pytest.mark.parametrize(
    "shape, offset, index, code",
    [(64, 200, 0, "view-size"), (8, -1, 0, "view-size"), (8, 0, 256, "index-range")],
)
def test_a_view_stays_inside_its_tile(shape, offset, index, code):
    with pytest.raises(tilelang.CompileError) as refusal:

        @T.prim_func
        def main():
            with T.Kernel(1):
                x = T.alloc_shared((256,), T.float32)
                view = T.decl_buffer((shape,), T.float32, data=x.data, elem_offset=offset)
                view[index] = 1

    assert refusal.value.code == code


def test_tiles_without_a_bound_share_what_is_left_of_ub(run):
    n = T.dynamic("n")

    @T.prim_func
    def main(X: T.Tensor((3, 4, n), T.float32), Y: T.Tensor((3, n), T.float32)):
        with T.Kernel(1):
            x = T.alloc_shared((4, T.ceildiv(n, 8) * 8), T.float32)
            y = T.alloc_shared((n,), T.float32)
            for k in T.Pipelined(3, num_stages=2):
                T.copy(X[k, :, :], x[:, :n])
                with T.SimtVF(threads=64):
                    for j in T.Parallel(n):
                        y[j] = x[0, j] + x[3, j]
                T.copy(y, Y[k, :])

    for size in (1, 65, 5000):
        x = np.arange(12 * size, dtype=np.float32).reshape(3, 4, size)
        np.testing.assert_array_equal(run.kernel(x) if size > 1 else run(main, x), x[:, 0] + x[:, 3])
    with pytest.raises(Fault, match="`x` is larger than"):
        run.kernel(np.zeros((3, 4, 15000), np.float32))


def test_a_tile_with_a_bound_takes_only_that_much_in_any_memory(run):
    m = T.dynamic("m")

    @T.prim_func
    def main(
        A: T.Tensor((m, 16), T.float32), B: T.Tensor((16, 16), T.float32), C: T.Tensor((m, 16), T.float32)
    ):
        with T.Kernel(T.ceildiv(m, 32)) as block:
            rows = T.min(m - block * 32, 32)
            a, b = T.alloc_l1((rows, 16), T.float32), T.alloc_l1((16, 16), T.float32)
            c = T.alloc_l0c((rows, 16), T.float32)
            T.copy(A[block * 32, 0], a)
            T.copy(B, b)
            T.gemm(a, b, c, transpose_B=True, clear_accum=True)
            T.copy(c, C[block * 32, 0])

    a, b = np.resize(X, (45, 16)) % 7, X.reshape(16, 16) % 5
    np.testing.assert_array_equal(run(main, a, b), a @ b.T)


def test_a_packed_matrix_is_copied_to_l1_through_pointers(run):
    @T.prim_func
    def main(
        X: T.Tensor((264,), T.float32), B: T.Tensor((16, 16), T.float32), C: T.Tensor((16, 16), T.float32)
    ):
        with T.Kernel(1):
            x, c = T.alloc_shared((264,), T.float32), T.alloc_l0c((16, 16), T.float32)
            a, b = T.alloc_l1((16, 16), T.float32), T.alloc_l1((16, 16), T.float32)
            view = T.decl_buffer((256,), T.float32, data=x.data, elem_offset=8)
            T.copy(X, x)
            T.ascend_nd2nz_post_copy(
                T.access_ptr(a, "w"),
                T.access_ptr(view[0]),
                16,
                16,
                src_pitch=16,
                dst_pitch=16,
                dtype=T.float32,
            )
            T.copy(B, b)
            T.gemm(a, b, c, transpose_B=True, clear_accum=True)
            T.copy(c, C)

    packed = np.concatenate([X[:8], X.reshape(16, 2, 8).swapaxes(0, 1).ravel()])
    np.testing.assert_array_equal(run(main, packed, np.eye(16, dtype=np.float32)), X.reshape(16, 16))
