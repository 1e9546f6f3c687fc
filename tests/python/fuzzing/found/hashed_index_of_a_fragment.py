import tilelang.language as T


@T.prim_func
def kernel(x: T.Tensor((64, 32), "float32"), y: T.Tensor((2, 64), "float32")):
    with T.Kernel(1, threads=64):
        tile = T.alloc_fragment((64, 32), "float32")
        T.copy(x, tile)
        for j in T.Parallel(64):
            y[0, j] = tile[j, T.clamp((j + 4000) * 1664525, 0, 31)]
        for j in T.Parallel(64):
            y[1, j] = tile[j, T.int64(j) * 2654435761 // 2**27 % 32]
