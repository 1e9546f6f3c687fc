"""The kernels of the library that the tests export."""

import tilelang
import tilelang.language as T

m, n = T.dynamic("m"), T.dynamic("n")


def product(depth):
    @T.prim_func
    def main(A: T.Tensor((m, depth)), B: T.Tensor((depth, n)), C: T.Tensor((m, n))):
        with T.Kernel(T.ceildiv(n, 32), T.ceildiv(m, 32)) as (bx, by):
            a, b = T.alloc_shared((32, 16), "float32"), T.alloc_shared((16, 32), "float32")
            c = T.alloc_fragment((32, 32), "float32")
            T.clear(c)
            for k in T.Pipelined(T.ceildiv(depth, 16), num_stages=2):
                T.copy(A[by * 32, k * 16], a)
                T.copy(B[k * 16, bx * 32], b)
                T.gemm(a, b, c)
            T.copy(c, C[by * 32, bx * 32])

    return main


@tilelang.jit
def reverse(int: T.Tensor((n,), "int32"), stream: T.float32, größe: T.int8):
    """Two launches with a workspace between them, two outputs, and names that C would not take."""
    between = T.alloc_global((n,), "float32")
    out, root = T.empty((n,), "float32"), T.empty((T.int32(T.sqrt(T.float32(n))),), "int8")
    with T.Kernel(n, threads=1) as i:
        T.device_assert(int[i] >= 0, "a negative value")
        between[i] = int[i] * stream
    with T.Kernel(n, threads=1) as i:
        out[i] = between[n - 1 - i]
        root[i] = größe
    return out, root
