"""How fast the simulator is with every check on, and how its time and memory grow."""

import os
import resource
import runpy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import tilelang
import tilelang.language as T

GEMM = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "gemm.py"))


def timed(call: Callable[[], object], repeats: int = 3) -> tuple[float, float]:
    """The least seconds on the clock, and the least added up over all cores."""
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        call()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return min(wall for wall, _ in times), min(cpu for _, cpu in times)


def memory_by_grid() -> None:
    """Every block fills 32 KB of shared memory and adds to the same few elements."""
    print("blocks  CPU seconds  peak MB of the process")
    for blocks in (100, 1000, 10000):

        @T.prim_func
        def tally(A: T.Tensor((8192,), "float32"), Total: T.Tensor((128,), "float32")):
            with T.Kernel(blocks, threads=128):  # noqa: B023
                tile = T.alloc_shared((8192,), "float32")
                T.copy(A, tile)
                for i in T.Parallel(128):
                    T.atomic_add(Total[i], tile[64 * i])

        kernel, total = tilelang.compile(tally, target="cuda"), np.zeros(128, np.float32)
        _, seconds = timed(partial(kernel, np.ones(8192, np.float32), total), repeats=1)
        assert (total == blocks).all()
        print(f"{blocks:6}  {seconds:11.2f}  {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10:22}")


def time_by_size() -> None:
    print("fp16 GEMM  seconds  CPU seconds  times NumPy's float32 time")
    for size in (256, 512, 1024, 2048):
        a, b = np.random.default_rng(0).standard_normal((2, size, size)).astype(np.float16)
        kernel = tilelang.compile(GEMM["gemm"](size, size, size), out_idx=-1, target="cuda")
        np.testing.assert_allclose(kernel(a, b), GEMM["reference"](a, b), rtol=1e-2, atol=1e-2)
        wall, cpu = timed(partial(kernel, a, b))
        numpy, _ = timed(partial(np.matmul, a.astype(np.float32), b.astype(np.float32)))
        print(f"{size:9}  {wall:7.2f}  {cpu:11.2f}  {wall / numpy:26.0f}")


if __name__ == "__main__":
    os.environ["TILELANG_SIMULATE"] = "1"
    memory_by_grid()  # First, since the peak only rises.
    print()
    time_by_size()
