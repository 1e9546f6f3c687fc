"""Indices that leave their tile, and pointers that a kernel finds in memory."""

import numpy as np
import pytest
import torch
from ptx_sources import run_cuda

import tilelang
import tilelang.language as T
from tilelang import simulator

ARCHS = ["sm_80", "sm_90a", "sm_100a"]


@pytest.fixture(autouse=True)
def simulate(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")


def gather(arch, writes=False):
    @T.prim_func
    def main(At: T.Tensor((64,), "int32"), Out: T.Tensor((64,), "int32")):
        with T.Kernel(1, threads=64):
            before, table, after = (T.alloc_shared((64,), "int32") for _ in range(3))
            for i in T.Parallel(64):
                before[i], table[i], after[i] = -1, i, -2
            for i in T.Parallel(64):
                if writes:
                    table[At[i]] = i
            for i in T.Parallel(64):
                Out[i] = table[i if writes else At[i]] + before[63 - i] + after[63 - i] + 3

    return tilelang.compile(main, out_idx=1, target={"kind": "cuda", "arch": arch})


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("writes", [False, True])
def test_an_index_that_lands_in_the_next_tile_is_out_of_bounds(arch, writes):
    kernel, at = gather(arch, writes), np.arange(64, dtype=np.int32)[::-1].copy()
    np.testing.assert_array_equal(kernel(at), at)
    for stray in (64, 100, -1, 70_000):
        with pytest.raises(
            simulator.Fault, match=rf"{'write to' if writes else 'read of'} `\w+\[{stray}\]`"
        ) as report:
            kernel(np.full(64, stray, np.int32))
        assert report.value.kind == "out-of-bounds"


def test_a_stencil_that_reads_one_too_far_names_its_tile():
    @T.prim_func
    def main(A: T.Tensor((128,), "float32"), B: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=128):
            left = T.alloc_shared((128,), "float32")
            right = T.alloc_shared((128,), "float32")
            T.copy(A, left)
            T.copy(A, right)
            for i in T.Parallel(128):
                B[i] = left[i + 1] + right[i]

    with pytest.warns(RuntimeWarning):
        kernel = tilelang.compile(main, out_idx=1, target="cuda")
    a = np.ones(128, np.float32)
    with pytest.raises(
        simulator.Fault, match=r"read of `left\[128\]` in shared memory; `left` has shape \(128,\)"
    ):
        kernel(a)
    # The PTX alone has the bounds too. A tile whose indices are proved needs none.
    assert kernel.ptx.count(".extern .shared") == 2
    with pytest.raises(simulator.Fault, match="byte 512 of the tile at byte 0 .* it has 512 bytes"):
        simulator.run_ptx(kernel.ptx, "main_kernel", block=128, args=[a, a.copy()], shared_bytes=1024)


def add_rows(table, total):
    run_cuda(
        "float** rows, float* total", "total[t] = rows[0][t] + rows[1][t]; rows[1][t] = 0;", table, total
    )


@pytest.mark.parametrize("library", [np, torch])
def test_pointers_in_a_tensor_lead_to_live_arrays(library):
    rows = {"kept": [library.ones(40, dtype=library.float32), library.ones(32, dtype=library.float32) * 2]}
    addresses = [np.asarray(row).ctypes.data for row in rows["kept"]]
    total = np.zeros(32, np.float32)
    add_rows(np.array(addresses), total)
    assert (total == 3).all() and not rows["kept"][1].any()
    with pytest.raises(simulator.Fault, match=r"read of `\(the array at 0x\w+\)\[40\]`|no live") as report:
        add_rows(np.array([addresses[0] + 36, addresses[1]]), total)
    assert report.value.kind == "out-of-bounds"


@pytest.mark.parametrize("address, why", [(0, "the pointer is null"), (0x7000_0000_0000, "no live")])
def test_a_pointer_to_no_array_is_out_of_bounds(address, why):
    with pytest.raises(simulator.Fault, match=why):
        add_rows(np.array([address, address]), np.zeros(32, np.float32))


def test_a_race_through_a_pointer_is_found():
    x, hidden = np.zeros(33, np.float32), np.zeros(33, np.float32)
    for body, pointed_to in (("x[t] = p[0][t + 1] + t;", x), ("p[0][t] = p[0][t + 1] + t;", hidden)):
        with pytest.raises(simulator.Fault, match="nothing orders"):
            run_cuda("float** p, float* x", body, np.array([pointed_to.ctypes.data]), x)


@pytest.mark.parametrize("arch", ARCHS)
def test_a_kernel_makes_tensors_of_pointers(arch):
    @T.prim_func
    def main(Rows: T.Tensor((3,), T.ptr), Out: T.Tensor((3, 64), "float32")):
        with T.Kernel(3, threads=64) as block:
            row = T.make_tensor(Rows[block], (64,), "float32")
            T.copy(row, Out[block, :])

    rows = [torch.randn(64) for _ in range(3)]
    kernel = tilelang.compile(main, out_idx=1, target={"kind": "cuda", "arch": arch})
    assert torch.equal(kernel(torch.tensor([row.data_ptr() for row in rows])), torch.stack(rows))
