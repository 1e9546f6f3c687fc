"""The dialect's operations against NumPy, with each kernel's source checked by a C++ compiler."""

import os
import textwrap

import ml_dtypes
import numpy as np
import pytest
from ascend_programs import traced

import tilelang
import tilelang.ascend.language as T
from tilelang.ascend.language import simd as S
from tilelang.layout import make_ascend_compact_nz_layout

equal = np.testing.assert_array_equal


def small(shape, dtype, seed=0):
    """Whole numbers, so that sums are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(getattr(ml_dtypes, dtype, dtype))


# ---- The cube core ----


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int8", "float8_e4m3fn"])
@pytest.mark.parametrize("flip_a, flip_b", [(False, True), (True, False)])
def test_products_from_l0_with_ragged_edges(run, dtype, flip_a, flip_b):
    m, n, k, total = 40, 70, 100, "int32" if dtype == "int8" else "float32"
    a_tile, b_tile = (64, 32) if flip_a else (32, 64), (32, 64) if flip_b else (64, 32)

    @T.prim_func
    def main(
        A: T.Tensor((k, m) if flip_a else (m, k), dtype),
        B: T.Tensor((n, k) if flip_b else (k, n), dtype),
        C: T.Tensor((m, n), total),
    ):
        with T.Kernel(2) as block:
            a1, b1 = T.alloc_l1(a_tile, dtype), T.alloc_l1(b_tile, dtype)
            a0, b0, c = T.alloc_l0a(a_tile, dtype), T.alloc_l0b(b_tile, dtype), T.alloc_l0c((32, 32), total)
            for row, column in T.Persistent([2, 3], 2, block, num_stages=2):
                for step in T.Pipelined(2, num_stages=2):
                    T.copy(A[step * 64, row * 32] if flip_a else A[row * 32, step * 64], a1)
                    T.copy(B[column * 32, step * 64] if flip_b else B[step * 64, column * 32], b1)
                    T.copy(a1, a0)
                    T.copy(b1, b0)
                    T.gemm(a0, b0, c, flip_a, flip_b, clear_accum=step == 0)
                T.copy(c, C[row * 32, column * 32])

    a, b = small((m, k), dtype), small((k, n), dtype, 1)
    given = (np.ascontiguousarray(each) for each in (a.T if flip_a else a, b.T if flip_b else b))
    equal(run(main, *given), a.astype(total) @ b.astype(total))


@pytest.mark.parametrize("out", ["float32", "bfloat16"])
def test_a_product_from_l1_of_run_time_size(run, out):
    rows = T.dynamic("rows")

    @T.prim_func
    def main(
        A: T.Tensor((rows, 400), "float16"), B: T.Tensor((400, 128), "float16"), C: T.Tensor((rows, 128), out)
    ):
        with T.Kernel(T.ceildiv(rows, 128)) as block:
            a, b = T.alloc_l1((128, 400), "float16"), T.alloc_l1((128, 400), "float16")
            c = T.alloc_l0c((128, 128), "float32")
            used = T.min(rows - block * 128, 128)
            T.copy(A[block * 128 : block * 128 + used, :], a[:used, :])
            T.copy(B, b, transpose=True)
            T.gemm(a[:used, :], b, c[:used, :], transpose_B=True, clear_accum=True, unit_flag_ctrl=3)
            T.copy(c[:used, :], C[block * 128 : block * 128 + used, :], unit_flag_ctrl=3)

    a, b = small((150, 400), "float16"), small((400, 128), "float16", 1)
    result = run(main, a, b)
    equal(result, (a.astype("float32") @ b.astype("float32")).astype(result.dtype))


@pytest.mark.parametrize("from_l1", [True, False])
def test_block_scaled_products(run, from_l1):
    fp8 = "float8_e4m3fn"

    @T.prim_func
    def main(
        A: T.Tensor((32, 128), fp8),
        B: T.Tensor((48, 128), fp8),
        SA: T.Tensor((32, 2), "uint16"),
        SB: T.Tensor((2, 48), "uint16"),
        C: T.Tensor((32, 48), "float32"),
    ):
        with T.Kernel(1):
            a, b, c = T.alloc_l1((32, 128), fp8), T.alloc_l1((48, 128), fp8), T.alloc_l0c((32, 48), "float32")
            sa, sb = T.alloc_l1((32, 2), "uint16"), T.alloc_l1((48, 2), "uint16")
            T.copy(A, a)
            T.copy(B, b)
            T.copy(SA, sa)
            T.copy(SB, sb, transpose=True)
            if from_l1:
                T.gemm_blockscaled(a, b, c, sa, sb, transpose_B=True, clear_accum=True)
            else:
                a0, b0 = T.alloc_l0a((32, 128), fp8), T.alloc_l0b((48, 128), fp8)
                sa0, sb0 = T.alloc_l0a_sf(a0), T.alloc_l0b_sf(b0)
                for source, destination in [(sa, sa0), (sb, sb0), (a, a0), (b, b0)]:
                    T.copy(source, destination)
                T.gemm_blockscaled(a0, b0, c, sa0, sb0, transpose_B=True, clear_accum=True)
            T.copy(c, C)

    a, b = small((32, 128), fp8), small((48, 128), fp8, 1)
    ea, eb = small((32, 4), "int32", 2), small((48, 4), "int32", 3)
    sa, sb = ((each + 127).astype(np.uint8).view(np.uint16) for each in (ea, eb))
    scaled_a, scaled_b = (x.astype("float32") * np.repeat(2.0**e, 32, 1) for x, e in [(a, ea), (b, eb)])
    equal(run(main, a, b, sa, np.ascontiguousarray(sb.T)), scaled_a @ scaled_b.T)


@pytest.mark.parametrize(
    "mode, rounded", [(None, 1 + 2**-11), ("nearest_even", 1), ("nearest_zero", 1 + 2**-10)]
)
def test_hf32_rounds_float32_operands(run, mode, rounded):
    @T.prim_func
    def main(A: T.Tensor((2, 16, 16), "float32"), C: T.Tensor((16, 16), "float32")):
        with T.Kernel(1):
            a, c = T.alloc_l1((2, 16, 16), "float32"), T.alloc_l0c((16, 16), "float32")
            T.set_hf32_mode(mode)
            T.copy(A, a)
            T.gemm(a[0, :, :], a[1, :, :], c, transpose_B=True, clear_accum=True)
            T.copy(c, C)

    equal(run(main, np.float32([np.full((16, 16), 1 + 2**-11), np.eye(16)])), np.full((16, 16), rounded))


@pytest.mark.parametrize("half", [(16, 32), (32, 16)])
@pytest.mark.parametrize("blocked", [False, True])
def test_halves_go_from_vector_cores_to_the_cube_core_and_back(run, half, blocked):
    @T.prim_func
    def main(A: T.Tensor((3, 32, 32), "float16"), C: T.Tensor((3, 32, 32), "float32")):
        with T.Kernel(1):
            loaded, result = T.alloc_shared(half, "float16"), T.alloc_shared(half, "float32")
            nz = T.alloc_shared((half[0] + 1, half[1]), "float16")
            T.annotate_layout({nz: make_ascend_compact_nz_layout(nz)})
            a, c = T.alloc_l1((32, 32), "float16"), T.alloc_l0c((32, 32), "float32")
            for i in T.Pipelined(3, num_stages=2, annotations={"enable_offset": True}):
                T.dual_copy(A[i, :, :], loaded)
                if blocked:
                    T.copy(loaded, nz[: half[0], :])
                T.dual_copy(nz[: half[0], :] if blocked else loaded, a)
                T.gemm(a, a, c, transpose_B=True, clear_accum=True)
                T.dual_copy(c, result)
                T.dual_copy(result, C[i, :, :])

    a = small((3, 32, 32), "float16")
    equal(run(main, a), a @ a.transpose(0, 2, 1))


def test_the_vector_cores_hand_scalars_to_the_cube_core(run):
    @T.prim_func
    def main(out: T.Tensor((4,), "uint32")):
        with T.MixedKernel(1) as (_, sid):
            words = T.alloc_ss((2,), "uint32")
            for i in T.Pipelined(4, annotations={"enable_offset": True}):
                words[sid] = T.cast((i + 1) * (1 + 99 * sid), "uint32")
                with T.Stage(1):
                    out[i] = words[0] + words[1]

    equal(run(main), [101, 202, 303, 404])


# ---- Copies and memory ----


def test_strided_and_clipped_copies(run):
    @T.prim_func
    def main(X: T.Tensor((3, 5, 20), "int16"), Y: T.Tensor((3, 5, 20), "int16")):
        with T.Kernel(2) as block:
            tile = T.alloc_shared((3, 4, 16), "int16")
            for column in T.serial(2):
                T.copy(X[0, block * 4 - 1, column * 16], tile)
                T.copy(tile, Y[0, block * 4 - 1, column * 16])

    x = np.arange(300, dtype=np.int16).reshape(3, 5, 20)
    equal(run(main, x), x)


@pytest.mark.parametrize("op, combine", [("add", np.add), ("max", np.maximum), ("min", np.minimum)])
@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32"])
def test_atomic_stores_from_many_blocks(run, op, combine, dtype):
    @T.prim_func
    def main(X: T.Tensor((4, 32), dtype), Y: T.Tensor((32,), dtype)):
        with T.Kernel(4) as block:
            row = T.alloc_shared((32,), dtype)
            T.copy(X[block, :], row)
            T.set_atomic(op, dtype)
            T.copy(row, Y)
            T.set_atomic_none()

    x, y = small((4, 32), dtype), small(32, dtype, 1)
    expected = combine.reduce(np.float32([y, *x]))
    run(main, x, y, out_idx=None)
    equal(y.astype("float32"), expected)


def test_a_value_is_carried_to_the_later_stage_that_uses_it(run):
    @T.prim_func
    def main(X: T.Tensor((6, 8), "int32"), order: T.Tensor((6,), "int32"), Y: T.Tensor((6, 8), "int32")):
        with T.Kernel(1):
            tile = T.alloc_shared((8,), "int32")
            for i in T.Pipelined(6, annotations={"enable_offset": True}):
                with T.Stage(2):
                    T.copy(tile, Y[i, :])  # Above its producer.
                with T.Stage(0):
                    row = order[i]
                with T.Stage(1):
                    T.copy(X[row, :], tile)

    x, order = np.arange(48, dtype=np.int32).reshape(6, 8), np.int32([3, 1, 5, 0, 2, 4])
    equal(run(main, x, order), x[order])


@pytest.mark.parametrize("versions", [None, (2, "write_counter")])
def test_a_buffer_that_keeps_its_value_is_not_rotated(run, versions):
    @T.prim_func
    def main(X: T.Tensor((6, 8), "int32"), Y: T.Tensor((6, 8), "int32")):
        with T.Kernel(1):
            tile = T.alloc_shared((8,), "int32")
            if versions:
                T.annotate_buffer_versions({tile: versions})
            for i in T.Pipelined(6, num_stages=3):
                if i % 3 == 0:
                    T.copy(X[i, :], tile)
                T.copy(tile, Y[i, :])

    x = np.arange(48, dtype=np.int32).reshape(6, 8)
    equal(run(main, x), x[[0, 0, 0, 3, 3, 3]])


def test_buffers_share_memory_when_they_would_not_fit(run):
    size = 40_000

    @T.prim_func
    def main(X: T.Tensor((2, 3, size), "int32"), Y: T.Tensor((2, 3, size), "int32")):
        with T.Kernel(1):
            tiles = [T.alloc_shared((size,), "int32") for _ in range(3)]
            for i in T.serial(2):
                for part, tile in enumerate(tiles):
                    with T.Stage(0):
                        T.copy(X[i, part, :], tile)
                        T.copy(tile, Y[i, part, :])

    x = np.arange(6 * size, dtype=np.int32).reshape(2, 3, size)
    equal(run(main, x), x)


def test_automatic_order_gives_way_when_buffers_must_share_memory(run):
    size = 40_000

    @T.prim_func
    def main(X: T.Tensor((3, size), "int32"), Y: T.Tensor((3, size), "int32")):
        with T.Kernel(1):
            for part in list(range(3)):
                tile = T.alloc_shared((size,), "int32")
                T.copy(X[part, :], tile)
                T.copy(tile, Y[part, :])

    x = np.arange(3 * size, dtype=np.int32).reshape(3, size)
    equal(run(main, x), x)


def test_a_load_into_l1_leaves_alone_the_matrices_past_a_batchs_end(run):
    @T.prim_func
    def main(
        A: T.Tensor((2, 10, 16), "float32"),
        Old: T.Tensor((3, 16, 16), "float32"),
        C: T.Tensor((3, 16, 16), "float32"),
    ):
        with T.Kernel(1):
            a, c = T.alloc_l1((3, 16, 16), "float32"), T.alloc_l0c((16, 16), "float32")
            T.copy(Old, a)
            T.copy(A[0, 0, 0], a)
            for i in T.serial(3):
                T.gemm(a[i, :, :], a[i, :, :], c, transpose_B=True, clear_accum=True)
                T.copy(c, C[i, :, :])

    a, old = small((2, 10, 16), "float32"), small((3, 16, 16), "float32", 1)
    held = np.concatenate([np.pad(a, [(0, 0), (0, 6), (0, 0)]), old[2:]])
    equal(run(main, a, old), held @ held.transpose(0, 2, 1))


def test_a_pinned_address(run):
    @T.prim_func
    def main(X: T.Tensor((8,), "int32"), Y: T.Tensor((8,), "int32")):
        with T.Kernel(1):
            tile = T.alloc_shared((8,), "int32")
            T.annotate_buffer_addresses({tile: 4096})
            T.copy(X, tile)
            T.copy(tile, Y)

    equal(run(main, np.arange(8, dtype=np.int32)), np.arange(8))
    assert "tile = (__ubuf__ int32_t*)4096;" in run.kernel.kernel_source


# ---- Threads ----


@pytest.mark.parametrize("rows, columns, threads", [(8, 64, 128), (5, 24, 96), (3, 40, 50), (2, 4096, 2048)])
def test_fragments_reductions_and_reducers(run, rows, columns, threads):
    @T.prim_func
    def main(X: T.Tensor((rows, columns), "float32"), Y: T.Tensor((rows, columns), "float32")):
        with T.Kernel(1):
            tile = T.alloc_shared((rows, columns), "float32")
            T.copy(X, tile)
            with T.SimtVF(threads=threads):
                held, peak = (
                    T.alloc_fragment((rows, columns), "float32"),
                    T.alloc_fragment((rows,), "float32"),
                )
                down = T.alloc_fragment((columns,), "float32")
                total = T.alloc_reducer((1,), "float32")
                T.copy(tile, held)
                T.reduce_absmax(held, peak, dim=1)
                T.reduce_min(tile, down, dim=0)
                T.reducer_init(total)
                for r, c in T.Parallel(rows, columns):
                    T.reducer_update(total[0], held[r, c])
                T.finalize_reducer(total)
                T.cumsum(tile, dim=0)
                for r, c in T.Parallel(rows, columns):
                    tile[r, c] += held[r, c] * peak[r] + down[c] + total[0]
            T.copy(tile, Y)

    x = small((rows, columns), "float32") * np.float32(np.arange(1, rows + 1)[:, None])
    equal(run(main, x), x.cumsum(0) + x * abs(x).max(1, keepdims=True) + x.min(0) + x.sum())


def test_threads_exchange_values_through_ub_and_reach_global_memory(run):
    @T.prim_func
    def main(X: T.Tensor((60,), "int32"), counts: T.Tensor((4,), "int32"), Y: T.Tensor((60,), "float16")):
        with T.Kernel(1):
            ring = T.alloc_shared((64,), "int32")
            turns = T.alloc_var("int32", init=3)
            with T.SimtVF(threads=64):
                thread = T.get_thread_binding()
                ring[thread] = X[thread]
                for _ in T.serial(turns):
                    value = ring[(thread + 1) % 64]
                    ring[thread] = value
                T.atomic_add(counts[ring[thread] % 4], 1)
                Y[thread] = T.sqrt(T.cast(ring[thread], "float16"))

    x, counts = np.arange(60, dtype=np.int32), np.zeros(4, np.int32)
    turned = np.roll(np.pad(x, (0, 4)), -3)
    equal(run(main, x, counts), np.sqrt(turned[:60].astype("float16")))
    equal(counts, np.bincount(turned % 4))


# ---- SIMD ----

LANES = np.arange(64)
FIRST = LANES < 16


def padded(values):
    return np.pad(values, (0, 64 - len(values)))


SIMD = {
    "S.vadd(x, y, first)": lambda x, y: (x + y) * FIRST,
    "S.vdiv(S.vsub(x, y), S.vadds(S.vabs(y), 1))": lambda x, y: (x - y) / (abs(y) + 1),
    "S.vmin(S.vmuls(x, 2), S.vmaxs(S.vneg(y), -1))": lambda x, y: np.minimum(2 * x, np.maximum(-y, -1)),
    "S.vln(S.vexpdif(x, y))": lambda x, y: x - y,
    "S.vsqrt(S.vexp(S.vrelu(x)))": lambda x, y: np.exp(np.maximum(x, 0) / 2),
    "S.vsel(x, y, S.pand(S.vcmp(x, y, op='gt'), S.pnot(first, S.pset(32)), S.pset(32)))": lambda x, y: (
        np.where((x > y) & ~FIRST, x, y)
    ),
    "S.vsel(x, y, S.por(S.vcmps(x, 0, op='le'), first, S.pset(32)))": lambda x, y: np.where(
        (x <= 0) | FIRST, x, y
    ),
    "S.vcadd(x, first)": lambda x, y: padded([x[:16].sum()]),
    "S.vdupv(S.vcmax(x))": lambda x, y: np.full(64, x.max()),
    "S.vcvt(T.reinterpret(S.vcmax(x, first), 'int32x64'), 'float32', "
    "S.vcmps(S.vci(0, 'int32'), 1, op='eq'))": (lambda x, y: padded([0, x[:16].argmax()])),
    "S.vcgadd(x)": lambda x, y: padded(x.reshape(8, 8).sum(1)),
    "S.vcgmax(x)": lambda x, y: padded(x.reshape(8, 8).max(1)),
    "S.vcpadd(x)": lambda x, y: padded(x[::2] + x[1::2]),
    "S.vintlv(x, y)[1]": lambda x, y: np.stack([x, y], 1).ravel()[64:],
    "S.vdintlv(x, y)[1]": lambda x, y: np.concatenate([x, y])[1::2],
    "S.vld2(tile[0], 'DINTLV_B32')[0]": lambda x, y: np.concatenate([x, y])[::2],
    "S.vld(tile[3], 'BRC_B32')": lambda x, y: np.full(64, x[3]),
    "S.vld(tile[8], 'BLK')": lambda x, y: np.tile(x[8:16], 8),
    "S.vld(tile[8], 'E2B_B32')": lambda x, y: np.repeat(x[8:16], 8),
    "S.vgather2(tile[0], S.vshls(S.vci(0, 'uint32'), 1))": lambda x, y: np.concatenate([x, y])[::2],
    "S.vcvt(S.vcvt(x, 'bfloat16', part=1), 'float32', part=1)": lambda x, y: x.astype(ml_dtypes.bfloat16),
    "S.vcvt(S.vcvt(S.vmuls(x, 300), 'float8_e4m3fn', part=2), 'float32', part=2)": (
        lambda x, y: np.clip(x * 300, -448, 448).astype(ml_dtypes.float8_e4m3fn)
    ),
    "S.vcvt(S.vxor(S.vcvt(x, 'int32', round='ROUND_F'), S.vdup(5, 'int32')), 'float32')": (
        lambda x, y: np.int32(np.floor(x)) ^ 5
    ),
}


def test_simd_operations(run):
    stores = "".join(f"S.vsts(out[{row}, 0], {text})\n" for row, text in enumerate(SIMD))
    main = traced(f"""
import tilelang.ascend.language as T
from tilelang.ascend.language import simd as S
@T.prim_func
def main(X: T.Tensor((128,), "float32"), Y: T.Tensor(({len(SIMD)}, 64), "float32")):
  with T.Kernel(1):
    tile, out = T.alloc_shared((128,), "float32"), T.alloc_shared(({len(SIMD)}, 64), "float32")
    T.copy(X, tile)
    with T.SimdVF():
      x, y, first = S.vld(tile[0]), S.vld(tile[64]), S.pset(32, "PAT_VL16")
{textwrap.indent(stores, " " * 6)}
    T.copy(out, Y)
""")
    both = np.random.default_rng(0).standard_normal(128, np.float32)
    for (text, meaning), row in zip(SIMD.items(), run(main, both), strict=True):
        np.testing.assert_allclose(row, np.float32(meaning(both[:64], both[64:])), 1e-5, 1e-6, err_msg=text)


def test_simd_variables_pointers_and_packing(run):
    @T.prim_func
    def main(X: T.Tensor((4, 64), "float16"), Y: T.Tensor((7, 64), "float16")):
        with T.Kernel(1):
            tile, out = T.alloc_shared((4, 64), "float16"), T.alloc_shared((7, 64), "float16")
            T.copy(X, tile)
            T.fill(out, 0)
            with T.SimdVF():
                source = S.make_ubuf_ptr(T.access_ptr(tile, "r"), "float16")
                squares = S.alloc_var("float32")
                squares = S.vdup(0, "float32")
                for _ in range(4):
                    narrow, source = S.vld(source, "UNPK_B16", post_inc=64)
                    wide = S.vcvt(narrow, "float32")
                    S.vmula(squares, wide, wide)
                S.vsts(out[0, 0], S.vcvt(squares, "float16"), dist="PK_B32")
                S.vst2(out[1, 0], S.vld(tile[0, 0]), S.vld(tile[2, 0]))
                S.vsstb(S.vld(tile[0, 0]), out[5, 0], 2 << 16, S.pset(16, "PAT_VL64"))
            T.copy(out, Y)

    x = small((4, 64), "float16")
    y = run(main, x)
    equal(y[0], (x * x).sum(0))
    equal(y[1:5].ravel(), x.reshape(2, 128).T.ravel())
    equal(y[5:].reshape(4, 2, 16), np.stack([x[0].reshape(4, 16), np.zeros((4, 16))], 1))


# ---- Mistakes ----

MISTAKES = {
    "T.annotate_buffer_versions({ub: 2, T.reshape(ub, (256,)): 3})": "both 2 and 3 versions",
    "for i in T.Parallel(8): ub[0, i] = 0": "must be inside `T.SimtVF`",
    "T.copy(X, ub, pad_value=0, data_select=True)": "`data_select`",
    "T.copy(ub, X, pad_value=0)": "cannot have padding",
    "T.copy(l1, X)": "no pipe copies from L1 to global memory",
    "T.copy(X, T.alloc_shared((16, 16), 'float16'))": "cannot convert float32 to float16",
    "T.copy(X, ub[:8, :])": "cannot copy",
    "T.copy(X[:, :3], T.alloc_shared((16, 5), 'float32')[:, :3])": "multiple of 32",
    "T.gemm(l1, l1, l0c)": "transpose_B=True",
    "T.gemm(ub, ub, l0c)": "are in UB, UB and L0C",
    "T.dual_copy(X, ub)": "half",
    "T.dual_copy(X, ub[:8, :])": "cube core",
    "X[0, 0] = l1[0, 0]": "single elements of `l1`",
    "T.ascend_set_copy_pad_value(1.5)": "`dtype`",
    "T.set_atomic('add', 'int64')": "float32, float16",
    "T.set_hf32_mode('up')": "nearest_even",
    "with T.Stage(True): pass": "an integer",
    "with T.Stage(-1): pass": "from 0",
    "with T.Stage(1): T.copy(X, ub)": "enable_offset=True",
    "with T.Task(), T.Stage(0): pass": "inside `T.Task`",
    "with T.SimtVF(), T.Stage(0): pass": "inside `T.SimtVF`",
    "with T.Task(latency=2, ii=3): pass": "at least `ii`",
    "with T.Task(): T.copy(X, ub); T.copy(ub, X)": "one pipe",
    "for i in T.Pipelined(4, order=[0], stage=[0]): pass": "T.Stage",
    "with T.SimtVF(): T.set_atomic_none()": "inside `T.SimtVF`",
    "T.simd.pset(32)": "inside `T.SimdVF`",
    "T.copy(X[0, :], T.alloc_l1((16,), 'float32'))": "has one axis",
    "T.annotate_buffer_versions({ub: 'write_counter'})": "a count",
    "T.annotate_buffer_addresses({ub: 8}); T.copy(X, ub)": "multiple of 32",
    "T.copy(X, T.alloc_shared((64, 1024), 'float32')[:16, :16])": "262144 bytes of UB",
    "T.gemm(l1, l1, l0c, transpose_B=True); T.copy(T.view(l0c)[:, :], X[:, :], l0_pitch=9)": "l0_pitch",
}


@pytest.mark.parametrize("statement", MISTAKES)
def test_mistakes_are_refused_at_their_line(statement):
    source = f"""import tilelang.ascend.language as T
@T.prim_func
def main(X: T.Tensor((16, 16), "float32")):
  with T.Kernel(1):
    ub = T.alloc_shared((16, 16), "float32")
    l1 = T.alloc_l1((16, 16), "float32")
    l0c = T.alloc_l0c((16, 16), "float32")
    {statement}
"""
    with pytest.raises(tilelang.CompileError) as refusal:
        tilelang.lower(traced(source), target="ascend")
    assert MISTAKES[statement] in f"{refusal.value.message} {refusal.value.hint}"
    assert refusal.value.place.line in (4, 8)


@T.prim_func
def nothing_much(X: T.Tensor((8,), "int32")):
    with T.Kernel(1):
        X[0] = 7


def test_the_dialect_has_no_threads_and_no_other_target():
    with pytest.raises(TypeError, match="threads"):
        T.Kernel(1, threads=128)
    with pytest.raises(tilelang.CompileError, match="Ascend dialect"):
        tilelang.lower(nothing_much, target="c")
    assert tilelang.compile(nothing_much).target.arch == "dav-3510"


def test_without_the_toolkit_a_call_says_what_is_missing(monkeypatch, tmp_path):
    monkeypatch.setenv("TILELANG_SIMULATE", "0")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("BISHENG_HOME", raising=False)
    with pytest.raises(tilelang.ToolchainError, match="bisheng.*TILELANG_SIMULATE=1"):
        tilelang.compile(nothing_much)(np.zeros(8, np.int32))


def test_bisheng_builds_the_source_where_it_exists(monkeypatch, tmp_path):
    (tools := tmp_path / "bin").mkdir()
    for name in ("bisheng", "ld.lld"):
        # Each writes its own arguments and its input to its output.
        script = "for last; do input=$flag; flag=$output; output=$last; done\n"
        script += '(echo "$*"; cat "$input") > "$output"'
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        os.chmod(tools / name, 0o755)
    monkeypatch.setenv("BISHENG_HOME", str(tmp_path))
    built = tilelang.lower(nothing_much, target="ascend -arch=dav-9999")._build()["binary"].decode()
    for words in ("-m aicorelinux", "--npu-arch=dav-9999", "--cce-aicore-only", "asc_init();"):
        assert words in built
    (tools / "bisheng").write_text("#!/bin/sh\necho no such header >&2; exit 1\n")
    with pytest.raises(tilelang.ToolchainError, match="no such header"):
        tilelang.lower(nothing_much, target="ascend", enable_device_compile=True)


def test_kernels_run_in_program_order(run):
    @T.prim_func
    def main(X: T.Tensor((3, 8), "int32")):
        for step in [0, 1]:
            with T.Kernel(1):
                row = T.alloc_shared((8,), "int32")
                T.copy(X[step, :], row)
                row[step] = -1
                T.copy(row, X[step + 1, :])

    x = np.ones((3, 8), np.int32)
    run(main, x, out_idx=None)
    equal(x[2], [-1, -1, 1, 1, 1, 1, 1, 1])


@pytest.mark.parametrize("flag", [0, 1, 15])
def test_flags_between_cores_avoid_those_that_the_program_uses(run, flag):
    @T.prim_func
    def main(A: T.Tensor((16, 16), "float32"), C: T.Tensor((2, 3, 16, 16), "float32")):
        with T.Kernel(2) as block:
            a, c = T.alloc_l1((16, 16), "float32"), T.alloc_l0c((16, 16), "float32")
            half = T.alloc_shared((8, 16), "float32")
            for i in T.Pipelined(3, num_stages=2):
                T.copy(A, a)
                T.gemm(a, a, c, transpose_B=True, clear_accum=True)
                T.dual_copy(c, half)
                T.ascend_sync_inter_arrive("PIPE_FIX", flag)
                T.ascend_sync_inter_wait("PIPE_FIX", flag)
                T.dual_copy(half, C[block, i, :, :])

    a = small((16, 16), "float32")
    equal(run(main, a), np.broadcast_to(a @ a.T, (2, 3, 16, 16)))
