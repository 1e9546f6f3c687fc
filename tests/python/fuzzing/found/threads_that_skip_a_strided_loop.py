import tilelang.language as T


@T.prim_func
def kernel(out: T.Tensor((7, 4), "int32")):
    with T.Kernel(1, threads=32):
        tile = T.alloc_shared((7, 4), "int32")
        for e in T.serial(T.get_thread_binding(), 28, 32):
            tile[e // 4, e % 4] = e
        T.copy(tile, out)
