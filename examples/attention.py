"""Flash attention: softmax(Q K^T / sqrt(dim)) V, without ever holding the scores of a whole row."""

import numpy as np

import tilelang
import tilelang.language as T

LOG2_E = 1.4426950408889634


def attention(
    batch, heads, length, dim, causal=True, groups=1, block_M=64, block_N=64, dtype="float16", threads=128
):
    """Tensors are (batch, heads, length, dim). Each head of K and V serves `groups` heads of Q."""
    scale = dim**-0.5 * LOG2_E  # The kernel exponentiates in base 2.
    q_shape = (batch, heads, length, dim)
    kv_shape = (batch, heads // groups, length, dim)
    ragged = not isinstance(length, int) or length % block_N != 0

    @T.prim_func
    def attention(
        Q: T.Tensor(q_shape, dtype),
        K: T.Tensor(kv_shape, dtype),
        V: T.Tensor(kv_shape, dtype),
        Output: T.Tensor(q_shape, dtype),
    ):
        with T.Kernel(T.ceildiv(length, block_M), heads, batch, threads=threads) as (bx, head, sample):
            Q_shared = T.alloc_shared((block_M, dim), dtype)
            K_shared = T.alloc_shared((block_N, dim), dtype)
            V_shared = T.alloc_shared((block_N, dim), dtype)
            scores = T.alloc_fragment((block_M, block_N), T.float32)
            weights = T.alloc_fragment((block_M, block_N), dtype)
            result = T.alloc_fragment((block_M, dim), T.float32)
            peak = T.alloc_fragment((block_M,), T.float32)
            old_peak = T.alloc_fragment((block_M,), T.float32)
            fade = T.alloc_fragment((block_M,), T.float32)
            tile_sum = T.alloc_fragment((block_M,), T.float32)
            total = T.alloc_fragment((block_M,), T.float32)

            T.copy(Q[sample, head, bx * block_M, 0], Q_shared)
            T.clear(result)
            T.clear(total)
            T.fill(peak, -T.infinity(T.float32))

            visible = T.min((bx + 1) * block_M, length) if causal else length
            for k in T.Pipelined(T.ceildiv(visible, block_N), num_stages=2):
                T.copy(K[sample, head // groups, k * block_N, 0], K_shared)
                if causal or ragged:
                    for i, j in T.Parallel(block_M, block_N):
                        last = bx * block_M + i if causal else length - 1
                        scores[i, j] = T.if_then_else(k * block_N + j <= last, 0, -T.infinity(T.float32))
                else:
                    T.clear(scores)
                T.gemm(Q_shared, K_shared, scores, transpose_B=True, policy=T.GemmWarpPolicy.FullRow)

                # What has been summed so far fades as the largest score grows.
                T.copy(peak, old_peak)
                T.reduce_max(scores, peak, dim=1, clear=False)
                for i in T.Parallel(block_M):
                    fade[i] = T.exp2(old_peak[i] * scale - peak[i] * scale)
                for i, j in T.Parallel(block_M, block_N):
                    scores[i, j] = T.exp2(scores[i, j] * scale - peak[i] * scale)
                T.reduce_sum(scores, tile_sum, dim=1)
                for i in T.Parallel(block_M):
                    total[i] = total[i] * fade[i] + tile_sum[i]
                T.copy(scores, weights)
                for i, j in T.Parallel(block_M, dim):
                    result[i, j] *= fade[i]

                T.copy(V[sample, head // groups, k * block_N, 0], V_shared)
                T.gemm(weights, V_shared, result, policy=T.GemmWarpPolicy.FullRow)

            for i, j in T.Parallel(block_M, dim):
                result[i, j] /= total[i]
            T.copy(result, Output[sample, head, bx * block_M, 0])

    return attention


def reference(q, k, v, causal=True):
    groups = q.shape[1] // k.shape[1]
    k, v = (np.repeat(each.astype(np.float32), groups, axis=1) for each in (k, v))
    scores = q.astype(np.float32) @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5
    if causal:
        scores = np.where(np.tri(q.shape[2], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights @ v / weights.sum(axis=-1, keepdims=True)


if __name__ == "__main__":
    q, k, v = np.random.default_rng(0).standard_normal((3, 2, 4, 300, 64)).astype(np.float16)
    kernel = tilelang.compile(attention(2, 4, 300, 64), out_idx=-1, target="c")
    np.testing.assert_allclose(kernel(q, k, v), reference(q, k, v), rtol=1e-2, atol=1e-2)
    print("attention matches NumPy")
