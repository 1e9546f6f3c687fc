"""Hand-scheduled GEMMs, each with switches for the techniques whose gains have been published."""

from typing import Any

import tilelang.language as T

ROWS, COLUMNS, DEPTH = 128, 256, 64
PANEL = 16
"""Tiles are visited in panels of so many rows, so that a wave's operands stay in L2."""


def _corner(tile: Any, M: int, N: int) -> tuple[Any, Any]:
    rows = min(PANEL, M // ROWS)
    panel, within = tile // (rows * (N // COLUMNS)), tile % (rows * (N // COLUMNS))
    return (panel * rows + within % rows) * ROWS, within // rows * COLUMNS


def hopper(M: int, N: int, K: int, blocks: int = 0, overlaps: bool = True, multicasts: bool = False) -> Any:
    """With `blocks` it is persistent, and `overlaps` lets the next tile's loads run under the epilogue."""
    tiles, steps, stages, pair = M // ROWS * (N // COLUMNS), K // DEPTH, 3, 2 if multicasts else 1
    blocks = blocks or tiles

    @T.prim_func
    def gemm(A: T.Tensor((M, K), T.float16), B: T.Tensor((N, K), T.float16), C: T.Tensor((M, N), T.float16)):
        with T.ClusterKernel(blocks, threads=384, cluster_dims=pair) as block:
            a = T.alloc_shared((stages, ROWS, DEPTH), T.float16)
            b = T.alloc_shared((stages, COLUMNS, DEPTH), T.float16)
            staged = T.alloc_shared((ROWS, COLUMNS), T.float16)
            c = T.alloc_fragment((ROWS, COLUMNS), T.float32)
            full, stored = T.alloc_barrier([128] * stages), T.alloc_barrier(256)
            free = T.alloc_cluster_barrier([8 * pair] * stages)
            turns = T.ceildiv(tiles - block, blocks)
            with T.ws(2):
                T.set_max_nreg(40, 0)
                for turn in T.serial(turns):
                    row, column = _corner(turn * blocks + block, M, N)
                    if not overlaps:
                        T.barrier_wait(stored, (turn + 1) % 2)
                    for k in T.serial(steps):
                        step = turn * steps + k
                        T.barrier_wait(free[step % stages], (step // stages + 1) % 2)
                        T.tma_copy(A[row, k * DEPTH], a[step % stages, :, :], barrier=full[step % stages])
                        T.tma_copy(
                            B[column, k * DEPTH],
                            b[step % stages, :, :],
                            barrier=full[step % stages],
                            cluster_mask=0b11 if multicasts else None,
                        )
                        T.barrier_arrive(full[step % stages])
            with T.ws(0, 1):
                T.set_max_nreg(232, 1)
                for turn in T.serial(turns):
                    row, column = _corner(turn * blocks + block, M, N)
                    for k in T.serial(steps):
                        step = turn * steps + k
                        T.barrier_wait(full[step % stages], step // stages % 2)
                        T.wgmma_gemm(
                            a[step % stages, :, :],
                            b[step % stages, :, :],
                            c,
                            transpose_B=True,
                            policy=T.GemmWarpPolicy.FullRow,
                            clear_accum=k == 0,
                        )
                        T.wait_wgmma(1)
                        if k > 0 and T.get_lane_idx() < pair:
                            T.barrier_arrive(free[(step - 1) % stages], T.get_lane_idx())
                    T.wait_wgmma(0)
                    if T.get_lane_idx() < pair:
                        T.barrier_arrive(free[(turn * steps + steps - 1) % stages], T.get_lane_idx())
                    T.tma_store_wait()
                    T.copy(c, staged)
                    T.tma_copy(staged, C[row, column])
                    if not overlaps:
                        T.tma_store_wait()
                        T.barrier_arrive(stored)
                T.tma_store_wait()

    return gemm


def blackwell(
    M: int, N: int, K: int, blocks: int = 0, piece: int = 64, paired: bool = False, sums: int = 1
) -> Any:
    """The epilogue stores `piece` columns at a time. With two `sums` it runs under the next tile's MMAs."""
    tiles, steps, pair = M // ROWS * (N // COLUMNS), K // DEPTH, 2 if paired else 1
    blocks, part = blocks or tiles, COLUMNS // pair
    stages = ((220 << 10) - 2 * ROWS * piece) // (2 * DEPTH * (ROWS + part))

    @T.prim_func
    def gemm(A: T.Tensor((M, K), T.float16), B: T.Tensor((N, K), T.float16), C: T.Tensor((M, N), T.float16)):
        with T.ClusterKernel(blocks, threads=256, cluster_dims=pair) as block:
            a = T.alloc_shared((stages, ROWS, DEPTH), T.float16)
            b = T.alloc_shared((stages, part, DEPTH), T.float16)
            staged = T.alloc_shared((ROWS, piece), T.float16)
            c = T.alloc_tmem((sums, ROWS, COLUMNS), T.float32)
            held = T.alloc_fragment((ROWS, piece), T.float32)
            full, free = T.alloc_cluster_barrier([32 * pair] * stages), T.alloc_cluster_barrier([1] * stages)
            done, read = T.alloc_barrier([1] * sums), T.alloc_cluster_barrier([128 * pair] * sums)
            rank, turns = T.block_rank_in_cluster(), T.ceildiv(tiles - block, blocks)
            if T.get_warp_idx() == 4:
                for turn, k in T.grid(turns, steps):
                    (row, column), step = _corner(turn * blocks + block, M, N), turn * steps + k
                    T.barrier_wait(free[step % stages], (step // stages + 1) % 2)
                    T.tma_copy(A[row, k * DEPTH], a[step % stages, :, :], barrier=full[step % stages])
                    T.tma_copy(
                        B[column + rank * part, k * DEPTH],
                        b[step % stages, :, :],
                        barrier=full[step % stages],
                    )
                    T.barrier_arrive(full[step % stages], 0)
            elif T.get_warp_idx() == 5 and rank == 0:
                for turn in T.serial(turns):
                    T.barrier_wait(read[turn % sums], (turn // sums + 1) % 2)
                    for k in T.serial(steps):
                        step = turn * steps + k
                        T.barrier_wait(full[step % stages], step // stages % 2)
                        T.tcgen05_gemm(
                            a[step % stages, :, :],
                            b[step % stages, :, :],
                            c[turn % sums, :, :],
                            transpose_B=True,
                            clear_accum=k == 0,
                            mbar=free[step % stages],
                            use_2cta=paired,
                        )
                    T.tcgen05_mma_arrive(done[turn % sums], arrive_2cta=paired)
            elif T.get_warp_idx() < 4:
                for turn in T.serial(turns):
                    row, column = _corner(turn * blocks + block, M, N)
                    T.barrier_wait(done[turn % sums], turn // sums % 2)
                    for first in T.serial(0, COLUMNS, piece):
                        T.copy(c[turn % sums, :, first : first + piece], held)
                        T.copy(held, staged)
                        T.copy(staged, C[row, column + first])
                    T.barrier_arrive(read[turn % sums], 0)

    return gemm
