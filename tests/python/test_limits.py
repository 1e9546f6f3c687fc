"""Past a limit of docs/reliability.md, the answer is a refusal that takes little time and memory."""

import os
import resource
import subprocess
import sys

import pytest

CPU_SECONDS, BYTES = 20, 2 << 30

SCRIPT = """\
import functools
import tilelang
import tilelang.language as T

@T.macro
def nest(y, depth):
    if y[0] > depth:
        nest(y, depth + 1)

try:
    @T.prim_func
    def main(y: T.Tensor((64,), "float32")):
        {launch}
            {body}
    tilelang.lower(main, target={target!r})
    print("compiled")
except tilelang.CompileError as error:
    print(error.code, error.place is not None)
"""
LAUNCH = "with T.Kernel(1, threads=32):"
SLICES = [
    "t, part = T.alloc_fragment((128, 32), 'float32'), T.alloc_fragment((1, 32), 'float32')",
    "T.clear(t)",
    *(f"{'    ' * n}for k{n} in T.serial(16):" for n in range(8)),
    f"{'    ' * 8}T.copy(t[{' + '.join(f'k{n}' for n in range(8))}, :], part)",
    "T.copy(part[0, :], y[:32])",
]


def outcome(folder, launch, lines, target):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))

    body = "\n            ".join(lines)
    (script := folder / "script.py").write_text(SCRIPT.format(launch=launch, body=body, target=target))
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    return subprocess.check_output(
        [sys.executable, script], env=environment, preexec_fn=cap, text=True
    ).strip()


@pytest.mark.parametrize(
    ("code", "launch", "lines"),
    [
        ("nesting-too-deep", LAUNCH, ["nest(y, 0)"]),
        ("program-too-large", LAUNCH, ["for n in iter(range(10**9)):", "    y[0] = n"]),
        ("program-too-large", "for n in T.serial(10**9):", [LAUNCH, "    y[0] = n"]),
        ("expression-too-large", LAUNCH, ["y[0] = sum(y[0] for _ in range(10**9))"]),
        ("expression-too-large", LAUNCH, ["y[0] = functools.reduce(lambda a, _: a * a, range(400), y[0])"]),
        ("tile-too-large", LAUNCH, ["T.clear(T.alloc_shared((2**20, 2**20), 'float32'))"]),
        ("bad-argument", LAUNCH, ["T.clear(T.alloc_shared((1,) * 17, 'float32'))"]),
        ("thread-count", "with T.Kernel(1, threads=2**20):", ["y[0] = 1"]),
        ("grid-limit", "with T.Kernel(2**31, threads=32):", ["y[0] = 1"]),
        (
            "fragment-limit",
            LAUNCH,
            ["t = T.alloc_fragment((2**27,), 'float32')", "T.clear(t)", "T.copy(t[:64], y)"],
        ),
        (
            "shared-memory-limit",
            LAUNCH,
            ["t = T.alloc_shared((2**27,), 'float32')", "T.clear(t)", "T.copy(t[:64], y)"],
        ),
    ],
)
def test_past_a_limit_comes_a_quick_refusal(tmp_path, code, launch, lines):
    assert outcome(tmp_path, launch, lines, "cuda -arch=sm_80") == f"{code} True"


@pytest.mark.parametrize("where", ["c", "cuda -arch=sm_80"])
def test_the_compiler_does_not_unroll_without_bound(tmp_path, where):
    assert outcome(tmp_path, LAUNCH, SLICES, where) == "compiled"
