import tilelang.language as T


@T.prim_func
def kernel(x: T.Tensor((64,), "int32"), y: T.Tensor((2, 96), "int32")):
    with T.Kernel(1, threads=128):
        me = T.get_thread_binding()
        tile = T.alloc_shared((96,), "int32")
        for row in (0, 1):
            T.fill(tile, 1)
            if x[0] < 1000 if row else me < 96:
                for _ in T.serial(x[1] % 2 + 1):
                    if me < 40:
                        tile[me] = me
                        tile[(me + 1) % 40] += 2
                    for k in T.serial(me % 3):
                        if me < 96:
                            tile[(me * 11 + x[2] % 5) % 96] += k
                            tile[(me * 11 + x[2] % 5) % 96] *= 3
            T.copy(tile, y[row, :])
