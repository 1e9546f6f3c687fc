"""Compiles a GEMM and a flash attention for the CPU, checks them against NumPy, and prints their speed."""

import time
import timeit

import attention
import gemm
import numpy as np

import tilelang


def show(title, factory, reference, inputs, operations):
    started = time.perf_counter()
    kernel = tilelang.compile(factory(), out_idx=-1, target="c")
    compiled_in = time.perf_counter() - started
    # Ours goes first, since NumPy's threads keep spinning for a while after its turn.
    ours = min(timeit.repeat(lambda: kernel(*inputs), number=1, repeat=20))
    theirs = min(timeit.repeat(lambda: reference(*inputs), number=1, repeat=5))
    np.testing.assert_allclose(kernel(*inputs), reference(*inputs), rtol=1e-3, atol=1e-3)
    print(f"{title}\n  compiled in {compiled_in * 1e3:.0f} ms; the result matches NumPy's")
    print(f"  {ours * 1e3:.1f} ms, {operations / ours / 1e9:.0f} GFLOP/s; NumPy takes {theirs * 1e3:.1f} ms")


if __name__ == "__main__":
    tilelang.disable_cache()  # So that the time to compile is a real one.
    rng = np.random.default_rng(0)
    show(
        "GEMM, 1024 x 1024 x 1024, float32",
        lambda: gemm.gemm(1024, 1024, 1024, dtype="float32"),
        gemm.reference,
        rng.standard_normal((2, 1024, 1024), dtype=np.float32),
        2 * 1024**3,
    )
    show(
        "Causal attention, 4 heads of 2048 x 64, float32",
        lambda: attention.attention(1, 4, 2048, 64, dtype="float32"),
        attention.reference,
        rng.standard_normal((3, 1, 4, 2048, 64), dtype=np.float32),
        2 * 4 * 2048**2 * 64,
    )
