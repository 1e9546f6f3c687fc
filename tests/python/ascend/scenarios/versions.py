"""Which version of a buffer each access gets."""


def every_iteration_writes_first(T, X, Y, a):
    T.annotate_buffer_versions({a: 3})
    for i in T.Pipelined(8, num_stages=3):
        T.copy(X[i, :], a)
        T.copy(a, Y[i, :])


def only_some_iterations_use_the_ring(T, X, Y, a):
    T.annotate_buffer_versions({a: (2, "counter")})
    for i in T.Pipelined(8, num_stages=2):
        if i % 3 != 1:
            T.copy(X[i, :], a)
            T.copy(a, Y[i, :])


def equal_guards_are_spelt_differently(T, X, Y, a):
    T.annotate_buffer_versions({a: (2, "counter")})
    for i in T.Pipelined(8, num_stages=2):
        if i > 2:
            T.copy(X[i, :], a)
        if i >= 3:
            T.copy(a, Y[i, :])


def the_reader_has_a_narrower_guard(T, X, Y, a, n):
    for i in T.Pipelined(8, num_stages=2):
        if i < n + 2:
            T.copy(X[i, :], a)
            if i % 2 == 0:
                T.copy(a, Y[i, :])


def two_loops_share_a_ring(T, X, Y, a):
    T.annotate_buffer_versions({a: 2})
    for outer in T.serial(2):
        for i in T.Pipelined(3, num_stages=2):
            T.copy(X[i + outer, :], a)
            T.copy(a, Y[outer * 8 + i, :])
        for i in T.Pipelined(5, num_stages=2):
            T.copy(X[7 - i, :], a)
            T.copy(a, Y[outer * 8 + 3 + i, :])


def an_inner_loop_has_another_length_each_time(T, X, Y, a):
    T.annotate_buffer_versions({a: (3, "iteration")})
    for outer in T.serial(4):
        for i in T.Pipelined(outer, num_stages=3):
            T.copy(X[outer + i, :], a)
            T.copy(a, Y[outer * 4 + i, :])


def a_loop_has_a_start_and_a_step(T, X, Y, a):
    T.annotate_buffer_versions({a: 2})
    for i in T.serial(1, 8, 2):
        T.copy(X[i, :], a)
        T.copy(a, Y[i, :])


def views_follow_the_version_of_their_storage(T, X, Y, a):
    rows = T.reshape(a, (2, 32))
    T.annotate_buffer_versions({rows: 2})
    for i in T.Pipelined(5, num_stages=2):
        T.copy(X[i, :], a)
        T.copy(rows[1, :], Y[i, :32])
        T.copy(rows[0, :], Y[i, 32:])


def a_view_of_another_type_has_the_same_pitch(T, X, Y, a):
    halves = T.view(a, (128,), "int16")
    T.annotate_buffer_versions({a: 3})
    for i in T.Pipelined(7, num_stages=3):
        T.copy(X[i, :], a)
        halves[5] = 0
        T.copy(a, Y[i, :])


def a_guard_reads_this_iterations_version(T, X, Y, a):
    T.annotate_buffer_versions({a: 2})
    for i in T.Pipelined(8, num_stages=2):
        T.copy(X[i, :], a)
        if a[i] > 4:
            T.copy(a, Y[i, :])


def a_fill_before_the_loop_reaches_every_iteration(T, X, Y, a):
    T.annotate_buffer_versions({a: 2})
    T.fill(a, 9)
    for i in T.Pipelined(5, num_stages=2):
        T.copy(X[i, :32], a[:32])
        T.copy(a, Y[i, :])


def rows_are_written_inside_and_read_outside(T, X, Y, a):
    for i in T.Pipelined(4, num_stages=2):
        for part in T.serial(4):
            T.copy(X[i + part, :16], a[part * 16 : part * 16 + 16])
        T.copy(a, Y[i, :])


def a_sum_is_kept_from_one_iteration_to_the_next(T, X, Y, a, b):
    T.fill(b, 0)
    for i in T.Pipelined(6, num_stages=3):
        T.copy(X[i, :], a)
        with T.SimtVF(threads=64):
            for j in T.Parallel(64):
                b[j] = b[j] + a[j]
        T.copy(b, Y[i, :])


def a_tile_is_refreshed_at_uneven_times(T, X, Y, a):
    T.annotate_buffer_versions({a: (2, "write_counter")})
    for i in T.Pipelined(14, num_stages=2):
        if i == 0 or i == 1 or i % 5 == 4:
            T.copy(X[i % 8, :], a)
        T.copy(a, Y[i, :])


def two_tiles_are_refreshed_apart(T, X, Y, a, b):
    T.annotate_buffer_versions({a: (2, "write_counter"), b: (3, "write_counter")})
    for i in T.Pipelined(8, num_stages=3):
        if i % 2 == 0:
            T.copy(X[i, :], a)
        if i % 3 == 0:
            T.copy(X[7 - i, :], b)
        T.copy(a, Y[2 * i, :])
        T.copy(b, Y[2 * i + 1, :])


def two_tiles_are_refreshed_by_one_task(T, X, Y, a, b):
    T.annotate_buffer_versions({a: (2, "write_counter"), b: (2, "write_counter")})
    for i in T.Pipelined(4, num_stages=2):
        if i != 1:
            with T.Task():
                T.copy(X[i, :], a)
                T.copy(X[i + 1, :], b)
        T.copy(b, Y[3 * i, :])
        T.copy(X[i + 4, :], b)
        T.copy(a, Y[3 * i + 1, :])
        T.copy(b, Y[3 * i + 2, :])


def a_later_loop_reads_the_last_refresh(T, X, Y, a):
    T.annotate_buffer_versions({a: (2, "write_counter")})
    for i in T.Pipelined(5, num_stages=2):
        if i % 3 == 0:
            T.copy(X[i, :], a)
        T.copy(a, Y[i, :])
    for i in T.Pipelined(4, num_stages=2):
        T.copy(a, Y[5 + 2 * i, :])
        if i == 2:
            T.copy(X[7, :], a)
        T.copy(a, Y[6 + 2 * i, :])


def a_refresh_patches_what_was_there(T, X, Y, a, b):
    T.annotate_buffer_versions({a: (2, "write_counter"), b: 2})
    T.fill(a, -1)
    for i in T.Pipelined(8, num_stages=2):
        T.copy(X[i, :], b)
        T.copy(b, Y[8 + i, :])
        if i % 3 == 0:
            T.copy(X[i, :16], a[i // 3 * 16 : i // 3 * 16 + 16])
        T.copy(a, Y[i, :])


def the_writer_is_in_a_loop_that_may_not_run(T, X, Y, a):
    T.copy(X[7, :], a)
    for i in T.Pipelined(6, num_stages=2):
        k = T.alloc_var("int32", 0)
        while k < i % 3:
            T.copy(X[i + k, :], a)
            k += 1
        T.copy(a, Y[i, :])


def stages_hand_over_a_guarded_tile(T, X, Y, a):
    for i in T.Pipelined(8, num_stages=3, annotations={"enable_offset": True}):
        with T.Stage(0):
            if i % 2 == 0:
                T.copy(X[i, :], a)
        with T.Stage(2):
            if i % 2 == 0:
                T.copy(a, Y[i, :])


def only_one_task_names_its_stage(T, X, Y, a):
    for i in T.Pipelined(4, num_stages=2, annotations={"enable_offset": True}):
        T.copy(X[i, :], a)
        with T.Stage(1), T.Task(latency=1, ii=1):
            T.copy(a, Y[i, :])


def an_inner_loop_reads_in_a_later_stage(T, X, Y, a, n):
    for i in T.Pipelined(4, num_stages=3, annotations={"enable_offset": True}):
        with T.Stage(0):
            for _ in T.serial(1):
                T.copy(X[i, :], a)
        with T.Stage(2):
            for j in T.serial(n):
                T.copy(a, Y[i * 4 + j, :])


def the_program_rotates_for_itself(T, X, Y, a):
    slots = T.reshape(a, (4, 16))
    T.annotate_manual_multi_buffer(slots)
    for i in T.Pipelined(8, num_stages=2):
        if i != 5:
            T.copy(X[i, :16], slots[i % 4, :])
        if i >= 3:
            T.copy(slots[(i + 1) % 4, :], Y[i, :16])


def pinned_buffers_keep_their_versions(T, X, Y, a):
    same = T.view(a, (64,))
    T.annotate_buffer_versions({a: 2})
    T.annotate_buffer_addresses({same: 1024})
    for i in T.Pipelined(5, num_stages=2):
        T.copy(X[i, :], a)
        with T.SimtVF(threads=32):
            for j in T.Parallel(64):
                a[j] = a[j] * 2
        T.copy(same, Y[i, :])
