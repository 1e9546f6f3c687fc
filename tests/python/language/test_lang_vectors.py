import numpy as np
import pytest
import torch

import tilelang
import tilelang.language as T


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_operations_on_pairs(run, dtype):
    @T.prim_func
    def main(x: T.Tensor((3, 64), dtype), y: T.Tensor((7, 64), dtype)):
        with T.Kernel(1, threads=32):
            at = T.Ramp(T.get_thread_binding() * 2, 1, 2)
            a = x[0, at]
            for row, operation in enumerate([T.add2, T.sub2, T.mul2, T.max2, T.min2]):
                y[row, at] = operation(a, x[1, at])
            y[5, at] = T.abs2(a)
            y[6, at] = T.fma2(a, x[1, at], x[2, at])

    a, b, c = x = torch.randint(-9, 9, (3, 64), generator=torch.manual_seed(0)).to(getattr(torch, dtype))
    want = [a + b, a - b, a * b, a.maximum(b), a.minimum(b), a.abs(), a * b + c]
    assert torch.equal(run(main, x, out_idx=1), torch.stack(want))


def test_lanes_are_read_before_any_is_written(run):
    @T.prim_func
    def main(x: T.Tensor((8,), T.int32)):
        with T.Kernel(1, threads=1):
            old = x[T.Ramp(0, 1, 4)]
            x[0:4] = x[T.Ramp(3, -1, 4)]
            x[4:6] = T.int32x2(T.extract_lane(old, 1), 7) * T.Broadcast(10, 2)
            x[6:8] = T.Shuffle([old, 9], [4, 3]) + 1

    x = np.arange(8, dtype=np.int32)
    run(main, x)
    assert x.tolist() == [3, 2, 1, 0, 10, 70, 10, 4]


def test_reinterpreting_keeps_the_order_of_memory(run):
    @T.prim_func
    def main(x: T.Tensor((8,), T.int8), word: T.Tensor((1,), T.int64), halves: T.Tensor((4,), T.int16)):
        with T.Kernel(1, threads=1):
            word[0] = T.reinterpret(x[0:8], T.int64)
            halves[0:4] = T.reinterpret(word[0], T.int16x4)

    x = np.array([-1, 2, -3, 4, 5, -6, 7, -8], np.int8)
    word, halves = run(main, x, out_idx=[1, 2])
    assert word.tobytes() == halves.tobytes() == x.tobytes()


@pytest.mark.parametrize("bits", [32, 64, 128, 256])
def test_loads_and_stores_of_a_fixed_width(run, bits):
    load, store, n = getattr(T, f"ldg{bits}"), getattr(T, f"stg{bits}"), bits // 16

    @T.prim_func
    def main(x: T.Tensor((4, n), T.int16), y: T.Tensor((4, n), T.int16)):
        with T.Kernel(1, threads=4):
            row = T.get_thread_binding()
            store(y[row, :], load(x[row, 0], pred=row != 1), pred=row != 2)

    x, y = -np.arange(4 * n, dtype=np.int16).reshape(4, n), np.ones((4, n), np.int16)
    run(main, x, y)
    np.testing.assert_array_equal(y, [x[0], [0] * n, [1] * n, x[3]])


def test_wrong_lanes_are_refused(refused):
    with refused("vector-lanes", "2 lanes", "4"):
        T.Broadcast(1, 2) + T.Broadcast(1, 4)  # here
    with refused("bad-argument", "same dtype"):
        T.add2(T.float16x2(1), T.float32x2(1))  # here
    with refused("vector-lanes", "T.extract_lane"):
        T.cast(T.Ramp(0, 1, 2), T.float32)  # here
    with pytest.raises(tilelang.CompileError):
        T.extract_lane(T.Ramp(0, 1, 2), 2)


def test_a_negative_lane_counts_from_the_end(run):
    @T.prim_func
    def main(x: T.Tensor((8,), T.int32), y: T.Tensor((3, 2), T.int32)):
        with T.Kernel(1, threads=1):
            for row in T.serial(3):
                y[row, :] = x[T.Ramp(row - 2, 1, 2)]

    assert run(main, np.arange(8, dtype=np.int32), out_idx=1).tolist() == [[6, 7], [7, 0], [0, 1]]
