"""Measures CPU kernels side by side with their fastest peers. Results are checked before they are timed.

Usage: python benchmarks/cpu.py [--rounds N] [WORD...]

Only the cases whose names hold one of the words are run. A ratio is the best peer's time over ours.
"""

import argparse
import os
import resource
import sys
import time
from functools import partial
from pathlib import Path

# Overrides that make OpenBLAS use a slower kernel than it would choose. It reads them when it is loaded.
for override in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(override, None)
sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

import numpy as np  # noqa: E402
import torch  # noqa: E402
import torch.nn.functional as F  # noqa: E402
from attention import attention  # noqa: E402
from gemm import gemm  # noqa: E402
from rms_norm import EPSILON, rms_norm  # noqa: E402
from softmax import softmax  # noqa: E402

import tilelang  # noqa: E402
import tilelang.language as T  # noqa: E402

TOLERANCE = {"float32": 1e-4, "float16": 2e-3, "bfloat16": 2e-2}
SETTLE_SECONDS = 0.1  # A library's threads spin for a while after a call, and would slow the next library.
TURN_SECONDS = 0.15


def normal(dtype, *shape):
    return torch.randn(shape).to(getattr(torch, dtype))


def into(kernel, *tensors):
    """Calls a kernel whose last argument is its output."""

    def call():
        kernel(*tensors)
        return tensors[-1]

    return call


def compiled(func, **options):
    return tilelang.compile(func, target="c", **options)


def gemm_case(dtype, M, N, K, dynamic=False, transpose_B=False, **tiles):
    a, c, theirs = normal(dtype, M, K), normal(dtype, M, N), normal(dtype, M, N)
    stored = normal(dtype, N, K) if transpose_B else normal(dtype, K, N)
    b = stored.T if transpose_B else stored
    sizes = map(T.dynamic, "mnk") if dynamic else (M, N, K)
    ours = into(compiled(gemm(*sizes, dtype=dtype, transpose_B=transpose_B, **tiles)), a, stored, c)
    if dtype == "bfloat16":
        peers = {"PyTorch": partial(torch.mm, a, b, out=theirs)}
    elif dtype == "float32":
        rows, weights = a.to_mkldnn(), b.T.contiguous().to_mkldnn()
        peers = {
            "OpenBLAS": partial(np.matmul, a.numpy(), b.numpy(), out=theirs.numpy()),
            "oneDNN": partial(torch._C._nn.mkldnn_linear, rows, weights),
        }
    else:
        wide_a, wide_b, wide_c = a.float(), b.float(), c.float()

        def widened():
            # On one thread, since PyTorch's would go on spinning against OpenBLAS's.
            threads = torch.get_num_threads()
            torch.set_num_threads(1)
            np.matmul(wide_a.copy_(a).numpy(), wide_b.copy_(b).numpy(), out=wide_c.numpy())
            theirs.copy_(wide_c)
            torch.set_num_threads(threads)
            return theirs

        peers = {"widen + OpenBLAS": widened}
    return ours, peers, a.float() @ b.float(), dtype


def attention_case(dtype, length, dim, causal=True, heads=8, groups=1, **tiles):
    q, out = (normal(dtype, 1, heads, length, dim) for _ in range(2))
    k, v = (normal(dtype, 1, heads // groups, length, dim) for _ in range(2))
    ours = into(
        compiled(attention(1, heads, length, dim, causal, groups, dtype=dtype, **tiles)), q, k, v, out
    )
    fused = partial(F.scaled_dot_product_attention, is_causal=causal, enable_gqa=groups > 1)
    bias = torch.full((length, length), -torch.inf if causal else 0.0, dtype=q.dtype).triu(1)
    scores, weights, theirs = torch.empty_like(bias), torch.empty_like(bias), torch.empty_like(q)

    def unfused():
        for head in range(heads):
            torch.addmm(bias, q[0, head], k[0, head // groups].T, alpha=dim**-0.5, out=scores)
            torch.mm(torch.softmax(scores, -1, out=weights), v[0, head // groups], out=theirs[0, head])
        return theirs

    peers = {"PyTorch": partial(fused, q, k, v)}
    if dtype == "bfloat16":
        peers["PyTorch, unfused"] = unfused
    elif dtype == "float16":
        peers["PyTorch in float32"] = lambda: fused(q.float(), k.float(), v.float()).half()
    return ours, peers, fused(q.float(), k.float(), v.float()), dtype


def softmax_case(dtype, size, allocates, **tiles):
    x, y = normal(dtype, size, size), normal(dtype, size, size)
    kernel = compiled(softmax(size, size, dtype=dtype, **tiles), out_idx=-1 if allocates else None)
    if allocates:
        return partial(kernel, x), {"PyTorch": partial(torch.softmax, x, -1)}, x.float().softmax(-1), dtype
    peer = partial(torch.softmax, x, -1, out=torch.empty_like(x))
    return into(kernel, x, y), {"PyTorch": peer}, x.float().softmax(-1), dtype


def rms_norm_case(dtype, size, allocates, **tiles):
    x, weight, y, theirs = (normal(dtype, *shape) for shape in ([size] * 2, [size], [size] * 2, [size] * 2))
    kernel = compiled(rms_norm(size, size, dtype=dtype, **tiles), out_idx=-1 if allocates else None)
    want = F.rms_norm(x.float(), [size], weight.float(), EPSILON)
    if allocates:
        return (
            partial(kernel, x, weight),
            {"PyTorch": partial(F.rms_norm, x, [size], weight, EPSILON)},
            want,
            dtype,
        )

    def in_place():
        scale = (torch.linalg.vector_norm(x, dim=1, keepdim=True).square() / size + EPSILON).rsqrt()
        return torch.mul(x, scale, out=theirs).mul_(weight)

    return into(kernel, x, weight, y), {"PyTorch, in place": in_place}, want, dtype


CASES = {
    **{
        f"gemm {dtype} {size}": partial(gemm_case, dtype, size, size, size)
        for dtype in ("float32", "bfloat16", "float16")
        for size in (1024, 1536, 2048)
    },
    "gemm float32 ragged 1000": partial(gemm_case, "float32", 1000, 1000, 1000),
    "gemm float32 ragged 1100x1300x1500": partial(gemm_case, "float32", 1100, 1300, 1500),
    "gemm float32 1024, dynamic shapes": partial(gemm_case, "float32", 1024, 1024, 1024, dynamic=True),
    "gemm float32 1024, 64x64 tiles": partial(gemm_case, "float32", 1024, 1024, 1024, block_M=64, block_N=64),
    "gemm float32 1024, transposed B": partial(gemm_case, "float32", 1024, 1024, 1024, transpose_B=True),
    "gemm bfloat16 1024, transposed B": partial(gemm_case, "bfloat16", 1024, 1024, 1024, transpose_B=True),
    "attention bfloat16 2048x64, causal": partial(attention_case, "bfloat16", 2048, 64),
    "attention bfloat16 2048x128, causal, GQA": partial(attention_case, "bfloat16", 2048, 128, groups=4),
    "attention bfloat16 2048x64, full": partial(attention_case, "bfloat16", 2048, 64, causal=False),
    "attention float16 2048x64, causal": partial(attention_case, "float16", 2048, 64),
    "attention float32 2048x64, causal": partial(attention_case, "float32", 2048, 64),
    "softmax float32 4096, new output": partial(softmax_case, "float32", 4096, True),
    "softmax float32 4096, given output": partial(softmax_case, "float32", 4096, False),
    "softmax float32 4096, 32 rows a block": partial(softmax_case, "float32", 4096, False, block_M=32),
    "softmax bfloat16 4096, given output": partial(softmax_case, "bfloat16", 4096, False),
    "rms norm float32 4096, new output": partial(rms_norm_case, "float32", 4096, True),
    "rms norm float32 4096, given output": partial(rms_norm_case, "float32", 4096, False),
}


def check(name, result, want, tolerance):
    got = torch.as_tensor(result).to_dense().float()
    error = float((got - want).norm() / want.norm())
    if not error <= tolerance:
        raise SystemExit(f"{name} is wrong: the relative error is {error:.2g}")


def best_time(call):
    time.sleep(SETTLE_SECONDS)
    times = []
    while len(times) < 3 or sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def race(name, case, rounds):
    ours, peers, want, dtype = case()
    contenders = {"Tilewright": ours, **peers}
    for who, call in contenders.items():
        check(f"{name}: {who}", call(), want, TOLERANCE[dtype])
    turns = [{who: best_time(call) for who, call in contenders.items()} for _ in range(rounds)]
    best = {who: min(turn[who] for turn in turns) * 1e3 for who in contenders}
    peer = min(peers, key=best.get)
    mine = best["Tilewright"]
    print(f"| {name} | {mine:.2f} | {peer} | {best[peer]:.2f} | {best[peer] / mine:.2f} |", flush=True)


def cold_compile():
    tilelang.disable_cache()
    factories = {
        "gemm": partial(gemm, 1024, 1024, 1024),
        "gemm with dynamic shapes": lambda: gemm(*map(T.dynamic, "mnk")),
        "attention": partial(attention, 1, 8, 2048, 64, dtype="bfloat16"),
        "attention with a dynamic length": lambda: attention(1, 8, T.dynamic("length"), 64),
        "softmax": partial(softmax, 4096, 4096),
    }
    for name, factory in factories.items():
        seconds = best_time(lambda factory=factory: compiled(factory()))
        print(f"Python function to a callable kernel, cold, {name}: {seconds * 1e3:.0f} ms")
    tilelang.enable_cache()


def memory():
    """Attention whose scores would fill 256 MiB, and the pages that it touches beyond its arguments."""
    q, k, v, out = (normal("float32", 1, 1, 8192, 64) for _ in range(4))
    kernel = compiled(attention(1, 1, 8192, 64, dtype="float32"))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    kernel(q, k, v, out)
    pages = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
    print(f"New memory touched by attention over 8192 tokens: {pages * resource.getpagesize() // 1024} KiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("words", nargs="*")
    options = parser.parse_args()

    def wanted(name):
        return not options.words or any(word in name for word in options.words)

    torch.manual_seed(0)
    # Memory comes first, before any other kernel has left its scratch memory behind.
    for name, measure in (("memory", memory), ("compile", cold_compile)):
        if wanted(name):
            measure()
    print("\n| Kernel | Tilewright, ms | Fastest peer | Peer, ms | Ratio |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        if wanted(name):
            race(name, case, options.rounds)


if __name__ == "__main__":
    main()
