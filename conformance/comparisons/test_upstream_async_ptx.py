"""As test_upstream_ptx.py, for Hopper and Blackwell."""

import re

import numpy as np
import pytest
import suite
from ptx_sources import BARRIER_WAITS, PROXY_FENCES, without
from test_upstream_ptx import normal

from tilelang.simulator import Fault


def example(path):
    return str(suite.fetch() / "examples" / path)


def assert_reported_without(kernel, arrays, *patterns):
    """With no waits, a thread may also get to a barrier too often."""
    for pattern in patterns:
        with pytest.raises(Fault, match="^(race|invalid: an arrival)"):
            kernel.run(arrays, without(pattern, kernel.ptx))


def attention(q, k, v):
    weights = np.tri(q.shape[-2]) * np.exp(
        q.astype(float) @ k.astype(float).swapaxes(-1, -2) / q.shape[-1] ** 0.5
    )
    return weights / weights.sum(-1, keepdims=True) @ v.astype(float)


@pytest.mark.parametrize(
    ("dtype", "accumulator", "transposed", "tolerance"),
    [
        ("float16", "float32", False, 1e-4),
        ("float16", "float16", True, 0.2),
        ("float8_e5m2", "float32", True, 1e-4),
        ("int8", "int32", True, 0),
    ],
)
def test_hopper_gemm(upstream, dtype, accumulator, transposed, tolerance):
    m, n, k = 100, 80, 208
    kernel = upstream(
        "gemm", "sm_90a", m=m, n=n, k=k, dtype=dtype, accumulator=accumulator, transposed=transposed
    )
    a, b = normal(m, k, dtype=dtype), normal(k, n, dtype=dtype)
    arrays = {"A": a, "B": b.T.copy() if transposed else b, "C": np.zeros((m, n), accumulator)}
    kernel.run(arrays)
    np.testing.assert_allclose(arrays["C"], a.astype(float) @ b.astype(float), rtol=0, atol=tolerance)
    assert_reported_without(kernel, arrays, BARRIER_WAITS, r"wgmma\.wait", r"wgmma\.fence")


def test_hopper_attention(upstream):
    kernel = upstream("causal_attention", "sm_90a", heads=2, length=256, width=64)
    q, k, v = normal(3, 2, 256, 64, dtype="float16")
    arrays = {"Q": q, "K": k, "V": v, "Out": np.zeros_like(q)}
    kernel.run(arrays)
    np.testing.assert_allclose(arrays["Out"], attention(q, k, v), atol=2e-3)
    assert_reported_without(kernel, arrays, BARRIER_WAITS, r"wgmma\.wait")


@pytest.mark.parametrize(
    ("path", "settings"),
    [
        ("deepseek_mla/example_mla_decode.py", {"softmax_scale": 576**-0.5}),
        ("deepseek_mla/example_mla_decode_ws.py", {"softmax_scale": 576**-0.5}),
        ("warp_specialize/example_warp_specialize_flashmla.py", {}),
    ],
)
def test_hopper_latent_attention(upstream, path, settings):
    sizes = {"batch": 1, "heads": 64, "kv_head_num": 1, "seqlen_kv": 512, "dim": 512, "pe_dim": 64}
    kernel = upstream(
        example(f"{path}:flashattn"), "sm_90a", block_N=64, block_H=64, num_split=1, **sizes, **settings
    )
    q, k = normal(64, 576, dtype="float16"), normal(512, 576, dtype="float16")
    parts = {"Q": q[:, :512], "Q_pe": q[:, 512:], "KV": k[:, :512], "K_pe": k[:, 512:]}
    arrays = {name: part.copy() for name, part in parts.items()} | {"Output": np.zeros((64, 512), np.float16)}
    if path.endswith("_ws.py"):
        # The example passes its row sums to the second warpgroup after their last meeting.
        with pytest.raises(Fault, match=r"(?s)race: .*st\.shared\.f32.*ld\.shared\.f32"):
            kernel.run(arrays)
        return
    kernel.run(arrays)
    weights = np.exp(q.astype(float) @ k.astype(float).T / 24)
    np.testing.assert_allclose(
        arrays["Output"], weights / weights.sum(1, keepdims=True) @ k[:, :512], atol=2e-3
    )
    assert_reported_without(kernel, arrays, BARRIER_WAITS, r"wgmma\.wait")


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int32"])
def test_hopper_atomic_add_of_a_tile(upstream, dtype):
    kernel = upstream("added_tiles", "sm_90a", nvrtc=True, dtype=dtype)
    assert "cp.reduce.async.bulk.tensor" in kernel.ptx
    x = np.random.default_rng(0).integers(-9, 10, (3, 16, 32))
    arrays, expected = {"X": x.astype(dtype), "Y": np.ones((24, 64), dtype)}, np.ones((24, 64))
    for block in range(3):
        expected[block * 4 : block * 4 + 16, 32:] += x[block]
    kernel.run(arrays)
    np.testing.assert_array_equal(arrays["Y"].astype(float), expected)


@pytest.mark.parametrize("stride", [1, 2])
def test_hopper_convolution(upstream, stride):
    padding = 1  # Upstream's bounding box is right only if the padding is half of the window.
    kernel = upstream(
        "convolution",
        "sm_90a",
        batch=3,
        size=9,
        channels=32,
        filters=64,
        window=3,
        stride=stride,
        padding=padding,
    )
    assert "im2col" in kernel.ptx
    x, w = normal(3, 9, 9, 32, dtype="float16"), normal(288, 64, dtype="float16")
    padded = np.pad(x.astype(float), [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::stride, ::stride]
    expected = windows.transpose(0, 1, 2, 4, 5, 3).reshape(-1, 288) @ w
    arrays = {"X": x, "W": w, "Y": np.zeros(expected.shape, np.float32)}
    kernel.run(arrays)
    np.testing.assert_allclose(arrays["Y"], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("m", "dtype", "accumulator", "transposed", "tolerance"),
    [
        (32, "float16", "float32", False, 1e-4),
        (64, "bfloat16", "float32", True, 1e-4),
        (128, "float8_e4m3fn", "float32", True, 1e-4),
        (128, "int8", "int32", False, 0),
    ],
)
def test_blackwell_shapes(upstream, m, dtype, accumulator, transposed, tolerance):
    n, k = 128, 128
    kernel = upstream(
        "tensor_memory_gemm",
        "sm_100a",
        m=m,
        n=n,
        k=k,
        dtype=dtype,
        accumulator=accumulator,
        transposed=transposed,
    )
    a, b = normal(m, k, dtype=dtype), normal(k, n, dtype=dtype)
    arrays = {
        "A": a.T.copy() if transposed else a,
        "B": b if transposed else b.T.copy(),
        "C": np.zeros((m, n), accumulator),
    }
    kernel.run(arrays)
    np.testing.assert_allclose(arrays["C"], a.astype(float) @ b.astype(float), rtol=0, atol=tolerance)
    assert_reported_without(kernel, arrays, BARRIER_WAITS)


@pytest.mark.parametrize(
    ("program", "settings"),
    [
        ("ws.py:gemm", {}),
        ("ws.py:gemm_2cta", {}),
        (
            "ws_persistent.py:gemm_persistent_2cta",
            {"store_block_N": 64, "group_size": 1, "use_tma_store": True},
        ),
        ("ws_clc.py:gemm_clc_persistent_2cta", {"store_block_N": 64, "group_size": 1}),
    ],
)
def test_blackwell_gemm(upstream, program, settings):
    m, n, k = 512, 512, 384
    kernel = upstream(
        example(f"gemm_tcgen05/gemm_tcgen5mma_{program}"),
        "sm_100a",
        **{
            "A": [[m, k], "bfloat16"],
            "B": [[k, n], "bfloat16"],
            "block_M": 128,
            "block_N": 256,
            "block_K": 64,
        },
        **{"in_dtype": "bfloat16", "out_dtype": "bfloat16", "accum_dtype": "float32", "num_stages": 3},
        **settings,
    )
    a, b = normal(m, k, dtype="bfloat16"), normal(k, n, dtype="bfloat16")
    arrays = {"A": a, "B": b, "C": np.zeros((m, n), "bfloat16")}
    if "clc" in program:
        # One lane arrives for its warp's reads of the next tile's number, with no barrier between.
        with pytest.raises(Fault, match=r"(?s)race: .*ld\.shared.*st\.shared"):
            kernel.run(arrays)
        meet = "{ .reg .b32 lanes; activemask.b32 lanes; bar.warp.sync lanes; }"
        kernel.ptx = re.sub(r"ld\.shared\.[ub]32[^;]*;", rf"\g<0> {meet}", kernel.ptx)
    kernel.run(arrays)
    np.testing.assert_allclose(
        arrays["C"].astype(float), a.astype(float) @ b.astype(float), rtol=5e-3, atol=1e-3
    )
    assert_reported_without(kernel, arrays, BARRIER_WAITS, PROXY_FENCES, r"tcgen05\.wait::ld")


@pytest.mark.parametrize(("name", "transposed"), [("gemm", True), ("gemm_2cta", False)])
def test_blackwell_scaled_gemm(upstream, name, transposed):
    m, n, k, dtype = 256, 256, 1024, "float8_e4m3fn"
    a, b = normal(m, k, dtype=dtype), normal(k, n, dtype=dtype)
    exponents = np.random.default_rng(0).integers(124, 130, (2, m, k // 128), np.uint8)
    a_scales, b_scales = exponents.view(np.uint32).swapaxes(1, 2).reshape(2, -1)
    arrays = {"A": a, "B": b.T.copy() if transposed else b, "SFA": a_scales, "SFB": b_scales}
    kernel = upstream(
        example(f"blockscaled_gemm_sm100/gemm_mxfp8_blockscaled_1d1d.py:mxfp8_blockscaled_{name}"),
        "sm_100a",
        **{key: [array.shape, array.dtype.name] for key, array in arrays.items()},
        **{"block_M": 128, "block_N": 256, "block_K": 128, "num_stages": 3, "transpose_B": transposed},
        **{"in_dtype": dtype, "out_dtype": "bfloat16", "accum_dtype": "float32"},
    )
    arrays["C"] = np.zeros((m, n), "bfloat16")
    kernel.run(arrays)
    left, right = np.exp2(exponents - 127.0).repeat(128, -1)
    expected = (a.astype(float) * left) @ (b.astype(float) * right.T)
    np.testing.assert_allclose(arrays["C"].astype(float), expected, rtol=5e-3, atol=1e-2)
    assert_reported_without(kernel, arrays, BARRIER_WAITS, PROXY_FENCES)


def blackwell_attention(upstream, name):
    program = example(f"flash_attention_sm100/mha_fwd_bshd.py:{name}")
    kernel = upstream(program, "sm_100a", batch=1, heads=1, seq_len=384, dim=128, is_causal=True)
    q, k, v = normal(3, 384, 128, dtype="bfloat16")
    return kernel, {"Q": q, "K": k, "V": v, "Output": np.zeros_like(q)}


def test_blackwell_attention(upstream):
    kernel, arrays = blackwell_attention(upstream, "flashattn_wasp")
    kernel.run(arrays)
    *inputs, output = arrays.values()
    np.testing.assert_allclose(output.astype(float), attention(*inputs), atol=2e-2)
    assert_reported_without(kernel, arrays, BARRIER_WAITS)


def test_faults_of_automatic_warp_specialisation_on_blackwell(upstream):
    """Upstream's loading warp frees the tensor memory without waiting for the warps that use it, and those
    hand a tile back before the product that reads it is over."""
    kernel, arrays = blackwell_attention(upstream, "flashattn")
    with pytest.raises(Fault, match=r"of tensor memory|shared memory"):
        kernel.run(arrays)
    with pytest.raises(Fault, match=r"(?s)race: .*tcgen05\.mma.*cp\.async\.bulk"):
        kernel.run(arrays, kernel.ptx.replace("tcgen05.dealloc", "bar.sync 0; tcgen05.dealloc"))
