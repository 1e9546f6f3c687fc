"""What is timed: for each task, the right result, our kernel in a few tilings, and the peers."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import programs
import torch
import triton_peers
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import tilelang

sys.path.append(str(Path(__file__).parents[2] / "examples"))
from attention import attention
from gemm import gemm
from softmax import softmax

Tensor = torch.Tensor
Entry = Callable[[], Any]  # Returns a tensor, or a tuple of them.
TARGET: Any = "cuda"
BACK_ENDS = {
    "PyTorch flash": SDPBackend.FLASH_ATTENTION,
    "PyTorch cuDNN": SDPBackend.CUDNN_ATTENTION,
    "PyTorch efficient": SDPBackend.EFFICIENT_ATTENTION,
}


@dataclass(frozen=True)
class Contest:
    name: str
    operations: float
    expected: Any
    ours: dict[str, Entry]
    peers: dict[str, Entry]
    on_host: bool = False  # What counts is the time until the call returns.


def built(func: Any) -> Any:
    return tilelang.compile(func, target=TARGET, pass_configs={"tl.enable_fast_math": True})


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
    a, b = (torch.randn(n, n).to(getattr(torch, dtype)) for _ in range(2))
    result = "bfloat16" if a.itemsize == 1 else dtype
    c, one = torch.empty(n, n, dtype=getattr(torch, result)), torch.ones(())
    depth = 128 // a.itemsize
    ours = {
        f"{rows}x{columns}, {stages} stages": entry(
            partial(gemm, n, n, n, rows, columns, depth, dtype, True, stages, threads, result), a, b, like=c
        )
        for rows, columns, stages, threads in [(128, 256, 4, 256), (256, 128, 4, 256), (128, 128, 3, 128)]
    }
    scaled = partial(torch._scaled_mm, a, b.T, one, one, out_dtype=c.dtype, use_fast_accum=True)
    peers = {
        "cuBLAS": scaled if a.itemsize == 1 else partial(torch.mm, a, b.T, out=c),
        "Triton": partial(triton_peers.gemm, a, b, torch.empty_like(c)),
    }
    return Contest(f"GEMM {dtype} {n}", 2 * n**3, a.float() @ b.float().T, ours, peers)


def attention_contest(shape: tuple[int, int, int, int], causal: bool) -> Contest:
    q, k, v = torch.randn(3, *shape, dtype=torch.float16)
    ours = {
        f"{rows}x{keys}": entry(
            partial(attention, *shape, causal, 1, rows, keys, threads=2 * rows), q, k, v, like=q
        )
        for rows, keys in [(128, 128), (128, 64), (64, 64)]
    }
    peers = {name: partial(with_back_end, each, q, k, v, causal=causal) for name, each in BACK_ENDS.items()}
    peers["Triton"] = partial(triton_peers.attention, q, k, v, torch.empty_like(q), causal)
    name = f"attention {shape[2]}x{shape[3]}{', causal' * causal}"
    operations = (2 if causal else 4) * q.numel() * shape[2]
    return Contest(name, operations, exact_attention(q, k, v, causal), ours, peers)


def backward_contest(heads: int, length: int, dim: int) -> Contest:
    q, k, v, d_output = torch.randn(4, heads, length, dim, dtype=torch.float16)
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
    return Contest(f"attention backward {length}x{dim}", 10 * q.numel() * length, expected, ours, peers)


def decode_contest(batch: int, heads: int, length: int) -> Contest:
    q, cache = (torch.randn(batch, rows, 576, dtype=torch.float16) for rows in (heads, length))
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
    return Contest(f"MLA decode {batch}x{length}", 2 * batch * heads * length * 1088, expected, ours, peers)


def softmax_contest(n: int) -> Contest:
    x = torch.randn(n, n)
    ours = {"a row to each block": entry(partial(softmax, n, n), x, like=x)}
    peers = {
        "PyTorch": partial(x.softmax, 1),
        "Triton": partial(triton_peers.softmax, x, torch.empty_like(x)),
    }
    return Contest(f"softmax float32 {n}", 0, x.double().softmax(1), ours, peers)


def launch_contest() -> Contest:
    a, b, c, d = torch.randn(4, 32)
    peers = {"PyTorch": partial(torch.add, a, b, out=c), "Triton": partial(triton_peers.tiny_sum, a, b, d)}
    ours = {"three tensors": entry(programs.tiny_sum, a, b, like=a)}
    return Contest("one launch", 0, a + b, ours, peers, on_host=True)


def contests(small: bool) -> Iterator[Contest]:
    for dtype in ("float16", "bfloat16", "float8_e4m3fn"):
        for n in (256,) if small else (4096, 8192):
            yield gemm_contest(n, dtype)
    for dim in (64, 128):
        for causal in (False, True):
            yield attention_contest((1, 1, 256, dim) if small else (4, 16, 4096, dim), causal)
        yield backward_contest(*((1, 256) if small else (32, 4096)), dim)
    yield decode_contest(*((1, 64, 192) if small else (128, 128, 4096)))
    yield softmax_contest(256 if small else 8192)
    yield launch_contest()
