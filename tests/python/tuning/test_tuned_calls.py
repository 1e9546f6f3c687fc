"""What `@tilelang.autotune` does with the arguments of a call."""

import numpy as np
import pytest
import torch

import tilelang
import tilelang.language as T
from tilelang.autotuner import set_autotune_inputs

CONFIGS = [{"threads": 32}, {"threads": 64}]
X = torch.arange(8.0)


def tuned_copy(**options):
    @tilelang.autotune(configs=CONFIGS, warmup=1, rep=1, **options)
    @tilelang.jit(out_idx=-1, target="c")
    def copy(threads=32):
        @T.prim_func
        def main(x: T.Tensor((8,), "float32"), y: T.Tensor((8,), "float32")):
            with T.Kernel(1, threads=threads):
                T.copy(x, y)

        return main

    return copy


def test_a_tuned_argument_that_is_not_specialised_is_only_a_seed():
    kernel = tuned_copy(do_not_specialize=["threads"])(threads=32)
    assert kernel.config in CONFIGS and kernel.latency > 0


def test_a_seeded_call_does_not_stop_a_later_search():
    copy = tuned_copy(do_not_specialize=["threads"])
    copy(threads=96)
    assert copy().config in CONFIGS


def test_a_positional_seed_after_a_search():
    copy = tuned_copy(do_not_specialize=["threads"])
    copy()
    assert torch.equal(copy(64)(X), X)


def test_a_scalar_parameter_and_an_input_that_is_updated():
    @tilelang.autotune(configs=CONFIGS, warmup=1, rep=1)
    @tilelang.jit(target="c")
    def shift(threads=32):
        @T.prim_func
        def main(x: T.Tensor((8,), "float32"), by: T.float32):
            with T.Kernel(1, threads=threads):
                for i in T.Parallel(8):
                    x[i] += by

        return main

    x = X.clone()
    with set_autotune_inputs([x, 1.0]):
        kernel = shift()
    kernel(x, 2.0)
    assert torch.equal(x, X + 2)


def tuned_adder(configs):
    @tilelang.autotune(configs=configs, warmup=1, rep=2)
    @tilelang.jit(target="c")
    def add_one(n, block=None, dtype="float32"):
        n = int(n)

        @T.prim_func
        def main(x: T.Tensor((n,), dtype)):
            with T.Kernel(n // block, threads=32) as b:
                for i in T.Parallel(block):
                    x[b * block + i] += 1

        return main

    return add_one


def test_each_numpy_size_gets_its_own_search():
    add_one = tuned_adder(lambda n: [{"block": b} for b in (100, 128, 256) if n % b == 0])
    for n in np.array([1024, 300]):
        add_one(n)(x := np.zeros(n, np.float32))
        assert (x == 1).all()


@pytest.mark.parametrize("dtype", [np.float32, np.dtype("float32")], ids=["class", "instance"])
def test_a_tuned_function_takes_a_numpy_dtype(dtype):
    tuned_adder([{"block": 64}, {"block": 128}])(256, dtype=dtype)(x := np.zeros(256, np.float32))
    assert (x == 1).all()


def test_a_passing_failure_of_the_compiler_is_not_remembered(tmp_path, monkeypatch):
    monkeypatch.setenv("TILELANG_CACHE_DIR", str(tmp_path))
    full, once, compiler = tmp_path / "full", tmp_path / "once", tmp_path / "cxx"
    compiler.write_text(
        f"#!/bin/sh\nif [ -e {full} ] && ! mkdir {once}; then echo No space left on device >&2; exit 1; fi\n"
        'exec g++ "$@"\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    configs = [{"block": block} for block in (8, 64, 256)]
    full.touch()
    assert "not built" in [trial.status for trial in tuned_adder(configs)(4096).trials]
    full.unlink()
    assert "not built" not in [trial.status for trial in tuned_adder(configs)(4096).trials]
