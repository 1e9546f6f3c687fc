"""PTX that a program spells itself, sparse products, random numbers and a kernel's own C code."""

import ml_dtypes
import numpy as np
import pytest
import torch

import tilelang
import tilelang.language as T
from tests.python.simulator.sparse_matrices import sparse_matrix
from tilelang import quantize
from tilelang.intrinsics import make_mma_swizzle_layout
from tilelang.intrinsics.mma_macro_generator import TensorCoreIntrinEmitter

RNG = np.random.default_rng(0)


def small(dtype, *shape):
    return RNG.integers(-3, 4, shape).astype(getattr(np, dtype, None) or getattr(ml_dtypes, dtype))


def emitted_product(dtype, accum, a_transposed, b_transposed, columns, in_fragments=False):
    m, n, k = 64, 2 * columns, 512 // T.dtype(dtype).bits
    a_shape, b_shape = (k, m) if a_transposed else (m, k), (n, k) if b_transposed else (k, n)
    emitter = TensorCoreIntrinEmitter(dtype, dtype, accum, a_transposed, b_transposed, 2, 2, 32, columns, k)

    @T.prim_func
    def main(a: T.Tensor(a_shape, dtype), b: T.Tensor(b_shape, dtype), c: T.Tensor((m, n), accum)):
        with T.Kernel(1, threads=emitter.threads):
            left, right = T.alloc_shared(a_shape, dtype), T.alloc_shared(b_shape, dtype)
            b_words = T.alloc_local(emitter.warp_cols * emitter.local_size_b, dtype)
            T.annotate_layout({left: make_mma_swizzle_layout(left), right: make_mma_swizzle_layout(right)})
            if in_fragments:
                a_words, total = T.alloc_fragment(a_shape, dtype), T.alloc_fragment((m, n), accum)
                T.annotate_layout(
                    {
                        a_words: emitter.make_mma_load_layout(a_words),
                        total: emitter.make_mma_store_layout(total),
                    }
                )
                T.copy(a, a_words)
            else:
                a_words = T.alloc_local(emitter.warp_rows * emitter.local_size_a, dtype)
                total = T.alloc_local(emitter.warp_rows * emitter.warp_cols * emitter.local_size_out, accum)
                T.copy(a, left)
            T.copy(b, right)
            T.clear(total)
            for step in T.serial(2):
                if not in_fragments:
                    emitter.ldmatrix_a(a_words, left, step)
                emitter.ldmatrix_b(b_words, right, step)
                emitter.mma(a_words, b_words, total, step)
            if in_fragments:
                T.copy(total, c)
            else:
                emitter.stmatrix(total, c, 0, 0)

    return main, small(dtype, *a_shape), small(dtype, *b_shape)


@pytest.mark.parametrize(
    "form",
    [
        ("float16", "float16", False, True, 16),
        ("bfloat16", "float32", True, False, 8),
        ("float16", "float32", False, False, 32, True),
        ("int8", "int32", True, True, 16),
        ("int4", "int32", False, True, 16),
        ("float8_e4m3fn", "float32", False, True, 8),
        ("float32", "float32", False, False, 16),
        ("float64", "float64", False, True, 8),
    ],
    ids=str,
)
def test_the_emitter_multiplies(run, form):
    func, a, b = emitted_product(*form)
    left, right = a.astype(np.float32), b.astype(np.float32)
    if form[0] == "int4":
        a, b = (x.view(np.uint8)[:, ::2] & 15 | x.view(np.uint8)[:, 1::2] << 4 for x in (a, b))
    want = (left.T if form[2] else left) @ (right.T if form[3] else right)
    np.testing.assert_array_equal(run(func, a, b, out_idx=2), want)


def test_asynchronous_copies_land_by_the_wait(run):
    @T.prim_func
    def main(x: T.Tensor((3, 256), T.float32), y: T.Tensor((4, 256), T.float32)):
        with T.Kernel(1, threads=64):
            t = T.get_thread_binding()
            tile = T.alloc_shared((2, 256), T.float32)
            for k in T.serial(5):
                source = T.access_ptr(x[k, t * 4], "r", 4)
                T.ptx_cp_async(T.access_ptr(tile[k % 2, t * 4], "w", 4), source, 4, t != 7)
                T.ptx_commit_group()
                T.ptx_wait_group(1)
                if k > 0:
                    for i in T.Parallel(256):
                        y[k - 1, i] = tile[(k - 1) % 2, 255 - i]
            T.ptx_wait_group(0)

    x = small("float32", 3, 256)
    want = np.concatenate([x, np.zeros((1, 256))])
    want[:, 28:32] = 0
    np.testing.assert_array_equal(run(main, x, out_idx=1), want[:, ::-1])


def test_lanes_find_their_peers_and_set_bits(run):
    @T.prim_func
    def main(x: T.Tensor((64,), T.uint32), y: T.Tensor((6, 64), T.int64)):
        with T.Kernel(1, threads=64):
            t = T.get_thread_binding()
            y[0, t] = T.match_any_sync(x[t] % 3)
            y[1, t] = T.match_all_sync(t // 40)
            y[2, t] = T.__ffs(x[t])
            y[3, t] = T.__fns(x[t], t % 32, t % 7 - 3)
            y[4, t] = T.activemask()
            y[5, t] = T.reinterpret(T.nextafter(T.float32(t - 2), 30.0), T.int32)

    def nth(mask, base, offset):
        places = [base] if offset == 0 else range(base, 32) if offset > 0 else range(base, -1, -1)
        found = [place for place in places if mask >> place & 1][max(abs(offset) - 1, 0) :]
        return found[0] if found else 2**32 - 1

    x = np.uint32(RNG.integers(0, 2**32, 64) & RNG.integers(0, 2**32, 64))
    x[5] = 0
    words = [int(word) for word in x]
    want = [
        [sum(1 << n for n in range(32) if words[t // 32 * 32 + n] % 3 == words[t] % 3) for t in range(64)],
        [2**32 - 1] * 32 + [0] * 32,
        [(word & -word).bit_length() for word in words],
        [nth(words[t], t % 32, t % 7 - 3) for t in range(64)],
        [2**32 - 1] * 64,
        np.nextafter(np.arange(-2, 62, dtype=np.float32), np.float32(30)).view(np.int32),
    ]
    np.testing.assert_array_equal(run(main, x, out_idx=1), want)


def test_a_wrong_shape_of_mma_is_refused(refused):
    with refused("bad-argument", "m16n8k16"):

        @T.prim_func
        def main():
            with T.Kernel(1):
                a = T.alloc_local(8, T.float16).data
                T.ptx_mma(  # here
                    "float16", "m16n8k32", "row", "col", "fp16", "fp16", "fp16", a, 0, a, 0, a, 0, 0
                )


@pytest.mark.parametrize(
    ("dtype", "accum"), [("float16", "float32"), ("int8", "int32"), ("float32", "float32")]
)
def test_sparse_products(run, dtype, accum):
    m, n, k = 32, 16, 64
    kept, e, dense = sparse_matrix(m, k, dtype, "int16")
    b = small(dtype, k, n)

    @T.prim_func
    def main(
        a: T.Tensor(kept.shape, dtype),
        meta: T.Tensor(e.shape, T.int16),
        other: T.Tensor((k, n), dtype),
        c: T.Tensor((m, n), accum),
    ):
        with T.Kernel(1, threads=64):
            tiles = [T.alloc_shared(x.shape, x.dtype) for x in (a, meta, other)]
            total = T.alloc_fragment((m, n), accum)
            for x, tile in zip((a, meta, other), tiles, strict=True):
                T.copy(x, tile)
            T.gemm_sp(*tiles, total, clear_accum=True)
            T.copy(total, c)

    np.testing.assert_array_equal(run(main, kept, e, b, out_idx=3), dense @ b)


@pytest.mark.parametrize("arch", ["sm_80", "sm_89"])
def test_float8_products_use_tensor_cores(arch, monkeypatch, tmp_path):
    @T.prim_func
    def main(a: T.Tensor((32, 64), T.float32), b: T.Tensor((16, 64), T.float8_e4m3fn), c: T.Tensor((32, 16))):
        with T.Kernel(1, threads=64):
            left, right = T.alloc_shared((32, 64), b.dtype), T.alloc_shared((16, 64), b.dtype)
            total = T.alloc_fragment((32, 16), T.float32)
            T.copy(a, left)
            T.copy(b, right)
            T.gemm(left, right, total, transpose_B=True, clear_accum=True)
            for i, j in T.Parallel(32, 16):
                c[i, j] = total[i, j] + right[j, i]

    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    kernel = tilelang.compile(main, out_idx=2, target=f"cuda -arch={arch}")
    a, b = small("float32", 32, 64), small("float8_e4m3fn", 16, 64)
    wide = b.astype(np.float32)
    np.testing.assert_array_equal(kernel(a * 1.01, b), a @ wide.T + wide.T[:32])
    kernel.export_ptx(tmp_path / "ptx")
    assert ("f32.e4m3.e4m3.f32" if arch == "sm_89" else "f32.f16.f16.f32") in (tmp_path / "ptx").read_text()


def test_random_words_are_philox(run):
    @T.prim_func
    def main(y: T.Tensor((3, 4), T.uint32)):
        with T.Kernel(1, threads=3):
            t = T.get_thread_binding()
            T.rng_init(0, t // 2, t % 2 * 3)
            for i in T.serial(4):
                y[t, i] = T.rng_rand()

    y = run(main, out_idx=0)
    # Random123's known answer for a zero counter and key.
    assert y[0].tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert y[1, 0] == y[0, 3]
    assert len(np.unique(np.asarray(y))) == 11


def test_a_broadcast_draws_for_each_lane_unless_the_number_has_a_name(run):
    @T.prim_func
    def main(y: T.Tensor((8,), T.uint32)):
        with T.Kernel(1, threads=1):
            T.rng_init(0, 0)
            first = T.rng_rand()
            y[T.Ramp(0, 1, 2)] = T.Broadcast(first, 2)
            y[T.Ramp(2, 1, 3)] = T.Broadcast(T.rng_rand(), 3)

    assert run(main, out_idx=0).tolist()[:5] == [0x6627E8D5, 0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_random_floats_have_their_distributions(run):
    @T.prim_func
    def main(y: T.Tensor((4, 4096), T.float64)):
        with T.Kernel(2, threads=64) as block:
            T.rng_init(7)
            for row, options in enumerate([(32, "uniform"), (64, "uniform"), (32, "normal"), (64, "normal")]):
                for i in T.Parallel(2048):
                    y[row, block * 2048 + i] = T.rng_rand_float(*options)

    y = np.asarray(run(main, out_idx=0))
    assert len(np.unique(y)) > 0.99 * y.size
    np.testing.assert_allclose(y.mean(1), [0.5, 0.5, 0, 0], atol=0.05)
    np.testing.assert_allclose(y.std(1), [12**-0.5, 12**-0.5, 1, 1], rtol=0.05)


def test_a_scheduler_visits_each_tile_once(run):
    @T.prim_func
    def main(y: T.Tensor((3, 5), T.int32)):
        with T.Kernel(4, threads=32) as block:
            tiles = T.PersistentTileScheduler(3, 5, num_workers=4, swizzle_size=2)
            tiles.init(block)
            while tiles.valid():
                for _ in T.Parallel(1):
                    y[tiles.m_idx, tiles.n_idx] = tiles.current_iter * 4 + block
                tiles.next_tile()

    assert run(main, out_idx=0).tolist() == [[0, 1, 6, 7, 12], [2, 3, 8, 9, 13], [4, 5, 10, 11, 14]]


@pytest.mark.parametrize(("bits", "dtype"), [(4, "float16"), (1, "int8"), (2, "float16")])
def test_quantised_weights_decode(run, bits, dtype):
    scaled = dtype == "float16"
    decoder = quantize.get_lop3_intrin_group(dtype, "uint", bits, with_scaling=scaled, with_zeros=scaled)
    unpack = quantize._tir_packed_to_signed_convert()

    @T.prim_func
    def main(
        plain: T.Tensor((4 * bits,), T.int8),
        interleaved: T.Tensor((4 * bits,), T.int8),
        scale: T.Tensor((2,), T.float16),
        y: T.Tensor((2, 32), dtype),
    ):
        with T.Kernel(1, threads=1):
            T.import_source(decoder["c_source"])
            extra = [T.address_of(scale[0]), T.address_of(scale[1])] if scaled else []
            T.call_extern(dtype, decoder["func_name"], interleaved.data, y.data, *extra, 32)
            for i in T.serial(32):
                y[1, i] = unpack(bits, plain[i * bits // 8], i % (8 // bits), dtype)

    weights = torch.from_numpy(RNG.integers(0, 2**bits, 32))
    plain = quantize.general_compress(weights, bits)
    y = run(
        main, plain, quantize.interleave_weight(plain, bits, dtype), torch.tensor([0.5, 3]).half(), out_idx=3
    )
    assert y[0].tolist() == ((weights - 3) / 2 if scaled else weights).tolist()
    assert y[1].tolist() == (weights - 2 ** (bits - 1)).tolist()


def test_cuda_source_runs_in_the_simulator(monkeypatch, tmp_path):
    (path := tmp_path / "scale.cu").write_text("""
        extern "C" __global__ void __launch_bounds__(32) scale(const half_t* x, __half* y, float by, int n) {
          const int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < n) y[i] = __hmul(x[i], __float2half(by));
        }""")
    n = T.dynamic("n")

    @T.prim_func
    def main(x: T.Tensor((n,), T.float16), y: T.Tensor((n,), T.float16), by: T.float32):
        T.CUDASourceCodeKernel(T.ceildiv(n, 32), threads=32, source_code_or_path=path, entry_name="scale")
        with T.Kernel(1, threads=1):
            y[0] = T.call_extern("float16", "__hneg", y[0])

    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    x = np.arange(1, 51, dtype=np.float16)
    y = tilelang.compile(main, out_idx=1, target="cuda -arch=sm_80")(x, 2.0)
    assert y.tolist() == [-2, *(2 * x[1:])]


def test_functions_of_cuda_that_the_language_has_run_anywhere(run):
    @T.prim_func
    def main(y: T.Tensor((3, 32), T.float32)):
        with T.Kernel(1, threads=32):
            lane = T.get_thread_binding()
            y[0, lane] = T.popcount(T.call_extern(T.uint32, "__match_any_sync", 0xFFFFFFFF, lane // 5))
            T.call_extern("void", "__syncwarp")
            y[1, lane] = T.call_extern(T.int32, "__shfl_xor_sync", 0xFFFFFFFF, lane, 1)
            y[2, lane] = T.call_extern(T.float16, "__float2half_rz", 2048.0 + lane)

    lanes = np.arange(32)
    np.testing.assert_array_equal(
        run(main, out_idx=0), [[5] * 30 + [2] * 2, lanes ^ 1, 2048 + lanes // 2 * 2]
    )
