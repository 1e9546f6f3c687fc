"""The benchmark's kernels in Triton. Sizes are multiples of the tiles."""

import torch
import triton
import triton.language as tl

Tensor = torch.Tensor


@triton.jit
def _gemm(A, B, C, n: tl.constexpr, rows: tl.constexpr, columns: tl.constexpr, depth: tl.constexpr):
    # Eight rows of tiles at a time, for the L2 cache.
    panel: tl.constexpr = min(8, n // rows)
    tile, in_panel = tl.program_id(0), panel * (n // columns)
    i = (tile // in_panel * panel + tile % panel) * rows + tl.arange(0, rows)
    j = tile % in_panel // panel * columns + tl.arange(0, columns)
    total = tl.zeros((rows, columns), tl.float32)
    for start in range(0, n, depth):
        k = start + tl.arange(0, depth)
        a, b = tl.load(A + i[:, None] * n + k[None, :]), tl.load(B + j[None, :] * n + k[:, None])
        total = tl.dot(a, b, total)
    tl.store(C + i[:, None] * n + j[None, :], total)


def gemm(a: Tensor, b: Tensor, c: Tensor, rows: int, columns: int, stages: int, threads: int) -> Tensor:
    """Square matrices, with `b` transposed."""
    n = len(a)
    launch = _gemm[(n // rows * (n // columns),)]
    launch(a, b, c, n, rows, columns, 128 // a.itemsize, num_warps=threads // 32, num_stages=stages)
    return c


@triton.jit
def _attention(
    Q,
    K,
    V,
    Output,
    length: tl.constexpr,
    scale,
    dim: tl.constexpr,
    causal: tl.constexpr,
    rows: tl.constexpr,
    keys: tl.constexpr,
):
    head = tl.program_id(1) * length * dim + tl.arange(0, dim)[None, :]
    i = tl.program_id(0) * rows + tl.arange(0, rows)
    q = tl.load(Q + head + i[:, None] * dim)
    result = tl.zeros((rows, dim), tl.float32)
    peak, total = tl.full((rows,), -1e30, tl.float32), tl.zeros((rows,), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * rows if causal else length, keys):
        j = start + tl.arange(0, keys)
        scores = tl.dot(q, tl.load(K + head + j[:, None] * dim).T) * scale
        if causal:
            scores = tl.where(j[None, :] <= i[:, None], scores, -1e30)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        fade, weights = tl.exp2(peak - new_peak), tl.exp2(scores - new_peak[:, None])
        peak, total = new_peak, total * fade + tl.sum(weights, 1)
        result = tl.dot(weights.to(q.dtype), tl.load(V + head + j[:, None] * dim), result * fade[:, None])
    tl.store(Output + head + i[:, None] * dim, result / total[:, None])


def attention(q: Tensor, k: Tensor, v: Tensor, output: Tensor, causal: bool, rows: int, keys: int) -> Tensor:
    batch, heads, length, dim = q.shape
    launch = _attention[length // rows, batch * heads]
    launch(
        q, k, v, output, length, dim**-0.5 * 1.4426950408889634, dim, causal, rows, keys, num_warps=rows // 16
    )
    return output


@triton.jit
def _softmax(X, Y, width: tl.constexpr):
    row = tl.program_id(0) * width + tl.arange(0, width)
    x = tl.load(X + row)
    weights = tl.exp(x - tl.max(x, 0))
    tl.store(Y + row, weights / tl.sum(weights, 0))


def softmax(x: Tensor, y: Tensor, warps: int) -> Tensor:
    _softmax[(len(x),)](x, y, x.shape[1], num_warps=warps)
    return y


@triton.jit
def _tiny_sum(A, B, C):
    i = tl.arange(0, 32)
    tl.store(C + i, tl.load(A + i) + tl.load(B + i))


def tiny_sum(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    _tiny_sum[(1,)](a, b, c, num_warps=1)
    return c
