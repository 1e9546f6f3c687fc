import tilelang.language as T


@T.prim_func
def kernel(src3: T.StridedTensor((60, 2), (10, 1), "float16")):
    with T.Kernel(1, 1, threads=(8, 8)) as (bx, by):
        x4 = T.int32(src3[12, 1])
        for _i, _j in T.Parallel(20, x4):
            pass
