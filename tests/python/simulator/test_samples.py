"""Running only some blocks of a grid, which is how `make conformance-kernels` checks large launches."""

import collections

import numpy as np
import pytest

import tilelang
import tilelang.language as T
from tilelang.simulator._module import Sample, sample


@pytest.fixture(autouse=True)
def simulate(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")


@T.prim_func
def mark(Out: T.Tensor((3, 4), "int32")):
    with T.Kernel(4, 3, threads=32) as (x, y):
        Out[y, x] = 1


def sampled(kernel, *args, clusters=2):
    token = sample.set(taken := Sample(clusters, []))
    try:
        kernel(*args)
    finally:
        sample.reset(token)
    return taken.stage_uses


@pytest.mark.parametrize(
    ("clusters", "marked"), [(1, [0]), (2, [0, 11]), (4, [0, 3, 7, 11]), (0, range(12)), (20, range(12))]
)
def test_the_simulator_spreads_its_sample_over_the_grid(clusters, marked):
    out = np.zeros((3, 4), np.int32)
    sampled(tilelang.compile(mark, target="cuda"), out, clusters=clusters)
    assert np.flatnonzero(out).tolist() == list(marked)


@pytest.mark.parametrize("chosen", [[], [0, 6, 11], None])
def test_the_cpu_runs_chosen_blocks(chosen):
    out, kernel = np.zeros((3, 4), np.int32), tilelang.compile(mark, target="c")
    kernel._call.__self__.choose_blocks = lambda number, grid: chosen
    kernel(out)
    assert np.flatnonzero(out).tolist() == ([*range(12)] if chosen is None else chosen)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(("rounds", "uses"), [(3, {1}), (4, {1, 2}), (6, {2})])
def test_the_uses_of_each_stage_are_counted(arch, rounds, uses):
    @T.prim_func
    def square(A: T.Tensor((64, 64 * rounds), "float16"), C: T.Tensor((64, 64), "float32")):
        with T.Kernel(1, threads=128):
            tile, total = T.alloc_shared((64, 64), "float16"), T.alloc_fragment((64, 64), "float32")
            T.clear(total)
            for k in T.Pipelined(rounds, num_stages=3):
                T.copy(A[0, k * 64], tile)
                T.gemm(tile, tile, total, transpose_B=True)
            T.copy(total, C)

    kernel = tilelang.compile(square, [1], target={"kind": "cuda", "arch": arch})
    by_address = collections.Counter()
    for *_, address, times in sampled(kernel, np.ones((64, 64 * rounds), np.float16)):
        by_address[address] += times
    assert set(by_address.values()) == uses
