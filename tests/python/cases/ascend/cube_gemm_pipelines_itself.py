"""A float16 product runs through L1, L0A and L0B on two cube cores, with automatic order and buffer versions.

The inputs are small integers, so every partial sum is exact and the order of addition does not matter.
"""

import torch

import tilelang.ascend.language as T

CORES, ROWS, COLS, DEPTH, STEPS = 2, 32, 48, 64, 5
TARGET = "ascend"
TOLERANCE = (0.0, 0.0)


def kernel():
    @T.prim_func
    def main(
        lhs: T.Tensor((CORES * ROWS, STEPS * DEPTH), "float16"),
        rhs: T.Tensor((COLS, STEPS * DEPTH), "float16"),
        product: T.Tensor((CORES * ROWS, COLS), "float32"),
    ):
        with T.Kernel(CORES) as core:
            lhs_far = T.alloc_l1((ROWS, DEPTH), "float16")
            rhs_far = T.alloc_l1((COLS, DEPTH), "float16")
            lhs_near = T.alloc_l0a((ROWS, DEPTH), "float16")
            rhs_near = T.alloc_l0b((COLS, DEPTH), "float16")
            running = T.alloc_l0c((ROWS, COLS), "float32")
            for step in T.Pipelined(STEPS, num_stages=3):
                T.copy(lhs[core * ROWS, step * DEPTH], lhs_far)
                T.copy(rhs[0, step * DEPTH], rhs_far)
                T.copy(lhs_far, lhs_near)
                T.copy(rhs_far, rhs_near)
                T.gemm(lhs_near, rhs_near, running, transpose_B=True, clear_accum=step == 0)
            T.copy(running, product[core * ROWS, 0])

    return main


def arguments():
    rng = torch.Generator().manual_seed(62)
    lhs = torch.randint(-4, 5, (CORES * ROWS, STEPS * DEPTH), generator=rng).to(torch.float16)
    rhs = torch.randint(-4, 5, (COLS, STEPS * DEPTH), generator=rng).to(torch.float16)
    return [lhs, rhs, torch.full((CORES * ROWS, COLS), -777.5)]


def expected(lhs, rhs, product):
    return {2: lhs.float() @ rhs.float().T}
