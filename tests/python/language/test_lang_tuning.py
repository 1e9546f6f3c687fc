"""The profiler and the autotuner."""

import itertools
import time

import pytest
import torch

import tilelang
import tilelang.language as T
import tilelang.testing
from tilelang.autotuner import AutoTuner
from tilelang.profiler import do_bench

QUICK = {"warmup": 0, "rep": 0}


def adding(amount, tile=32):
    @T.prim_func
    def main(x: T.Tensor(64), y: T.Tensor(64)):
        with T.Kernel(64 // tile, threads=32) as block:
            for i in T.Parallel(tile):
                y[block * tile + i] = x[block * tile + i] + amount

    return main


def test_do_bench_summarises_the_timed_calls(monkeypatch):
    durations = itertools.chain([9] * 6, [1, 2, 6], itertools.repeat(4))
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def work():
        clock[0] += next(durations) / 1e3

    assert do_bench(work, _n_warmup=2, _n_repeat=3, quantiles=[0, 0.75], device="cpu") == pytest.approx(
        [1, 4]
    )
    assert do_bench(work, device="cpu") == pytest.approx(4)


def test_the_profiler_compares_with_a_reference(target):
    profiler = tilelang.compile(adding(1), out_idx=1, target=target).get_profiler()
    profiler.assert_allclose(lambda x: x + 1)
    with pytest.raises(AssertionError, match="64 of 64 elements"):
        profiler.assert_allclose(lambda x: x + 2)


def test_a_share_of_the_elements_may_differ():
    ones = torch.ones(100)
    other = torch.cat([ones[:98], torch.zeros(2)])
    tilelang.testing.torch_assert_close(ones, other, max_mismatched_ratio=0.02)
    with pytest.raises(AssertionError, match=r"at \(98,\)"):
        tilelang.testing.torch_assert_close(ones, other, max_mismatched_ratio=0.01)


def test_a_search_skips_wrong_and_broken_configurations(caplog):
    configs = [{"amount": 2, "tile": 32}, {"amount": 1, "tile": 0}, {"amount": 1, "tile": 16}]
    tuned = tilelang.autotune(configs=configs, ref_prog=lambda x: x + 1, **QUICK)(
        tilelang.jit(adding, out_idx=1, target="c")
    )
    kernel = tuned()
    assert kernel.config == configs[2] and kernel.latency > 0 and kernel.ref_latency > 0
    assert tuned() is kernel and len(caplog.records) == 2
    assert tuned(5)(torch.zeros(64)).tolist() == [5] * 64

    tuner = AutoTuner.from_kernel(adding, configs[:2]).set_compile_args(out_idx=1, target="c")
    with pytest.raises(RuntimeError, match="none of the 2"):
        tuner.set_profile_args(ref_prog=lambda x: x + 1).run(**QUICK)


def test_an_eager_search_leaves_the_arguments_alone():
    @tilelang.autotune(configs=lambda x: [{"threads": 32}, {"threads": 64}], **QUICK)
    @tilelang.jit(target="c")
    def increment(x, threads):
        n = T.const("n")
        x: T.Tensor((n,), T.float32)
        with T.Kernel(1, threads=threads):
            for i in T.Parallel(n):
                x[i] += 1

    x = torch.zeros(8)
    increment(x)
    assert x.tolist() == [1] * 8
