"""Two padded loads, in stages 0 and 3, share the one pad register and each sees its own value.

Rows of 13 floats are padded to 16. The late value changes with the iteration, so using a setter from another
round shows too.
"""

import torch

import tilelang.ascend.language as T

TILES, ROWS, USED, WIDTH = 7, 3, 13, 16
TARGET = "ascend"
TOLERANCE = (0.0, 0.0)


def kernel():
    @T.prim_func
    def main(
        src: T.Tensor((TILES, ROWS, USED), "float32"),
        early: T.Tensor((TILES, ROWS, WIDTH), "float32"),
        late: T.Tensor((TILES, ROWS, WIDTH), "float32"),
    ):
        with T.Kernel(1):
            early_tile = T.alloc_shared((ROWS, WIDTH), "float32")
            late_tile = T.alloc_shared((ROWS, WIDTH), "float32")
            for tile in T.Pipelined(TILES, annotations={"enable_offset": True}):
                with T.Stage(0):
                    T.copy(src[tile, :, :], early_tile[:, :USED], pad_value=-2.5)
                    T.copy(early_tile, early[tile, :, :])
                with T.Stage(3):
                    T.copy(src[tile, :, :], late_tile[:, :USED], pad_value=T.cast(tile + 40, "float32"))
                    T.copy(late_tile, late[tile, :, :])

    return main


def arguments():
    rng = torch.Generator().manual_seed(63)
    src = torch.randn(TILES, ROWS, USED, generator=rng)
    return [src, torch.full((TILES, ROWS, WIDTH), -777.0), torch.full((TILES, ROWS, WIDTH), -777.0)]


def expected(src, early, late):
    early = torch.full_like(early, -2.5)
    late = (torch.arange(TILES) + 40.0).view(TILES, 1, 1).repeat(1, ROWS, WIDTH)
    early[:, :, :USED] = src
    late[:, :, :USED] = src
    return {1: early, 2: late}
