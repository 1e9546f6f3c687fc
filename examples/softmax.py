"""Softmax along the rows of a matrix. A block keeps a few whole rows in registers."""

import numpy as np

import tilelang
import tilelang.language as T


def softmax(M, N, block_M=1, dtype="float32"):
    @T.prim_func
    def softmax(X: T.Tensor((M, N), dtype), Y: T.Tensor((M, N), dtype)):
        with T.Kernel(T.ceildiv(M, block_M), threads=128) as bx:
            rows = T.alloc_fragment((block_M, N), T.float32)
            peak = T.alloc_fragment((block_M,), T.float32)
            total = T.alloc_fragment((block_M,), T.float32)

            T.copy(X[bx * block_M, 0], rows)
            T.reduce_max(rows, peak, dim=1)
            for i, j in T.Parallel(block_M, N):
                rows[i, j] = T.exp(rows[i, j] - peak[i])
            T.reduce_sum(rows, total, dim=1)
            for i, j in T.Parallel(block_M, N):
                rows[i, j] /= total[i]
            T.copy(rows, Y[bx * block_M, 0])

    return softmax


def reference(x):
    x = x.astype(np.float32)
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((100, 1000), dtype=np.float32)
    kernel = tilelang.compile(softmax(100, 1000), out_idx=-1, target="c")
    np.testing.assert_allclose(kernel(x), reference(x), rtol=1e-5)
    print("softmax matches NumPy")
