"""The timing model, on kernels whose times follow from a GPU's constants by hand."""

import inspect
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ptx_sources import cuda_kernel

import tilelang
import tilelang.language as T
from tilelang._backends.cuda.arch import built_for
from tilelang.simulator import Fault, estimate_ptx, gpu_model

EXAMPLES = Path(__file__).parents[3] / "examples"
H200 = gpu_model("H200")
HERTZ, SMS = H200.megahertz * 1e6, H200.multiprocessors


def example(name, *args, **options):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))[name](*args, **options)


def estimate(func, *inputs, gpu="H200", **options):
    target = {"kind": "cuda", "arch": built_for(f"sm_{gpu_model(gpu).sm}")}
    return tilelang.compile(func, target=target, **options).estimate(*inputs, gpu=gpu)


def cycles(parameters, body, *args, **launch):
    found = estimate_ptx(cuda_kernel(parameters, body), "k", args=args, gpu="H200", **{"block": 32, **launch})
    return found.seconds * HERTZ


def each_round(body, *, block=32):
    """The cycles that one more round of a loop takes."""
    source = f"""__shared__ float tile[1024]; float x = out[t];
        _Pragma("unroll 1") for (int i = 0; i < n; ++i) {{
          _Pragma("unroll") for (int j = 0; j < 32; ++j) {{ {body} }}
        }}
        out[t] = x + tile[t];"""
    few, many = (
        cycles("float* out, int n", source, np.zeros(1024, np.float32), np.int32(n), block=block)
        for n in (10, 110)
    )
    return (many - few) / 100 / 32


def scaled(n, block=1024):
    @T.prim_func
    def scaled(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
        with T.Kernel(T.ceildiv(n, block), threads=128) as bx:
            for i in T.Parallel(block):
                y[bx * block + i] = x[bx * block + i] * 2

    return scaled


def test_a_chain_takes_its_latency_and_many_warps_the_units_rate():
    assert each_round("x = x * x + 1;") == pytest.approx(H200.arithmetic_latency, abs=1)
    exponential = 'asm volatile("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));'
    assert each_round(exponential) == pytest.approx(H200.special_latency, abs=1.5)
    assert each_round(exponential, block=1024) == pytest.approx(8 * H200.special_cycles, rel=0.02)


def test_bank_conflicts_take_a_cycle_each():
    store = "((volatile float*)tile)[t % 32 * {}] = x;"
    assert each_round(store.format(32), block=256) == pytest.approx(8 * 32, rel=0.02)
    assert each_round(store.format(1), block=256) == pytest.approx(8, rel=0.1)


def test_a_stream_runs_at_drams_rate_and_takes_no_memory():
    n = 2**34  # 128 GiB in all.
    found = estimate(scaled(n, 4096), out_idx=1)
    rate = H200.dram_gigabytes_per_second * 1e9 * H200.dram_efficiency
    assert found.seconds == pytest.approx(4 * n * (1 + H200.dram_write_cost) / rate, rel=0.03)
    assert found.bound == "DRAM"
    assert found.peak_share == pytest.approx(H200.dram_efficiency, rel=0.03)


def test_a_tiny_kernel_is_bound_by_its_launch():
    found = tilelang.compile(scaled(1024), target="c").estimate()
    assert found.bound == "the launch"
    assert 1e-6 < found.seconds < 3e-6


@pytest.mark.parametrize("gpu", ["A100", "RTX 4090", "H200", "B200"])
def test_a_gemm_does_each_product_once(gpu):
    """Lanes that branch apart in the main loop must come together again."""
    model = gpu_model(gpu, clock_droop=0)
    found = estimate(example("gemm", 8192, 8192, 8192), gpu=model)
    peak = model.tensor_flops * model.multiprocessors * model.megahertz * 1e6
    assert found.peak_share == pytest.approx(2 * 8192**3 / found.seconds / peak, rel=0.01)
    assert 0.2 < found.peak_share < 1
    assert 3 * 2 * 8192**2 <= found.dram_bytes < 0.3 * 2 * 8192**3 * 2 / 128  # L2 serves most loads.


def test_a_loop_too_long_to_replay_is_still_counted():
    short, long = (estimate(example("gemm", 128, 128, K)).seconds for K in (2**14, 2**22))
    assert long / short == pytest.approx(256, rel=0.05)


def test_a_second_wave_of_one_block_costs_a_whole_wave():
    def waves(blocks):
        return estimate(example("gemm", 128 * blocks, 256, 4096, block_N=256, threads=256, num_stages=4))

    full, one_more = waves(SMS), waves(SMS + 1)
    assert one_more.seconds > 1.6 * full.seconds
    assert any(f"{SMS - 1} of the {SMS} SMs idle" in advice.text for advice in one_more.advice)


def test_uneven_blocks_count_by_their_own_trip_counts():
    full, causal = (
        estimate(example("attention", 2, 16, 4096, 64, causal=each)).seconds for each in (False, True)
    )
    assert 0.5 < causal / full < 0.7


def test_waits_are_laid_to_the_loads_with_advice_that_helps():
    def gemm(stages):
        return estimate(example("gemm", 1024, 1024, 8192, block_K=32, num_stages=stages), gpu="H100")

    found = gemm(2)
    (advice,) = (each for each in found.advice if "these loads wait" in each.text)
    assert advice.text.endswith("a third stage fits")
    assert "T.copy(" in (EXAMPLES / "gemm.py").read_text().splitlines()[advice.line - 1]
    assert gemm(3).seconds < 0.85 * found.seconds

    consumer = [line for line in found.lines if line.role == "warps 0-3"]
    assert sum(line.seconds for line in consumer) == pytest.approx(found.seconds, rel=0.05)
    assert f"gemm.py:{advice.line}" in str(found) and "estimated" in str(found)
    rows = found.timeline().splitlines()[1:-1]
    assert [row.partition("|")[0].strip() for row in rows] == ["warps 0-3", "warp 4", "tensor cores"]


def test_advice_names_conflicts_and_scattered_accesses():
    body = """__shared__ float tile[32 * 256];
        for (int i = 0; i < 64; ++i) ((volatile float*)tile)[t * 32] = x[(b * 64 + i) * 2048 + t * 8];"""
    x = np.zeros(2048 * 64 * 528, np.float32)
    advice = estimate_ptx(cuda_kernel("float* x", body), "k", grid=528, block=256, args=[x]).advice
    assert any("take 32 passes for each one" in each.text for each in advice)
    assert any("use 13% of the bytes" in each.text for each in advice)


def test_hand_scheduling_pays_as_published():
    def seconds(**options):
        return estimate(example("attention_by_hand", 1, 33, 4096, 128, **options), gpu="H100").seconds

    plain, in_turns, both = seconds(takes_turns=False, overlaps=False), seconds(overlaps=False), seconds()
    assert 1.04 < plain / in_turns < 1.25
    assert 1.04 < in_turns / both < 1.25


@T.prim_func
def sums(
    lengths: T.Tensor((1,), "int32"), x: T.Tensor((4096, 128), "float32"), y: T.Tensor((128,), "float32")
):
    with T.Kernel(1, threads=128):
        length, t = T.alloc_shared((1,), "int32"), T.get_thread_binding()
        if t == 0:
            length[0] = lengths[0]
        for i in T.serial(length[0]):
            y[t] += x[i, t]


def test_values_steer_through_shared_memory_and_nothing_is_written():
    x, y = np.ones((4096, 128), np.float32), np.full(128, 5, np.float32)
    short, long = (estimate(sums, np.int32([n]), x, y) for n in (400, 4000))
    assert long.seconds / short.seconds == pytest.approx(10, rel=0.1)
    assert (y == 5).all()
    assert long.steered_by == ["lengths"] and not long.notes
    assert "`lengths`, taken as zeros" in str(estimate(sums))


def test_blocks_count_by_their_bytes_too():
    body = "if (t < lengths[b]) y[b * 256 + t] = x[b * 256 + t];"

    def moved(lengths):
        x, y = np.zeros((2, 2048 * 256, 4), np.float32)
        ptx = cuda_kernel("const int* lengths, const float4* x, float4* y", body)
        return estimate_ptx(ptx, "k", grid=2048, block=256, args=[np.int32(lengths), x, y]).dram_bytes

    whole = moved([256] * 2048)
    assert moved([0] + [256] * 2047) == pytest.approx(whole, rel=0.01)
    assert moved([0] * 1920 + [256] * 128) == pytest.approx(whole / 16, rel=0.15)


@pytest.mark.parametrize("which", [1, 1000])
def test_one_long_block_is_found(which):
    body = "float x = t; for (int i = 0; i < lengths[b]; ++i) x = x * x + 1; out[t] = x;"
    lengths = np.full(4096, 4, np.int32)
    lengths[which] = 100_000
    found = cycles("const int* lengths, float* out", body, lengths, np.zeros(32, np.float32), grid=4096)
    assert found > 100_000 * H200.arithmetic_latency


def test_a_poll_ends_and_an_endless_loop_is_explained():
    flag = np.zeros(1, np.int32)
    assert cycles("int* flag", "atomicAdd(flag, 1); while (atomicAdd(flag, 0) < 1000000) {}", flag) < 10_000
    with pytest.raises(Fault, match=r"earlier kernels compute; this kernel is steered by `args\[0\]`"):
        cycles(
            "const int* step, int* out",
            "for (int i = 0; i < 9; i += *step) out[i] = i;",
            flag,
            np.zeros(9, np.int32),
        )


def test_blocks_share_the_work_that_a_counter_hands_out():
    body = """__shared__ int tile; float x = t;
        for (;;) {
          __syncthreads(); if (t == 0) tile = atomicAdd(next, 1); __syncthreads();
          if (tile >= 1200) break;
          for (int i = 0; i < 1000; ++i) x = x * x + 1;
        }
        out[t] = x;"""
    counter, out = np.zeros(1, np.int32), np.zeros(32, np.float32)
    few, many = (cycles("int* next, float* out", body, counter, out, grid=blocks) for blocks in (30, 120))
    assert few / many == pytest.approx(4, rel=0.05)
    assert counter[0] == 0


def test_a_wait_for_other_blocks_ends_and_is_noted():
    @T.prim_func
    def main(x: T.Tensor((64, 128), "float32")):
        with T.Kernel(64, threads=128) as bx:
            x[bx, T.get_thread_binding()] = 1
            T.sync_grid()
            x[63 - bx, T.get_thread_binding()] += 1

    assert estimate(main).notes == ["waits for other blocks are taken to end at once"]


def test_a_function_of_two_kernels_takes_their_sum():
    @T.prim_func
    def main(x: T.Tensor((2**22,), "float32")):
        for blocks in (1, 4096):
            with T.Kernel(blocks, threads=128) as bx:
                T.fill(x[bx * 1024 : (bx + 1) * 1024], 1)

    found = estimate(main)
    assert [part.blocks for part in found.parts] == [1, 4096]
    assert found.seconds == sum(part.seconds for part in found.parts)


def test_the_code_is_the_gpus_own_unless_the_target_names_a_chip():
    gemm = example("gemm", 4096, 4096, 4096)
    own, older = (
        tilelang.compile(gemm, target=each).estimate(gpu="H100") for each in ("cuda", "cuda -arch=sm_80")
    )
    assert own.seconds < older.seconds and len(own.roles) > len(older.roles)
    for_hopper = tilelang.compile(gemm, target="cuda -arch=sm_90a")
    assert for_hopper.estimate().gpu == "H100"
    with pytest.raises(ValueError, match=r"is code for sm_90, which the A100 \(sm_80\) cannot run"):
        for_hopper.estimate(gpu="A100")


def test_bad_requests_are_refused():
    n = T.dynamic("n")
    with pytest.raises(TypeError, match="needs its inputs, since the shape of `x` is not a constant"):
        estimate(scaled(n))
    assert estimate(scaled(n), *np.zeros((2, 5000), np.float32)).blocks == 5
    with pytest.raises(ValueError, match="no timing model of the GPU 'H300'; there is one of A100"):
        estimate(scaled(8), gpu="H300")
    with pytest.raises(TypeError, match="no constant `speed`"):
        gpu_model("H100", speed=2)
    with pytest.raises(ValueError, match="`megahertz` must be a positive number"):
        gpu_model("H100", megahertz=0)
    with pytest.raises(ValueError, match="does not fit an SM of the RTX 4090"):
        estimate_ptx(cuda_kernel("", ""), "k", shared_bytes=200_000, gpu="4090")


def test_profile_reports_each_kernel_of_a_script(tmp_path):
    script = f"""import numpy as np, tilelang, tilelang.language as T
{inspect.getsource(scaled)}
small, large = (tilelang.compile(scaled(n), out_idx=1) for n in (1024, 2**22))
for _ in range(3):
    assert small(np.ones(1024, np.float32))[0] == 2
large(np.ones(2**22, np.float32))
raise SystemExit(3)
"""
    (tmp_path / "script.py").write_text(script)
    command = [sys.executable, "-m", "tilelang._cli", "profile", "--gpu", "A100", tmp_path / "script.py"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 3, done.stderr
    total, first, second = done.stdout.strip().split("\n\n")
    assert total.startswith("4 calls of kernels: estimated") and total.endswith("on the A100")
    assert "in 1 call\n" in first and "bound by DRAM" in first and "T.Parallel(block)" in first
    assert "in 3 calls\n" in second
