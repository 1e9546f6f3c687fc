"""What a CUDA kernel tells of its build and its launches."""

import linecache

import numpy as np
import pytest

import tilelang
import tilelang.language as T
from tilelang.autotuner import AutoTuner, InProcess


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


def product(rows, columns, threads=128):
    @T.prim_func
    def main(
        A: T.Tensor((rows, 64), "float16"),
        B: T.Tensor((64, columns), "float16"),
        C: T.Tensor((rows, columns)),
    ):
        with T.Kernel(1, threads=threads):
            a = T.alloc_shared((rows, 32), "float16")
            b = T.alloc_shared((32, columns), "float16")
            total = T.alloc_fragment((rows, columns), "float32")
            T.clear(total)
            for k in T.serial(2):
                T.copy(A[0, k * 32], a)
                T.copy(B[k * 32, 0], b)
                T.gemm(a, b, total)
            T.copy(total, C)

    return main


def line_of(warning):
    return linecache.getline(warning.filename, warning.lineno).strip()


@pytest.mark.parametrize(
    "rows, threads, cause",
    [
        (
            256,
            256,
            "a thread can have 255 registers, of which `total` takes 256; use smaller tiles or more threads",
        ),
        (256, 512, "with this many threads each can have 128 registers, of which `total` takes 128"),
    ],
)
def test_a_spill_is_a_warning_at_the_kernels_line_even_from_the_cache(folder, rows, threads, cause):
    for _ in range(2):
        with pytest.warns(
            tilelang.PerformanceWarning, match=rf"`main_kernel` spills \d+ bytes.*{cause}"
        ) as caught:
            kernel = tilelang.compile(product(rows, 256, threads), target="cuda -arch=sm_80")
        assert [*map(line_of, caught)] == ["with T.Kernel(1, threads=threads):"]
        assert kernel.n_spills > 0
    assert len([*folder.iterdir()]) == 1


@pytest.mark.filterwarnings("error")
def test_a_stack_frame_is_no_spill():
    @T.prim_func
    def main(x: T.Tensor((64,), "int32")):
        with T.Kernel(1, threads=32):
            table = T.alloc_local((64,), "int32")
            for i in T.serial(64):
                table[x[i] % 64] = i
            x[T.get_thread_binding()] = table[x[0] % 64]

    kernel = tilelang.compile(main, target="cuda -arch=sm_80")
    assert kernel.n_spills == 0 and kernel.resource_usage["main_kernel"].stack_bytes == 256


@pytest.mark.parametrize(
    "flags, complaint",
    [
        (None, "wgmma.mma_async instructions are serialized.*as `T.print` and"),
        ("-G", "'setmaxnreg' ignored.*`compile_flags`"),
    ],
)
def test_serialised_wgmma_and_ignored_setmaxnreg_are_warnings(flags, complaint):
    @T.prim_func
    def main(A: T.Tensor((64, 64), "float16"), C: T.Tensor((64, 64))):
        with T.Kernel(1, name="innocent"):
            C[0, 0] = 0
        with T.Kernel(1, name="prints"):
            a = T.alloc_shared((64, 64), "float16")
            total = T.alloc_fragment((64, 64), "float32")
            T.set_max_nreg(240, 1)
            T.copy(A, a)
            T.clear(total)
            T.print(C[0, 0])
            T.gemm(a, a, total)
            T.copy(total, C)

    with pytest.warns(tilelang.PerformanceWarning, match=complaint) as caught:
        tilelang.compile(main, target="cuda -arch=sm_90a", compile_flags=flags)
    assert [*map(line_of, caught)] == ['with T.Kernel(1, name="prints"):']


@pytest.mark.parametrize("executor", [InProcess(), None])
def test_the_autotuner_warns_only_of_its_winner(monkeypatch, executor):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    tuner = AutoTuner.from_kernel(
        lambda threads: product(256, 256, threads), [{"threads": 256}, {"threads": 512}]
    )
    with pytest.warns(tilelang.PerformanceWarning) as caught:
        result = tuner.set_compile_args(2, target="cuda -arch=sm_80").run(warmup=0, rep=1, executor=executor)
    (warning,) = caught
    assert f"`total` takes {256 * 256 // result.config['threads']}" in str(warning.message)
