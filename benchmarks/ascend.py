"""CPU time to lower upstream's Ascend examples, and their intervals, beside upstream TileLang's.

Usage: ascend.py UPSTREAM_PYTHON
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import tilelang
import tilelang.ascend
import tilelang.ascend.language as T
from tilelang.ascend.transform.z3_scheduler import z3_schedule_loop_python

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "conformance"))
import suite  # noqa: E402

DECODE = "sparse_attention(2048, 8192, 128, kv_format='fp8', extra_topk=512, "
DECODE += "kv_storage_bytes=4096 * 528, extra_storage_bytes=4096 * 528)"


def deepgemm(builder: str, dtype: str) -> str:
    config = f"deepgemm_config(4096, 4096, 4096, '{dtype}', '{dtype}', 'bfloat16')"
    return f"{builder}(4096, 4096, 4096, Major.K, Major.K, 'bfloat16', False, {config})"


EXAMPLES = {
    "Vector add, SIMT": ("example_vecadd", "vector_add(2**30, 'simt')"),
    "Vector add, SIMD": ("example_vecadd", "vector_add(2**30, 'simd')"),
    "GEMM, bfloat16": ("example_gemm", "gemm()"),
    "GEMM, float8": ("example_gemm", "gemm(dtype='float8_e4m3fn')"),
    "GEMM, HF32": ("example_gemm", "gemm(dtype='float32', hf32='nearest_even')"),
    "Split-K GEMM": ("example_gemm_splitk", "gemm_splitk(512, 8192, 512, 8)"),
    "RMS norm": ("example_rmsnorm", "rms_norm_fwd(4096, 4096)"),
    "Per-token cast, SIMT": ("example_per_token_cast_to_fp8", "per_token_cast_simt(8192, 8192)"),
    "Per-token cast, SIMD": ("example_per_token_cast_to_fp8", "per_token_cast_simd(8192, 8192)"),
    "Attention": ("example_mha", "mha()"),
    "GQA": ("example_gqa", "gqa()"),
    "GQA, manual stages": ("example_gqa", "gqa(manual_schedule=True)"),
    "Attention backward": ("core_bwd", "flash_attention_bwd_fused_dq_atomic_staged(4096, 4096)"),
    "DeepGEMM, bfloat16": ("deepgemm.kernels.bf16_gemm", deepgemm("build_bf16_gemm", "bfloat16")),
    "DeepGEMM, float8": ("deepgemm.kernels.fp8_gemm", deepgemm("build_fp8_gemm", "float8_e4m3fn")),
    "FlashMLA prefill": ("flashmla.kernel", "sparse_attention(4096, 8192, 640)"),
    "FlashMLA decode": ("flashmla.kernel", DECODE),
}


def probe(upstream: bool, module: str, call: str) -> Any:
    """Each lowering is the first of its process."""
    python = [sys.argv[1], "-E"] if upstream else [sys.executable]
    command = [*python, "-B", HERE / "ascend_probe.py", suite.fetch() / "examples" / "ascend", module, call]
    command.append(Path(sys.argv[1]).parents[1])
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def compare(label: str, module: str, call: str) -> None:
    """The main loop has the most tasks. Estimates differ, so our scheduler also gets upstream's problem."""
    ours, theirs = probe(False, module, call), probe(True, module, call)
    args, kwargs, interval = max(theirs["problems"], key=lambda problem: len(problem[0][1]))
    cells = [f"{ours['seconds'] * 1e3:.0f} ms", f"{theirs['seconds'] * 1e3:.0f} ms"]
    cells += [f"{theirs['seconds'] / ours['seconds']:.0f}", ours["interval"], interval]
    print(f"| {label}", *cells, f"{z3_schedule_loop_python(*args, **kwargs)[2]} |", sep=" | ", flush=True)


def manual_loop(chains: int) -> Any:
    """Each chain is five tasks in three stages: a setter and a load, a vector scope, a setter and a store."""

    @T.prim_func
    def main(X: T.Tensor((64, chains, 509), T.float32), Y: T.Tensor((64, chains, 512), T.float32)):
        with T.Kernel(1):
            tiles = [T.alloc_shared((512,), T.float32) for _ in range(chains)]
            for i in T.Pipelined(64, annotations={"enable_offset": True}):
                for chain, tile in enumerate(tiles):
                    with T.Stage(chain):
                        T.ascend_set_copy_pad_value(chain, T.float32)
                        T.copy(X[i, chain, :], tile[:509], data_select=True)
                    with T.Stage(chain + 1), T.SimtVF(threads=128):
                        for j in T.Parallel(512):
                            tile[j] *= 2
                    with T.Stage(chain + 2):
                        T.set_atomic("add" if chain % 2 else "max")
                        T.copy(tile, Y[i, chain, :])

    return main


def main() -> None:
    print("| Example | Tilewright | Upstream | Times faster | Our II | Its II | Our II for its problem |")
    print("|---|---|---|---|---|---|---|")
    for label, (module, call) in EXAMPLES.items():
        compare(label, module, call)
    function, start = manual_loop(10), time.process_time()
    (loop,) = tilelang.ascend.report_schedules(function, None)
    seconds, verdict = time.process_time() - start, "proved" if loop["proved_minimal"] else "not proved"
    print(f"\nA manual loop of {loop['num_tasks']} tasks lowers in {seconds * 1e3:.0f} ms;", end=" ")
    print(f"its II, {loop['minimal_II']}, is {verdict} to be the least.")


if __name__ == "__main__":
    main()
