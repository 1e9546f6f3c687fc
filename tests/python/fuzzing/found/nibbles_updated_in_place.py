import tilelang.language as T

SIZES = {}
SWITCHES = {}


@T.prim_func
def kernel(src7: T.Tensor((96, 96), "uint4")):
    with T.Kernel(3, 1, threads=128) as (bx, by):
        t6 = T.alloc_shared((32, 32), "uint4")
        T.copy(src7[0, bx], t6)
        for i, j in T.Parallel(32, 32):
            t6[i, j] = t6[i, j]
