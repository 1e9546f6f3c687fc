import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tilelang
import tilelang.language as T

EXAMPLES = Path(__file__).parents[2] / "examples"
TOLERANCE = {"float32": 5e-3, "float16": 5e-3, "bfloat16": 2e-2}  # Tensor cores round float32 to 10 bits.


def example(name):
    module = runpy.run_path(str(EXAMPLES / f"{name}.py"))
    return module[name], module["reference"]


def normal(dtype, *shapes):
    rng = np.random.default_rng(0)
    dtype = ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def assert_close(got, want, tolerance):
    np.testing.assert_allclose(got.astype(np.float32), want, rtol=tolerance, atol=tolerance * want.std())


@pytest.mark.parametrize("name", ["gemm", "attention", "softmax", "rms_norm"])
def test_runs_as_a_script(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out == f"{name} matches NumPy\n"


@pytest.mark.parametrize(
    "options", [{}, {"causal": True, "block_N": 64}, {"takes_turns": False, "overlaps": False}]
)
def test_attention_by_hand(monkeypatch, options):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    by_hand = runpy.run_path(str(EXAMPLES / "attention_by_hand.py"))["attention_by_hand"]
    q, k, v = normal("float16", *[(1, 1, 384, 64)] * 3)
    got = tilelang.compile(by_hand(1, 1, 384, 64, **options), out_idx=-1, target="cuda -arch=sm_90a")(q, k, v)
    assert_close(got, example("attention")[1](q, k, v, options.get("causal", False)), 2e-2)


@pytest.mark.parametrize(
    "dtype, M, N, K, options",
    [
        ("float16", 128, 256, 128, {}),
        ("bfloat16", 130, 72, 104, {"block_M": 64, "block_N": 64}),
        ("bfloat16", 128, 128, 96, {"transpose_B": True}),
        ("float32", 75, 131, 53, {"block_M": 64, "block_N": 64, "transpose_B": True}),
    ],
)
def test_gemm(run, dtype, M, N, K, options):
    gemm, reference = example("gemm")
    transposed = options.get("transpose_B", False)
    a, b = normal(dtype, (M, K), (N, K) if transposed else (K, N))
    got = run(gemm(M, N, K, dtype=dtype, **options), a, b, out_idx=-1)
    assert_close(got, reference(a, b, transposed), TOLERANCE[dtype])


def test_gemm_with_dynamic_shapes(run):
    gemm, reference = example("gemm")
    a, b = normal("float16", (150, 70), (70, 133))
    got = run(gemm(T.dynamic("m"), T.dynamic("n"), T.dynamic("k"), 64, 64), a, b, out_idx=-1)
    assert_close(got, reference(a, b), TOLERANCE["float16"])


@pytest.mark.parametrize(
    "dtype, length, causal, groups",
    [
        ("float16", 192, True, 1),
        ("bfloat16", 150, True, 2),
        ("float16", 128, False, 2),
        ("float16", 100, False, 1),
    ],
)
def test_attention(run, dtype, length, causal, groups):
    attention, reference = example("attention")
    q, k, v = normal(dtype, (1, 2, length, 64), *[(1, 2 // groups, length, 64)] * 2)
    got = run(attention(1, 2, length, 64, causal, groups, dtype=dtype), q, k, v, out_idx=-1)
    assert_close(got, reference(q, k, v, causal), 2 * TOLERANCE[dtype])


def test_attention_with_a_dynamic_length(run):
    attention, reference = example("attention")
    q, k, v = normal("float16", *[(1, 1, 141, 64)] * 3)
    got = run(attention(1, 1, T.dynamic("length"), 64), q, k, v, out_idx=-1)
    assert_close(got, reference(q, k, v), 2 * TOLERANCE["float16"])


@pytest.mark.parametrize("M, N, block_M", [(3, 1024, 1), (10, 333, 4)])
def test_softmax(run, M, N, block_M):
    softmax, reference = example("softmax")
    (x,) = normal("float32", (M, N))
    assert_close(run(softmax(M, N, block_M), x, out_idx=-1), reference(x), 1e-5)


@pytest.mark.parametrize("dtype, M, N, block_M", [("float32", 3, 1024, 1), ("bfloat16", 10, 333, 4)])
def test_rms_norm(run, dtype, M, N, block_M):
    rms_norm, reference = example("rms_norm")
    x, weight = normal(dtype, (M, N), (N,))
    got = run(rms_norm(M, N, block_M, dtype), x, weight, out_idx=-1)
    assert_close(got, reference(x, weight), 1e-5 if dtype == "float32" else 1e-2)
