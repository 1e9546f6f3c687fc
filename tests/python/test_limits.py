"""The limits of docs/reliability.md: at one a kernel compiles, and past it comes a quick refusal."""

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
def call(y, depth):
    call(y, depth + 1)

@T.macro
def branch(y, depth):
    if y[0] > depth:
        if y[1] > depth:
            if depth > 1:
                branch(y, depth - 1)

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
        ("nesting-too-deep", LAUNCH, ["call(y, 0)"]),
        ("nesting-too-deep", LAUNCH, ["branch(y, 51)"]),
        ("program-too-large", LAUNCH, ["for n in iter(range(10**9)):", "    y[0] = n"]),
        ("program-too-large", "for n in T.serial(10**9):", [LAUNCH, "    y[0] = n"]),
        ("expression-too-large", LAUNCH, ["y[0] = sum(y[0] for _ in range(10**9))"]),
        ("expression-too-large", LAUNCH, ["y[0] = functools.reduce(lambda a, _: a * a, range(400), y[0])"]),
        ("tile-too-large", LAUNCH, ["T.clear(T.alloc_shared((2**20, 2**20), 'float32'))"]),
        ("bad-argument", LAUNCH, ["T.clear(T.alloc_shared((1,) * 17, 'float32'))"]),
        ("expression-too-large", LAUNCH, ["y[0] = sum(y[n] for n in range(500))"]),
        ("program-too-large", "for n in T.serial(4097):", [LAUNCH, "    y[0] = n"]),
        ("thread-count", "with T.Kernel(1, threads=1025):", ["y[0] = 1"]),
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


def nested(heading, depth):
    lines = [*(heading.format(n) for n in range(depth)), "y[0] += 1"]
    return [" " * n + line for n, line in enumerate(lines)]


def chain(step, depth):
    return [f"y[functools.reduce(lambda a, n: {step}, range({depth}), T.get_thread_binding())] = 1"]


@pytest.mark.parametrize("where", ["c", "cuda -arch=sm_80"])
@pytest.mark.parametrize(
    ("launch", "lines"),
    [
        (LAUNCH, nested("if y[{}] > 0:", 90)),
        (LAUNCH, nested("for _ in range(T.int32(y[{}])):", 18)),
        (LAUNCH, chain("T.int32(y[a])", 200)),
        (LAUNCH, chain("T.min(a, T.get_thread_binding() * n + 3) + T.max(T.get_thread_binding(), n)", 200)),
        (LAUNCH, ["y[0] = sum(y[n] for n in range(490))"]),
        (LAUNCH, ["for n in iter(range(5000)):", "    y[n % 64] = n"]),
        (LAUNCH, ["T.clear(T.alloc_shared((1,) * 16, 'float32'))"]),
        ("with T.Kernel(2**31 - 1, threads=1024):", ["y[0] = 1"]),
    ],
    ids=["branches", "loops", "loads", "minima", "sum", "statements", "axes", "launch"],
)
def test_near_a_limit_a_kernel_still_compiles(tmp_path, launch, lines, where):
    assert outcome(tmp_path, launch, lines, where) == "compiled"
