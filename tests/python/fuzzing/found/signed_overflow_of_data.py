import tilelang.language as T


@T.prim_func
def kernel(x: T.Tensor((64,), "int32"), y: T.Tensor((3, 64), "int32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(64):
            small = x[i] & 3
            y[0, i] = (small * 2 + 2147483647) % 7
            y[1, i] = (x[i] + 2147483647) > x[i]
            y[2, i] = (i * 1103515245 + 12345) // 65536 + (i * 1103515245 + 12345) % 1009
        if T.get_thread_binding() == 0:
            for k in T.serial(1, 64):
                mixed = k * 1103515245 + 12345
                y[2, k] = y[2, k - 1] // 2 + mixed % 1009 + (k * 1103515245) // 1009 + (mixed < 0)
