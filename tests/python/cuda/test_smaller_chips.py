"""Kernels that were tuned for Hopper, on chips with less shared memory."""

import re
import warnings

import numpy as np
import pytest
from chips import SM_90, product, small_numbers

import tilelang
import tilelang.language as T

SMALLER = [{"kind": "cuda", "arch": arch} for arch in ("sm_86", "sm_89", "sm_120a")]


def gemm(a_tile, b_tile, stages):
    (m, k), n = a_tile, b_tile[1]

    @T.prim_func
    def main(
        A: T.Tensor((m, 5 * k), "float16"), B: T.Tensor((5 * k, n), "float16"), C: T.Tensor((m, n), "float32")
    ):
        with T.Kernel(1, threads=256):
            a, b = T.alloc_shared(a_tile, "float16"), T.alloc_shared(b_tile, "float16")
            c = T.alloc_fragment((m, n), "float32")
            T.clear(c)
            for step in T.Pipelined(5, num_stages=stages):
                T.copy(A[0, step * k], a)
                T.copy(B[step * k, 0], b)
                T.gemm(a, b, c)
            T.copy(c, C)

    return main


@pytest.mark.parametrize("target", SMALLER, ids=lambda target: target["arch"])
@pytest.mark.parametrize("depth, asked, given", [(64, 4, 3), (128, 3, 1), (64, 64, 3)])
def test_a_pipeline_gets_as_many_stages_as_fit(monkeypatch, target, depth, asked, given):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    with pytest.warns(tilelang.PerformanceWarning, match=f"gets {given} of its {asked} stages") as said:
        kernel = tilelang.compile(gemm((128, depth), (depth, 128), asked), out_idx=-1, target=target)
    with open(said[0].filename) as file:
        assert "T.Pipelined" in file.readlines()[said[0].lineno - 1]
    a, b = small_numbers(np.float16, (128, 5 * depth), (5 * depth, 128))
    np.testing.assert_array_equal(kernel(a, b), product(a, b))
    as_if_written = tilelang.lower(gemm((128, depth), (depth, 128), given), target=target)
    assert kernel.get_kernel_source() == as_if_written.kernel_source


def test_a_pipeline_that_fits_is_left_alone():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        (launch,) = tilelang.compile(gemm((128, 64), (64, 128), 4), target=SM_90).launches()
    assert launch.shared_bytes >= 4 * 2 * 128 * 64 * 2


@pytest.mark.parametrize("sizes", [(96, 16), (80, 80), (400, 8), (64, 64, 64, 8)])
def test_a_refusal_names_tiles_that_would_fit(sizes):
    def sum_of(shapes):
        @T.prim_func
        def main(A: T.Tensor((1024, 1024), "float32"), B: T.Tensor((8, 8), "float32")):
            with T.Kernel(1, threads=128):
                first, second = T.alloc_shared(shapes[0], "float32"), T.alloc_shared(shapes[1], "float32")
                third, fourth = T.alloc_shared(shapes[2], "float32"), T.alloc_shared(shapes[3], "float32")
                T.copy(A[0, 0], first)
                T.copy(A[0, 0], second)
                T.copy(A[0, 0], third)
                T.copy(A[0, 0], fourth)
                for i, j in T.Parallel(8, 8):
                    B[i, j] = first[i, j] + second[i, j] + third[i, j] + fourth[i, j]

        return main

    shapes = dict(
        zip(["first", "second", "third", "fourth"], [(rows, 256) for rows in (*sizes, 8, 8)], strict=False)
    )
    with pytest.raises(tilelang.CompileError, match="sm_89 gives a block at most 101376") as refusal:
        tilelang.lower(sum_of([*shapes.values()]), target=SMALLER[1])
    advice = re.findall(r"`(\w+)` shrinks from .*? to .(\d+), (\d+).", refusal.value.hint)
    assert 1 <= len(advice) <= sum(rows >= 64 for rows in sizes)
    shapes.update({name: (int(rows), int(columns)) for name, rows, columns in advice})
    assert tilelang.lower(sum_of([*shapes.values()]), target=SMALLER[1]).kernel_source
