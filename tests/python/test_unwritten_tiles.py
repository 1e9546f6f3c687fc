"""No result depends on what an earlier block or kernel left in a tile."""

import warnings

import pytest
import torch

import tilelang
import tilelang.language as T

ALLOCATORS = pytest.mark.parametrize(
    "allocate", [T.alloc_shared, T.alloc_fragment], ids=["shared", "fragment"]
)
X = torch.arange(1.0, 129).view(2, 64)


def kernel_of(allocate, body):
    @T.prim_func
    def main(
        lengths: T.Tensor((2,), "int32"), x: T.Tensor((2, 64), "float32"), out: T.Tensor((2, 64), "float32")
    ):
        with T.Kernel(2, threads=32) as b:
            tile = allocate((64,), "float32")
            body(tile, x, b, lengths[b])
            T.copy(tile, out[b, :])

    return main


@T.macro
def added_to(tile, x, b, length):
    for i in T.Parallel(64):
        tile[i] += x[b, i]


@T.macro
def loaded_in_a_branch(tile, x, b, length):
    if length > 0:
        T.copy(x[b, :], tile)


@T.macro
def loaded_in_a_loop(tile, x, b, length):
    for _ in T.serial(length):
        T.copy(x[b, :], tile)


@T.macro
def loaded_up_to_a_length(tile, x, b, length):
    for i in T.Parallel(64):
        if i < length:
            tile[i] = x[b, i]


@T.macro
def loaded_either_way(tile, x, b, length):
    if length > 0:
        T.copy(x[b, :], tile)
    else:
        T.fill(tile, 1)


@ALLOCATORS
@pytest.mark.parametrize("body", [loaded_in_a_branch, loaded_in_a_loop, loaded_up_to_a_length])
def test_a_tile_whose_writes_may_be_skipped_starts_as_zero(run, allocate, body):
    out = torch.ones(2, 64)
    run(kernel_of(allocate, body), torch.tensor([64, 0], dtype=torch.int32), X, out)
    assert out.tolist() == [X[0].tolist(), [0] * 64]


@ALLOCATORS
def test_a_sum_that_is_never_started_starts_as_zero_with_a_warning(run, allocate):
    out = torch.ones(2, 64)
    with pytest.warns(RuntimeWarning, match="`tile` is read before anything is written to it"):
        run(kernel_of(allocate, added_to), torch.zeros(2, dtype=torch.int32), X, out)
    assert torch.equal(out, X)


@ALLOCATORS
def test_a_tile_that_is_written_on_every_path_costs_nothing(allocate):
    def zeros_in(body):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            kernel = tilelang.compile(kernel_of(allocate, body), target={"kind": "cuda", "arch": "sm_80"})
        return "0.0f" in kernel.get_kernel_source()

    assert zeros_in(loaded_in_a_branch) and not zeros_in(loaded_either_way)
