"""Three vector cores each add five chunks of two vectors in a SIMT scope, with automatic double buffering."""

import torch

import tilelang.ascend.language as T

CORES, CHUNKS, WIDTH = 3, 5, 384
LENGTH = CORES * CHUNKS * WIDTH
TARGET = "ascend"
TOLERANCE = (0.0, 0.0)


def kernel():
    @T.prim_func
    def main(
        left: T.Tensor((LENGTH,), "float32"),
        right: T.Tensor((LENGTH,), "float32"),
        total: T.Tensor((LENGTH,), "float32"),
    ):
        with T.Kernel(CORES) as core:
            left_part = T.alloc_shared((WIDTH,), "float32")
            right_part = T.alloc_shared((WIDTH,), "float32")
            total_part = T.alloc_shared((WIDTH,), "float32")
            for chunk in T.Pipelined(CHUNKS, num_stages=2):
                T.copy(left[(core * CHUNKS + chunk) * WIDTH], left_part)
                T.copy(right[(core * CHUNKS + chunk) * WIDTH], right_part)
                with T.SimtVF(threads=96):
                    for lane in T.Parallel(WIDTH):
                        total_part[lane] = left_part[lane] + right_part[lane]
                T.copy(total_part, total[(core * CHUNKS + chunk) * WIDTH])

    return main


def arguments():
    rng = torch.Generator().manual_seed(61)
    return [
        torch.randn(LENGTH, generator=rng),
        torch.randn(LENGTH, generator=rng),
        torch.full((LENGTH,), -777.0),
    ]


def expected(left, right, total):
    return {2: left + right}
