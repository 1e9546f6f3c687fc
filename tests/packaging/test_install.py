"""Installs the project each way that users do, and runs it away from the checkout. Each builds it anew."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from urllib.parse import quote

import pytest

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

BUILDS_FOR_CUDA = """
import tilelang, gemm
assert "site-packages" in tilelang.__file__
assert tilelang.compile(gemm.gemm(256, 256, 256), target="cuda -arch=sm_80").n_spills == 0
"""


def call(*command, folder, given=""):
    return subprocess.run(
        command, cwd=folder, env=ENVIRONMENT, input=given, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def requirement(source, folder):
    if source == "git":
        return f"tilewright[cuda] @ git+file://localhost{quote(str(ROOT))}"
    call(sys.executable, "-m", "build", f"--{source}", "--outdir", folder / "dist", ROOT, folder=folder)
    (built,) = (folder / "dist").iterdir()
    assert built.stat().st_size < 15e6
    return f"{built}[cuda]"


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_installs_and_runs(source, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env/bin/python"
    call(python, "-m", "pip", "install", "--quiet", requirement(source, tmp_path), folder=tmp_path)
    for example in ("demo", "gemm", "attention"):
        shutil.copy(ROOT / f"examples/{example}.py", tmp_path)
    tilewright = tmp_path / "env/bin/tilewright"

    assert call(python, "demo.py", folder=tmp_path).count("the result matches NumPy's") == 2
    call(python, "-c", BUILDS_FOR_CUDA, folder=tmp_path)
    assert "gemm_kernel" in call(tilewright, "compile", "gemm.py", folder=tmp_path)
    assert "NVRTC" in call(tilewright, "doctor", folder=tmp_path)
    call(tilewright, "export", "gemm.py", "--kernel", "small=gemm(64, 64, 64)", "--target=c", folder=tmp_path)
    assert "gemm_small" in (tmp_path / "gemm.h").read_text()

    call(tilewright, "check", "gemm.py", "attention.py", folder=tmp_path)
    (tmp_path / "wrong.py").write_text((tmp_path / "gemm.py").read_text().replace("T.clear(", "T.clean("))
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        call(tilewright, "check", "wrong.py", folder=tmp_path)
    assert "clean" in refusal.value.stdout

    messages = [
        {"id": 1, "method": "initialize", "params": {"capabilities": {}}},
        {"id": 2, "method": "shutdown"},
        {"method": "exit"},
    ]
    texts = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    framed = "".join(f"Content-Length: {len(text)}\r\n\r\n{text}" for text in texts)
    assert "inlayHintProvider" in call(tmp_path / "env/bin/tlsp", folder=tmp_path, given=framed)
