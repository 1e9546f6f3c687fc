"""Ascend: the least and the greatest element of each row, with two pad values in one pipelined loop.

The vector unit reads whole vectors, so each load pads its rows with a value that cannot win. A core has one
pad register. The two loads set it to different values in different stages, and each still sees its own.
"""

import os

import numpy as np

import tilelang
import tilelang.ascend.language as T

ROWS, USED, WIDTH = 8, 61, 64


def extremes(tiles, cores=2):
    shape = (cores, tiles, ROWS)

    @T.macro
    def reduce_rows(reduce, rows, results):
        with T.SimtVF(threads=256):
            values = T.alloc_fragment((ROWS, WIDTH), T.float32)
            best = T.alloc_fragment((ROWS,), T.float32)
            T.copy(rows, values)
            reduce(values, best, dim=1)
            T.copy(best, results)

    @T.prim_func
    def extremes(
        X: T.Tensor((*shape, USED), T.float32),
        Least: T.Tensor(shape, T.float32),
        Most: T.Tensor(shape, T.float32),
    ):
        with T.Kernel(cores) as core:
            high = T.alloc_shared((ROWS, WIDTH), T.float32)
            low = T.alloc_shared((ROWS, WIDTH), T.float32)
            least = T.alloc_shared((ROWS,), T.float32)
            most = T.alloc_shared((ROWS,), T.float32)
            for tile in T.Pipelined(tiles, annotations={"enable_offset": True}):
                with T.Stage(0):
                    T.copy(X[core, tile, :, :], high[:, :USED], pad_value=float("inf"))
                with T.Stage(1):
                    T.copy(X[core, tile, :, :], low[:, :USED], pad_value=-float("inf"))
                    reduce_rows(T.reduce_min, high, least)
                with T.Stage(2):
                    reduce_rows(T.reduce_max, low, most)
                with T.Stage(3):
                    T.copy(least, Least[core, tile, :])
                    T.copy(most, Most[core, tile, :])

    return extremes


if __name__ == "__main__":
    os.environ["TILELANG_SIMULATE"] = "1"
    x = np.random.default_rng(0).standard_normal((2, 6, ROWS, USED), dtype=np.float32)
    least, most = tilelang.compile(extremes(6), out_idx=[1, 2], target="ascend")(x)
    np.testing.assert_array_equal(least, x.min(-1))
    np.testing.assert_array_equal(most, x.max(-1))
    print("ascend_stages matches NumPy")
