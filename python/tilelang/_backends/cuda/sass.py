"""Disassembles a cubin with NVIDIA's nvdisasm."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile

from tilelang import env
from tilelang._errors import ToolchainError

_IN_WHEELS = ("nvidia/cu13/bin", "triton/backends/nvidia/bin")


def find_tool(name: str) -> str | None:
    """A program of the CUDA toolkit, from the PATH, a toolkit or a wheel."""
    folders = [*os.get_exec_path(), os.path.join(env.CUDA_HOME or "/usr/local/cuda", "bin")]
    folders += [os.path.join(site, folder) for folder in _IN_WHEELS for site in sys.path if site]
    return shutil.which(name, path=os.pathsep.join(folders))


def disassemble(cubin: bytes, *options: str) -> str:
    if not (tool := find_tool("nvdisasm")):
        raise ToolchainError("showing SASS needs nvdisasm; run `pip install nvidia-cuda-nvdisasm`")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        done = subprocess.run([tool, "--print-code", *options, file.name], capture_output=True, text=True)
    if done.returncode != 0:
        raise ToolchainError(f"{tool} failed:\n{done.stderr}")
    return done.stdout
