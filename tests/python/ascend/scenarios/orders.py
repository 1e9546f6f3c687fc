"""Dependencies that need a flag or a barrier, where the path between two tasks varies."""


def two_loads_of_one_pipe_overlap(T, X, Y, a):
    T.copy(X[0, :], a)
    T.copy(X[1, :32], a[16:48])
    T.copy(a, Y[0, :])


def loads_that_nothing_reads_reuse_their_slots(T, X, Y, a):
    T.annotate_buffer_versions({a: 2})
    for i in T.Pipelined(7, num_stages=2):
        T.copy(X[i, :], a)
    T.copy(X[7, :], a)
    T.copy(a, Y[0, :])


def stores_of_two_iterations_overlap(T, X, Y, a):
    for i in T.Pipelined(6, num_stages=2):
        T.copy(X[i, :], a)
        T.copy(a[:32], Y[0, i * 4 : i * 4 + 32])


def a_load_reads_what_the_last_iteration_stored(T, X, Y, a, b):
    T.copy(X[0, :], a)
    T.copy(a, Y[0, :])
    for i in T.Pipelined(6, num_stages=3):
        T.copy(Y[i, :], b)
        b[i] = 50
        T.copy(b, Y[i + 1, :])


def a_part_is_written_for_the_next_iteration(T, X, Y, a):
    T.fill(a, 3)
    for i in T.Pipelined(3, num_stages=2):
        T.copy(X[i, :16], a[i * 16 + 16 : i * 16 + 32])
        T.copy(a[i * 16 : i * 16 + 16], Y[i, :16])


def a_tail_has_a_length_known_at_run_time(T, X, Y, a, n):
    for i in T.Pipelined(4, num_stages=2):
        length = T.min(64, n * 56 - i * 48)
        T.copy(X[i, :length], a[:length])
        T.copy(a[:length], Y[i, :length])


def the_reader_is_in_a_loop_that_may_not_run(T, X, Y, a):
    for i in T.Pipelined(5, num_stages=2):
        T.copy(X[i, :], a)
        for j in T.serial(i % 3):
            T.copy(a, Y[3 * i + j, :])


def a_reader_follows_an_inner_loop_that_may_not_run(T, X, Y, a):
    for i in T.Pipelined(4, num_stages=2):
        T.copy(X[i, :], a)
        for _ in T.serial(i % 2):
            T.copy(a, Y[8 + i, :])
        T.copy(a, Y[i, :])


def branches_take_turns_with_one_tile(T, X, Y, a):
    for i in T.serial(6):
        if i % 3 == 0:
            T.copy(X[i, :], a)
            T.copy(a, Y[2 * i, :])
        else:
            for j in T.serial(2):
                T.copy(X[i + j, :], a)
                T.copy(a, Y[2 * i + j, :])


def two_pipes_read_one_tile(T, X, Y, a, b):
    for i in T.Pipelined(6, num_stages=2):
        if i % 2 == 0:
            T.copy(X[i, :], a)
        T.copy(a, Y[i, :])
        with T.SimtVF(threads=64):
            for j in T.Parallel(64):
                b[j] = a[63 - j]
        T.copy(b, Y[8 + i, :])


def a_loop_runs_once(T, X, Y, a):
    for i in T.Pipelined(4, num_stages=2):
        for _ in T.Pipelined(1, num_stages=2):
            T.copy(X[i, :], a)
            T.copy(a, Y[i, :])


def many_loops_follow_each_other(T, X, Y, a):
    for row in list(range(14)):
        for i in T.Pipelined(2, num_stages=2):
            T.copy(X[row % 8, i * 32 : i * 32 + 32], a[:32])
            T.copy(a[:32], Y[row, i * 32 : i * 32 + 32])


def a_condition_is_read_before_its_body_changes_it(T, X, Y, a):
    T.copy(X[0, :], a)
    a[0] = 1
    if a[0] > 0:
        a[0] = 0
        T.copy(a, Y[0, :])
        T.copy(X[1, :], a)
        T.copy(a, Y[1, :])


def an_extent_is_read_before_its_body_changes_it(T, X, Y, a, n):
    count = T.alloc_var("int32", n)
    for i in T.serial(count):
        count = 0
        T.copy(X[i, :], a)
        T.copy(a, Y[i + count, :])


def a_value_is_taken_before_its_variable_changes(T, X, Y, a):
    total = T.alloc_var("float32", 0)
    for i in T.Pipelined(64, num_stages=2):
        before = total
        for j in T.serial(2):
            total += X[j, i]
        a[i] = before
    T.copy(a, Y[0, :])


def an_index_changes_between_two_tasks(T, X, Y, a):
    row = T.alloc_var("int32", 0)
    for _ in T.Pipelined(4, num_stages=2):
        T.copy(X[row, :], a)
        row += 2
        T.copy(a, Y[row, :])


def an_index_comes_from_data(T, X, Y, a):
    T.fill(a, 0)
    for i in T.Pipelined(8, num_stages=2):
        a[T.int32(X[i, 0])] = i + 1
        T.copy(a, Y[i, :])


def a_fill_is_the_scalar_pipes_work(T, X, Y, a):
    for i in T.Pipelined(4, num_stages=2):
        T.copy(X[i, :], a)
        T.fill(a[8:24], i)
        T.copy(a, Y[i, :])


def a_task_of_two_copies_is_waited_for_whole(T, X, Y, a, b):
    for i in T.Pipelined(4, num_stages=2):
        with T.Task():
            T.copy(X[i, :], a)
            T.copy(X[i + 4, :], b)
        T.copy(a, Y[i, :])
        T.copy(b, Y[i + 4, :])


def a_vector_load_runs_on_into_the_next_row(T, X, Y, a, b):
    rows = T.reshape(a, (2, 32))
    for i in T.Pipelined(3, num_stages=2):
        T.copy(X[i, :32], rows[0, :])
        T.copy(X[i + 1, :32], rows[1, :])
        with T.SimdVF():
            T.simd.vsts(b[0:], T.simd.vld(rows[0, 0:]))
        T.copy(b, Y[i, :])


def a_vector_store_reaches_what_a_condition_reads(T, X, Y, a, b):
    rows = T.reshape(b, (2, 32))
    for i in T.serial(8):
        T.copy(X[i, :], a)
        with T.SimdVF():
            T.simd.vsts(rows[0, 0:], T.simd.vld(a[0:]))
        if rows[1, 8] > 4:
            T.copy(b, Y[i, :])


def a_forced_conflict_joins_tasks_with_other_guards(T, X, Y, a, b):
    T.copy(X[7, :], b)
    for i in T.Pipelined(7, num_stages=2):
        T.assume_conflict(a, b, cross=False)
        if i % 2 == 0:
            T.copy(X[i, :], a)
            T.copy(a, Y[8 + i, :])
        if i % 3 == 0:
            T.copy(b, Y[i, :])


def a_true_promise_about_two_views(T, X, Y, a):
    rows = T.reshape(a, (2, 32))
    T.copy(X[7, :], a)
    for i in T.serial(4):
        T.assume_no_conflict(rows[0, :], a[32:])
        T.copy(X[i, :32], rows[0, :])
        T.copy(a[32:], Y[i, :32])
    T.copy(a, Y[4, :])
