"""What is timed: for each task, the right result, our kernel in a few tilings, and the peers."""

import runpy
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import tilelang
from benchmarks.gpu import programs, timing, triton_peers
from benchmarks.gpu.settings import ROOT

attention, gemm, softmax = (
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))[name] for name in ("attention", "gemm", "softmax")
)

Tensor = torch.Tensor
Entry = Callable[[], Any]  # Returns a tensor, or a tuple of them.
TOLERANCE = 1e-2  # Of the error's norm, relative to the result's.
# `torch.set_default_device` would put Python code in the way of each of PyTorch's calls.
normal = partial(torch.randn, device="cuda")
GEMM_TILINGS = [(128, 256, 4, 256), (256, 128, 4, 256), (128, 128, 3, 128)]  # With stages and threads.
ATTENTION_TILINGS = [(128, 128), (128, 64), (64, 64)]
BACK_ENDS = {
    "PyTorch flash": SDPBackend.FLASH_ATTENTION,
    "PyTorch cuDNN": SDPBackend.CUDNN_ATTENTION,
    "PyTorch efficient": SDPBackend.EFFICIENT_ATTENTION,
}


@dataclass(frozen=True)
class Contest:
    operations: float
    expected: Any
    ours: dict[str, Entry]
    peers: dict[str, Entry]  # A name's part after a colon is a tiling, of which the best counts.
    on_host: bool = False  # What counts is the time until the call returns.


def built(func: Any) -> Any:
    return tilelang.compile(func, target="cuda", pass_configs={"tl.enable_fast_math": True})


def entry(func: Callable[[], Any], *inputs: Tensor, like: Tensor) -> Entry:
    """Compiles on the first call, so that a tiling which the chip cannot hold fails alone."""
    output, kernel = torch.full_like(like, torch.nan), None

    def call() -> Tensor:
        nonlocal kernel
        kernel = kernel or built(func())
        kernel(*inputs, output)
        return output

    return call


def with_back_end(back_end: SDPBackend, *tensors: Tensor, causal: bool = False) -> Tensor:
    with sdpa_kernel(back_end):
        return scaled_dot_product_attention(*tensors, is_causal=causal)


def exact_attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    samples = zip(q.float(), k.float(), v.float(), strict=True)
    return torch.stack([with_back_end(SDPBackend.MATH, *sample, causal=causal) for sample in samples])


def gemm_contest(n: int, dtype: str) -> Contest:
    a, b = (normal(n, n).to(getattr(torch, dtype)) for _ in range(2))
    result = "bfloat16" if a.itemsize == 1 else dtype
    c, one = a.new_empty(n, n, dtype=getattr(torch, result)), torch.ones((), device="cuda")
    depth = 128 // a.itemsize
    ours = {
        f"{rows}x{columns}, {stages} stages": entry(
            partial(gemm, n, n, n, rows, columns, depth, dtype, True, stages, threads, result), a, b, like=c
        )
        for rows, columns, stages, threads in GEMM_TILINGS
    }
    scaled = partial(torch._scaled_mm, a, b.T, one, one, out_dtype=c.dtype, use_fast_accum=True)
    peers = {"cuBLAS": scaled if a.itemsize == 1 else partial(torch.mm, a, b.T, out=c)}
    for tiling in GEMM_TILINGS:
        peers[f"Triton: {tiling}"] = partial(triton_peers.gemm, a, b, torch.full_like(c, torch.nan), *tiling)
    return Contest(2 * n**3, a.float() @ b.float().T, ours, peers)


def attention_contest(shape: tuple[int, int, int, int], causal: bool) -> Contest:
    q, k, v = normal(3, *shape, dtype=torch.float16)
    ours = {
        f"{rows}x{keys}": entry(
            partial(attention, *shape, causal, 1, rows, keys, threads=2 * rows), q, k, v, like=q
        )
        for rows, keys in ATTENTION_TILINGS
    }
    peers = {name: partial(with_back_end, each, q, k, v, causal=causal) for name, each in BACK_ENDS.items()}
    for tiling in ATTENTION_TILINGS:
        output = torch.full_like(q, torch.nan)
        peers[f"Triton: {tiling}"] = partial(triton_peers.attention, q, k, v, output, causal, *tiling)
    operations = (2 if causal else 4) * q.numel() * shape[2]
    return Contest(operations, exact_attention(q, k, v, causal), ours, peers)


def backward_contest(heads: int, length: int, dim: int) -> Contest:
    q, k, v, d_output = normal(4, heads, length, dim, dtype=torch.float16)
    inputs = [each[None].detach().requires_grad_() for each in (q, k, v)]
    output = exact_attention(*inputs)
    expected = tuple(each[0] for each in torch.autograd.grad(output, inputs, d_output[None].float()))
    output = output[0].detach().half()
    log_sum = (q.float() @ k.float().mT * dim**-0.5).logsumexp(-1) * programs.LOG2_E
    row_products = built(programs.row_products(heads, length, dim))

    def our_entry(*tiling: int) -> Entry:
        kernel = None

        def call() -> tuple[Tensor, ...]:
            nonlocal kernel
            kernel = kernel or built(programs.attention_backward(heads, length, dim, *tiling))
            offset, d_q = torch.empty_like(log_sum), torch.zeros_like(q, dtype=torch.float32)
            d_k, d_v = torch.empty_like(k), torch.empty_like(v)
            row_products(output, d_output, offset)
            kernel(q, k, v, d_output, log_sum, offset, d_q, d_k, d_v)
            return d_q.half(), d_k, d_v

        return call

    def peer_entry(back_end: SDPBackend) -> Entry:
        forward = None

        def call() -> tuple[Tensor, ...]:
            nonlocal forward
            forward = with_back_end(back_end, *inputs) if forward is None else forward
            return torch.autograd.grad(forward, inputs, d_output[None], retain_graph=True)

        return call

    ours = {f"{keys}x{rows}": our_entry(keys, rows, 2 * keys) for keys, rows in [(128, 64), (64, 64)]}
    peers = {name: peer_entry(each) for name, each in BACK_ENDS.items()}
    return Contest(10 * q.numel() * length, expected, ours, peers)


def decode_contest(batch: int, heads: int, length: int) -> Contest:
    q, cache = (normal(batch, rows, 576, dtype=torch.float16) for rows in (heads, length))
    values = cache[..., :512]
    expected = exact_attention(q, cache, values)
    ours = {
        f"{keys} keys, {stages} stages": entry(
            partial(programs.latent_decode, batch, heads, length, keys, stages),
            q,
            cache,
            like=expected.half(),
        )
        for keys, stages in [(64, 2), (32, 2)]
    }
    as_one_head = [each[:, None] for each in (q, cache, values)]
    peers = {
        "cuBLAS, unfused": lambda: (q * 576**-0.5 @ cache.mT).softmax(-1) @ values,
        "PyTorch efficient": lambda: with_back_end(SDPBackend.EFFICIENT_ATTENTION, *as_one_head)[:, 0],
    }
    return Contest(2 * batch * heads * length * 1088, expected, ours, peers)


def softmax_contest(rows: int, n: int) -> Contest:
    x = normal(rows, n)
    ours = {"a row to each block": entry(partial(softmax, rows, n), x, like=x)}
    peers = {"PyTorch": partial(x.softmax, 1)}
    for warps in (4, 8, 16):
        peers[f"Triton: {warps} warps"] = partial(
            triton_peers.softmax, x, torch.full_like(x, torch.nan), warps
        )
    return Contest(0, x.double().softmax(1), ours, peers)


def launch_contest() -> Contest:
    a, b, c, d = normal(4, 32)
    peers = {"PyTorch": partial(torch.add, a, b, out=c), "Triton": partial(triton_peers.tiny_sum, a, b, d)}
    ours = {"three tensors": entry(programs.tiny_sum, a, b, like=a)}
    return Contest(0, a + b, ours, peers, on_host=True)


def contests(small: bool) -> dict[str, Callable[[], Contest]]:
    found: dict[str, Callable[[], Contest]] = {}
    for dtype in ("float16", "bfloat16", "float8_e4m3fn"):
        for n in (256,) if small else (4096, 8192):
            found[f"GEMM {dtype} {n}"] = partial(gemm_contest, n, dtype)
    length = 256 if small else 4096
    for dim in (64, 128):
        shape = (1, 1, length, dim) if small else (4, 16, length, dim)
        found[f"attention {length}x{dim}"] = partial(attention_contest, shape, False)
        found[f"attention {length}x{dim}, causal"] = partial(attention_contest, shape, True)
        found[f"attention backward {length}x{dim}"] = partial(
            backward_contest, 1 if small else 32, length, dim
        )
    batch, heads, keys = (1, 64, 192) if small else (128, 128, 4096)
    found[f"MLA decode {batch}x{keys}"] = partial(decode_contest, batch, heads, keys)
    found[f"softmax float32 {2 * length}"] = partial(softmax_contest, 16 if small else 2 * length, 2 * length)
    return found | {"one launch": launch_contest}


def error_of(result: Any, expected: Any) -> float:
    if isinstance(expected, tuple):
        return sum(error_of(*pair) for pair in zip(result, expected, strict=True))
    return float((result.double() - expected).norm() / expected.double().norm())


def hold(make: Callable[[], Contest], rehearsing: bool) -> dict[str, Any]:
    """Checks every entry, and times those that are right."""
    torch.manual_seed(0)
    contest = make()
    right, absent = {}, {}
    for name, each in (contest.ours | contest.peers).items():
        print("checking", name)
        try:
            error = error_of(each(), contest.expected)
        except Exception as refusal:
            # A peer's back end may not take a task. A sticky error, though, must end the item.
            traceback.print_exc(limit=-2)
            torch.cuda.synchronize()
            absent[name] = f"{type(refusal).__name__}: {refusal}"[:300]
            continue
        if error < TOLERANCE:
            right[name] = each
        else:
            absent[name] = f"its result is wrong by {error:.1e}"
    times = timing.measure(right, rehearsing, contest.on_host)
    problems = [f"{name}: {why}" for name, why in absent.items() if name in contest.ours]
    return {
        "problems": problems + ["no peer gave the right result"] * (not right.keys() & contest.peers.keys()),
        "operations": contest.operations,
        "ours": {name: times[name] for name in contest.ours if name in times},
        "peers": {name: times[name] for name in contest.peers if name in times},
        "absent": {name: why for name, why in absent.items() if name in contest.peers},
    }
