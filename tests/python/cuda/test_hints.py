"""What a program says only for speed reaches the chip, and changes no value."""

import re

import numpy as np
import pytest
from chips import SM_80, SM_100, product, small_numbers

import tilelang
import tilelang.language as T


@pytest.fixture(autouse=True)
def simulate(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")


def test_prefetches_may_point_anywhere(target):
    @T.prim_func
    def main(x: T.Tensor((65,)), y: T.Tensor((64,))):
        with T.Kernel(1, threads=64):
            T.annotate_l2_hit_ratio({x: 0.5})
            for i in T.Parallel(64):
                T.prefetch_l1(x[i + 64])
                T.prefetchu_l1(x[0])
                T.prefetch_l2(x[i * 32])
                T.prefetch_l2(x[i], eviction_policy="evict_last")
                T.prefetch_l2(x[i], eviction_policy="evict_normal")
                y[i] = x[i + 1]

    kernel = tilelang.compile(main, out_idx=1, target=target)
    x = np.arange(66, dtype=np.float32)[1:]
    np.testing.assert_array_equal(kernel(x), x[1:])
    if target != "c":
        levels = ["u.L1", ".global.L1", ".global.L2", ".global.L2::evict_last", ".global.L2::evict_normal"]
        assert set(re.findall(r"\tprefetch(\S+)", kernel.ptx)) == set(levels)


@pytest.mark.parametrize(
    ("hint", "words"),
    [
        (
            lambda x, tile: T.annotate_l2_hit_ratio({x: 1.5}),
            "the hit ratio of `x` must be a constant from 0 to 1",
        ),
        (lambda x, tile: T.annotate_l2_hit_ratio({tile: 1}), "only a tensor parameter has a hit ratio"),
        (lambda x, tile: T.prefetch_l1(tile[0]), "must be an element of a tensor"),
        (lambda x, tile: T.prefetch_l2(x[0], "evict_first"), "evict_last"),
    ],
)
def test_a_hint_that_means_nothing_is_refused(hint, words):
    with pytest.raises(tilelang.CompileError, match=words):

        @T.prim_func
        def main(x: T.Tensor((8,))):
            with T.Kernel(1):
                hint(x, T.alloc_shared((8,), T.float32))


@pytest.mark.parametrize("columns", [16, 4, 2])
def test_copies_by_threads_carry_their_eviction_policy(columns):
    @T.prim_func
    def main(x: T.Tensor((250, columns), T.float16), y: T.Tensor((3, 250, columns), T.float16)):
        with T.Kernel(1, threads=32):
            tile, held = (
                T.alloc_shared((256, columns), T.float16),
                T.alloc_fragment((256, columns), T.float16),
            )
            T.copy(x[0, 0], tile, eviction_policy="evict_first", prefer_instruction="cp_async")
            T.copy(x[0, 0], held, eviction_policy="evict_first")
            T.copy(tile, y[0, 0, 0], eviction_policy="evict_last")
            T.copy(held, y[1, 0, 0], eviction_policy="evict_last")
            T.copy(held, y[2, 0, 0])

    kernel = tilelang.compile(main, out_idx=1, target=SM_80)
    (x,) = small_numbers(np.float16, (250, columns))
    np.testing.assert_array_equal(kernel(x), [x] * 3)
    accesses = set(
        re.findall(r"\t(cp\.async|ld|st)\.(?:c[ag]\.shared\.)?global(\.L2::cache_hint)?", kernel.ptx)
    )
    kinds = ("cp.async", "ld", "st")
    assert accesses == {("st", ""), *((kind, ".L2::cache_hint") for kind in kinds)}
    assert set(re.findall(r"L2::evict_(\w+)", kernel.ptx)) == {"first", "last"}


def freeing(where):
    @T.prim_func
    def main(x: T.Tensor((128, 32), T.float16), y: T.Tensor((128, 128))):
        with T.Kernel(1, threads=128):
            a, c = T.alloc_shared((128, 32), T.float16), T.alloc_fragment((128, 128), T.float32)
            total, spare = T.alloc_tmem((128, 128), T.float32), T.alloc_tmem((128, 32), T.float32)
            T.copy(x, a)
            T.gemm(a, a, total, transpose_B=True, clear_accum=True)
            if where == "too soon":
                T.deallocate_tmem(total)
            T.copy(total, c)
            T.deallocate_tmem(total)
            if where == "both":
                T.deallocate_tmem(spare)
            if where == "in a branch" and x[0, 0] > 0:
                T.deallocate_tmem(spare)
            T.copy(c, y)

    return main


@pytest.mark.parametrize("where", ["both", "one", "in a branch"])
def test_tensor_memory_is_freed_with_its_last_tile(where):
    kernel = tilelang.compile(freeing(where), out_idx=1, target=SM_100)
    (x,) = small_numbers(np.float16, (128, 32))
    np.testing.assert_array_equal(kernel(x), product(x, x.T))
    _, after = kernel.ptx.split("tcgen05.dealloc")
    assert ("st.global" in after) == (where == "both")


def test_a_tile_cannot_be_used_once_it_is_freed():
    with pytest.raises(tilelang.CompileError, match="`total` is used after it was freed"):
        tilelang.compile(freeing("too soon"), target=SM_100)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int8", "int64"])
def test_a_warp_combines_integers_in_one_instruction(target, dtype):
    kinds = {"sum": np.add, "max": np.maximum, "min": np.minimum, "bitand": np.bitwise_and}
    kinds["bitor"] = np.bitwise_or

    @T.prim_func
    def main(x: T.Tensor((64,), dtype), y: T.Tensor((5, 64), dtype)):
        with T.Kernel(1, threads=64):
            thread = T.get_thread_binding()
            for row, kind in enumerate(kinds):
                y[row, thread] = getattr(T, f"warp_reduce_{kind}")(x[thread])

    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, 64, dtype) & ~np.array(4, dtype) | 1
    kernel = tilelang.compile(main, out_idx=1, target=target)
    want = [combine.reduce(x.reshape(2, 32), 1, dtype).repeat(32) for combine in kinds.values()]
    np.testing.assert_array_equal(kernel(x), want)
    if target != "c":
        assert kernel.ptx.count("redux.sync") == (0 if dtype == "int64" else 5)


def steered(loop, **of_gemm):
    @T.prim_func
    def main(x: T.Tensor((64, 256), T.float16), y: T.Tensor((64, 64))):
        with T.Kernel(1, threads=128):
            a, c = T.alloc_shared((64, 32), T.float16), T.alloc_fragment((64, 64), T.float32)
            T.clear(c)
            for k in loop():
                T.copy(x[0, k * 32], a)
                T.gemm(a, a, c, transpose_B=True, **of_gemm)
                T.wait_wgmma(0)
            T.copy(c, y)

    return str(main._ir)


@pytest.mark.parametrize(
    ("loop", "annotations", "meaning"),
    [
        (T.unroll, {"pragma_unroll_factor": 2}, lambda: T.unroll(8, unroll_factor=2)),
        (T.serial, {"num_stages": 3}, lambda: T.Pipelined(8, num_stages=3)),
        *(
            (
                T.serial,
                {f"{prefix}_pipeline_order": [0, 1, 2], f"{prefix}_pipeline_stage": [0, 1, 1]},
                lambda: T.Pipelined(8, order=[0, 1, 2], stage=[0, 1, 1]),
            )
            for prefix in ("tl", "software")
        ),
    ],
)
def test_an_annotation_of_a_loop_stands_for_its_parameter(loop, annotations, meaning):
    assert steered(lambda: loop(8, annotations=annotations)) == steered(meaning) != steered(lambda: loop(8))


def test_an_annotation_can_leave_a_gemm_running():
    assert "start_gemm" in steered(lambda: T.serial(8), annotations={"wg_wait": -1})
