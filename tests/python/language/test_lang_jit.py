"""`@tilelang.jit` in both styles."""

from __future__ import annotations

import numpy as np
import pytest

import tilelang
import tilelang.language as T


def make_scale(target, dtype=T.float32):
    @tilelang.jit(target=target)
    def scale(x, factor: T.float32, tile: int = 32):
        rows, columns, pitch = T.const("rows, columns pitch")
        x: T.StridedTensor[[rows, columns], [pitch, 1], dtype]
        scaled = T.empty((rows, columns), T.float32)
        first = T.empty(rows, dtype=T.float32)
        with T.Kernel(T.ceildiv(columns, min(tile, columns)), rows, threads=32) as (part, row):
            for j in T.Parallel(min(tile, columns)):
                scaled[row, part * tile + j] = x[row, part * tile + j] * factor
            if part == 0 and T.get_thread_binding() == 0:
                first[row] = x[row, 0]
        return first, scaled

    return scale


def make_filler(target, traces):
    @tilelang.jit(out_idx=-1, target=target)
    def filler(shape, value=1, *, dtype="float32"):
        traces.append(value)

        @T.prim_func
        def main(out: T.Tensor(shape, dtype)):
            with T.Kernel(1, threads=32):
                T.fill(out, value)

        return main

    return filler


def test_eager_calls_read_constants_from_shapes_and_strides(target):
    scale = make_scale(target)
    whole = np.arange(3 * 50, dtype=np.float32).reshape(3, 50)
    for x in (whole, whole[:, :40], whole):
        first, scaled = scale(x, 2.0)
        np.testing.assert_array_equal(first, x[:, 0])
        np.testing.assert_array_equal(scaled, x * 2)
    assert scale.mode == "eager"
    assert scale.compile(whole, 3.0) is scale.compile(rows=3, columns=50, pitch=50, tile=32)
    assert scale.compile(whole) is not scale.compile(whole, tile=16)
    assert scale.compile(whole) is not scale.compile(whole[:2])


def test_eager_calls_name_a_wrong_argument(target):
    scale = make_scale(target)
    with pytest.raises(TypeError, match="`x` of `scale` must be a tensor"):
        scale([1.0], 2.0)
    with pytest.raises(ValueError, match=r"`x` of `scale` must have at least 2 dimensions.*\(4,\)"):
        scale(np.zeros(4, np.float32), 2.0)
    with pytest.raises(TypeError, match="factor"):
        scale(np.zeros((4, 4), np.float32))
    with pytest.raises(TypeError, match="needs the constant `pitch`"):
        scale.get_tir(rows=1, columns=2)
    with pytest.raises(TypeError, match="`colums`"):
        scale.get_tir(rows=1, colums=2)


def test_eager_dynamic_sizes_share_one_kernel(target):
    @tilelang.jit(target=target)
    def increment(x):
        n = T.dynamic("n")
        x: T.Tensor((n,), T.int32)
        with T.Kernel(n, threads=1) as i:
            x[i] += 1

    short, long = np.zeros(3, np.int32), np.zeros(9, np.int32)
    increment(short)
    increment(x=long)
    assert short.tolist() == [1] * 3 and long.tolist() == [1] * 9
    assert increment.compile(short) is increment.compile(long)


def test_lazy_kernels_are_remembered_by_argument_values(target):
    traces = []
    filler = make_filler(target, traces)
    kernel = filler([2, 3])
    assert filler([2, 3], 1) is filler(shape=[2, 3], dtype="float32") is kernel
    assert filler([2, 3], 1.0) is not kernel
    assert filler([2, 3], 0.0) is not filler([2, 3], -0.0)
    assert len(traces) == 4 and filler.mode == "lazy"
    np.testing.assert_array_equal(kernel(), np.ones((2, 3)))
    assert filler.get_kernel_source([2, 3]) == kernel.get_kernel_source()


def test_a_factory_may_get_its_function_elsewhere(target):
    @tilelang.jit(out_idx=[0], target=target)
    def indirect(value):
        return make_filler(target, []).get_tir((4,), value)

    np.testing.assert_array_equal(indirect(7)(), [7] * 4)


def test_parallel_compilation(target):
    filler = make_filler(target, [])
    kernels = filler.par_compile([{"shape": (2,), "value": 5}, ((2,), 6), ((2,), "bad")], ignore_error=True)
    assert [np.asarray(kernel()).tolist() for kernel in kernels[:2]] == [[5, 5], [6, 6]]
    assert kernels[2] is None
    with pytest.raises(tilelang.CompileError, match="bad"):
        filler.par_compile([((2,), "bad")])


def test_a_constant_must_be_an_extent_or_stride(refused):
    @tilelang.jit
    def halves(x):
        n = T.const("n")  # here
        x: T.Tensor((2 * n,), T.float32)

    with refused("unbound-constant", "`n`"):
        halves(np.zeros(4, np.float32))


def test_every_output_must_be_returned(refused):
    @tilelang.jit
    def forgetful(x: T.Tensor(4)):
        y = T.empty(4)  # here
        with T.Kernel(1):
            T.copy(x, y)

    with refused("bad-return", "`y`"):
        forgetful.get_tir()


def test_options_in_the_body_are_kept():
    @T.prim_func
    def main(x: T.Tensor(4)):
        T.annotate_pass_configs({tilelang.PassConfigKey.TL_ENABLE_FAST_MATH: True})
        T.annotate_compile_flags(["-O1"])

    assert main._pass_configs == {"tl.enable_fast_math": True}
    assert main._compile_flags == ["-O1"]
