"""Matrix multiplication: C = A @ B, one tile of C for each block."""

import numpy as np

import tilelang
import tilelang.language as T


def gemm(
    M,
    N,
    K,
    block_M=128,
    block_N=128,
    block_K=32,
    dtype="float16",
    transpose_B=False,
    num_stages=3,
    threads=128,
    out_dtype=None,
):
    """With `transpose_B`, B is stored N by K. Any of M, N and K may be a `T.dynamic`."""
    B_shape = (N, K) if transpose_B else (K, N)
    B_tile = (block_N, block_K) if transpose_B else (block_K, block_N)

    @T.prim_func
    def gemm(
        A: T.Tensor((M, K), dtype), B: T.Tensor(B_shape, dtype), C: T.Tensor((M, N), out_dtype or dtype)
    ):
        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), threads=threads) as (bx, by):
            A_shared = T.alloc_shared((block_M, block_K), dtype)
            B_shared = T.alloc_shared(B_tile, dtype)
            C_local = T.alloc_fragment((block_M, block_N), T.float32)

            T.clear(C_local)
            for k in T.Pipelined(T.ceildiv(K, block_K), num_stages=num_stages):
                T.copy(A[by * block_M, k * block_K], A_shared)
                if transpose_B:
                    T.copy(B[bx * block_N, k * block_K], B_shared)
                else:
                    T.copy(B[k * block_K, bx * block_N], B_shared)
                T.gemm(A_shared, B_shared, C_local, transpose_B=transpose_B)
            T.copy(C_local, C[by * block_M, bx * block_N])

    return gemm


def reference(a, b, transpose_B=False):
    a, b = a.astype(np.float32), b.astype(np.float32)
    return a @ (b.T if transpose_B else b)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a = rng.standard_normal((500, 300)).astype(np.float16)
    b = rng.standard_normal((300, 400)).astype(np.float16)
    kernel = tilelang.compile(gemm(500, 400, 300), out_idx=-1, target="c")
    np.testing.assert_allclose(kernel(a, b), reference(a, b), rtol=1e-2, atol=1e-2)
    print("gemm matches NumPy")
