"""The cube core's memories, and work on several cores. With `sid`, there are two vector cores."""


def two_loops_share_rings_in_l0(T, M, R, left, right, left0, right0, total):
    T.annotate_buffer_versions({left0: 2, right0: 2})
    T.copy(M[7, :, :], right)
    for half in [0, 1]:
        for k in T.Pipelined(3, num_stages=2):
            T.copy(M[3 * half + k, :, :], left)
            T.copy(left, left0)
            T.copy(right, right0)
            T.gemm(left0, right0, total, transpose_B=True, clear_accum=k == 0)
        T.copy(total, R[half, :, :])


def a_guarded_ring_in_l1(T, M, R, left, total):
    T.annotate_buffer_versions({left: (3, "counter")})
    for i in T.Pipelined(8, num_stages=3):
        if i % 4 != 2:
            T.copy(M[i, :, :], left)
            T.gemm(left, left, total, transpose_B=True, clear_accum=True)
            T.copy(total, R[i, :, :])


def a_variable_chooses_the_cube_cores_operand(T, M, R, left, total):
    which = T.alloc_var("int32", 1)
    for i in T.Pipelined(3, num_stages=2):
        T.copy(M[which, :, :], left)
        T.gemm(left, left, total, transpose_B=True, clear_accum=True)
        T.copy(total, R[i, :, :])
        which += 3


def views_in_l1_are_pinned_and_rotate(T, M, R, left, right, left0, right0, total):
    same = T.view(left, (16, 16))
    T.annotate_buffer_versions({left: 2, right: 2, left0: 2, right0: 2, total: 2})
    T.annotate_buffer_addresses({same: 4096, right: 0, left0: 1024, total: 2048})
    for i in T.Pipelined(4, num_stages=2, annotations={"enable_offset": True}):
        with T.Task():
            T.copy(M[i, :, :], left)
            T.copy(M[i + 4, :, :], right)
        with T.Stage(1):
            T.copy(same, left0)
            T.copy(right, right0)
            T.gemm(left0, right0, total, transpose_B=True, clear_accum=True)
            T.copy(total, R[i, :, :])


def a_loop_with_both_cores_ends_on_both(T, X, Y, M, R, a, left, total):
    i = T.alloc_var("int32", 0)
    while i < 3:
        T.copy(M[i, :, :], left)
        T.gemm(left, left, total, transpose_B=True, clear_accum=True)
        T.copy(total, R[i, :, :])
        for j in T.serial(2):
            T.copy(X[i + j, :], a)
            T.copy(a, Y[2 * i + j, :])
        i += 1


def each_vector_core_has_its_own_values(T, X, Y, a, sid):
    row = sid * 3 + 1
    T.copy(X[row, :], a)
    if sid == 0:
        a[0] = 77
    T.copy(a, Y[row, :])


def only_one_vector_core_works(T, X, Y, a, sid):
    if sid == 1:
        for i in T.Pipelined(4, num_stages=2):
            T.copy(X[i, :], a)
            T.copy(a, Y[i, :])


def vector_cores_loop_for_different_lengths(T, X, Y, a, sid):
    for i in T.Pipelined(2 + 3 * sid, num_stages=2):
        T.copy(X[i + sid, :], a)
        T.copy(a, Y[8 * sid + i, :])


def one_vector_core_leaves_its_loop_early(T, X, Y, a, sid):
    for i in T.serial(5):
        if sid == 1 and i == 2:
            break
        T.copy(X[i, :], a)
        T.copy(a, Y[8 * sid + i, :])


def results_go_to_the_vector_cores_in_turns(T, M, R, left, total, square, sid):
    for i in T.Pipelined(7, num_stages=2):
        T.copy(M[i, :, :], left)
        T.gemm(left, left, total, transpose_B=True, clear_accum=True)
        if sid == i % 2:
            T.copy(total, square)
            T.copy(square, R[i, :, :])


def both_vector_cores_get_the_whole_result(T, M, R, left, total, square, sid):
    T.copy(M[0, :, :], left)
    T.gemm(left, left, total, transpose_B=True, clear_accum=True)
    T.copy(total, square)
    square[0, sid] = 5
    T.copy(square, R[sid, :, :])


def one_vector_core_feeds_and_drains_the_cube(T, M, R, left, total, square, sid):
    for i in T.Pipelined(4, num_stages=2):
        if sid == 1:
            T.copy(M[i, :, :], square)
            T.copy(square, left)
        T.gemm(left, left, total, transpose_B=True, clear_accum=True)
        if sid == 1:
            T.copy(total, square)
            T.copy(square, R[i, :, :])


def each_core_runs_one_alternative(T, X, Y, a, n, sid):
    for i in T.Pipelined(4, num_stages=2):
        with T.PerCoreTask():
            if i < n:
                T.copy(X[i + sid, :], a)
            else:
                T.copy(X[7 - sid, :], a)
        T.copy(a, Y[2 * i + sid, :])


def no_alternative_runs_in_some_iterations(T, X, Y, a):
    for i in T.serial(6):
        if i != 4:
            with T.PerCoreTask():
                if i % 2 == 0:
                    with T.Task():
                        T.copy(X[i, :32], a[:32])
                        T.copy(X[i + 1, :32], a[32:])
                else:
                    with T.Task():
                        T.copy(X[i, :], a)
        T.copy(a, Y[i, :])
