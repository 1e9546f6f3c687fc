"""`Layout` and `Fragment`, by themselves and in kernels."""

import itertools

import numpy as np
import pytest

import tilelang
import tilelang.language as T
from tilelang import layout
from tilelang.layout import Fragment, Layout

SM_80 = {"kind": "cuda", "arch": "sm_80"}


def points(shape):
    return itertools.product(*map(range, shape))


def test_layout_reads_back_its_function():
    transposed = Layout((8, 16), lambda i, j: [j, i])
    assert transposed.get_input_shape() == (8, 16)
    assert transposed.get_output_shape() == (16, 8)
    assert transposed(1, 2) == (2, 1)
    assert transposed.map_linearized_forward_index([1, 2]) == 17
    assert str(transposed.get_linearized_forward_index()) == "_j * 8 + _i"


@pytest.mark.parametrize(
    "function", [lambda i, j: j * 6 + i, lambda i, j: [i, (j + i) % 10], lambda i, j: (i * 10 + j) * 7 % 60]
)
def test_inverse_and_reshape_agree_with_enumeration(function):
    forward = Layout((6, 10), function)
    back, flat = forward.inverse(), forward.reshape((60,))
    for i, j in points((6, 10)):
        assert back(*forward(i, j)) == (i, j)
        assert flat(i * 10 + j) == forward(i, j)


def test_equality_is_by_value():
    assert Layout((4, 4), lambda i, j: i ^ 1).is_equal(Layout((4, 4), lambda i, j: i // 2 * 2 + (i + 1) % 2))
    assert not Layout((4, 4), lambda i, j: i ^ 1).is_equal(Layout((4, 4), lambda i, j: i ^ 2))
    assert not Layout((4,), lambda i: i).is_equal(Layout((5,), lambda i: i))


def test_repeat_and_expand():
    base = Layout((8, 16), lambda i, j: [j, i])
    assert base.repeat(0, 2)(9, 3) == (1, 3, 1)
    assert base.expand([2])(1, 2, 3) == (1, 3, 2)
    with pytest.raises(ValueError, match="dim"):
        base.repeat(2, 2)
    with pytest.raises(ValueError, match="leading_shape"):
        base.expand([0])


def test_fragment_algebra():
    atom = layout.make_gemm_fragment_8x8()
    assert atom.get_thread_size() == 32
    assert atom.repeat([2, 2])(9, 3) == (5,)
    assert atom.repeat([2, 2], repeat_on_thread=True, lower_dim_first=False).map_forward_thread([0, 8]) == (
        64,
    )
    twice = atom.replicate(2)
    assert twice.map_forward_thread([1, 1, 2]) == (37,)
    assert twice.inverse()(1, 37) == (1, 3, 1)
    idle = Fragment((4,), forward_thread_fn=lambda i, replica: i + replica // 2 * 4, replicate=4)
    assert idle.condense_rep_var().replicate_size == 2


def test_a_layout_without_an_inverse_says_so():
    with pytest.raises(tilelang.CompileError, match="two elements in one place"):
        Layout((4, 4), lambda i, j: i + j).inverse()


@pytest.mark.parametrize(
    "owner", [lambda i, j: i * 8 + j % 8, lambda i, j: (i * 24 + j) * 5 % 96, lambda i, j: 32 + j]
)
def test_a_fragment_layout_decides_who_holds_each_element(owner, monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")

    @T.prim_func
    def main(holders: T.Tensor((12, 24), "int32"), sums: T.Tensor((12,), "int32")):
        with T.Kernel(1, threads=96):
            tile = T.alloc_fragment((12, 24), "int32")
            rows = T.alloc_fragment((12,), "int32")
            T.annotate_layout({tile: Fragment((12, 24), forward_thread_fn=owner)})
            for i, j in T.Parallel(12, 24):
                tile[i, j] = T.get_thread_binding()
            T.reduce_sum(tile, rows, dim=1)
            T.copy(tile, holders)
            T.copy(rows, sums)

    holders, sums = np.zeros((12, 24), np.int32), np.zeros(12, np.int32)
    tilelang.compile(main, target=SM_80)(holders, sums)
    np.testing.assert_array_equal(holders, owner(*np.indices((12, 24))))
    np.testing.assert_array_equal(sums, holders.sum(1))


SHARED_LAYOUTS = {
    "swizzled": layout.make_swizzled_layout,
    "half": layout.make_half_bank_swizzled_layout,
    "linear": layout.make_linear_layout,
    "padded": lambda tile: Layout(tile.shape, lambda i, j: i * 136 + j),
    "column-major": lambda tile: Layout(tile.shape, lambda i, j: [j, i]),
}


@pytest.mark.parametrize("name", SHARED_LAYOUTS)
def test_shared_layouts_change_no_result(run, name):
    @T.prim_func
    def main(A: T.Tensor((32, 384), "float16"), C: T.Tensor((32, 32), "float32")):
        with T.Kernel(1, threads=64):
            tile = T.alloc_shared((32, 128), "float16")
            total = T.alloc_fragment((32, 32), "float32")
            T.annotate_layout({tile: SHARED_LAYOUTS[name](tile)})
            T.clear(total)
            for k in T.Pipelined(3, num_stages=2):
                T.copy(A[0, k * 128], tile)
                T.gemm(tile, tile, total, transpose_B=True)
            T.copy(total, C)

    a = np.random.default_rng(0).integers(-3, 4, (32, 384)).astype(np.float16)
    np.testing.assert_array_equal(run(main, a, out_idx=1), a.astype(np.float32) @ a.T)


BYTE_LAYOUTS = {
    "odd pitch": (lambda i, j: i * 41 + j, False),
    "column-major": (lambda i, j: [j, i], False),
    "rotated": (lambda i, j: [i, (j + i) % 40], False),
    "reversed": (lambda i, j: [i, 39 - j], False),
    "even pitch": (lambda i, j: i * 48 + j, True),
    "whole words": (lambda i, j: [j // 8, i, j % 8], True),
}


def through_a_wider_view(place, dtype, shows_address=False):
    count = 320 // np.dtype(dtype).itemsize

    @T.prim_func
    def main(A: T.Tensor((8, 40), "uint8"), B: T.Tensor((8, 40), "uint8")):
        with T.Kernel(1, threads=64):
            tile = T.alloc_shared((8, 40), "uint8")
            T.annotate_layout({tile: Layout((8, 40), place)})
            T.copy(A, tile)
            wide = T.view(tile, (count,), dtype)
            for i in T.Parallel(count):
                wide[i] = wide[i] >> 8
            if shows_address:
                T.call_extern("handle", "inspect", T.access_ptr(tile, "r"))
            T.copy(tile, B)

    return main


@pytest.mark.parametrize("dtype", ["uint16", "uint64"])
@pytest.mark.parametrize("name", BYTE_LAYOUTS)
def test_a_wider_view_sees_the_same_bytes_under_any_layout(run, name, dtype):
    a = np.random.default_rng(0).integers(0, 256, (8, 40), np.uint8)
    got = run(through_a_wider_view(BYTE_LAYOUTS[name][0], dtype), a, out_idx=1)
    np.testing.assert_array_equal(got.view(dtype), a.view(dtype) >> 8)


@pytest.mark.parametrize("name", BYTE_LAYOUTS)
def test_a_layout_that_the_program_can_see_is_kept_or_refused(name):
    place, suits_the_view = BYTE_LAYOUTS[name]
    main = through_a_wider_view(place, "uint32", shows_address=True)
    if suits_the_view:
        row_major = through_a_wider_view(lambda i, j: [i, j], "uint32", shows_address=True)
        assert len({tilelang.lower(each, target=SM_80).kernel_source for each in (main, row_major)}) == 2
    else:
        with pytest.raises(tilelang.CompileError, match="elements of `wide`, and the address of `tile`"):
            tilelang.lower(main, target=SM_80)


def test_a_global_layout_changes_where_elements_are_stored(run):
    @T.prim_func
    def main(A: T.Tensor((8, 16), "int32"), B: T.Tensor((8, 16), "int32")):
        with T.Kernel(1, threads=32):
            T.annotate_layout({B: Layout((8, 16), lambda i, j: [j, i])})
            T.copy(A, B)

    a = np.arange(128, dtype=np.int32).reshape(8, 16)
    np.testing.assert_array_equal(run(main, a, out_idx=1).reshape(16, 8), a.T)


def test_an_impossible_layout_is_refused_by_name():
    @T.prim_func
    def main(A: T.Tensor((8, 8), "int32")):
        with T.Kernel(1, threads=32):
            folded = T.alloc_shared((8, 8), "int32")
            T.annotate_layout({folded: Layout((8, 8), lambda i, j: i + j)})
            T.copy(A, folded)
            T.copy(folded, A)

    with pytest.raises(
        tilelang.CompileError, match=r"(?s)`folded` cannot have this layout.*T\.annotate_layout"
    ):
        tilelang.lower(main, target=SM_80)
