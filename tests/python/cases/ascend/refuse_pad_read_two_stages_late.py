"""A pad value set in stage 0 is overwritten by the next iteration before the load in stage 2 can use it."""

import tilelang.ascend.language as T

TILES, ROWS, USED, WIDTH = 6, 2, 5, 8
TARGET = "ascend"
REFUSED = ["Manual schedule constraints are infeasible"]


def kernel():
    @T.prim_func
    def main(src: T.Tensor((TILES, ROWS, USED), "int32"), dst: T.Tensor((TILES, ROWS, WIDTH), "int32")):
        with T.Kernel(1):
            relay = T.alloc_shared((ROWS, WIDTH), "int32")
            for tile in T.Pipelined(TILES, annotations={"enable_offset": True}):
                with T.Stage(0):
                    T.ascend_set_copy_pad_value(tile + 1, dtype="int32")  # refused here
                with T.Stage(2):
                    T.copy(src[tile, :, :], relay[:, :USED], data_select=True)  # refused here
                    T.copy(relay, dst[tile, :, :])

    return main
