import tilelang.language as T


@T.prim_func
def kernel(x: T.Tensor((64,), "int32"), y: T.Tensor((64,), "int32")):
    with T.Kernel(1, threads=64):
        me = T.get_thread_binding()
        board = T.alloc_shared((64,), "int32")
        T.clear(board)
        if me >= 1:
            for outer in T.serial(2):
                board[me] = outer
                for k in T.serial(4):
                    if x[me] % 4 == k:
                        break
                    board[(me * 11 + 3) % 64] += k + 1
        T.copy(board, y)
