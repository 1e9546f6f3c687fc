import tilelang.language as T


@T.prim_func
def kernel(src3: T.Tensor((3, 32), "float32"), src13: T.StridedTensor((3, 35), (51, 1), "float8_e5m2")):
    with T.Kernel(1, 1, threads=96) as (bx, by):
        t2 = T.alloc_fragment((8, 16), "float32")
        t12 = T.alloc_shared((1, 12), "float8_e5m2")
        t14 = T.alloc_fragment((20, 1), "float32")
        for _ in T.Pipelined(2, num_stages=3):
            T.copy(src13[bx : bx + 1, 0 : 0 + 12], t12)
            T.copy(src3[1, 1], t14)
            for i in T.Parallel(8):
                j = 0
                t2[i, j] = t14[i, j]
