import tilelang.language as T


@T.prim_func
def kernel(
    src5: T.Tensor((25, 9), "uint64"),
    src7: T.Tensor((32, 128), "int8"),
    src10: T.Tensor((40, 14), "int16"),
    out11: T.Tensor((13, 1), "int32"),
):
    with T.Kernel(2, 2, threads=8) as (bx, by):
        t6 = T.alloc_shared((8, 40), "int8")
        t9 = T.alloc_shared((40, 2), "int8")
        t4 = T.alloc_fragment((8, 2), "int32")
        T.copy(src5[8, by], t4)
        T.copy(src7[0, 3], t6)
        T.copy(src10[bx, 0], t9, disable_tma=True)
        T.gemm(t6, t9, t4, False, False, T.GemmWarpPolicy.FullCol, False)
        i = 0
        j = 0
        out11[bx, by] = t4[i, j]
