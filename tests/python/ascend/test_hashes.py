"""Ascend's kernels reach the printer without their wrapping made explicit."""

import tilelang
import tilelang.ascend.language as T


def test_the_remainder_of_a_hash_allows_for_a_negative_product():
    @T.prim_func
    def main(y: T.Tensor((8,), "int32")):
        with T.Kernel(8) as b:
            y[b] = b * 1103515245 % 7

    assert "tl::floor_mod(b * 1103515245, 7)" in tilelang.lower(main, target="ascend").kernel_source
