"""RMS norm: each row is divided by its root mean square, then scaled column by column."""

import numpy as np

import tilelang
import tilelang.language as T

EPSILON = 1e-6


def rms_norm(M, N, block_M=1, dtype="float32"):
    @T.prim_func
    def rms_norm(X: T.Tensor((M, N), dtype), Weight: T.Tensor((N,), dtype), Y: T.Tensor((M, N), dtype)):
        with T.Kernel(T.ceildiv(M, block_M), threads=128) as bx:
            rows = T.alloc_fragment((block_M, N), T.float32)
            squares = T.alloc_fragment((block_M, N), T.float32)
            scale = T.alloc_fragment((block_M,), T.float32)

            T.copy(X[bx * block_M, 0], rows)
            for i, j in T.Parallel(block_M, N):
                squares[i, j] = rows[i, j] * rows[i, j]
            T.reduce_sum(squares, scale, dim=1)
            for i in T.Parallel(block_M):
                scale[i] = T.rsqrt(scale[i] / N + EPSILON)
            for i, j in T.Parallel(block_M, N):
                rows[i, j] *= scale[i] * Weight[j]
            T.copy(rows, Y[bx * block_M, 0])

    return rms_norm


def reference(x, weight):
    x = x.astype(np.float32)
    return x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + EPSILON) * weight.astype(np.float32)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100, 1000), dtype=np.float32)
    weight = rng.standard_normal(1000, dtype=np.float32)
    kernel = tilelang.compile(rms_norm(100, 1000), out_idx=-1, target="c")
    np.testing.assert_allclose(kernel(x, weight), reference(x, weight), rtol=1e-5)
    print("rms_norm matches NumPy")
