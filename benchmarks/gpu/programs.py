"""The kernels that the GPU benchmark times beyond those of `examples/`. None names a chip."""

from typing import Any

import tilelang.language as T

LOG2_E = 1.4426950408889634
ROWS, COLUMNS = T.GemmWarpPolicy.FullRow, T.GemmWarpPolicy.FullCol


def row_products(heads: int, length: int, dim: int) -> Any:
    """The dot product of each row of the output with its gradient."""

    @T.prim_func
    def row_products(
        Output: T.Tensor((heads, length, dim), "float16"),
        dOutput: T.Tensor((heads, length, dim), "float16"),
        Offset: T.Tensor((heads, length), "float32"),
    ):
        with T.Kernel(T.ceildiv(length, 32), heads, threads=128) as (bx, head):
            terms = T.alloc_fragment((32, dim), T.float32)
            sums = T.alloc_fragment((32,), T.float32)
            for i, j in T.Parallel(32, dim):
                terms[i, j] = T.float32(Output[head, bx * 32 + i, j]) * dOutput[head, bx * 32 + i, j]
            T.reduce_sum(terms, sums, dim=1)
            T.copy(sums, Offset[head, bx * 32])

    return row_products


def attention_backward(heads: int, length: int, dim: int, keys: int, queries: int, threads: int) -> Any:
    """A block owns `keys` rows of K and V, and adds to dQ. `LogSum` is the forward pass's, in base 2."""
    shape, scale = (heads, length, dim), dim**-0.5

    @T.prim_func
    def attention_backward(
        Q: T.Tensor(shape, "float16"),
        K: T.Tensor(shape, "float16"),
        V: T.Tensor(shape, "float16"),
        dOutput: T.Tensor(shape, "float16"),
        LogSum: T.Tensor((heads, length), "float32"),
        Offset: T.Tensor((heads, length), "float32"),
        dQ: T.Tensor(shape, "float32"),
        dK: T.Tensor(shape, "float16"),
        dV: T.Tensor(shape, "float16"),
    ):
        with T.Kernel(length // keys, heads, threads=threads) as (bx, head):
            k = T.alloc_shared((keys, dim), T.float16)
            v = T.alloc_shared((keys, dim), T.float16)
            q = T.alloc_shared((queries, dim), T.float16)
            d_output = T.alloc_shared((queries, dim), T.float16)
            log_sum = T.alloc_shared((queries,), T.float32)
            offset = T.alloc_shared((queries,), T.float32)
            d_scores_shared = T.alloc_shared((keys, queries), T.float16)
            weights = T.alloc_fragment((keys, queries), T.float32)
            d_weights = T.alloc_fragment((keys, queries), T.float32)
            short_weights = T.alloc_fragment((keys, queries), T.float16)
            d_scores = T.alloc_fragment((keys, queries), T.float16)
            d_q = T.alloc_fragment((queries, dim), T.float32)
            d_k = T.alloc_fragment((keys, dim), T.float32)
            d_v = T.alloc_fragment((keys, dim), T.float32)

            T.copy(K[head, bx * keys, 0], k)
            T.copy(V[head, bx * keys, 0], v)
            T.clear(d_k)
            T.clear(d_v)
            for step in T.Pipelined(length // queries, num_stages=2):
                T.copy(Q[head, step * queries, 0], q)
                T.copy(dOutput[head, step * queries, 0], d_output)
                T.copy(LogSum[head, step * queries], log_sum)
                T.copy(Offset[head, step * queries], offset)
                T.gemm(k, q, weights, transpose_B=True, policy=ROWS, clear_accum=True)
                T.gemm(v, d_output, d_weights, transpose_B=True, policy=ROWS, clear_accum=True)
                for i, j in T.Parallel(keys, queries):
                    weight = T.exp2(weights[i, j] * (scale * LOG2_E) - log_sum[j])
                    short_weights[i, j] = weight
                    d_scores[i, j] = weight * (d_weights[i, j] - offset[j]) * scale
                T.copy(d_scores, d_scores_shared)
                T.gemm(short_weights, d_output, d_v, policy=ROWS)
                T.gemm(d_scores, q, d_k, policy=ROWS)
                T.gemm(d_scores_shared, k, d_q, transpose_A=True, clear_accum=True)
                T.atomic_add(dQ[head, step * queries, 0], d_q)
            T.copy(d_k, dK[head, bx * keys, 0])
            T.copy(d_v, dV[head, bx * keys, 0])

    return attention_backward


def latent_decode(batch: int, heads: int, length: int, keys: int, stages: int) -> Any:
    """MLA decoding. All heads share one cache: 512 latent columns, which are the values too, and 64 more."""
    latent, rotary, tile = 512, 64, 64
    scale = (latent + rotary) ** -0.5 * LOG2_E

    @T.prim_func
    def latent_decode(
        Q: T.Tensor((batch, heads, latent + rotary), "float16"),
        Cache: T.Tensor((batch, length, latent + rotary), "float16"),
        Output: T.Tensor((batch, heads, latent), "float16"),
    ):
        with T.Kernel(heads // tile, batch, threads=256) as (bx, sample):
            q_latent = T.alloc_shared((tile, latent), T.float16)
            q_rotary = T.alloc_shared((tile, rotary), T.float16)
            k_latent = T.alloc_shared((keys, latent), T.float16)
            k_rotary = T.alloc_shared((keys, rotary), T.float16)
            weights = T.alloc_shared((tile, keys), T.float16)
            scores = T.alloc_fragment((tile, keys), T.float32)
            result = T.alloc_fragment((tile, latent), T.float32)
            peak, fade, total = (T.alloc_fragment((tile,), T.float32) for _ in range(3))

            T.copy(Q[sample, bx * tile, 0], q_latent)
            T.copy(Q[sample, bx * tile, latent], q_rotary)
            T.clear(result)
            T.clear(total)
            T.fill(peak, -T.infinity(T.float32))
            for step in T.Pipelined(length // keys, num_stages=stages):
                T.copy(Cache[sample, step * keys, 0], k_latent)
                T.copy(Cache[sample, step * keys, latent], k_rotary)
                T.gemm(q_latent, k_latent, scores, transpose_B=True, policy=COLUMNS, clear_accum=True)
                T.gemm(q_rotary, k_rotary, scores, transpose_B=True, policy=COLUMNS)
                T.copy(peak, fade)
                T.reduce_max(scores, peak, dim=1, clear=False)
                for i in T.Parallel(tile):
                    fade[i] = T.exp2((fade[i] - peak[i]) * scale)
                    total[i] *= fade[i]
                for i, j in T.Parallel(tile, keys):
                    scores[i, j] = T.exp2(scores[i, j] * scale - peak[i] * scale)
                T.reduce_sum(scores, total, dim=1, clear=False)
                T.copy(scores, weights)
                for i, j in T.Parallel(tile, latent):
                    result[i, j] *= fade[i]
                T.gemm(weights, k_latent, result, policy=COLUMNS)
            for i, j in T.Parallel(tile, latent):
                result[i, j] /= total[i]
            T.copy(result, Output[sample, bx * tile, 0])

    return latent_decode


def tiny_sum() -> Any:
    @T.prim_func
    def tiny_sum(A: T.Tensor((32,), "float32"), B: T.Tensor((32,), "float32"), C: T.Tensor((32,), "float32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(32):
                C[i] = A[i] + B[i]

    return tiny_sum
