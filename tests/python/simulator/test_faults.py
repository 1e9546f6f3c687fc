import _thread
import pickle
import signal
import threading

import numpy as np
import pytest
from ptx_sources import compile_cuda, cuda_kernel, run_cuda

from tilelang.simulator import Fault, MalformedPtx, run_ptx
from tilelang.simulator._module import Array, Module, SharedBuffer

SHARED = "extern __shared__ __align__(16) int s[];"


def fault_of(body, *args, **launch):
    with pytest.raises(Fault) as caught:
        run(body, *args, **launch)
    return caught.value


def run(body, x=None, **launch):
    x = np.zeros((8, 16), np.int32) if x is None else x
    run_cuda("int* x", body, x, prelude=SHARED, **{"shared_bytes": 512, **launch})
    return x


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("x[t + 100] = 1;", "write to `args[0][8, 0]`; `args[0]` has shape (8, 16)"),
        ("x[t] = x[-1];", "read of `args[0][-1, 15]`"),
        ("atomicAdd(x + 1000000, 1);", "`args[0][62500, 0]`"),
        ("s[t + 100] = 1;", "byte 512 of dynamic shared memory; it has 512 bytes"),
        ("s[t - 1] = 1;", "byte -4 of dynamic"),
        ("__shared__ int few[31]; few[t] = 1; __syncthreads(); x[t] = few[0];", "byte 124 of `k::few`"),
        ("int own[4] = {}; own[x[0] + t] = 1; x[t] = own[x[1]];", "byte 16 of local memory"),
        ("*(int*)(long long)x[0] = 1;", "null"),
        ("*(int*)(~0ull << 4 | x[0]) = 1;", "no argument or variable"),
    ],
)
def test_out_of_bounds(body, text):
    fault = fault_of(body)
    assert fault.kind == "out-of-bounds"
    assert text in str(fault)


def test_stray_access_leaves_host_memory_alone():
    memory = np.zeros((8, 16), np.int32)
    assert "`args[0][0, 5]`" in str(fault_of("x[t] = 1;", memory[2:6, 3:8]))
    assert memory.sum() == memory[2:6, 3:8].sum()
    run("if (t < 20) x[t / 5 * 16 + t % 5] = 2;", memory[2:6, 3:8])
    assert memory.sum() == 40


def test_reversed_read_only_and_empty_arrays():
    np.testing.assert_array_equal(run("x[-t] = t;", np.zeros(32, np.int32)[::-1]), np.arange(32))
    assert "read-only" in str(fault_of("x[t] = 1;", np.frombuffer(bytes(128), np.int32)))
    assert fault_of("x[0] = 1;", np.zeros(0, np.int32)).kind == "out-of-bounds"


def test_misaligned():
    assert fault_of("((int2*)(s + 1))[t] = make_int2(t, t);").kind == "misaligned"
    fault = fault_of("((int4*)x)[t] = make_int4(t, t, t, t);", np.zeros(200, np.int32)[1:])
    assert "misaligned: 16-byte write to `args[0][0]`, whose address is 4 past" in str(fault)


HALF_WRITTEN = "if (t < 16) s[t] = t; __syncthreads(); "


@pytest.mark.parametrize(
    ("body", "use"),
    [
        ("x[t] = s[t] * 3;", "is stored to `args[0][1, 0]`"),
        ("x[s[t] & 31] = 1;", "forms an address"),
        ("if (s[t] > 3) x[t] = 1;", "decides what a thread does"),
        ("s[32 + t] = s[t]; __syncthreads(); x[t] = s[63 - t];", "is stored"),
        ("x[t] = __shfl_sync(~0, s[t], 20);", "is stored"),
        ("x[t] = __ballot_sync(~0, s[t]);", "is stored"),
        ("atomicAdd(s + t, 1); x[t] = s[t];", "is stored"),
        ('printf("%d", s[t]);', "is printed"),
    ],
)
def test_uninitialised(body, use):
    fault = fault_of(HALF_WRITTEN + body)
    assert fault.kind == "uninitialised"
    assert "shared memory was read before it was written" in str(fault)
    assert use in str(fault)


def test_uninitialised_local_memory_and_absent_lanes():
    assert "local memory" in str(fault_of("int own[40]; own[t] = 1; x[t] = own[x[100]];"))
    assert "read lane 20" in str(fault_of("x[t] = __shfl_down_sync(~0, t, 1);", block=20))


@pytest.mark.parametrize(
    "body",
    [
        "s[32 + t] = s[t] + 1; __syncthreads(); x[t] = s[32 + t % 16] - 1;",
        'int v = s[t]; asm volatile("" : "+r"(v)); v = t < 16 ? v : t - 16; x[t] = v;',
        "x[t] = __shfl_sync(~0, s[t], t % 16);",
        "((char*)s)[256 + 4 * t] = t % 16; x[t] = ((volatile int*)s)[64 + t] & 255;",
        "((short*)s)[129 + 2 * t] = t % 16; x[t] = ((volatile int*)s)[64 + t] >> 16;",
    ],
)
def test_padding_may_be_copied(body):
    np.testing.assert_array_equal(run(HALF_WRITTEN + body).flat[:32], np.arange(32) % 16)


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (
            'asm volatile("bar.sync 1, 96;");',
            "threads 0-63 of block 0, waiting for barrier 1, which has 2 of its 3",
        ),
        ('if (t < 32) __syncthreads(); else asm volatile("bar.sync 1, 64;");', "threads 32-63 of block 0"),
        ("if (t < 5) { __syncthreads(); x[t] = 1; } __syncthreads(); x[t] = 2;", "threads 0-4 of block 0"),
        (
            "if (t == 3) x[0] = __shfl_sync(~0, t, 0); __syncthreads();",
            "thread 3 of block 0, waiting for other",
        ),
        ('asm volatile("bar.sync 1, %0;" :: "r"(48 + x[0]));', "only whole warps"),
        ("while (((volatile int*)x)[17] == 0) {}", "polling `args[0][1, 1]`"),
        ("int tries = 0; while (atomicCAS(x, 1, 2) != 1) ++tries; x[1] = tries;", "polling `args[0][0, 0]`"),
        ("s[t] = 0; while (((volatile int*)s)[t] == 0) __nanosleep(10);", "nothing can end"),
        (
            "do { if (t == 0) s[0] = atomicOr(x, 0); __syncthreads(); } while (__syncthreads_or(!s[0]));",
            "in flight",
        ),
    ],
)
def test_deadlock(body, text):
    fault = fault_of(body, block=64)
    assert fault.kind == "deadlock"
    assert text in str(fault)


def test_grid_barrier_needs_all_blocks_resident():
    body = "if (t == 0) { atomicAdd(x, 1); while (atomicOr(x, 0) < gridDim.x) {} }"
    assert run(body, grid=108, shared_bytes=100_000)[0, 0] == 108
    assert "at once" in str(fault_of(body, grid=109, shared_bytes=100_000))


def test_long_waits_that_end_are_no_deadlock():
    body = "int n = 0; while (((volatile int*)x)[0] == 0 && n < 100000) ++n; x[1 + t] = n;"
    assert run(body)[0, 1] == 100000
    assert run("if (t >= 40) return; __syncthreads(); x[t] = 1;", block=128).sum() == 40


def test_interrupt_stops_a_run(request):
    # A process that a shell starts in the background ignores interrupts.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    ptx = cuda_kernel("int* x", "while (true) atomicAdd(x, 1);")
    x = np.zeros(1, np.int32)

    def interrupt_once_running():
        while x[0] == 0:
            pass
        _thread.interrupt_main()

    threading.Thread(target=interrupt_once_running, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        run_ptx(ptx, "k", grid=4, block=32, args=[x])


def test_trap_and_assert(capsys):
    assert fault_of("if (t == 7) __trap();").kind == "trap"
    fault = fault_of('if (t == 0) printf("so far\\n"); __syncwarp(); assert(t < 9);')
    assert fault.kind == "trap"
    assert "t < 9" in str(fault) and "thread 9 " in str(fault)
    assert capsys.readouterr().out == "so far\n"


def test_text_has_the_users_names_and_lines(tmp_path):
    source = tmp_path / "my kérnel.py"
    source.write_text("early[i] = 1\n    tile[i, j] = A[i, j]\nB[i, j] = tile[j, i]\n", encoding="utf-8")
    ptx = compile_cuda(f"""
        extern __shared__ float s[];
        __device__ __forceinline__ float inner(int i) {{ return s[i]; }}
        __device__ __forceinline__ float outer(int i) {{ return inner(i) + 1; }}
        extern "C" __global__ void k(float* x) {{
        #line 2 "{source}"
          s[16 + threadIdx.y * 8 + threadIdx.x] = x[0];
          x[1] = outer(16 + threadIdx.x * 8 + threadIdx.y);
        }}""")
    x = np.zeros(4, np.float32)
    buffers = [SharedBuffer("early", 0, 320, 2, [160], 1, 1), SharedBuffer("tile", 64, 256, 4, [8, 8], 2, 3)]
    with pytest.raises(Fault) as caught:
        Module(ptx).launch(
            "k",
            grid=(1, 1),
            block=(8, 4),
            arguments=[Array.of("A", x)],
            shared_bytes=320,
            shared_buffers=buffers,
        )
    fault = pickle.loads(pickle.dumps(caught.value))
    assert fault.places == ((str(source), 2), (str(source), 3))
    lines = str(fault).splitlines()
    assert lines[0] == "race: nothing orders two accesses to `tile[1, 0]` in shared memory"
    assert lines[1].startswith(f"  write by thread (0, 1) of block 0 at {source}:2 ")
    assert lines[2] == "      tile[i, j] = A[i, j]"
    assert lines[3].startswith(f"  read by thread (1, 0) of block 0 at {source}:3 ")


def module(body, declarations=""):
    header = ".version 8.0\n.target sm_80\n.address_size 64"
    return f"{header}\n{declarations}\n.entry k() {{\n.reg .b32 %r<4>;\n{body}\n}}"


@pytest.mark.parametrize(
    "statement",
    [
        "frobnicate.b32 %r0, %r1;",
        "add.s32.wobbly %r0, %r1, 1;",
        "ret; tex.1d.v4.f32.s32 %r0, %r1;",
        "call f;",
    ],
)
def test_unknown_instructions_are_never_skipped(statement):
    with pytest.raises(Fault, match="PTX line 7: .* not simulated") as caught:
        run_ptx(module(statement, ".extern .func f();"), "k")
    assert caught.value.kind == "unsupported"


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("add.s32 %r0, %r1;", "needs more than 2 operands"),
        ("add.s32 %r0, %r1, %r2, %r3;", "takes 3 operands"),
        ("add.s32 %r0, %r4, 1;", "`%r4` is not a declared register"),
        ("mov.u32 %tid.x, 1;", "cannot assign"),
        ("bra nowhere;", "no label `nowhere`"),
        ("mov.u32 %r0 1;", "expected `,` or `;` but found `1`"),
        ("mov.u32 %r0, 0xZ;", "not a number"),
        ("ld.shared.v2.b32 %r0, [%r1];", "2 values in braces"),
        ("{" * 1000, "nested"),
    ],
)
def test_malformed(statement, cause):
    with pytest.raises(MalformedPtx, match="PTX line 7: ") as caught:
        run_ptx(module(statement), "k")
    assert cause in str(caught.value)


def test_launches_that_a_driver_would_refuse():
    ptx = compile_cuda('extern "C" __global__ void __launch_bounds__(64) k(int* x, int n) { *x = n; }')
    x, n = np.zeros(1, np.int32), np.int32(3)
    for launch, error, text in [
        ({"args": [x]}, ValueError, "takes 2 arguments but got 1"),
        ({"args": [x, np.int64(3)]}, ValueError, "argument 1 of `k` has 8 bytes"),
        ({"args": [x, 3]}, TypeError, "np.int32"),
        ({"args": [x.astype(object), n]}, TypeError, "cannot read"),
        ({"block": 65}, ValueError, "1 to 64 threads"),
        ({"grid": (1, 70000)}, ValueError, "exceeds"),
        ({"grid": -1}, ValueError, "one to three sizes"),
        ({"shared_bytes": 1 << 20}, ValueError, "bytes of shared memory"),
    ]:
        with pytest.raises(error, match=text):
            run_ptx(ptx, "k", **{"args": [x, n], **launch})
    with pytest.raises(ValueError, match="no kernel `main`; it has k"):
        run_ptx(ptx, "main")
    run_ptx(ptx, "k", grid=0, args=[x, n])
    assert x[0] == 0
    run_ptx("\ufeff" + ptx.replace("\n", "\r\n"), "k", args=[x, n])
    assert x[0] == 3
