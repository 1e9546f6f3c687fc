import tilelang.language as T


@T.prim_func
def kernel(x: T.Tensor((4, 7, 32), "uint16"), y: T.Tensor((26, 2), "int32")):
    with T.Kernel(1, threads=1):
        tile = T.alloc_fragment((3, 8, 32), "uint16")
        signs = T.alloc_fragment((24, 2), "int32")
        largest = T.alloc_fragment((8, 32), "int64")
        T.copy(x[1, 0, 0], tile)
        T.reduce_absmax(tile, largest, dim=0, clear=True)
        for h, i, j in T.Parallel(3, 8, 32):
            tile[h, i, j] = 1
        for i, j in T.Parallel(24, 2):
            signs[i, j] = (1 + T.int32(largest[1, i])) >> 31
        for i, j in T.Parallel(24, 2):
            y[i, j] = signs[i, j]
