"""Files for the language server to look at."""

import os
import sys
from pathlib import Path

ESTIMATING_SERVER = [sys.executable, "-m", "tlsp"]
SERVER = [*ESTIMATING_SERVER, "--no-estimates"]  # An estimate would join the hints at some later moment.
# `make sanitize` names a folder with another build of the package `tlsp`.
_PACKAGES = [os.environ.get("TILEWRIGHT_TEST_SERVER"), str(Path(__file__).parents[3] / "python")]
ENVIRONMENT = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, _PACKAGES))}

GEMM = """\
import tilelang
import tilelang.language as T


@tilelang.jit
def matmul(M=256, N=256, K=128, block=64):
    @T.prim_func
    def main(A: T.Tensor((M, K), "float16"), B: T.Tensor((K, N), "float16"), C: T.Tensor((M, N), "float32")):
        with T.Kernel(T.ceildiv(N, block), T.ceildiv(M, block), threads=128) as (bx, by):
            left = T.alloc_shared((block, 32), "float16")
            right = T.alloc_shared((32, block), "float16")
            total = T.alloc_fragment((block, block), "float32")
            T.clear(total)
            for k in T.Pipelined(K // 32, num_stages=2):
                T.copy(A[by * block, k * 32], left)
                T.copy(B[k * 32, bx * block], right)
                T.gemm(left, right, total)
            T.copy(total, C[by * block, bx * block])

    return main
"""
TOTAL_LINE, GEMM_LINE = 11, 16  # From 0.
WRONG_DEPTH = GEMM.replace("T.gemm(left, right, total)", "T.gemm(left, left, total)")
