"""Atomics, exchanges between threads, and the user's own C code."""

import numpy as np
import pytest

import tilelang.language as T

Ints = T.Tensor((64,), T.int32)


def ints():
    return np.random.default_rng(6).integers(0, 1000, 64, dtype=np.int32)


def test_scalar_atomics_run_once_in_each_thread(run):
    @T.prim_func
    def main(a: Ints, cells: T.Tensor(5, T.int32), tickets: Ints):
        with T.Kernel(2, threads=32) as block:
            i = block * 32 + T.get_thread_binding()
            T.atomic_add(cells[0], a[i])
            T.atomic_max(cells[1], a[i])
            T.atomic_min(cells[2], -a[i], memory_order="acq_rel")
            T.atomic_or(cells[3], a[i])
            T.atomic_add(cells[5 + block], 1)
            tickets[T.atomic_add(cells[4], 1, return_prev=True)] = i

    a, cells = ints(), np.zeros(5, np.int32)
    tickets = run(main, a, cells, out_idx=2)
    np.testing.assert_array_equal(cells, [a.sum(), a.max(), -a.max(), np.bitwise_or.reduce(a), 64])
    np.testing.assert_array_equal(np.sort(tickets), np.arange(64))


def test_tile_and_vector_atomics(run):
    @T.prim_func
    def main(a: T.Tensor((3, 8, 16)), total: T.Tensor((10, 12)), quads: T.Tensor(16)):
        with T.Kernel(3, threads=32) as block:
            tile = T.alloc_fragment((8, 16), T.float32)
            T.copy(a[block, 0, 0], tile)
            T.atomic_add(total[4, 0], tile)
            T.atomic_add(total[0, :], 0.5)
            for i, j in T.Parallel(8, 4):
                T.atomic_addx4(quads[j * 4], a[block, i, j * 4])

    a = np.random.default_rng(7).integers(-9, 9, (3, 8, 16)).astype(np.float32)
    total, quads = np.zeros((10, 12), np.float32), np.zeros(16, np.float32)
    run(main, a, total, quads)
    np.testing.assert_array_equal(total, np.r_[np.full((1, 12), 1.5), np.zeros((3, 12)), a.sum(0)[:6, :12]])
    np.testing.assert_array_equal(quads, a.sum((0, 1)))


def test_atomic_load_and_store(run):
    @T.prim_func
    def main(a: Ints, b: Ints):
        with T.Kernel(1, threads=64):
            t = T.get_thread_binding()
            T.atomic_store(b[63 - t], T.atomic_load(a[t], memory_order="acquire") + 1, memory_order="release")

    np.testing.assert_array_equal(run(main, ints(), out_idx=1), ints()[::-1] + 1)


def test_shuffles_and_votes(run):
    @T.prim_func
    def main(a: Ints, b: T.Tensor((10, 64), T.int64)):
        with T.Kernel(1, threads=64):
            t = T.get_thread_binding()
            x = a[t]
            b[0, t] = T.shfl_sync(x, 3, width=16)
            b[1, t] = T.shfl_xor(x, 5)
            b[2, t] = T.shfl_down(x, 2)
            b[3, t] = T.shfl_up(x, 1)
            b[4, t] = T.warp_reduce_sum(x)
            b[5, t] = T.ballot(x % 2 == 1)
            b[6, t] = T.any_sync(t == 40) + 2 * T.all_sync(t < 40)
            b[7, t] = T.syncthreads_count(x > 500)
            b[8, t] = T.syncthreads_or(t == 63) + 2 * T.syncthreads_and(t > 0)
            b[9, t] = T.warp_reduce_max(x)

    a, t = ints(), np.arange(64)
    warps = a.reshape(2, 32).astype(np.int64)
    want = [
        a[t // 16 * 16 + 3],
        a[t ^ 5],
        a[np.where(t % 32 < 30, t + 2, t)],
        a[np.where(t % 32 > 0, t - 1, t)],
        warps.sum(1).repeat(32),
        ((warps % 2) << np.arange(32)).sum(1).repeat(32),
        np.repeat([2, 1], 32),
        np.full(64, (a > 500).sum()),
        np.ones(64),
        warps.max(1).repeat(32),
    ]
    np.testing.assert_array_equal(run(main, a, out_idx=1), want)


@pytest.mark.parametrize("axes", ["x", "y", "xy"])
@pytest.mark.parametrize("width, height", [(4, 16), (2, 32), (32, 2), (64, 1), (12, 5), (6, 16), (96, 2)])
def test_all_reduce_along_axes_of_the_threads(run, width, height, axes):
    @T.prim_func
    def main(a: T.Tensor((height, width), T.int32), b: T.Tensor((height, width), T.int32)):
        with T.Kernel(1, threads=(width, height)):
            x = T.thread_binding(0, width, thread="threadIdx.x")
            y = T.get_thread_binding(1)
            total = T.alloc_local((1,), T.int32)
            along = [{"x": x, "y": y}[name] for name in axes]
            with T.attr(T.comm_reducer(lambda p, q: p + q, [T.int32(0)]), "reduce_scope", 0):
                T.evaluate(
                    T.tvm_thread_allreduce(T.uint32(1), a[y, x], x != 1, total[0], *along, dtype="handle")
                )
            b[y, x] = total[0]

    a = np.arange(width * height, dtype=np.int32).reshape(height, width) ** 2
    sums = (a * (np.arange(width) != 1)).sum(tuple("yx".index(name) for name in axes), keepdims=True)
    np.testing.assert_array_equal(run(main, a, out_idx=1), np.broadcast_to(sums, a.shape))


def test_dp4a(run):
    @T.prim_func
    def main(a: T.Tensor(128, T.int8), b: T.Tensor(32, T.int32)):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            b[t] = 1
            T.dp4a(a[t * 4], a[t * 4], b[t])

    a = np.arange(-128, 128, 2, dtype=np.int8)
    np.testing.assert_array_equal(run(main, a, out_idx=1), (a.astype(int) ** 2).reshape(32, 4).sum(1) + 1)


def test_calling_c(run):
    source = """
    #ifdef __CUDACC__
    __device__
    #endif
    inline int swap_in(void* place, int value) { int old = *(int*)place; *(int*)place = value; return old; }
    """

    @T.prim_func
    def main(a: Ints, b: Ints):
        with T.Kernel(1, threads=64):
            T.import_source(source)
            t = T.get_thread_binding()
            b[t] = T.call_extern(T.int32, "swap_in", T.address_of(a[t]), t)
            T.call_extern("swap_in", T.access_ptr(a[t], "rw"), a[t] * 2, dtype=T.int32)

    a = ints()
    np.testing.assert_array_equal(run(main, a, out_idx=1), ints())
    np.testing.assert_array_equal(a, np.arange(64) * 2)


def test_a_histogram_of_a_run_time_number_of_elements(run):
    @T.prim_func
    def main(a: Ints, count: T.int32, ranks: Ints, bins: T.Tensor(4, T.int32)):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            tally = T.alloc_shared((4,), T.int32)
            T.clear(tally)
            for step in T.serial(T.ceildiv(count, 32)):
                T.sync_threads()
                if step * 32 + t < count:
                    key = a[step * 32 + t] % 4
                    if key > 0:
                        ranks[step * 32 + t] = T.atomic_add(tally[key], 1, return_prev=True)
            T.copy(tally, bins)

    a, ranks = ints(), np.full(64, -1, np.int32)
    want = np.bincount(a[:50] % 4) * [0, 1, 1, 1]
    np.testing.assert_array_equal(run(main, a, 50, ranks, out_idx=3), want)
    np.testing.assert_array_equal(np.sort(ranks[:50][a[:50] % 4 == 2]), np.arange(want[2]))
