"""Triton's PTX for Hopper and Blackwell gives the reference values with no alarm, and an alarm once its
waits or fences are deleted."""

import ml_dtypes
import numpy as np
import pytest
import triton.language as tl
import triton_programs as programs
from ptx_sources import (
    ASYNC_WAITS,
    BARRIER_WAITS,
    PROXY_FENCES,
    Boxes,
    TritonKernel,
    with_cluster_barrier_first,
    with_fences_after,
    without,
)
from test_calibration import normal, softmax

from tilelang.simulator import Fault

both_chips = pytest.mark.parametrize("arch", [90, 100])


def assert_reported(kernel, grid, alarms):
    for pattern, alarm in alarms.items():
        with pytest.raises(Fault, match=rf"(?s){alarm}.*triton_programs\.py"):
            kernel.run(grid, without(pattern, kernel.ptx))


def mend(kernel, grid):
    """Triton 3.6 breaks two rules that later releases keep (its pull requests 9610 and 10735)."""
    if "tcgen05.alloc.cta_group::2" in kernel.ptx:
        with pytest.raises(Fault, match="may not have started"):
            kernel.run(grid)
        kernel.ptx = with_cluster_barrier_first(kernel.ptx)
    with pytest.raises(Fault, match=r"(?s)no proxy fence.*cp\.async\.cg"):
        kernel.run(grid)
    kernel.ptx = with_fences_after(ASYNC_WAITS, kernel.ptx)


def product_alarms(arch):
    if arch == 90:
        return {
            r"wgmma\.wait": "race: ",
            r"wgmma\.commit": "race: ",
            r"wgmma\.fence": "race: no `wgmma.fence`",
        }
    return {
        r"tcgen05\.commit": "deadlock: .*phase 0 has had 0 of its 1 arrivals",
        r"tcgen05\.wait::ld": "race: .* of tensor memory",
        r"tcgen05\.dealloc": "invalid: a block exits without freeing",
    }


@both_chips
@pytest.mark.parametrize(
    ("dtype", "accumulator", "depth", "tolerance"),
    [
        (np.float16, np.float32, 64, 1e-4),
        (np.float16, np.float16, 32, 0.2),
        (ml_dtypes.bfloat16, np.float32, 16, 1e-4),
        (ml_dtypes.float8_e4m3fn, np.float32, 64, 1e-4),
        (np.float32, np.float32, 32, 0.1),
        (np.int8, np.int32, 128, 0),
    ],
)
def test_ragged_matmul_with_tensor_maps(arch, dtype, accumulator, depth, tolerance):
    m, n, k = 100, 88, 400
    scale = 30 if dtype is np.int8 else 1
    a, b = (scale * normal(m, k)).astype(dtype), (scale * normal(n, k)).astype(dtype)
    c = np.zeros((m, n), accumulator)
    args = [Boxes(a, (64, depth)), Boxes(b, (64, depth)), Boxes(c, (64, 64)), np.int32(k)]
    kernel = TritonKernel(
        programs.descriptor_matmul, args, arch=arch, BM=64, BN=64, BK=depth, SUM=getattr(tl, c.dtype.name)
    )
    total = kernel.run((2, 2)).total
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float).T, rtol=0, atol=tolerance)
    assert total.tensor_core_ops == 8 * 16 * -(-k // depth) * depth * a.itemsize // 32
    alarms = {
        BARRIER_WAITS: "(race|invalid): ",
        PROXY_FENCES: "race: no proxy fence",
        r"cp\.async\.bulk\.wait": "race: a block exits while",
    }
    assert_reported(kernel, (2, 2), alarms | (product_alarms(arch) if dtype is np.float16 else {}))


@both_chips
def test_specialised_warps_with_maps_built_in_the_kernel(arch):
    m, n, k = 208, 80, 400
    a, b, c = normal(m, k, dtype=np.float16), normal(k, n, dtype=np.float16), np.zeros((m, n), np.float16)
    kernel = TritonKernel(
        programs.specialised_matmul, [a, b, c, *np.int32([m, n, k])], arch=arch, BM=128, BN=64, BK=64
    )
    assert kernel.metadata.num_warps > 4
    kernel.run((2, 2))
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float), rtol=1e-3, atol=1e-3)
    alarms = {
        r"fence\.proxy\.tensormap": "race: the tensor map",
        r"mbarrier\.arrive\.expect_tx": "deadlock: .*bytes more than expected",
    }
    assert_reported(kernel, (2, 2), alarms)


@both_chips
@pytest.mark.parametrize(("blocks", "rows"), [(1, 256), (2, 256), (2, 128)])
def test_matmul_through_pointers(arch, blocks, rows):
    m, n, k = rows + 16, 80, 144
    a, b, c = normal(m, k, dtype=np.float16), normal(k, n, dtype=np.float16), np.zeros((m, n), np.float32)
    args = [a, b, c, *np.int32([m, n, k])]
    kernel = TritonKernel(
        programs.matmul, args, arch=arch, num_ctas=blocks, BM=rows, BN=64, BK=32, SUM=tl.float32
    )
    mend(kernel, (2, 2))
    kernel.run((2, 2))
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float), atol=1e-4)
    assert_reported(kernel, (2, 2), {ASYNC_WAITS: "race: "})


@both_chips
def test_causal_attention(arch):
    q, k, v = normal(3, 2, 256, 64, dtype=np.float16)
    out = np.zeros_like(q)
    args = [q, k, v, out, np.int32(256), np.float32(0.125)]
    kernel = TritonKernel(programs.causal_attention, args, arch=arch, BM=128, BN=64, D=64)
    mend(kernel, (2, 2))
    kernel.run((2, 2))
    scores = q.astype(np.float32) @ k.astype(np.float32).swapaxes(1, 2) / 8
    np.testing.assert_allclose(out, softmax(np.where(np.tri(256), scores, -np.inf)) @ v, atol=2e-3)
    assert_reported(kernel, (2, 2), {r"wgmma\.wait" if arch == 90 else r"tcgen05\.wait::st": "race: "})


def test_boxes_of_three_axes_are_added_up():
    x, total = normal(6, 7, 24), np.zeros((2, 8, 24), np.float32)
    kernel = TritonKernel(programs.add_boxes, [Boxes(x, (2, 8, 32)), Boxes(total, (2, 8, 32))], arch=90)
    kernel.run(3)
    np.testing.assert_allclose(
        total, np.pad(x.reshape(3, 2, 7, 24).sum(0), [(0, 0), (1, 0), (0, 0)]), atol=1e-5
    )


def test_rows_are_gathered_and_scattered():
    x, y = normal(50, 64, dtype=np.float16), np.zeros((40, 64), np.float16)
    sources, targets = (np.random.default_rng(n).permutation(n)[:32].astype(np.int32) for n in (50, 40))
    kernel = TritonKernel(
        programs.shuffle_rows, [Boxes(x, (1, 64)), Boxes(y, (1, 64)), sources, targets], arch=100, ROWS=32
    )
    kernel.run(1)
    expected = np.zeros_like(y)
    expected[targets] = x[sources]
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(
    ("format", "group", "kind"), [("e4m3", 32, "mxf8f6f4"), ("e2m1", 32, "mxf4"), ("e2m1", 16, "mxf4nvf4")]
)
def test_scaled_matmul(format, group, kind):
    k = 256
    values = normal(2, 128, k, dtype=ml_dtypes.float8_e4m3fn if format == "e4m3" else ml_dtypes.float4_e2m1fn)
    scales = np.exp2(normal(2, 128, k // group)).astype(
        ml_dtypes.float8_e8m0fnu if group == 32 else ml_dtypes.float8_e4m3fn
    )
    bits = values.view(np.uint8)
    a, b = bits if format == "e4m3" else bits[..., ::2] | bits[..., 1::2] << 4
    a_scales, b_scales = scales.view(np.uint8) if group == 32 else scales
    c = np.zeros((128, 128), np.float32)
    kernel = TritonKernel(
        programs.scaled_matmul, [a, a_scales, b, b_scales, c], arch=100, K=k, FORMAT=format, GROUP=group
    )
    assert f"kind::{kind}." in kernel.ptx
    kernel.run(1)
    left, right = values.astype(float) * scales.astype(float).repeat(group, -1)
    np.testing.assert_allclose(c, left @ right.T, atol=2e-3)
