"""Installs the project each way that users do, and runs it away from the checkout. Each builds it anew."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

BUILDS_FOR_CUDA = """
import tilelang, gemm
assert "site-packages" in tilelang.__file__
assert tilelang.compile(gemm.gemm(256, 256, 256), target="cuda -arch=sm_80").n_spills == 0
"""


def call(*command, folder):
    return subprocess.run(
        command, cwd=folder, env=ENVIRONMENT, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def requirement(source, folder):
    if source == "git":
        return f"tilewright[cuda] @ git+{ROOT.as_uri()}"
    call(sys.executable, "-m", "build", f"--{source}", "--outdir", folder / "dist", ROOT, folder=folder)
    (built,) = (folder / "dist").iterdir()
    assert built.stat().st_size < 15e6
    return f"{built}[cuda]"


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_installs_and_runs(source, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env/bin/python"
    call(python, "-m", "pip", "install", "--quiet", requirement(source, tmp_path), folder=tmp_path)
    shutil.copy(ROOT / "examples/gemm.py", tmp_path)

    assert "matches NumPy" in call(python, "gemm.py", folder=tmp_path)
    call(python, "-c", BUILDS_FOR_CUDA, folder=tmp_path)
    assert "__global__" in call(tmp_path / "env/bin/tilewright", "compile", "gemm.py", folder=tmp_path)
    assert "NVRTC" in call(tmp_path / "env/bin/tilewright", "doctor", folder=tmp_path)
