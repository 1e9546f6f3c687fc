"""Per-thread code keeps its GPU meaning on the CPU."""

import numpy as np
import pytest

import tilelang
import tilelang.language as T


def ints(*shape):
    return T.Tensor(shape, "int32")


def on_cpu(func, *args, out_idx=-1):
    return tilelang.compile(func, out_idx=out_idx, target="c")(*args)


def numbers(*shape):
    return np.random.default_rng(1).integers(1, 100, shape, dtype=np.int32)


def test_a_statement_runs_in_each_thread_but_a_fragment_is_updated_once():
    @T.prim_func
    def main(out: ints(3)):
        with T.Kernel(5, threads=96):
            once = T.alloc_fragment((1,), "int32")
            T.clear(once)
            for _ in T.serial(3):
                once[0] += 1
                T.atomic_add(out[0], 1)
            if T.get_thread_binding() < 64:
                once[0] += 10
                T.atomic_add(out[1], 1)
            T.atomic_add(out[2:3], once)

    out = np.zeros(3, np.int32)
    on_cpu(main, out, out_idx=None)
    assert out.tolist() == [5 * 96 * 3, 5 * 64, 5 * 13]


def test_a_fragment_can_hold_a_value_for_each_thread():
    @T.prim_func
    def main(x: ints(64), out: ints(64)):
        with T.Kernel(1, threads=64):
            mine = T.alloc_fragment((1,), "int32")
            tx = T.get_thread_binding()
            mine[0] = x[tx]
            T.sync_threads()
            out[tx] = mine[0] * 2

    x = numbers(64)
    np.testing.assert_array_equal(on_cpu(main, x), x * 2)


def test_tree_reduction_and_scan_need_no_written_barriers():
    @T.prim_func
    def main(x: ints(128), out: ints(129)):
        with T.Kernel(1, threads=128):
            tree = T.alloc_shared((128,), "int32")
            scan = T.alloc_shared((128,), "int32")
            tx = T.get_thread_binding()
            tree[tx] = x[tx]
            scan[tx] = x[tx]
            for level in T.serial(7):
                if tx < 64 >> level:
                    tree[tx] += tree[tx + (64 >> level)]
                if tx >= 1 << level:
                    scan[tx] += scan[tx - (1 << level)]
            out[tx] = scan[tx]
            if tx == 77:
                out[128] = tree[0]

    x = numbers(128)
    np.testing.assert_array_equal(on_cpu(main, x), [*x.cumsum(), x.sum()])


def test_locals_survive_barriers_in_a_block_of_three_axes():
    @T.prim_func
    def main(x: ints(24, 4), out: ints(24, 4)):
        with T.Kernel(1, threads=(4, 3, 2)):
            tx, ty, tz = T.get_thread_bindings()
            me = tx + 4 * ty + 12 * tz
            row = T.alloc_local((4,), "int32")
            twice = T.alloc_local((4,), "int32")
            sums = T.alloc_shared((24,), "int32")
            T.copy(x[me, :], row)
            first = row[0]
            for i in T.serial(4):
                twice[i] = row[i] * 2
            sums[me] = row[1] + row[2]
            T.sync_threads()
            for i in T.serial(4):
                row[i] = twice[3 - i] + sums[23 - me] + first
            T.copy(row, out[me, :])

    x = numbers(24, 4)
    np.testing.assert_array_equal(
        on_cpu(main, x), x[:, ::-1] * 2 + (x[::-1, 1] + x[::-1, 2] + x[:, 0])[:, None]
    )


def test_threads_leave_a_loop_with_barriers_at_different_times():
    @T.prim_func
    def main(rounds: ints(64), out: ints(64)):
        with T.Kernel(1, threads=64):
            tx = T.get_thread_binding()
            seen = T.alloc_shared((64,), "int32")
            total = T.alloc_var("int32", init=0)
            out[tx] = -1
            seen[tx] = 0
            for step in T.serial(rounds[tx]):
                if step == 2:
                    continue
                if step + tx > 60:
                    break
                if step == 5 and tx % 3 == 0:
                    T.thread_return()
                seen[tx] = step + 1
                total += seen[tx ^ 1]
            out[tx] = total

    rounds = numbers(64) % 9
    seen, total, running = np.zeros(64, int), np.zeros(64, int), np.ones(64, bool)
    tx = np.arange(64)
    for step in (0, 1, 3, 4, 5, 6, 7):
        running &= (step < rounds) & (step + tx <= 60)
        returning = running & (step == 5) & (tx % 3 == 0)
        total[returning] = -1
        running &= ~returning
        seen[running] = step + 1
        total[running] += seen[tx ^ 1][running]
    np.testing.assert_array_equal(on_cpu(main, rounds), total)


def test_shuffles_and_ballots():
    @T.prim_func
    def main(x: ints(64), out: ints(6, 64)):
        with T.Kernel(1, threads=64):
            tx = T.get_thread_binding()
            out[0, tx] = T.shfl_xor(x[tx], 5)
            out[1, tx] = T.shfl_up(x[tx], 3, width=16)
            out[2, tx] = T.shfl_down(x[tx], 3, width=8)
            out[3, tx] = T.shfl_sync(x[tx], tx + 1)
            out[4, tx] = T.warp_reduce_sum(x[tx])
            out[5, tx] = T.ballot(x[tx] > 50) & 0x7FFFFFFF

    x, tx = numbers(64), np.arange(64)
    votes = ((x > 50).reshape(2, 32) << np.arange(32)).sum(axis=1) & 0x7FFFFFFF
    want = [
        x[tx ^ 5],
        x[np.where(tx % 16 >= 3, tx - 3, tx)],
        x[np.where(tx % 8 < 5, tx + 3, tx)],
        x[tx // 32 * 32 + (tx + 1) % 32],
        x.reshape(2, 32).sum(axis=1).repeat(32),
        votes.repeat(32),
    ]
    np.testing.assert_array_equal(on_cpu(main, x), want)


def test_a_parallel_loop_can_add_to_each_threads_own_total():
    @T.prim_func
    def main(x: ints(7, 150), out: ints(2)):
        with T.Kernel(1, threads=128):
            mine = T.alloc_var("int32", init=0)
            for i, j in T.Parallel(7, 150):
                mine += x[i, j]
            T.atomic_add(out[0], mine)
            if T.get_thread_binding() % 64 >= 32:
                for _i, _j in T.Parallel(7, 150):
                    mine += 1
            T.atomic_add(out[1], mine)

    x, out = numbers(7, 150), np.zeros(2, np.int32)
    on_cpu(main, x, out, out_idx=None)
    assert out.tolist() == [x.sum(), x.sum() + x.size]


@pytest.mark.parametrize("producer", [0, 1])
def test_warp_groups_hand_tiles_over_at_named_barriers(producer):
    @T.prim_func
    def main(a: T.Tensor((2, 32, 64)), b: T.Tensor((64, 32)), c: T.Tensor((2, 32, 32))):
        with T.Kernel(2, threads=256) as block:
            a_tile = T.alloc_shared((32, 16), "float32")
            b_tile = T.alloc_shared((16, 32), "float32")
            total = T.alloc_fragment((32, 32), "float32")
            with T.ws(producer):
                for k in T.serial(4):
                    T.copy(a[block, 0, k * 16], a_tile)
                    T.copy(b[k * 16, 0], b_tile)
                    T.sync_threads(1, 256)
                    T.sync_threads(2, 256)
            with T.ws(1 - producer):
                T.clear(total)
                for _ in T.serial(4):
                    T.sync_threads(1, 256)
                    T.gemm(a_tile, b_tile, total)
                    T.sync_threads(2, 256)
                T.copy(total, c[block, 0, 0])

    a, b = numbers(2, 32, 64).astype(np.float32), numbers(64, 32).astype(np.float32)
    np.testing.assert_array_equal(on_cpu(main, a, b), a @ b)


def test_one_barrier_may_be_written_in_both_branches():
    @T.prim_func
    def main(x: ints(96), out: ints(96)):
        with T.Kernel(1, threads=96):
            tx = T.get_thread_binding()
            tile = T.alloc_shared((96,), "int32")
            bias = T.alloc_shared((96,), "int32")
            T.copy(x, bias)
            if tx < 32:
                tile[tx] = x[tx]
                T.sync_threads()
                out[tx] = tile[95 - tx]
            else:
                tile[tx] = T.shfl_xor(x[tx], 1)
                T.sync_threads()
                out[tx] = tile[95 - tx] + bias[0]

    x, tx = numbers(96), np.arange(96)
    np.testing.assert_array_equal(on_cpu(main, x), np.where(tx < 32, x, x[tx ^ 1])[::-1] + (tx >= 32) * x[0])


def test_a_barrier_that_some_threads_never_reach_is_an_error():
    @T.prim_func
    def main(out: ints(64)):
        with T.Kernel(1, threads=64):
            tx = T.get_thread_binding()
            if tx < 32:
                T.sync_threads(1, 64)
            else:
                T.sync_threads(2, 64)
            out[tx] = tx

    with pytest.raises(RuntimeError, match="deadlock"):
        on_cpu(main)


def test_blocks_meet_at_grid_barriers():
    @T.prim_func
    def main(x: ints(100, 32), out: ints(100, 32)):
        with T.Kernel(100, threads=32) as block:
            row = T.alloc_fragment((32,), "int32")
            T.copy(x[block, :], row)
            for _ in T.serial(3):
                T.copy(row, out[block, :])
                T.sync_grid()
                T.copy(out[(block + 1) % 100, :], row)
                T.sync_grid()

    x = numbers(100, 32)
    np.testing.assert_array_equal(on_cpu(main, x), np.roll(x, -2, axis=0))


def test_a_block_may_wait_for_a_later_one():
    @T.prim_func
    def main(chain: ints(61)):
        with T.Kernel(60, threads=32) as block:
            if T.get_thread_binding() == 0:
                while T.atomic_load(chain[block + 1], "acquire") == 0:
                    pass
                T.atomic_store(chain[block], chain[block + 1] + 1, "release")

    chain = np.zeros(61, np.int32)
    chain[-1] = 1
    on_cpu(main, chain, out_idx=None)
    np.testing.assert_array_equal(chain, np.arange(61, 0, -1))


def test_a_warp_may_poll_for_a_later_one():
    @T.prim_func
    def main(out: ints(1)):
        with T.Kernel(1, threads=64):
            tx = T.get_thread_binding()
            flag = T.alloc_shared((1,), "int32")
            flag[0] = 0
            T.sync_threads()
            if tx == 0:
                while T.atomic_load(flag[0]) == 0:
                    pass
                out[0] = T.atomic_load(flag[0])
            if tx == 63:
                T.atomic_store(flag[0], 9)

    assert on_cpu(main).tolist() == [9]


@pytest.mark.parametrize("dtype", ["int32", "float32", "float16", "int64"])
def test_atomics_from_all_cores_are_not_lost(dtype):
    @T.prim_func
    def main(total: T.Tensor((64,), dtype)):
        with T.Kernel(2000, threads=64):
            for i in T.Parallel(64):
                T.atomic_add(total[i], 1)

    total = np.zeros(64, dtype)
    on_cpu(main, total, out_idx=None)
    assert (total == 2000).all()


def test_an_atomic_in_an_index_or_a_branch_happens_once():
    @T.prim_func
    def main(x: ints(100), count: ints(1), kept: ints(100)):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(100):
                kept[T.if_then_else(x[i] > 50, T.atomic_add(count[0], 1, return_prev=True), -1)] = x[i]

    x, count = numbers(100), np.zeros(1, np.int32)
    kept = on_cpu(main, x, count)
    assert sorted(kept[: count[0]]) == sorted(x[x > 50])


def test_a_histogram_in_shared_memory():
    @T.prim_func
    def main(x: ints(1000), out: ints(7)):
        with T.Kernel(1, threads=64):
            bins = T.alloc_shared((7,), "int32")
            T.clear(bins)
            for i in T.Parallel(1000):
                T.atomic_add(bins[x[i] % 7], 1)
            T.copy(bins, out)

    x = numbers(1000)
    np.testing.assert_array_equal(on_cpu(main, x), np.bincount(x % 7))


def test_a_failed_assertion_names_its_line_and_the_kernel_still_works():
    @T.prim_func
    def main(x: ints(64), out: ints(64)):
        with T.Kernel(8, threads=8) as block:
            at = block * 8 + T.get_thread_binding()
            T.device_assert(x[at] > 0, 'must be "positive"')
            out[at] = x[at]

    kernel = tilelang.compile(main, out_idx=-1, target="c")
    with pytest.raises(RuntimeError, match=r'test_cpu_threads.py:\d+: must be "positive"'):
        kernel(numbers(64) * (np.arange(64) != 50))
    np.testing.assert_array_equal(kernel(numbers(64)), numbers(64))


def test_wild_indices_and_zero_divisors_do_not_end_the_process():
    @T.prim_func
    def main(where: ints(4), by: ints(4), out: ints(2, 4)):
        with T.Kernel(1, threads=4):
            tx = T.get_thread_binding()
            tile = T.alloc_shared((8,), "int32")
            tile[where[tx]] = 7
            out[0, tx] = tile[where[tx]]
            out[1, tx] = where[tx] // by[tx] + where[tx] % by[tx]

    out = on_cpu(main, np.int32([3, 2**30, -(2**31), 9]), np.int32([2, 0, -1, -2]))
    assert out[0].tolist() == [7, 0, 0, 0] and out[1, [0, 3]].tolist() == [2, -6]


def test_a_program_for_tilelangs_own_cpu_target():
    """Its tiles are locals, it names no threads, and an ordinary statement runs once."""

    @T.prim_func
    def main(a: T.Tensor((64, 48)), b: T.Tensor((48, 64)), blocks: ints(1), c: T.Tensor((64, 64))):
        with T.Kernel(2, 2) as (bx, by):
            a_tile = T.alloc_local((32, 16), "float32")
            b_tile = T.alloc_local((16, 32), "float32")
            total = T.alloc_local((32, 32), "float32")
            T.clear(total)
            for k in T.Pipelined(3):
                T.copy(a[by * 32, k * 16], a_tile)
                for i, j in T.Parallel(16, 32):
                    b_tile[i, j] = b[k * 16 + i, bx * 32 + j]
                T.gemm(a_tile, b_tile, total)
                for i, j, step in T.grid(32, 32, 16):
                    total[i, j] += a_tile[i, step] * b_tile[step, j]
            T.copy(total, c[by * 32, bx * 32])
            T.atomic_add(blocks[0], 1)

    a, b, blocks = (
        numbers(64, 48).astype(np.float32),
        numbers(48, 64).astype(np.float32),
        np.zeros(1, np.int32),
    )
    np.testing.assert_array_equal(on_cpu(main, a, b, blocks), 2 * a @ b)
    assert blocks[0] == 4
