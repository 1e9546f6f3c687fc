"""Prints the microseconds that one call of a tiny CPU kernel takes. It also runs under TileLang itself."""

import timeit

import torch

import tilelang
import tilelang.language as T

CALLS = 20_000


@T.prim_func
def add(a: T.Tensor((16,), "float32"), b: T.Tensor((16,), "float32"), c: T.Tensor((16,), "float32")):
    with T.Kernel(1):
        for i in T.serial(16):
            c[i] = a[i] + b[i]


kernel = tilelang.compile(add, target="c")
a, b, c = torch.randn(16), torch.randn(16), torch.zeros(16)
kernel(a, b, c)
assert torch.equal(c, a + b)
print(f"{min(timeit.repeat(lambda: kernel(a, b, c), number=CALLS, repeat=5)) / CALLS * 1e6:.2f}")
