# mypy: ignore-errors
"""The tiled kernels whose estimated times rank the hints. They are built, and never run for their results."""

import math

import tilelang.language as T
from tilelang.carver._programs import unravel
from tilelang.carver.roller import Rasterization2DColumn
from tilelang.math import cdiv


def _threads(hint):
    return 32 * math.prod(hint.block) // math.prod(hint.warp)


def _wide(dtype):
    return T.float32 if "float" in str(T.dtype(dtype)) else T.int32


def gemm(t, hint):
    """`t` is a `MatmulTemplate`."""
    (rows, columns), (depth,) = hint.block, hint.rstep
    a, b = (-1 if t.trans_A else 1), (-1 if t.trans_B else 1)
    is_narrow = T.dtype(t.in_dtype) == T.dtype(t.accum_dtype) == T.float16
    summed = T.float16 if is_narrow else _wide(t.in_dtype)

    @T.prim_func
    def main(
        A: T.Tensor((t.M, t.K)[::a], t.in_dtype),
        B: T.Tensor((t.K, t.N)[::b], t.in_dtype),
        C: T.Tensor((t.M, t.N), t.out_dtype),
    ):
        with T.Kernel(cdiv(t.N, columns), cdiv(t.M, rows), threads=_threads(hint)) as (x, y):
            left = T.alloc_shared((rows, depth)[::a], t.in_dtype)
            right = T.alloc_shared((depth, columns)[::b], t.in_dtype)
            total = T.alloc_fragment((rows, columns), summed)
            T.use_swizzle(8, enable=isinstance(hint.rasterization_plan, Rasterization2DColumn))
            T.clear(total)
            for k in T.Pipelined(cdiv(t.K, depth), num_stages=hint.pipeline_stage):
                T.copy(A[(y * rows, k * depth)[::a]], left)
                T.copy(B[(k * depth, x * columns)[::b]], right)
                T.gemm(left, right, total, t.trans_A, t.trans_B)
            T.copy(total, C[y * rows, x * columns])

    return main


def attention(t, hint):
    """`t` is a `FlashAttentionTemplate`. Keys are not masked, but those that no row sees are skipped."""
    (rows, columns), heads, summed = hint.block, t.batch_size * t.num_heads, _wide(t.in_dtype)
    depth = cdiv(t.head_dim, 32) * 32
    queries, keys = (heads, t.seq_length, depth), (heads, t.seq_kv_length, depth)
    by_rows = T.GemmWarpPolicy.FullRow

    @T.prim_func
    def main(
        Q: T.Tensor(queries, t.in_dtype),
        K: T.Tensor(keys, t.in_dtype),
        V: T.Tensor(keys, t.in_dtype),
        Out: T.Tensor(queries, t.out_dtype),
    ):
        with T.Kernel(cdiv(t.seq_length, rows), heads, threads=_threads(hint)) as (x, head):
            q = T.alloc_shared((rows, depth), t.in_dtype)
            k = T.alloc_shared((columns, depth), t.in_dtype)
            v = T.alloc_shared((columns, depth), t.in_dtype)
            scores = T.alloc_fragment((rows, columns), summed)
            weights = T.alloc_fragment((rows, columns), t.in_dtype)
            result = T.alloc_fragment((rows, depth), summed)
            top = T.alloc_fragment((rows,), summed)
            fade = T.alloc_fragment((rows,), summed)
            total = T.alloc_fragment((rows,), summed)
            T.copy(Q[head, x * rows, 0], q)
            T.clear(result)
            T.clear(top)
            T.fill(total, 1)
            seen = (x + 1) * rows + max(t.seq_kv_length - t.seq_length, 0)
            visible = T.min(seen, t.seq_kv_length) if t.is_causal else t.seq_kv_length
            for step in T.Pipelined(T.ceildiv(visible, columns), num_stages=hint.pipeline_stage):
                T.copy(K[head, step * columns, 0], k)
                T.gemm(q, k, scores, transpose_B=True, policy=by_rows, clear_accum=True)
                T.copy(top, fade)
                T.reduce_max(scores, top, dim=1, clear=False)
                for i in T.Parallel(rows):
                    fade[i] = T.cast(T.exp2(T.float32(fade[i] - top[i])), summed)
                    total[i] *= fade[i]
                for i, j in T.Parallel(rows, columns):
                    scores[i, j] = T.cast(T.exp2(T.float32(scores[i, j] - top[i])), summed)
                T.reduce_sum(scores, total, dim=1, clear=False)
                T.copy(scores, weights)
                for i, j in T.Parallel(rows, depth):
                    result[i, j] *= fade[i]
                T.copy(V[head, step * columns, 0], v)
                T.gemm(weights, v, result, policy=by_rows)
            for i, j in T.Parallel(rows, depth):
                result[i, j] = T.cast(T.float32(result[i, j]) / T.float32(total[i]), summed)
            T.copy(result, Out[head, x * rows, 0])

    return main


@T.macro
def _store_sums(tile, axes, out, corner):
    """Sums over each of `axes`, which stay with an extent of 1."""
    if axes:
        sums = T.alloc_fragment(
            [1 if n == axes[0] else size for n, size in enumerate(tile.shape)], tile.dtype
        )
        T.reduce_sum(tile, sums, dim=axes[0])
        _store_sums(sums, axes[1:], out, corner)
    else:
        T.copy(tile, out[corner])


def stream(shape, reduced, dtype, tile, threads):
    """Each block adds up its tiles along the reduced axes, element by element, and then sums that one."""
    trips = [cdiv(extent, size) for extent, size in zip(shape, tile, strict=True)]
    blocks = [1 if gone else count for count, gone in zip(trips, reduced, strict=True)]
    steps = [count if gone else 1 for count, gone in zip(trips, reduced, strict=True)]
    kept = [1 if gone else extent for extent, gone in zip(shape, reduced, strict=True)]
    axes = [axis for axis, gone in enumerate(reduced) if gone and tile[axis] > 1]
    summed = _wide(dtype)

    def corner(block, step):
        places = zip(unravel(block, blocks), unravel(step, steps), tile, strict=True)
        return tuple((across + along) * size for across, along, size in places)

    @T.prim_func
    def main(A: T.Tensor(shape, dtype), B: T.Tensor(kept, dtype)):
        with T.Kernel(math.prod(blocks), threads=threads) as block:
            part = T.alloc_fragment(tile, dtype)
            total = T.alloc_fragment(tile, summed)
            T.fill(total, 1)
            for step in T.serial(math.prod(steps)):
                T.copy(A[corner(block, step)], part)
                for at in T.Parallel(*tile):
                    total[at] += T.cast(part[at], summed)
            _store_sums(total, axes, B, corner(block, 0))

    return main
