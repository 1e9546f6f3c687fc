"""When two tiles may share memory. Those in `APART` are never needed together, so they must."""

APART = [
    "one_after_the_other",
    "through_global_memory",
    "in_two_loops",
    "in_turns_in_one_loop",
    "in_two_inner_loops",
]


def one_after_the_other(T, X, Y, a, b):
    T.copy(X[0, :], a)
    T.copy(a, Y[0, :])
    T.copy(X[1, :], b)
    T.copy(b, Y[1, :])


def through_global_memory(T, X, Y, a, b):
    T.copy(X[0, :], a)
    T.copy(a, Y[0, :])
    T.copy(Y[0, :], b)
    T.copy(b, Y[1, :])


def in_two_loops(T, X, Y, a, b):
    for i in T.Pipelined(4, num_stages=2):
        T.copy(X[i, :], a)
        T.copy(a, Y[i, :])
    for i in T.Pipelined(4, num_stages=2):
        T.copy(X[4 + i, :], b)
        T.copy(b, Y[4 + i, :])


def in_turns_in_one_loop(T, X, Y, a, b):
    for i in T.Pipelined(4, num_stages=1):
        T.copy(X[i, :], a)
        a[0] = a[1] + 1
        T.copy(a, Y[i, :])
        T.copy(X[4 + i, :], b)
        T.copy(b, Y[4 + i, :])


def in_two_inner_loops(T, X, Y, a, b, n):
    for i in T.serial(2):
        for j in T.serial(n):
            T.copy(X[i + j, :], a)
            T.copy(a, Y[8 * i + j, :])
        for j in T.serial(n):
            T.copy(X[7 - j, :], b)
            T.copy(b, Y[8 * i + 4 + j, :])


def a_load_that_nothing_reads_is_still_running(T, X, Y, a, b):
    T.copy(X[0, :], a)
    T.copy(X[1, :], b)
    T.copy(b, Y[1, :])


def interleaved(T, X, Y, a, b):
    for i in T.serial(4):
        T.copy(X[i, :], a)
        T.copy(X[4 + i, :], b)
        T.copy(a, Y[i, :])
        T.copy(b, Y[4 + i, :])


def loaded_before_the_loop(T, X, Y, a, b):
    T.copy(X[7, :], a)
    for i in T.serial(3):
        for j in T.serial(2):
            T.copy(a, Y[2 * i + j, :])
        T.copy(X[i, :], b)
        T.copy(b, Y[8 + i, :])


def read_after_the_loop(T, X, Y, a, b):
    for i in T.serial(3):
        T.copy(X[i, :], b)
        T.copy(b, Y[i, :])
        if i == 1:
            T.copy(X[7, :], a)
    T.copy(a, Y[8, :])


def written_only_in_some_iterations(T, X, Y, a, b):
    for i in T.serial(6):
        if i % 3 == 0:
            T.copy(X[i, :], a)
        T.copy(a, Y[i, :])
        T.copy(X[7 - i, :], b)
        T.copy(b, Y[8 + i, :])


def carried_to_the_next_iteration(T, X, Y, a, b):
    for i in T.serial(4):
        T.copy(X[7 - i, :], b)
        T.copy(b, Y[8 + i, :])
        if i > 0:
            T.copy(a, Y[i, :])
        T.copy(X[i, :], a)
        T.copy(a, Y[4 + i, :])


def carried_over_an_iteration_that_uses_the_other(T, X, Y, a, b):
    for i in T.serial(6):
        for j in T.serial(2):
            if i % 2 == 0 and i > 0:
                T.copy(a, Y[i + j, :])
            if i % 2 == 1:
                T.copy(X[j, :], b)
                T.copy(b, Y[8 + i + j, :])
            if i % 2 == 0:
                T.copy(X[i + j, :], a)


def in_branches_that_exclude_each_other(T, X, Y, a, b):
    for i in T.serial(6):
        if i % 2 == 0:
            T.copy(X[i, :], a)
        else:
            T.copy(X[i, :], b)
        if i % 2 == 0:
            T.copy(a, Y[i, :])
        else:
            T.copy(b, Y[i, :])


def under_guards_that_overlap(T, X, Y, a, b):
    for i in T.serial(4):
        if i > 0:
            T.copy(X[i, :], a)
        if i > 1:
            T.copy(X[4 + i, :], b)
        if i > 0:
            T.copy(a, Y[i, :])
        if i > 1:
            T.copy(b, Y[4 + i, :])


def a_partial_write_keeps_the_rest(T, X, Y, a, b):
    for i in T.serial(4):
        T.copy(X[i, :16], a[i * 16 : i * 16 + 16])
        T.copy(a[: i * 16 + 16], Y[i, : i * 16 + 16])
        T.copy(X[4 + i, :], b)
        T.copy(b, Y[4 + i, :])


def a_write_at_an_unknown_index_keeps_the_rest(T, X, Y, a, b):
    for i in T.serial(4):
        if i == 0:
            T.fill(a, 0)
        a[T.int32(X[i, 0])] = 1
        T.copy(a, Y[i, :])
        T.copy(X[4 + i, :], b)
        T.copy(b, Y[4 + i, :])


def some_threads_keep_their_elements(T, X, Y, a, b):
    for i in T.serial(4):
        with T.SimtVF(threads=64):
            for j in T.Parallel(64):
                if i == 0 or j % 4 == i:
                    a[j] = X[i, j]
        T.copy(a, Y[i, :])
        T.copy(X[4 + i, :], b)
        T.copy(b, Y[4 + i, :])


def written_in_an_inner_loop_that_may_not_run(T, X, Y, a, b):
    for i in T.serial(4):
        for _ in T.serial((i + 1) % 2):
            T.copy(X[i, :], a)
        T.copy(a, Y[i, :])
        T.copy(X[4 + i, :], b)
        T.copy(b, Y[4 + i, :])


def a_later_stage_uses_the_other(T, X, Y, a, b):
    for i in T.Pipelined(6, num_stages=2, annotations={"enable_offset": True}):
        T.copy(X[i, :], a)
        with T.Stage(1):
            T.copy(a, Y[i, :])
        with T.Stage(3):
            T.copy(X[7 - i, :], b)
            T.copy(b, Y[8 + i, :])
