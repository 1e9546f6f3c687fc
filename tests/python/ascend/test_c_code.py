"""The program's own C functions, which the simulator builds for the host."""

import numpy as np
import pytest

import tilelang.ascend.language as T
from tilelang.simulator import Fault

X = np.arange(16, dtype=np.float32)
Row = T.Tensor((16,), T.float32)


def test_c_code_takes_scalars_and_pointers(run):
    @T.prim_func
    def main(X: Row, Y: Row):
        with T.Kernel(1):
            T.import_source(
                "__aicore__ inline int8_t scale(__ubuf__ float* p, float by) {"
                " for (int i = 0; i < 16; ++i) p[i] *= by; return -3; }"
            )
            x = T.alloc_shared((16,), T.float32)
            T.copy(X, x)
            x[0] = T.call_extern("int8", "scale", T.access_ptr(x, "rw"), 1.5)
            T.copy(x, Y)

    np.testing.assert_array_equal(run(main, X), [-3, *X[1:] * 1.5])


def test_threads_give_c_code_short_vectors(run):
    @T.prim_func
    def main(X: Row, Y: T.Tensor((4, 2), T.float32)):
        with T.Kernel(1), T.SimtVF(threads=4):
            T.import_source(
                "__simt_callee__ inline float ends(float4 v) { return v.x + 100 * v.w; }\n"
                "__simt_callee__ inline uint32_t third(uint2 v) { return v.y & 0xFFFF; }"
            )
            tx = T.get_thread_binding()
            four = X[T.Ramp(tx * 4, 1, 4)]
            Y[tx, 0] = T.call_extern("float32", "ends", four)
            Y[tx, 1] = T.call_extern("uint32", "third", T.Cast("uint16x4", four))

    np.testing.assert_array_equal(run(main, X), np.stack([X[::4] + 100 * X[3::4], X[2::4]], 1))


def test_c_code_that_needs_the_chip_is_reported(run):
    @T.prim_func
    def main(Y: Row):
        with T.Kernel(1):
            T.import_source("__aicore__ inline int64_t core() { return asc_get_sub_block_id(); }")
            Y[0] = T.call_extern("int64", "core")

    with pytest.raises(Fault, match="asc_get_sub_block_id") as fault:
        run(main)
    assert fault.value.kind == "unsupported"
