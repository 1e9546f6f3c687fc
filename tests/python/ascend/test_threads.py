"""The threads of a `T.SimtVF` follow the language's rules for fragments, locals and stores."""

import numpy as np
import pytest
from ascend_programs import traced

import tilelang
import tilelang.ascend.language as T

X = np.arange(128, dtype=np.float32)


def in_threads(*lines):
    """Runs these lines in 128 threads. `x` is the input, and `y` the result, which starts as ones."""
    body = "".join(f"            {line}\n" for line in lines)
    return traced(
        f"""
import tilelang.ascend.language as T
@T.prim_func
def main(X: T.Tensor((128,), "float32"), Y: T.Tensor((128,), "float32")):
    with T.Kernel(1):
        x, y = T.alloc_shared((128,), "float32"), T.alloc_shared((128,), "float32")
        T.copy(X, x)
        with T.SimtVF(threads=128):
            tx = T.get_thread_binding()
            T.fill(y, 1)
{body}
        T.copy(y, Y)
"""
    )


def test_a_fragment_that_threads_store_their_own_values_in_is_private(run):
    lines = ["own = T.alloc_fragment((1,), 'float32')", "own[0] = x[tx]", "y[tx] = own[0] * 2"]
    np.testing.assert_array_equal(run(in_threads(*lines), X), X * 2)


def test_a_parallel_loop_fills_the_whole_local_of_each_thread(run):
    lines = [
        "row = T.alloc_local((4,), 'float32')",
        "for i in T.Parallel(4): row[i] = x[tx] + i",
        "y[tx] = row[3]",
    ]
    np.testing.assert_array_equal(run(in_threads(*lines), X), X + 3)


@pytest.mark.parametrize("guard", ["", "if tx < 64: ", "if tx >= 40: "])
def test_an_update_that_is_the_same_in_all_threads_happens_once(run, guard):
    np.testing.assert_array_equal(run(in_threads(guard + "y[0] += x[5]"), X), [6] + [1] * 127)


def test_all_threads_read_a_tile_before_any_stores_to_it(run):
    lines = ["x[tx] = x[127 - tx]", "y[tx] = x[tx]"]
    np.testing.assert_array_equal(run(in_threads(*lines), X), X[::-1])


@pytest.mark.parametrize("count, test", [(n, f"tx < {n}") for n in (20, 50, 64)] + [(77, "x[tx] < 77")])
def test_threads_exchange_values_inside_a_branch_that_only_some_take(run, count, test):
    lines = [f"if {test}:", "  y[tx] = x[tx] * 2", f"  other = y[{count - 1} - tx]", "  y[tx] = other + 1"]
    expected = np.where(count > X, (count - 1 - X) * 2 + 1, 1)
    np.testing.assert_array_equal(run(in_threads(*lines), X), expected)


def test_threads_exchange_values_in_a_loop_that_they_leave_at_different_times(run):
    lines = ["for k in T.serial(T.int32(x[tx]) % 4):", "  other = y[127 - tx]", "  y[tx] = other + x[tx]"]
    expected = np.ones(128, np.float32)
    for k in range(3):
        expected = np.where(k < X % 4, expected[::-1] + X, expected)
    np.testing.assert_array_equal(run(in_threads(*lines), X), expected)


def test_threads_meet_through_two_views_of_a_tile(run):
    lines = [
        "turned = T.view(y, (8, 16), strides=(1, 8))",
        "turned[tx // 16, tx % 16] = x[tx]",
        "y[tx] += 1",
    ]
    np.testing.assert_array_equal(run(in_threads(*lines), X), X.reshape(8, 16).T.ravel() + 1)


def test_threads_that_keep_to_their_own_elements_need_no_barrier(run):
    np.testing.assert_array_equal(run(in_threads("for i in T.Parallel(128): y[i] += x[i]"), X), X + 1)
    assert "asc_syncthreads" not in run.kernel.kernel_source


def test_a_barrier_that_only_some_threads_reach_is_refused():
    with pytest.raises(tilelang.CompileError, match="not all the threads") as refusal:
        tilelang.lower(in_threads("if tx < 64:", "  T.sync_threads()"), target="ascend")
    assert refusal.value.place.line == 12


def test_threads_have_up_to_three_axes(run):
    @T.prim_func
    def main(Y: T.Tensor((2, 3, 8), T.int32)):
        with T.Kernel(1), T.SimtVF(threads=(8, 3, 2)):
            x, y, z = T.get_thread_bindings()
            Y[z, y, x] = (z * T.get_thread_extent(1) + y) * 8 + x

    np.testing.assert_array_equal(run(main).ravel(), np.arange(48))


@pytest.mark.parametrize("dtype", ["int8", "int16", "int64", "bfloat16"])
def test_a_warp_reduces_types_that_have_no_instruction(run, dtype):
    lines = [f"y[tx] = T.warp_reduce_max(T.cast(x[tx] - 64, '{dtype}'))"]
    np.testing.assert_array_equal(run(in_threads(*lines), X), X // 32 * 32 - 33)


@pytest.mark.parametrize("op", ["and", "or", "xor"])
def test_a_reducer_combines_bits(run, op):
    lines = [
        f"r, total = T.alloc_reducer((1,), 'int32', op='bit{op}'), T.alloc_fragment((1,), 'int32')",
        "T.reducer_init(r)",
        "for i in T.Parallel(128): T.reducer_update(r[0], T.int32(x[i]) * 6 + 1025)",
        "T.finalize_reducer(r, total)",
        "y[tx] = total[0]",
    ]
    expected = getattr(np, f"bitwise_{op}").reduce(np.arange(128) * 6 + 1025)
    np.testing.assert_array_equal(run(in_threads(*lines), X), [expected] * 128)


def test_a_reducer_adds_bfloat16(run):
    lines = [
        "r, total = T.alloc_reducer((1,), 'bfloat16'), T.alloc_fragment((1,), 'bfloat16')",
        "T.reducer_init(r)",
        "for i in T.Parallel(128): T.reducer_update(r[0], T.bfloat16(T.int32(x[i]) % 3))",
        "T.finalize_reducer(r, total)",
        "y[tx] = total[0]",
    ]
    np.testing.assert_array_equal(run(in_threads(*lines), X), [127] * 128)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn"])
def test_threads_subtract_and_divide_narrow_floats(run, dtype):
    lines = [f"a, b = T.cast(x[tx % 8], '{dtype}'), T.cast(x[2], '{dtype}')", "y[tx] = (a - b) / b"]
    np.testing.assert_array_equal(run(in_threads(*lines), X), (X % 8 - 2) / 2)


def test_a_vector_of_conditions_is_negated_and_a_ramp_takes_whole_vectors(run):
    lines = [
        "pairs = T.alloc_local((4,), 'float32x2')",
        "if tx == 0:",
        "  pairs[T.Ramp(0, 1, 4)] = x[T.Ramp(0, 1, 8)]",
        "  four = pairs[T.Ramp(1, 2, 2)]",
        "  y[T.Ramp(0, 1, 4)] = T.Select(not four > 3, four, -four)",
    ]
    np.testing.assert_array_equal(run(in_threads(*lines), X)[:5], [2, 3, -6, -7, 1])


def test_an_iteration_cannot_read_the_local_of_another():
    program = in_threads(
        "row = T.alloc_local((128,), 'float32')",
        "for i in T.Parallel(128): row[i] = x[i]",
        "for i in T.Parallel(128): y[i] = row[127 - i]",
    )
    with pytest.raises(tilelang.CompileError, match="each thread has its own `row`"):
        tilelang.lower(program, target="ascend")


def test_the_code_for_a_chain_of_loads_grows_with_its_length(run):
    def chain(links):
        return traced(
            f"""
import tilelang.ascend.language as T
@T.prim_func
def main(P: T.Tensor((8,), "int32"), Y: T.Tensor((1,), "int32")):
    with T.Kernel(1):
        Y[0] = {"P[" * links}0{"]" * links}
"""
        )

    sizes = []
    for links in (5, 10):
        assert run(chain(links), np.roll(np.arange(8, dtype=np.int32), -1)) == [links % 8]
        sizes.append(len(run.kernel.kernel_source))
    assert sizes[1] < 2 * sizes[0]
