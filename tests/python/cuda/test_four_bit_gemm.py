"""GEMMs whose 4-bit operands go to the tensor cores as they are."""

import ml_dtypes
import numpy as np
import pytest

import tilelang
import tilelang.language as T


@pytest.fixture(autouse=True)
def simulate(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")


def packed(codes):
    return np.ascontiguousarray(codes[:, ::2] & 15 | codes[:, 1::2] << 4).view(np.uint8)


def scales_natively(m=64, n=64, k=128, chunked=False, threads=128, transposed=True, arch="sm_120a"):
    """Checks a product of three steps along K."""
    rng, words = np.random.default_rng(0), k // 64
    codes = [rng.integers(0, 16, (rows, 3 * k), np.uint8) for rows in (m, n)]
    scales = [rng.choice([0, 0.5, 1, 1.5, 2], (rows, 3 * k // 16)) for rows in (m, n)]
    scales[0][1, 2] = np.nan
    a, b = (
        each.view(ml_dtypes.float4_e2m1fn).astype(float) * by.repeat(16, 1)
        for each, by in zip(codes, scales, strict=True)
    )

    def stored(by):
        steps = by.astype(ml_dtypes.float8_e4m3fn).view(np.uint32).reshape(-1, 3, words).swapaxes(0, 1)
        if chunked:
            steps = steps.reshape(3, -1, 32, words).transpose(0, 3, 2, 1)
        return steps.reshape(3, -1, words).copy()

    @T.prim_func
    def main(
        A: T.Tensor((m, 3 * k), T.float4_e2m1fn),
        B: T.Tensor((n, 3 * k) if transposed else (3 * k, n), T.float4_e2m1fn),
        SA: T.Tensor((3, m, words), T.uint32),
        SB: T.Tensor((3, n, words), T.uint32),
        C: T.Tensor((m, n)),
    ):
        with T.Kernel(1, threads=threads):
            left = T.alloc_shared((m, k), T.float4_e2m1fn)
            right = T.alloc_shared((n, k) if transposed else (k, n), T.float4_e2m1fn)
            sa, sb = T.alloc_shared((m, words), T.uint32), T.alloc_shared((n, words), T.uint32)
            c = T.alloc_fragment((m, n), T.float32)
            for step in T.Pipelined(3, num_stages=2):
                T.copy(A[0, step * k], left)
                T.copy(B[0, step * k] if transposed else B[step * k, 0], right)
                T.copy(SA[step, :, :], sa)
                T.copy(SB[step, :, :], sb)
                T.mma_gemm_blockscaled(
                    left, right, c, sa, sb, transpose_B=transposed, clear_accum=step == 0, k_start=step * k,
                    sf_a_granularity_k=16, sf_b_granularity_k=16,
                    sf_layout="blockscaled_chunk_kmajor" if chunked else "rowmajor",
                )  # fmt: skip
            T.copy(c, C)

    kernel = tilelang.compile(main, out_idx=4, target=f"cuda -arch={arch}")
    got = kernel(packed(codes[0]), packed(codes[1] if transposed else codes[1].T), *map(stored, scales))
    np.testing.assert_array_equal(got, a @ b.T)
    return "kind::mxf4nvf4.block_scale" in kernel.ptx


@pytest.mark.parametrize(
    "how", [{"k": 256}, {"m": 128, "n": 96, "chunked": True}, {"m": 40, "n": 20, "k": 64, "threads": 64}]
)
def test_sm_120_scales_in_its_mma(how):
    assert scales_natively(**how)


@pytest.mark.parametrize("how", [{"transposed": False}, {"threads": 48}, {"arch": "sm_89"}])
def test_other_scaled_products_go_through_bfloat16(how):
    assert not scales_natively(m=16, n=16, k=64, **how)


def multiplies_natively(dtype="int4", m=32, n=24, k=128, result="int32", arch="sm_80", transposed=True):
    """Checks a product of two steps along K, of which the second is cut short."""
    rng, depth = np.random.default_rng(0), 2 * k - 6
    codes = [rng.integers(0, 16, (rows, depth), np.uint8) for rows in (m, n)]
    a, b = (each.view(getattr(ml_dtypes, dtype)).astype(int) for each in codes)

    @T.prim_func
    def main(
        A: T.Tensor((m, depth), dtype),
        B: T.Tensor((n, depth) if transposed else (depth, n), dtype),
        C: T.Tensor((m, n), result),
    ):
        with T.Kernel(1, threads=64):
            left, right = (
                T.alloc_shared((m, k), dtype),
                T.alloc_shared((n, k) if transposed else (k, n), dtype),
            )
            c = T.alloc_fragment((m, n), result)
            for step in T.Pipelined(2, num_stages=2):
                T.copy(A[0, step * k], left)
                T.copy(B[0, step * k] if transposed else B[step * k, 0], right)
                T.gemm(left, right, c, transpose_B=transposed, clear_accum=step == 0)
            T.copy(c, C)

    kernel = tilelang.compile(main, out_idx=2, target=f"cuda -arch={arch}")
    stored = (
        packed(each).view(dtype[:-1] + "8") for each in (codes[0], codes[1] if transposed else codes[1].T)
    )
    np.testing.assert_array_equal(kernel(*stored), a @ b.T)
    return "m16n8k64.row.col.s32." + ("s4.s4" if dtype == "int4" else "u4.u4") in kernel.ptx


@pytest.mark.parametrize(
    "how", [{}, {"dtype": "uint4", "arch": "sm_89"}, {"m": 20, "k": 80, "result": "int16"}]
)
def test_chips_before_sm_90_multiply_4_bit_integers(how):
    assert multiplies_natively(**how)


@pytest.mark.parametrize("how", [{"arch": "sm_90a"}, {"transposed": False}, {"result": "float32"}])
def test_other_4_bit_integers_are_widened(how):
    assert not multiplies_natively(**how)
