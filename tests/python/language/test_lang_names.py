"""Assignment, scopes and macros."""

import numpy as np
import pytest

import tilelang.language as T

Ints = T.Tensor((32,), T.int32)


def ints():
    return np.random.default_rng(1).integers(-50, 50, 32, dtype=np.int32)


def test_a_name_keeps_the_value_that_it_was_given(run):
    @T.prim_func
    def main(a: Ints, b: Ints):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            before = a[t]
            total = T.alloc_var(T.int32, 3)
            snapshot = total
            a[t] = 7
            total += before
            total = total * 2
            b[t] = total + 1000 * snapshot

    a = ints()
    np.testing.assert_array_equal(run(main, a, out_idx=1), (ints() + 3) * 2 + 3000)
    assert (a == 7).all()


def test_tuple_assignment_reads_everything_before_it_stores(run):
    @T.prim_func
    def main(a: Ints, b: Ints):
        with T.Kernel(1, threads=16):
            t = T.get_thread_binding()
            a[t], a[t + 16] = a[t + 16], a[t]
            x, y = T.alloc_var(T.int32, t), T.alloc_var(T.int32, init=1)
            x, y = y, x + y
            b[t] = b[t + 16] = x = x * 100 + y

    a = ints()
    np.testing.assert_array_equal(run(main, a, out_idx=1), np.tile(101 + np.arange(16), 2))
    np.testing.assert_array_equal(a, np.roll(ints(), 16))


def test_a_variable_without_an_initial_value_is_zeroed_once(run):
    @T.prim_func
    def main(a: Ints):
        with T.Kernel(1, threads=32):
            for _ in T.serial(3):
                kept = T.alloc_var(T.int32)
                reset = T.alloc_var(T.int32, 10)
                kept += 1
                reset += 1
                a[T.get_thread_binding()] = kept * 100 + reset

    assert (run(main, out_idx=0) == 311).all()


def test_macros_take_values_references_and_callables(run):
    @T.macro
    def bump(target: T.Ref, amount, combine):
        target = combine(target, amount)
        target = combine(target, amount)
        amount = amount + 1
        return amount

    @T.prim_func
    def main(a: Ints, b: Ints):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            x = T.alloc_var(T.int32, t)
            y = bump(x, x, lambda p, q: p + q)
            bump(a[t], y, lambda p, q: p - q)
            b[t] = x

    a, t = ints(), np.arange(32)
    np.testing.assert_array_equal(run(main, a, out_idx=1), 3 * t)
    np.testing.assert_array_equal(a, ints() - 2 * (t + 1))


def test_a_macro_can_open_a_kernel_and_store_to_a_nonlocal_variable(run):
    @T.macro
    def launch(a):
        with T.Kernel(1, threads=32):
            count = T.alloc_var(T.int32, 1)

            @T.macro
            def double():
                nonlocal count
                count = count * 2

            for _ in range(4):
                double()
            a[T.get_thread_binding()] = count

    @T.prim_func
    def main(a: Ints):
        launch(a)

    assert (run(main, out_idx=0) == 16).all()


def test_an_undecorated_helper_loses_no_operation(run):
    def stage(source, tile):
        T.copy(source, tile)
        T.fill(tile[0:4], 9)

    @T.prim_func
    def main(a: Ints, b: Ints):
        with T.Kernel(1, threads=32):
            tile = T.alloc_shared((32,), T.int32)
            stage(a, tile)
            T.copy(tile, b)

    np.testing.assert_array_equal(run(main, ints(), out_idx=1), [9] * 4 + list(ints()[4:]))


def test_an_element_bound_to_a_name_still_marks_a_tile():
    @T.prim_func
    def main(a: T.Tensor((64, 64), T.float32)):
        with T.Kernel(2) as block:
            tile = T.alloc_shared((32, 32), T.float32)
            corner = a[block * 32, 0]
            T.copy(corner, tile)

    assert "copy(a[block * 32 :+ 32, 0 :+ 32], tile)" in main.script()
    assert "corner" not in main.script()


def test_constants_stay_python_values():
    seen = []

    @T.prim_func
    def main(a: Ints):
        with T.Kernel(1):
            steps = T.ceildiv(8, 3)
            for _ in T.serial(2):
                width = 4
                width = width * 2
            names = shared = ["x"]
            names += ["y"]
            seen.extend([steps, width, shared])

    assert seen == [3, 8, ["x", "y"]]
    assert type(seen[0]) is int


def test_accumulating_into_a_plain_name_is_refused(refused):
    with refused("loop-carried-name", "`total`", "T.alloc_var"):

        @T.prim_func
        def main(a: Ints):
            with T.Kernel(1):
                total = 0
                for i in range(32):
                    total += a[i]  # here
                    a[i] = total


def test_a_constant_chosen_at_run_time_is_refused(refused):
    with refused("out-of-scope", "`k`"):

        @T.prim_func
        def main(a: Ints):
            with T.Kernel(1):
                k = 0
                if a[0] > 0:
                    k = 1
                else:
                    a[1] = k  # here


def test_a_value_cannot_outlive_its_block(refused):
    with refused("out-of-scope", "`x`"):
        smuggled = []

        @T.prim_func
        def main(a: Ints):
            with T.Kernel(1):
                for i in T.serial(4):
                    x = a[i]
                    smuggled.append(x)
                a[5] = smuggled[0]  # here


def test_a_helper_cannot_keep_an_element_across_a_store_to_it(refused):
    def swap(a):
        first = a[0]
        a[0] = a[1]
        a[1] = first  # here

    with refused("stale-element", "`a`"):

        @T.prim_func
        def main(a: Ints):
            with T.Kernel(1):
                swap(a)


def test_a_tile_cannot_be_used_by_the_next_kernel(refused):
    with refused("out-of-scope", "`tile`"):

        @T.prim_func
        def main(a: Ints):
            with T.Kernel(1):
                tile = T.alloc_shared((32,), T.int32)
            with T.Kernel(1):
                T.copy(tile, a)  # here


def test_a_symbol_needs_an_argument_to_come_from(refused):
    size = T.dynamic("size")
    with refused("unbound-symbol", "`size`"):

        @T.prim_func
        def main(a: Ints):
            with T.Kernel(1):
                a[0] = size  # here


def test_a_reference_needs_a_place(refused):
    @T.macro
    def reset(target: T.Ref):  # here
        target = 0  # noqa: F841

    with refused("not-a-reference", "`target`"):

        @T.prim_func
        def main(a: Ints):
            with T.Kernel(1):
                reset(a[0] + 1)


def test_whole_buffers_have_no_arithmetic(refused):
    with refused("not-a-scalar", "`a`"):

        @T.prim_func
        def main(a: Ints):
            with T.Kernel(1):
                a += 1  # here


def test_attributes_cannot_be_assigned(refused):
    with refused("unsupported-syntax", "attribute"):

        @T.prim_func
        def main(a: Ints):
            pytest.field = 1  # here


def test_endless_recursion_is_refused(refused):
    @T.macro
    def forever():
        forever()  # here

    with refused("nesting-too-deep"):

        @T.prim_func
        def main(a: Ints):
            forever()
