"""Attention scheduled by hand for Hopper, in the style of FlashAttention-3 (arXiv 2407.08608).

A producer loads K and V by TMA. Two consumers have 64 queries each, and hide their softmax in two ways: under
their own product with V, and under the other's products, since they take turns at the tensor cores.
"""

import numpy as np

import tilelang
import tilelang.language as T

LOG2_E = 1.4426950408889634
ROWS, STAGES = 64, 2


def attention_by_hand(
    batch, heads, length, dim, causal=False, block_N=128, takes_turns=True, overlaps=True, longest_first=True
):
    """Tensors are (batch, heads, length, dim), and the length is a multiple of 128."""
    scale, shape = dim**-0.5 * LOG2_E, (batch, heads, length, dim)
    blocks = length // (2 * ROWS)
    full_row = T.GemmWarpPolicy.FullRow

    @T.macro
    def softmax(scores, peak, fade, total, first_row, first_column):
        old_peak = T.alloc_fragment((ROWS,), T.float32)
        tile_sum = T.alloc_fragment((ROWS,), T.float32)
        if causal and first_column + block_N > first_row:
            for i, j in T.Parallel(ROWS, block_N):
                scores[i, j] = T.if_then_else(
                    first_column + j <= first_row + i, scores[i, j], -T.infinity(T.float32)
                )
        T.copy(peak, old_peak)
        T.reduce_max(scores, peak, dim=1, clear=False)
        for i in T.Parallel(ROWS):
            fade[i] = T.exp2(old_peak[i] * scale - peak[i] * scale)
        for i, j in T.Parallel(ROWS, block_N):
            scores[i, j] = T.exp2(scores[i, j] * scale - peak[i] * scale)
        T.reduce_sum(scores, tile_sum, dim=1)
        for i in T.Parallel(ROWS):
            total[i] = total[i] * fade[i] + tile_sum[i]

    @T.macro
    def consume(me, q, k, v, barriers, steps, first_row, output):
        q_full, k_full, k_free, v_full, v_free, turn = barriers
        scores = T.alloc_fragment((ROWS, block_N), T.float32)
        weights = T.alloc_fragment((ROWS, block_N), T.float16)
        result = T.alloc_fragment((ROWS, dim), T.float32)
        peak = T.alloc_fragment((ROWS,), T.float32)
        fade = T.alloc_fragment((ROWS,), T.float32)
        total = T.alloc_fragment((ROWS,), T.float32)
        T.set_max_nreg(240, 1)
        T.clear(result)
        T.clear(total)
        T.fill(peak, -T.infinity(T.float32))

        T.barrier_wait(q_full, 0)
        T.barrier_wait(k_full[0], 0)
        T.wgmma_gemm(q[me, :, :], k[0, :, :], scores, transpose_B=True, policy=full_row, clear_accum=True)
        T.wait_wgmma(0)
        T.barrier_arrive(k_free[0])
        softmax(scores, peak, fade, total, first_row, 0)
        T.copy(scores, weights)

        # Each round has the product with the next keys, and the one with the values of the last.
        for last in T.serial(steps - 1):
            old, new = last % STAGES, (last + 1) % STAGES
            T.barrier_wait(k_full[new], (last + 1) // STAGES % 2)
            if takes_turns:
                T.barrier_wait(turn[me], (last + 1 - me) % 2)
            T.wgmma_gemm(
                q[me, :, :], k[new, :, :], scores, transpose_B=True, policy=full_row, clear_accum=True
            )
            T.barrier_wait(v_full[old], last // STAGES % 2)
            T.wgmma_gemm(weights, v[old, :, :], result, policy=full_row)
            if takes_turns:
                T.barrier_arrive(turn[1 - me])
            T.wait_wgmma(1 if overlaps else 0)
            T.barrier_arrive(k_free[new])
            softmax(scores, peak, fade, total, first_row, (last + 1) * block_N)
            T.wait_wgmma(0)
            T.barrier_arrive(v_free[old])
            for i, j in T.Parallel(ROWS, dim):
                result[i, j] *= fade[i]
            T.copy(scores, weights)

        T.barrier_wait(v_full[(steps - 1) % STAGES], (steps - 1) // STAGES % 2)
        T.wgmma_gemm(weights, v[(steps - 1) % STAGES, :, :], result, policy=full_row)
        T.wait_wgmma(0)
        for i, j in T.Parallel(ROWS, dim):
            result[i, j] /= total[i]
        T.copy(result, output)

    @T.prim_func
    def attention_by_hand(
        Q: T.Tensor(shape, T.float16),
        K: T.Tensor(shape, T.float16),
        V: T.Tensor(shape, T.float16),
        Output: T.Tensor(shape, T.float16),
    ):
        T.annotate_pass_configs({"tl.enable_fast_math": True})
        with T.Kernel(blocks, heads, batch, threads=384) as (bx, head, sample):
            q = T.alloc_shared((2, ROWS, dim), T.float16)
            k = T.alloc_shared((STAGES, block_N, dim), T.float16)
            v = T.alloc_shared((STAGES, block_N, dim), T.float16)
            q_full, turn = T.alloc_barrier(128), T.alloc_barrier([128, 128])
            k_full, k_free = T.alloc_barrier([128] * STAGES), T.alloc_barrier([256] * STAGES)
            v_full, v_free = T.alloc_barrier([128] * STAGES), T.alloc_barrier([256] * STAGES)
            barriers = q_full, k_full, k_free, v_full, v_free, turn
            top = (blocks - 1 - bx if longest_first else bx) * 2 * ROWS
            steps = T.ceildiv(top + 2 * ROWS, block_N) if causal else length // block_N

            with T.ws(2):
                T.set_max_nreg(24, 0)
                T.tma_copy(Q[sample, head, top, 0], q[0, :, :], barrier=q_full)
                T.tma_copy(Q[sample, head, top + ROWS, 0], q[1, :, :], barrier=q_full)
                T.barrier_arrive(q_full)
                for step in T.serial(steps):
                    stage, is_free = step % STAGES, (step // STAGES + 1) % 2
                    T.barrier_wait(k_free[stage], is_free)
                    T.tma_copy(K[sample, head, step * block_N, 0], k[stage, :, :], barrier=k_full[stage])
                    T.barrier_arrive(k_full[stage])
                    T.barrier_wait(v_free[stage], is_free)
                    T.tma_copy(V[sample, head, step * block_N, 0], v[stage, :, :], barrier=v_full[stage])
                    T.barrier_arrive(v_full[stage])
            with T.ws(0):
                consume(0, q, k, v, barriers, steps, top, Output[sample, head, top : top + ROWS, :])
            with T.ws(1):
                consume(
                    1,
                    q,
                    k,
                    v,
                    barriers,
                    steps,
                    top + ROWS,
                    Output[sample, head, top + ROWS : top + 2 * ROWS, :],
                )

    return attention_by_hand


if __name__ == "__main__":
    from attention import reference

    tilelang.env.TILELANG_SIMULATE = "1"
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 1, 384, 64)).astype(np.float16)
    kernel = tilelang.compile(
        attention_by_hand(1, 1, 384, 64, causal=True), out_idx=-1, target="cuda -arch=sm_90a"
    )
    np.testing.assert_allclose(kernel(q, k, v), reference(q, k, v), rtol=1e-2, atol=1e-2)
    print("attention_by_hand matches NumPy")
