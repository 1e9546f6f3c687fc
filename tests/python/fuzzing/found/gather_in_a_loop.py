import tilelang.language as T

SIZES = {}
SWITCHES = {}


@T.prim_func
def kernel(src6: T.StridedTensor((7, 32), (40, 1), "int32"), out9: T.Tensor((1, 24), "float16")):
    with T.Kernel(1, 1, threads=96) as (bx, by):
        t5 = T.alloc_shared((2, 16), "int32")
        t2 = T.alloc_fragment((1, 24), "int8")
        for k4 in T.Pipelined(2, num_stages=1):
            T.copy(src6[bx, k4], t5)
            for i, j in T.Parallel(1, 24):
                t2[i, j] = t5[i, j // 2]
        T.copy(t2, out9[bx, by])
