import tilelang.language as T

SIZES = {}
SWITCHES = {}


@T.prim_func
def kernel(src3: T.Tensor((21, 40), "float4_e2m1fn"), out8: T.Tensor((9, 42), "float4_e2m1fn")):
    with T.Kernel(1, 2, threads=1) as (bx, by):
        t2 = T.alloc_shared((7, 20), "float4_e2m1fn")
        t4 = T.alloc_fragment((7, 20), "float4_e2m1fn")
        T.copy(src3[0, 1], t2)
        for i, j in T.Parallel(7, 20):
            if src3[i, j] != 0:
                t2[i, j] = 1
        for i in T.serial(7):
            for j in T.Parallel(20):
                t4[i, j] = t2[i, j]
        for i, j in T.Parallel(7, 20):
            out8[i, j] = t4[i, j]
