"""Start-up, compile time, call cost and machine code, beside upstream TileLang's. Needs no GPU.

Usage: against_upstream.py UPSTREAM_PYTHON [ARCH]
"""

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import sass

KERNELS = [
    "GEMM fp16 128x128x32",
    "attention fp16 64x64, head 64",
    "GEMM bf16 128x128x64, B transposed",
    "GEMM fp16 128x128x32, ragged",
    "attention bf16 64x64, head 128",
]
ARCH = sys.argv[2] if len(sys.argv) > 2 else "sm_80"
if ARCH != "sm_80":
    KERNELS += ["GEMM bf16 128x256x64, 256 threads", "attention fp16 128x128, head 128, 256 threads"]
RUNS = 3


def probe(upstream: bool, *arguments: str) -> Any:
    """Each run has a process and an empty cache of its own, so it is cold."""
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "TILELANG_CACHE_DIR": cache, "PROBE_ARCH": ARCH}
        if upstream:
            environment.pop("PYTHONPATH", None)
        command = [
            sys.argv[1] if upstream else sys.executable,
            Path(__file__).with_name("probe.py"),
            *arguments,
        ]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def compare_times(label: str, *arguments: str) -> None:
    runs = [[probe(upstream, *arguments) for upstream in (False, True)] for _ in range(RUNS)]
    ours, theirs = map(statistics.median, zip(*runs, strict=True))
    print(f"| {label} | {ours * 1e3:.4g} ms | {theirs * 1e3:.4g} ms | {theirs / ours:.1f} |", flush=True)


def compare_code(name: str, folder: str) -> None:
    profiles = []
    for upstream in (False, True):
        cubin = Path(folder, f"{upstream}.cubin")
        probe(upstream, "write_cubin", name, str(cubin))
        profiles.append(sass.profile(cubin))
    ours, theirs = profiles
    cells = [f"{p.registers}, {p.spilled_bytes}, {p.instructions_per_mma:.2f}" for p in profiles]
    print(
        f"| {name} | {' | '.join(cells)} | {ours.instructions_per_mma / theirs.instructions_per_mma:.2f} |",
        flush=True,
    )


def main() -> None:
    # An installed package, such as upstream, comes with its bytecode.
    compileall.compile_dir(Path(__file__).parents[1] / "python" / "tilelang", quiet=1)
    print(f"| Median of {RUNS} | Tilewright | Upstream | Times faster |\n|---|---|---|---|")
    compare_times("`import tilelang.language`", "import_time")
    for name in KERNELS[:2]:
        compare_times(f"To CUDA text: {name}", "text_time", name)
        compare_times(f"The same, not first in its process: {name}", "later_text_time", name)
        compare_times(f"To cubin: {name}", "cubin_time", name)
    compare_times("One call of a three-tensor CPU kernel", "call_time")

    print(
        "\n| Registers, stack bytes, loop length per MMA | Tilewright | Upstream | Ratio |\n|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in KERNELS:
            compare_code(name, folder)


if __name__ == "__main__":
    main()
