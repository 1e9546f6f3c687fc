"""Arguments that share memory are right or refused."""

import contextlib
import itertools

import numpy as np
import pytest
import torch

import tilelang
import tilelang.language as T

Vector, Matrix = T.Tensor((256,), "float32"), T.Tensor((16, 16), "float32")


@T.prim_func
def moved(x: Vector, y: Vector):
    with T.Kernel(1, threads=64):
        held = T.alloc_shared((256,), "float32")
        T.copy(x, held)
        T.copy(held, y)


@T.prim_func
def clipped(x: Vector, y: Vector):
    with T.Kernel(3, threads=32) as block:
        for step in T.serial(3):
            at = block * 96 + step * 32 + T.get_thread_binding()
            if x[at] > 100:
                y[at] = 100
            else:
                y[at] = x[at] + 1


@T.prim_func
def centred(x: Matrix, y: Matrix):
    with T.Kernel(4, threads=32) as block:
        rows = T.alloc_fragment((4, 16), "float32")
        peak = T.alloc_fragment((4,), "float32")
        T.copy(x[block * 4, 0], rows)
        T.reduce_max(rows, peak, dim=1)
        for i, j in T.Parallel(4, 16):
            y[block * 4 + i, j] = rows[i, j] - peak[i]


@T.prim_func
def in_two_launches(x: Vector, y: Vector):
    between = T.alloc_global((256,), "float32")
    with T.Kernel(256, threads=1) as i:
        between[i] = x[i]
    with T.Kernel(256, threads=1) as i:
        y[i] = between[255 - i]


@pytest.mark.parametrize("func", [moved, clipped, centred, in_two_launches], ids=lambda func: func.__name__)
def test_a_call_in_place_gives_what_separate_tensors_do(func, target):
    kernel = tilelang.compile(func, target=target)
    x = np.arange(256, dtype=np.float32).reshape([int(each) for each in func.params[0].shape])
    kernel(x, apart := np.zeros_like(x))
    kernel(x, x)
    np.testing.assert_array_equal(x, apart)


@T.prim_func
def reversed_in_a_tile(x: Vector, y: Vector):
    with T.Kernel(1, threads=64):
        held = T.alloc_fragment((256,), "float32")
        for i in T.Parallel(256):
            held[i] = x[255 - i]
        T.copy(held, y)


@T.prim_func
def transposed_in_a_tile(x: Matrix, y: Matrix):
    with T.Kernel(1, threads=64):
        held = T.alloc_fragment((16, 16), "float32")
        for i, j in T.Parallel(16, 16):
            held[j, i] = x[i, j]
        T.copy(held, y)


@T.prim_func
def repeated(x: Vector, y: Vector):
    with T.Kernel(2, threads=64):
        for i in T.Parallel(256):
            y[i] = x[i] + 1


@T.prim_func
def in_sliding_windows(x: Vector, y: Vector):
    with T.Kernel(2, threads=64) as block:
        for i in T.Parallel(192):
            y[block * 64 + i] = x[block * 64 + i] + 1


@T.prim_func
def read_after_it_is_written(x: Vector, y: Vector):
    with T.Kernel(1, threads=64):
        for i in T.Parallel(256):
            y[i] = x[i] + 1
            y[i] += x[i]


@T.prim_func
def both_written(x: Vector, y: Vector):
    with T.Kernel(1, threads=64):
        for i in T.Parallel(256):
            x[i], y[i] = 1, 2


@pytest.mark.parametrize(
    "func",
    [
        reversed_in_a_tile,
        transposed_in_a_tile,
        repeated,
        in_sliding_windows,
        read_after_it_is_written,
        both_written,
    ],
    ids=lambda func: func.__name__,
)
def test_a_call_in_place_that_could_go_wrong_is_refused(func):
    x = np.zeros([int(each) for each in func.params[0].shape], np.float32)
    with pytest.raises(tilelang.ArgumentError, match="must not overlap `[xy]`.*annotate_restrict_buffers"):
        tilelang.compile(func, target="c")(x, x)
    assert not x.any()


def test_partly_overlapping_arguments_are_refused(run):
    x = np.arange(320, dtype=np.float32)
    with pytest.raises(
        tilelang.ArgumentError, match="`y` of `moved` must either be exactly `x` or not overlap"
    ):
        run(moved, x[:256], x[64:])


def strided_copy():
    rows, columns, a, b, c, d = map(T.dynamic, ("rows", "columns", "a", "b", "c", "d"))

    @T.prim_func
    def copy(x: T.StridedTensor((rows, columns), (a, b)), y: T.StridedTensor((rows, columns), (c, d))):
        with T.Kernel(rows, threads=32) as row:
            for j in T.Parallel(columns):
                y[row, j] = x[row, j]

    return tilelang.compile(copy, target="c")


def test_views_are_refused_just_when_elements_meet():
    kernel, random, outcomes = strided_copy(), np.random.default_rng(0), set()
    for _ in range(3000):
        memory, shape = np.arange(256, dtype=np.float32), random.integers(1, 5, 2)
        x, y = (
            np.ndarray(
                shape, np.float32, memory, 4 * random.integers(100, 130), 4 * random.integers(-9, 10, 2)
            )
            for _ in range(2)
        )
        before, ours = x.copy(), set(y.flat)
        meet = len(ours) < y.size or (bool(ours & set(x.flat)) and not np.array_equal(x, y))
        outcomes.add(meet)
        with pytest.raises(tilelang.ArgumentError) if meet else contextlib.nullcontext():
            kernel(x, y)
            np.testing.assert_array_equal(y, before)
    assert outcomes == {False, True}


def test_an_exported_library_checks_the_same(tmp_path):
    strided_copy().export_library(tmp_path / "copy.so", [{"kind": "c", "level": "portable"}])
    copy, x = tilelang.load_library(tmp_path / "copy.so"), torch.arange(16.0).view(4, 4)
    for arguments, words in [
        ((x, torch.zeros(1, 4).expand(4, 4)), "memory for each element"),
        ((x, x.T), "overlap"),
    ]:
        with pytest.raises(tilelang.ArgumentError, match=words):
            copy(*arguments)
    for left, right in itertools.permutations([x[:, :2], x[:, 2:]]):
        copy(left, right)
    assert x[1].tolist() == [4, 5, 4, 5]
