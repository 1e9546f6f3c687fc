"""Runs in upstream's environment and answers each line of JSON, naming a program of kernels.py and
its arguments, with a line that holds upstream's sm_80 PTX for it and how to launch that."""

import json
import os
import subprocess
import sys
from pathlib import Path

answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)  # Upstream logs to standard output.


def compile_to_ptx(program, arguments):
    import kernels

    import tilelang

    target = tilelang.tvm.target.Target({"kind": "cuda", "arch": "sm_80"})
    with target:
        lowered = tilelang.lower(getattr(kernels, program)(**arguments), target=target)
    ((symbol, kernel),) = lowered.device_mod.functions.items()

    source = Path(sys.argv[1], f"{program}.cu")
    source.write_text(lowered.kernel_source)
    env = tilelang.env
    includes = [f"-I{env.TILELANG_TEMPLATE_PATH}", f"-I{env.CUTLASS_INCLUDE_DIR}"]
    nvcc = [Path(env.CUDA_HOME, "bin", "nvcc"), "-std=c++20", "-arch=sm_80", "-lineinfo", "-w", *includes]
    subprocess.run([*nvcc, "-ptx", source, "-o", source.with_suffix(".ptx")], check=True)

    extents = {str(axis): int(extent) for axis, extent in kernel.attrs["thread_extent"].items()}
    return {
        "ptx": source.with_suffix(".ptx").read_text(),
        "name": symbol.name_hint,
        "parameters": [parameter.name for parameter in kernel.params],
        "grid": [extents.get(f"blockIdx.{axis}", 1) for axis in "xyz"],
        "block": [extents.get(f"threadIdx.{axis}", 1) for axis in "xyz"],
        "shared_bytes": int(kernel.attrs.get("dyn_shared_memory_buf", 0)),
    }


for line in sys.stdin:
    print(json.dumps(compile_to_ptx(*json.loads(line))), file=answers, flush=True)
