"""What a CUDA kernel tells of its build and its launches."""

import numpy as np
import pytest

import tilelang
import tilelang.language as T


def two_kernels(n):
    @T.prim_func
    def main(x: T.Tensor((n,)), y: T.Tensor((n,))):
        with T.Kernel(T.ceildiv(n, 64), 3, threads=(32, 2), name="first") as (block, _):
            tile = T.alloc_shared((64,), "float32")
            T.copy(x[block * 64], tile)
            T.copy(tile, y[block * 64])
        with T.ClusterKernel(4, threads=32, cluster_dims=2, name="second") as block:
            y[block] = 0

    return tilelang.compile(main, out_idx=1, target="cuda -arch=sm_90a")


def test_the_build_has_public_names():
    kernel = two_kernels(256)
    assert kernel.cubin.startswith(b"\x7fELF")
    assert ".entry first(" in kernel.ptx and ".target sm_90a" in kernel.ptx
    assert "Compiling entry function 'second'" in kernel.build_log
    with pytest.raises(ValueError, match="only CUDA kernels have a cubin"):
        _ = tilelang.compile(kernel.prim_func, target="c").cubin


def test_launches_are_told_without_a_gpu():
    second = ("second", (4, 1, 1), (32, 1, 1), 0, (2, 1, 1))
    assert two_kernels(256).launches() == [("first", (4, 3, 1), (32, 2, 1), 256, (1, 1, 1)), second]
    kernel = two_kernels(T.dynamic("n"))
    assert kernel.launches(np.zeros(129, np.float32))[0].grid == (3, 3, 1)
    assert kernel.launches(np.zeros(0, np.float32)) == [second]
    with pytest.raises(tilelang.ArgumentError, match="depend on `n`; pass the arguments"):
        kernel.launches()
    with pytest.raises(tilelang.ArgumentError, match="must have dtype float32"):
        kernel.launches(np.zeros(4, np.int32))
