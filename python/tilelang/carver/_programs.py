# mypy: ignore-errors
"""The plain kernel that each template stands for."""

import math

import tilelang.language as T
from tilelang.math import cdiv

_THREADS = 128


def unravel(number, shape):
    return [number // math.prod(shape[axis + 1 :]) % extent for axis, extent in enumerate(shape)]


@T.macro
def _sum_for_each(out, count, term, accum_dtype, bias):
    """Each element of `out` is the sum of `term(indices, k)` for `k` below `count`, plus the bias."""
    shape = [int(extent) for extent in out.shape]
    with T.Kernel(cdiv(math.prod(shape), _THREADS), threads=_THREADS) as block:
        number = block * _THREADS + T.get_thread_binding()
        if number < math.prod(shape):
            at = unravel(number, shape)
            total = T.alloc_var(accum_dtype, 0)
            for k in T.serial(count):
                total += term(at, k)
            if bias is not None:
                total += T.cast(bias[at[-1]], accum_dtype)
            out[tuple(at)] = total


def contraction(template, shapes, count, indices):
    """`indices(at, k)` gives the element of each of two operands. Those outside an operand are zero."""
    a_shape, b_shape, c_shape = shapes
    given, made, summed = template.in_dtype, template.out_dtype, template.accum_dtype

    def term(a, b):
        def term(at, k):
            first, second = indices(at, k)
            return T.cast(a[first], summed) * T.cast(b[second], summed)

        return term

    if not template.with_bias:

        @T.prim_func
        def main(A: T.Tensor(a_shape, given), B: T.Tensor(b_shape, given), C: T.Tensor(c_shape, made)):
            _sum_for_each(C, count, term(A, B), summed, None)

        return main

    @T.prim_func
    def biased(
        A: T.Tensor(a_shape, given),
        B: T.Tensor(b_shape, given),
        Bias: T.Tensor(c_shape[-1:], summed),
        C: T.Tensor(c_shape, made),
    ):
        _sum_for_each(C, count, term(A, B), summed, Bias)

    return biased


def reduction(shape, reduced, dtype, addend=0):
    kept = [extent for extent, gone in zip(shape, reduced, strict=True) if not gone] or [1]
    summed = [extent for extent, gone in zip(shape, reduced, strict=True) if gone]

    def element(at, k):
        sources = {False: iter(at), True: iter(unravel(k, summed))}
        return tuple(next(sources[gone]) for gone in reduced)

    @T.prim_func
    def main(A: T.Tensor(shape, dtype), B: T.Tensor(kept, dtype)):
        _sum_for_each(B, math.prod(summed), lambda at, k: A[element(at, k)] + addend, dtype, None)

    return main


def attention(t):
    heads, depth = t.batch_size * t.num_heads, t.head_dim
    queries, keys = (heads, t.seq_length, depth), (heads, t.seq_kv_length, depth)

    @T.prim_func
    def main(
        Q: T.Tensor(queries, t.in_dtype),
        K: T.Tensor(keys, t.in_dtype),
        V: T.Tensor(keys, t.in_dtype),
        Out: T.Tensor(queries, t.out_dtype),
    ):
        with T.Kernel(t.seq_length, heads, threads=1) as (row, head):
            acc = T.alloc_local((depth,), T.float32)
            top = T.alloc_var(T.float32, -T.infinity(T.float32))
            total = T.alloc_var(T.float32, 0)
            T.clear(acc)
            for key in T.serial(row + 1 + t.seq_kv_length - t.seq_length if t.is_causal else t.seq_kv_length):
                score = T.alloc_var(T.float32, 0)
                for d in T.serial(depth):
                    score += T.float32(Q[head, row, d]) * T.float32(K[head, key, d]) * depth**-0.5
                fade = T.exp(top - T.max(top, score))
                top = T.max(top, score)
                total = total * fade + T.exp(score - top)
                for d in T.serial(depth):
                    acc[d] = acc[d] * fade + T.exp(score - top) * T.float32(V[head, key, d])
            for d in T.serial(depth):
                Out[head, row, d] = acc[d] / total

    return main
