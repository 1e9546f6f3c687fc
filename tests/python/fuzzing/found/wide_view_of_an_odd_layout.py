import tilelang.language as T

SIZES = {"s1": 1}
SWITCHES = {}


@T.prim_func
def kernel(s1: T.int32, src4: T.Tensor((32, 120), "uint8"), out6: T.Tensor((80,), "uint32")):
    with T.Kernel(s1, 1, threads=192) as (bx, by):
        t3 = T.alloc_shared((8, 40), "uint8")
        T.annotate_layout({t3: T.Layout((8, 40), lambda i, j: [i * 41 + j])})
        T.copy(src4[1, 40], t3, coalesced_width=2)
        v5 = T.view(t3, (80,), "uint32")
        for j in T.Parallel(80):
            out6[j] = v5[j]
