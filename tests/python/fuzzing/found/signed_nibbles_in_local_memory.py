import tilelang.language as T

SIZES = {}
SWITCHES = {}


@T.prim_func
def kernel(
    src3: T.Tensor((145, 72), "int4"), src12: T.Tensor((31, 97), "float64"), out20: T.Tensor((96, 24), "int4")
):
    with T.Kernel(2, 1, threads=1) as (bx, by):
        t2 = T.alloc_fragment((48, 24), "int4")
        t11 = T.alloc_fragment((32, 32), "float64")
        T.copy(src3[1, 24], t2)
        k10 = 0
        T.copy(src12[k10:k10, 0 : 0 + 32], t11)
        for i, j in T.Parallel(48, 24):
            t2[i, j] = (t2[i, j] * 2 + T.int32(t11[bx, 1])) % 7
        T.copy(t2, out20[1, by])
