"""An accumulating store in stage 2 is written above a plain store in stage 0; each keeps its own atomic mode.

Both outputs start non-zero, so a store made in the wrong mode changes the result.
"""

import torch

import tilelang.ascend.language as T

ROWS, WIDTH = 6, 40
TARGET = "ascend"
TOLERANCE = (0.0, 0.0)


def kernel():
    @T.prim_func
    def main(
        src: T.Tensor((ROWS, WIDTH), "float32"),
        added: T.Tensor((ROWS, WIDTH), "float32"),
        replaced: T.Tensor((ROWS, WIDTH), "float32"),
    ):
        with T.Kernel(1):
            to_add = T.alloc_shared((WIDTH,), "float32")
            to_store = T.alloc_shared((WIDTH,), "float32")
            for row in T.Pipelined(ROWS, annotations={"enable_offset": True}):
                with T.Stage(2):
                    T.copy(src[row, :], to_add)
                    T.set_atomic("add", "float32")
                    T.copy(to_add, added[row, :])
                with T.Stage(0):
                    T.copy(src[ROWS - 1 - row, :], to_store)
                    T.set_atomic_none()
                    T.copy(to_store, replaced[row, :])
            T.set_atomic_none()

    return main


def arguments():
    rng = torch.Generator().manual_seed(64)
    src = torch.randint(-50, 51, (ROWS, WIDTH), generator=rng).float()
    return [src, torch.full((ROWS, WIDTH), 1000.0), torch.full((ROWS, WIDTH), -777.0)]


def expected(src, added, replaced):
    return {1: added + src, 2: src.flip(0)}
