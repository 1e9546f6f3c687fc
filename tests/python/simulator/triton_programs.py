"""Triton kernels. Their PTX is known to be right on hardware, and we had no hand in it."""

import triton
import triton.language as tl


@triton.jit
def softmax(x, y, columns, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    start = tl.program_id(0) * columns
    row = tl.load(x + start + offsets, offsets < columns, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + start + offsets, weights / tl.sum(weights, 0), offsets < columns)


@triton.jit
def matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SUM: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), SUM)
    for start in range(0, k, BK):
        depth = start + tl.arange(0, BK)
        left = tl.load(a + rows * k + depth[None, :], (rows < m) & (depth[None, :] < k), other=0.0)
        right = tl.load(b + depth[:, None] * n + columns, (depth[:, None] < k) & (columns < n), other=0.0)
        total = tl.dot(left, right, total, out_dtype=SUM)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def causal_attention(q, k, v, out, length, scale, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    head = tl.program_id(1) * length * D
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    features = tl.arange(0, D)[None, :]
    queries = tl.load(q + head + rows[:, None] * D + features)
    peak = tl.full((BM,), -float("inf"), tl.float32)
    mass = tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BM, BN):
        seen = start + tl.arange(0, BN)
        tile = head + seen[:, None] * D + features
        scores = tl.dot(queries, tl.trans(tl.load(k + tile))) * scale
        scores = tl.where(rows[:, None] >= seen[None, :], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(tl.float16), tl.load(v + tile), total * decay[:, None])
        peak = new_peak
    tl.store(out + head + rows[:, None] * D + features, total / mass[:, None])


@triton.jit
def transpose(x, y, m, n, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tile = tl.load(x + rows[:, None] * n + columns[None, :], inside)
    tl.store(y + columns[:, None] * m + rows[None, :], tl.trans(tile), tl.trans(inside))


@triton.jit
def scan_and_sort(x, sums, ordered, largest, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets)
    tl.store(sums + offsets, tl.cumsum(values, 0))
    tl.store(ordered + offsets, tl.sort(values))
    tl.store(largest + tl.program_id(0), tl.argmax(values, 0))


@triton.jit
def histogram(x, by_votes, by_atomics, BLOCK: tl.constexpr, BINS: tl.constexpr):
    values = tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    tl.atomic_add(by_votes + tl.arange(0, BINS), tl.histogram(values, BINS))
    tl.atomic_add(by_atomics + values, 1)


@triton.jit
def sum_under_lock(x, total, lock, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    values = tl.load(x + tl.program_id(0) * BLOCK + offsets)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + offsets, tl.load(total + offsets) + values)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def descriptor_matmul(a, b, c, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SUM: tl.constexpr):
    """`b` is stored transposed."""
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), SUM)
    for start in range(0, k, BK):
        total = tl.dot(a.load([row, start]), b.load([column, start]).T, total, out_dtype=SUM)
    c.store([row, column], total)


@triton.jit
def specialised_matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Builds its tensor maps in the kernel, and has warps that only load."""
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, BK])
    right = tl.make_tensor_descriptor(b, [k, n], [n, 1], [BK, BN])
    out = tl.make_tensor_descriptor(c, [m, n], [n, 1], [BM, BN])
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for step in tl.range(tl.cdiv(k, BK), warp_specialize=True):
        total = tl.dot(left.load([row, step * BK]), right.load([step * BK, column]), total)
    out.store([row, column], total.to(tl.float16))


@triton.jit
def add_boxes(x, total):
    total.atomic_add([0, 0, 0], x.load([tl.program_id(0) * 2, -1, 0]))


@triton.jit
def shuffle_rows(x, y, sources, targets, ROWS: tl.constexpr):
    rows = tl.arange(0, ROWS)
    y.scatter(x.gather(tl.load(sources + rows), 0), tl.load(targets + rows), 0)


@triton.jit
def scaled_matmul(a, a_scales, b, b_scales, c, K: tl.constexpr, FORMAT: tl.constexpr, GROUP: tl.constexpr):
    """One tile of 128 by 128; `b` is stored transposed."""
    BYTES: tl.constexpr = K // 2 if FORMAT == "e2m1" else K
    rows = tl.arange(0, 128)[:, None]
    data = rows * BYTES + tl.arange(0, BYTES)[None, :]
    scales = rows * (K // GROUP) + tl.arange(0, K // GROUP)[None, :]
    total = tl.dot_scaled(
        tl.load(a + data),
        tl.load(a_scales + scales),
        FORMAT,
        tl.load(b + data).T,
        tl.load(b_scales + scales),
        FORMAT,
    )
    tl.store(c + rows * 128 + tl.arange(0, 128)[None, :], total)
