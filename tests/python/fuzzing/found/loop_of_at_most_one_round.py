import tilelang.language as T

SIZES = {}
SWITCHES = {}


@T.prim_func
def kernel(src3: T.StridedTensor((96, 184), (185, 1), "float32")):
    with T.Kernel(2, 1, threads=256) as (bx, by):
        t2 = T.alloc_shared((32, 64), "float32")
        T.copy(src3[1, 0], t2)
        for _ in T.Pipelined(bx, num_stages=3):
            if t2[14, 38] < 16:
                for i, j in T.Parallel(32, 64):
                    t2[i, j] = 1
