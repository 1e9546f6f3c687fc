"""Whose a buffer is, and how often a statement runs, is the same on every target."""

import pytest
import torch

import tilelang
import tilelang.language as T

THREADS = 64
X = torch.arange(THREADS * 4.0).view(THREADS, 4)


def kernel_of(body, **launch):
    @T.prim_func
    def main(x: T.Tensor((THREADS, 4), "float32"), out: T.Tensor((THREADS,), "float32")):
        with T.Kernel(1, **launch):
            body(x, out)

    return main


@T.macro
def fragment_set_by_a_loop_then_by_each_thread(x, out):
    t = T.get_thread_binding()
    own = T.alloc_fragment((4,), "float32")
    for j in T.Parallel(4):
        own[j] = j
    for j in T.serial(4):
        own[j] += x[t, j]
    out[t] = own[0] + own[3]


@T.macro
def fragment_reduced_into_then_updated_by_each_thread(x, out):
    t = T.get_thread_binding()
    column = T.alloc_fragment((THREADS,), "float32")
    total = T.alloc_fragment((1,), "float32")
    twice = T.alloc_fragment((1,), "float32")
    T.copy(x[:, 0], column)
    T.reduce_sum(column, total, dim=0)
    total[0] -= x[t, 1]
    T.copy(total, twice)
    twice[0] *= 2
    out[t] = twice[0]


@T.macro
def local_filled_by_a_loop_from_the_threads_row(x, out):
    t = T.get_thread_binding()
    row = T.alloc_local((4,), "float32")
    for j in T.Parallel(4):
        row[j] = x[t, j]
    out[t] = row[1] + row[2]


@T.macro
def local_filled_by_a_loop_for_all_threads(x, out):
    row = T.alloc_local((4,), "float32")
    for j in T.Parallel(4):
        row[j] = x[1, j]
    out[T.get_thread_binding()] = row[3]


@T.macro
def tensor_updated_through_a_name(x, out):
    for j in T.serial(3):
        before = out[0]
        out[0] = before + x[1, j]


@T.macro
def tile_updated_by_some_threads(x, out):
    tile = T.alloc_shared((THREADS,), "float32")
    T.clear(tile)
    if T.get_thread_binding() < 48:
        tile[0] += x[1, 1]
    T.copy(tile, out)


def first(value):
    return torch.tensor([value] + [0.0] * (THREADS - 1))


@pytest.mark.parametrize(
    "body, wanted",
    [
        (fragment_set_by_a_loop_then_by_each_thread, X[:, 0] + X[:, 3] + 3),
        (fragment_reduced_into_then_updated_by_each_thread, 2 * (X[:, 0].sum() - X[:, 1])),
        (local_filled_by_a_loop_from_the_threads_row, X[:, 1] + X[:, 2]),
        (local_filled_by_a_loop_for_all_threads, torch.full((THREADS,), 7.0)),
        (tensor_updated_through_a_name, first(15)),
        (tile_updated_by_some_threads, first(5)),
    ],
)
def test_with_threads(run, body, wanted):
    out = torch.zeros(THREADS)
    run(kernel_of(body, threads=THREADS), X, out)
    assert out.tolist() == wanted.tolist()


@T.macro
def locals_as_tiles(x, out):
    column = T.alloc_local((THREADS,), "float32")
    for i in T.Parallel(THREADS):
        column[i] = x[i, 0]
    for i in T.Parallel(THREADS):
        out[i] = column[THREADS - 1 - i]


@T.macro
def serial_sum(x, out):
    for i in T.serial(4):
        out[0] += x[1, i]


@T.macro
def bare_atomic(x, out):
    T.atomic_add(out[0], 1.0)


@T.macro
def sum_in_a_variable(x, out):
    total = T.alloc_var("float32")
    for i in T.Parallel(THREADS):
        total += x[i, 0]
    out[0] = total


@pytest.mark.parametrize("body, wanted", [(locals_as_tiles, X[:, 0].flip(0)), (serial_sum, first(22))])
def test_without_threads(run, body, wanted):
    out = torch.zeros(THREADS)
    run(kernel_of(body), X, out)
    assert out.tolist() == wanted.tolist()


@pytest.mark.parametrize(
    "body, on_cpu, words",
    [
        (sum_in_a_variable, X[:, 0].sum(), "each thread's `total`"),
        (bare_atomic, 1, "once for each of 128 threads"),
    ],
)
def test_a_kernel_that_needs_one_thread_is_refused_for_a_gpu(body, on_cpu, words):
    out = torch.zeros(THREADS)
    tilelang.compile(kernel_of(body), target="c")(X, out)
    assert out[0] == on_cpu
    with pytest.raises(tilelang.CompileError, match=words):
        tilelang.compile(kernel_of(body), target={"kind": "cuda", "arch": "sm_80"})


@T.macro
def exchange_until_a_break(x, out):
    t = T.get_thread_binding()
    tile = T.alloc_shared((THREADS,), "float32")
    tile[t] = 0
    for j in T.serial(4):
        if j > t % 4:
            break
        tile[t] = x[t, j]
        out[t] += tile[t ^ 32]


@T.macro
def exchange_in_a_while_loop(x, out):
    t = T.get_thread_binding()
    tile = T.alloc_shared((THREADS,), "float32")
    j = T.alloc_var("int32")
    while j <= t % 4:
        tile[t] = x[t, j]
        out[t] += tile[t ^ 32]
        j += 1


@T.macro
def exchange_in_a_loop_in_a_branch(x, out):
    t = T.get_thread_binding()
    tile = T.alloc_shared((THREADS,), "float32")
    if x[t, 0] >= 0:
        for j in T.serial(t % 4 + 1):
            tile[t] = x[t, j]
            out[t] += tile[t ^ 32]


@pytest.mark.parametrize(
    "body", [exchange_until_a_break, exchange_in_a_while_loop, exchange_in_a_loop_in_a_branch]
)
def test_threads_that_leave_a_loop_at_different_times_still_see_each_other(run, body):
    out = torch.zeros(THREADS)
    run(kernel_of(body, threads=THREADS), X, out)
    assert out.tolist() == [X[t ^ 32, : t % 4 + 1].sum().item() for t in range(THREADS)]


@pytest.mark.parametrize("every", [1, 32])
def test_threads_that_take_a_lock_each_have_their_turn(run, every):
    @T.prim_func
    def main(lock: T.Tensor((1,), "int32"), turns: T.Tensor((1,), "int32")):
        with T.Kernel(3, threads=THREADS):
            if T.get_thread_binding() % every == 0:
                while T.atomic_max(lock[0], 1, memory_order="acquire", return_prev=True) != 0:
                    T.evaluate(0)
                turns[0] += 1
                T.atomic_store(lock[0], 0, "release")

    turns = torch.zeros(1, dtype=torch.int32)
    run(main, torch.zeros(1, dtype=torch.int32), turns)
    assert turns.item() == 3 * THREADS // every


def test_all_threads_read_a_tile_before_the_same_statement_writes_it(run):
    @T.prim_func
    def main(out: T.Tensor((3, 128), "int32")):
        with T.Kernel(1, threads=128):
            tile, me = T.alloc_shared((128,), "int32"), T.get_thread_binding()
            tile[me] = (me + 33) % 128
            tile[tile[me]] = me
            out[0, me] = tile[me]
            T.atomic_add(tile[me], tile[127 - me])
            out[1, me] = tile[me]
            tile[me] = T.view(tile, (256,), "int16")[me]
            out[2, me] = tile[me]

    out = torch.zeros(3, 128, dtype=torch.int32)
    run(main, out)
    inverse = (torch.arange(128, dtype=torch.int32) - 33) % 128
    sums = inverse + inverse.flip(0)
    assert out.tolist() == [inverse.tolist(), sums.tolist(), sums.view(torch.int16)[:128].tolist()]


def test_a_later_iteration_overwrites_what_another_thread_stored(run):
    @T.prim_func
    def main(x: T.Tensor((4, 128), "int32"), y: T.Tensor((128,), "int32")):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((128,), "int32")
            for row in T.serial(4):
                at = (T.get_thread_binding() + row * 32) % 128
                for _ in T.serial(2):
                    tile[at] = x[row, at]
            T.copy(tile, y)

    x = torch.arange(512, dtype=torch.int32).view(4, 128)
    assert torch.equal(run(main, x, out_idx=1), x[3])
