"""Divergence, calls, state spaces and the instructions that involve several threads."""

import ml_dtypes
import numpy as np
import pytest
from ptx_sources import cuda_kernel, run_cuda

from tilelang.simulator import Fault, run_ptx
from tilelang.simulator._module import Array, Module

T = np.arange(32)


def results(body, **options):
    """The value of `r` in each thread."""
    out = np.zeros(options.get("block", 32), np.int32)
    run_cuda("int* out", f"int r = -1; {body}; out[t] = r;", out, **options)
    return out


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("r = __shfl_up_sync(~0, t, 3, 8)", np.where(T % 8 < 3, T, T - 3)),
        ("r = __shfl_down_sync(~0, t, 3, 16)", np.where(T % 16 > 12, T, T + 3)),
        ("r = __shfl_xor_sync(~0, t, 5)", T ^ 5),
        ("r = __shfl_sync(~0, t, 9, 4)", T // 4 * 4 + 1),
        ("r = __ballot_sync(0xffu << (t & 24), t % 8 == 1)", 2 << (T & 24)),
        ("r = __all_sync(~0, t < 31) + 2 * __any_sync(~0, t == 31)", 2),
        ("r = __match_any_sync(~0, t / 2)", (3 << (T & 30)).astype(np.int32)),
        ("r = __reduce_add_sync(~0, t) + __reduce_min_sync(~0, -t)", 496 - 31),
        ("if (t < 4) r = __activemask()", np.where(T < 4, 15, -1)),
        ('for (int i = 0; i < t; ++i) asm volatile(""); r = __activemask()', -1),
        (
            "if (t & 1) { r = __shfl_sync(~0, t, t - 1); } else { r = 9 * __shfl_sync(~0, -t, 3); }",
            np.where(T & 1, 1 - T, 27),
        ),
        ("r = __syncthreads_count(t % 3 == 0) + 100 * __syncthreads_and(t < 32)", 111),
        ("int n = t + 1; for (r = 0; n > 1; ++r) n /= 2", np.log2(T + 1).astype(int)),
    ],
)
def test_warp_level(body, expected):
    np.testing.assert_array_equal(results(body), expected)


def test_partial_warp():
    body = "__shared__ int s[40]; s[t] = __popc(__ballot_sync(~0, 1)); __syncthreads(); r = s[39 - t]"
    np.testing.assert_array_equal(results(body, block=40), [8] * 8 + [32] * 32)


def test_three_dimensions():
    out = np.zeros((2, 3, 4, 5, 3, 7), np.int32)
    body = """
        const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + b;
        const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + t;
        out[block * 105 + thread] = block * 105 + thread;
    """
    run_cuda("int* out", body, out, grid=(4, 3, 2), block=(7, 3, 5))
    np.testing.assert_array_equal(out.ravel(), np.arange(out.size))


def test_calls_and_generic_pointers():
    prelude = """
        struct Pair { int a; double b; };
        __constant__ int table[3] = {5, -6, 7};
        __device__ int word = 11;
        __device__ const int* pointers[2] = {&word, table + 1};
        __device__ __noinline__ int read(const int* p) { return *p; }
        __device__ __noinline__ Pair both(const int* p, Pair in) {
          return in.a < 0 ? in : Pair{read(p), in.b};
        }
    """
    body = """
        __shared__ int s[32];
        int own[2] = {t, 2 * t};
        s[t] = 3 * t;
        const int* p = t % 4 < 2 ? pointers[t % 4] : t % 4 == 2 ? s + t : own + 1;
        const Pair pair = both(p, {t - 1, 100.0});
        r = pair.a + pair.b
    """
    expected = np.where(T == 0, -1, np.choose(T % 4, [11, -6, 3 * T, 2 * T])) + 100
    np.testing.assert_array_equal(results(body, prelude=prelude), expected)


def test_hand_written_control_flow():
    ptx = """.version 8.0 .target sm_80 .address_size 64
        .func (.reg .b32 y) twice(.reg .b32 x) { add.s32 x, x, x; mov.b32 y, x; ret; }
        .entry k(.param .u64 out) {
          .reg .b32 t, r, choice; .reg .b64 at; .reg .pred odd;
          mov.u32 t, %tid.x; rem.u32 choice, t, 2; setp.eq.u32 odd, choice, 1;
          { .reg .b32 t; bra done; trap; done: mov.u32 t, 99; }
          mov.u32 r, 0;
          @odd call (r), twice, (t);
          list: .branchtargets done, more;
          brx.idx choice, list;
          more: add.s32 r, r, 100;
          done: ld.param.u64 at, [out]; mad.wide.u32 at, t, 4, at; st.global.u32 [at], r;
        }"""
    out = np.zeros(32, np.int32)
    run_ptx(ptx, "k", block=32, args=[out])
    np.testing.assert_array_equal(out, T % 2 * (2 * T + 100))


def test_struct_by_value_and_variables_that_persist():
    prelude = "struct Step { char small; long long large; }; __device__ long long total = 5;"
    module = Module(
        cuda_kernel("long long* out, Step step", "*out = total += step.small * step.large;", prelude)
    )
    out = np.zeros(1, np.int64)
    for expected in (11, 17):
        module.launch("k", grid=1, block=1, arguments=[Array.of("out", out), np.int64([2, 3]).tobytes()])
        assert out[0] == expected


def test_printf(capsys):
    form = r"%d|%5.2f|%s|%llx|%c|%-*u|%%|%n\n"
    results(f'if (t < 2) printf("{form}", -t, t + 0.5f, "é", 1ll << 40, 65, 3, 7)')
    assert capsys.readouterr().out == "0| 0.50|é|10000000000|A|7  |%|%n\n-1| 1.50|é|10000000000|A|7  |%|%n\n"


@pytest.mark.parametrize(
    ("dtype", "statement", "expected"),
    [
        (np.int32, "atomicMin((int*)x, -t)", -31),
        (np.uint32, "atomicMax((unsigned*)x, -t)", 2**32 - 1),
        (np.uint32, "atomicInc((unsigned*)x, 9)", 256 % 10),
        (np.uint32, "atomicDec((unsigned*)x, 9)", -256 % 10),
        (np.uint64, "atomicOr((unsigned long long*)x, 1ull << 2 * t)", 0x5555555555555555),
        (np.float32, "atomicAdd((float*)x, 0.5f)", 128),
        (np.float64, "atomicAdd((double*)x, t)", 8 * 496),
        (np.float16, 'asm volatile("red.add.noftz.f16 [%0], %1;" :: "l"(x), "h"((short)0x3c00))', 256),
        (np.float16, 'asm volatile("red.add.noftz.f16x2 [%0], %1;" :: "l"(x), "r"(0x4000))', 512),
        (
            np.uint16,
            "for (unsigned short s = 0, o; (o = atomicCAS((unsigned short*)x, s, s + 3)) != s;) s = o",
            768,
        ),
    ],
)
def test_atomics(dtype, statement, expected):
    x = np.zeros(2, dtype)
    run_cuda("char* x", statement + ";", x, grid=8)
    assert x.tolist() == [expected, 0]


def test_async_copy_fills_with_zeros():
    body = """
        __shared__ int4 s[17];
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;"
                     :: "r"((unsigned)__cvta_generic_to_shared(s + t)), "l"(t ? x : nullptr), "r"(t)
                     : "memory");
        y[t] = s[t];
    """
    x, y = np.arange(1, 17, dtype=np.uint8), np.ones((17, 16), np.uint8)
    run_cuda("int4* x, int4* y", body, x, y, block=17)
    np.testing.assert_array_equal(y, np.tri(17, 16, -1) * x)


def test_matrix_moves():
    """Loading a matrix and storing it back transposes it if just one of the steps does."""
    body = """
        __shared__ int4 s[32];
        const unsigned row = __cvta_generic_to_shared(s + t);
        unsigned r[4];
        s[t] = x[t];
        __syncwarp();
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(row) : "memory");
        held[t] = r[2];
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(r[1]));
        __syncwarp();
        asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};"
                     :: "r"(row), "r"(r[0]), "r"(r[1]) : "memory");
        __syncwarp();
        x[t] = s[t];
    """
    before = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    x, held = before.copy(), np.zeros((8, 8), np.uint16)
    run_cuda("int4* x, unsigned* held", body, x, held, arch="sm_90")
    np.testing.assert_array_equal(held, before[2])
    np.testing.assert_array_equal(x, [before[0].T, *before[1:]])


# The element i of a lane's A fragment is at (row, column), and that of B at (row, g), as the ISA's
# tables give them for g = lane / 4 and t = lane % 4. Triton's PTX covers the other shapes.
@pytest.mark.parametrize(
    ("spelling", "dtype", "depth", "a_at", "b_row"),
    [
        ("m16n8k8.row.col.f32.f16.f16.f32", np.float16, 8,
         lambda g, t, i: (g + 8 * (i >= 2), 2 * t + i % 2), lambda t, i: 2 * t + i),
        ("m16n8k4.row.col.f32.tf32.tf32.f32", np.float32, 4,
         lambda g, t, i: (g + 8 * i, t), lambda t, i: t),
        ("m16n8k16.row.col.s32.u8.u8.s32", np.uint8, 16,
         lambda g, t, i: (g + 8 * (i >= 4), 4 * t + i % 4), lambda t, i: 4 * t + i),
        ("m16n8k16.row.col.f32.e4m3.e4m3.f32", ml_dtypes.float8_e4m3fn, 16,
         lambda g, t, i: (g + 8 * (i >= 4), 4 * t + i % 4), lambda t, i: 4 * t + i),
    ],
)  # fmt: skip
def test_mma_layouts(spelling, dtype, depth, a_at, b_row):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 16, (16, depth)), random.integers(0, 16, (depth, 8))
    a_held = np.array([[a[a_at(lane // 4, lane % 4, i)] for i in range(depth // 2)] for lane in T]).astype(
        dtype
    )
    b_held = np.array([[b[b_row(lane % 4, i), lane // 4] for i in range(depth // 4)] for lane in T]).astype(
        dtype
    )
    d = np.zeros((8, 4, 2, 2), np.int32 if "s32" in spelling else np.float32)
    body = f"""
        int4 r = d[t];
        asm("mma.sync.aligned.{spelling} {{%0, %1, %2, %3}}, {{%4, %5}}, {{%6}}, {{%0, %1, %2, %3}};"
            : "+r"(r.x), "+r"(r.y), "+r"(r.z), "+r"(r.w) : "r"(x[2 * t]), "r"(x[2 * t + 1]), "r"(y[t]));
        d[t] = r;
    """
    counters = run_cuda("int* x, int* y, int4* d", body, a_held, b_held, d, arch="sm_89")
    np.testing.assert_array_equal(d.transpose(2, 0, 1, 3).reshape(16, 8), a @ b)
    assert counters.total.tensor_core_ops == 1
    with pytest.raises(Fault, match="needs all 32 threads"):
        run_cuda("int* x, int* y, int4* d", body, a_held, b_held, d, arch="sm_89", block=16)


def test_undefined_rows_of_an_mma_stay_in_their_rows():
    body = """
        __shared__ volatile int s[64];
        s[t] = 0x3c003c00;
        float d[4] = {};
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3},"
            "{%4, %5}, {%4}, {%0, %1, %2, %3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(s[t]), "r"(s[32 + t]));
        r = d[ELEMENT]
    """
    assert (results(body.replace("ELEMENT", "1")) == 8).all()
    with pytest.raises(Fault, match="uninitialised"):
        results(body.replace("ELEMENT", "2"))
